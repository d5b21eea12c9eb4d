"""The manual's snippets that need a framework, which are fenced as `py`, against a model on loopback."""

import pytest
from support.frameworks import ModelServer
from test_docs import PAGES, ROOT, snippets

PAGE = ROOT / "docs" / "frameworks.md"
# The map is inside a string, a slip that the frameworks alone do not repair.
CALL = [("call_1", "restock", {"counts": '{"lamp": 3}'})]


@pytest.fixture
def server(monkeypatch):
    with ModelServer(CALL, "Added 3 lamps.", CALL) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield server


def test_the_snippets_run(server, capsys):
    names = {"__name__": __name__}
    for source in snippets(PAGE, "py"):
        exec(compile(source, PAGE, "exec"), names)
    assert [result.text for result in server.prompts[1].turns[-1].results] == ["3"]
    assert "Added 3 lamps.\n" in capsys.readouterr().out
    assert names["messages"][-1] == {"role": "tool", "tool_call_id": "call_1", "content": "3"}
    assert server.refusals == []


def test_no_other_page_has_such_snippets():
    assert [page for page in PAGES if snippets(page, "py")] == [PAGE]
