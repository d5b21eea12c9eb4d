import json

import pytest

from toolcast import check_tools

ONE, TWO = (
    {"name": "one", "parameters": {"type": "object", "properties": {"name": {"type": "string"}}}},
    {"name": "two"},
)
PYTHON = '''\
from toolcast import tool

@tool
def one(a: int):
    """Act."""

two = {"type": "function", "definition": {"schema": {
    "name": "two", "description": "Act too."}}}
'''
OPENAPI = """\
openapi: 3.0.0
info: {title: Shop, version: "1"}
servers: [{url: "http://127.0.0.1"}]
paths:
  /a:
    get:
      parameters: [{name: two, in: query, schema: {type: string}}]
      operationId: one
    post:
      operationId: "two"
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("file", "content", "lines"),
    [
        ("a.json", json.dumps([ONE, TWO, TWO], indent=1).encode(), [3, 14, 17]),
        ("a.json", json.dumps({"tools": [TWO]}, indent=1).replace("\n", "\r\n").encode("utf-16"), [4]),
        ("a.json", b'[\n{"name": "\\u00e9"}]', [2]),
        ("a.jsonl", f"{json.dumps(ONE)}\n\n{json.dumps(TWO)}".encode(), [1, 3]),
        ("a.yaml", b"# Tools\n- name: one\n- description: Two.\n  name: 'two'\n", [2, 4]),
        ("a.yaml", b"- name: get a user  # Illegal.\n- {name: two words, description: Two.}\n", [1, 2]),
        ("a.py", PYTHON.encode(), [3, 8]),
        ("api.yaml", OPENAPI.encode(), [8, 10]),
    ],
    ids=["json", "utf-16", "escaped", "lines", "yaml", "spaces", "python", "openapi"],
)
def test_each_tool_has_its_file_and_line(tmp_path, file, content, lines):
    (tmp_path / file).write_bytes(content)
    tools = check_tools(f"./{file}", providers=["openai"]).to_dict()["tools"]
    assert [(tool["file"], tool["line"]) for tool in tools] == [(file, line) for line in lines]


def test_an_entry_that_cannot_be_read_has_its_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"name": "one", "description": "One."}\n{oops\n{"name": 3}\n')
    (tmp_path / "a.json").write_text('[{"name": "one", "description": "One."},\n{"name": "bad", "parameters": 3}]')
    assert [(f.rule, f.line) for f in check_tools("a.jsonl").findings] == [
        ("unreadable-tool", 2),
        ("unreadable-tool", 3),
    ]
    assert [(f.tool, f.line) for f in check_tools("a.json").findings] == [("bad", 2)]
