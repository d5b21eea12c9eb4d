"""Each page's Python snippets run in order, in one namespace, in a process and an empty folder of their own."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
USES_THE_MODEL = re.compile(r"""(model=|Model\()["']local\b""")

RUNNER = """
import ast, asyncio, json, sys, types
sys.modules["page"] = page = types.ModuleType("page")
with asyncio.Runner() as runner:
    for source in json.load(sys.stdin):
        code = compile(source, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if awaiting := eval(code, vars(page)):
            runner.run(awaiting)
"""


def snippets(page, language="python"):
    """Each starts with blank lines, so that a traceback gives its line on the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(2)) + re.sub(f"(?m)^{found[1]}", "", found[2])
        for found in re.finditer(rf"(?ms)^( *)```(?:{language})\n(.*?)^\1```", text)
    ]


def run(page, folder):
    command = [sys.executable, "-c", RUNNER, page]
    return subprocess.run(
        command, input=json.dumps(snippets(page)), cwd=folder, capture_output=True, text=True, timeout=900
    )


def marked(page):
    uses_the_model = any(map(USES_THE_MODEL.search, snippets(page)))
    return pytest.param(page, id=page.name, marks=[pytest.mark.model] * uses_the_model)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if snippets(page)])
def test_the_snippets_run(page, tmp_path):
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_failing_snippet_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nimport asyncio\n```\n- In a list:\n  ```python\n  assert await asyncio.sleep(0)\n  ```\n"
    )
    done = run(page, tmp_path)
    assert (done.returncode, 'page.md", line 6' in done.stderr, "AssertionError" in done.stderr) == (1, True, True)


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", target.read_text(encoding="utf-8")))
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!\w+:)([^)]+)", prose)
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("link", ["#nowhere", "docs/tools.md#nowhere", "docs/nowhere.md#limits", "docs/nowhere.md"])
def test_a_dead_link_is_noticed(link):
    assert not leads_somewhere(ROOT / "README.md", link)
