import json
import os
import pty
import subprocess
import sys

import pytest

from toolcast import check_tools

FINE = {"name": "now", "description": "Tell the time."}
ADVISED = {"name": "quiet"}
LOSSY = {
    "name": "page",
    "description": "Turn to a page.",
    "parameters": {"type": "object", "properties": {"n": {"type": "integer", "description": "Which.", "default": 1}}},
}
REFUSED = {
    "name": "tag",
    "description": "Tag.",
    "parameters": {"type": "object", "properties": {"tags": {"type": "array"}}},
}
NOISY = 'from toolcast import tool\nprint("loading")\n@tool\ndef now():\n    "Tell the time."\n'


@pytest.fixture
def check(tmp_path):
    def run(tools, *options, file="tools.jsonl", environment=None, **streams):
        if isinstance(tools, list):
            (tmp_path / file).write_text("\n".join(map(json.dumps, tools)))
        inherited = {key: held for key, held in os.environ.items() if key not in ("NO_COLOR", "GITHUB_WORKSPACE")}
        return subprocess.run(
            [sys.executable, "-m", "toolcast", "check", file if isinstance(tools, list) else tools, *options],
            cwd=tmp_path,
            env=inherited | {"PYTHONUTF8": "1", "TERM": "xterm"} | (environment or {}),
            encoding="utf-8",
            timeout=120,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declaration", "options", "status"),
    [
        (FINE, ["--fail-on", "advice"], 0),
        (ADVISED, [], 0),
        (ADVISED, ["--fail-on", "advice"], 1),
        (LOSSY, [], 0),
        (LOSSY, ["--fail-on", "warning"], 1),
        (REFUSED, [], 1),
        (LOSSY, ["--provider", "openai", "--provider", "gemini", "--fail-on", "warning"], 0),
        (LOSSY, ["--provider", "openai", "--strict"], 1),
        (REFUSED, ["--ignore", "schema-refused"], 0),
    ],
)
def test_the_status_follows_the_gravest_finding(check, declaration, options, status):
    done = check([declaration], *options)
    assert (done.returncode, done.stderr) == (status, "")


def test_with_a_baseline_only_a_new_finding_fails(check):
    options = "--baseline", "known.json"
    saved = check([REFUSED], *options, "--update")
    assert (saved.returncode, saved.stderr) == (0, "wrote known.json\n")
    same = check([FINE, REFUSED], *options)
    assert (same.returncode, same.stdout.endswith("nothing new; 3 in the baseline\n")) == (0, True)
    worse = check([REFUSED, REFUSED | {"name": "label"}], *options)
    assert (worse.returncode, "label  tools" in worse.stdout, "tag  tools" in worse.stdout) == (1, True, False)
    mended = check([FINE], *options)
    assert (mended.returncode, "  tag: schema-refused at #/properties/tags for " in mended.stdout) == (0, True)
    assert check([FINE], *options, "--format", "github").stdout.startswith("::notice title=toolcast%3A stale")


def test_a_few_findings_are_all_shown_with_their_remedies(check):
    shown = check([FINE, REFUSED], "--provider", "openai", "--provider", "anthropic").stdout
    assert shown.startswith(
        "tag  tools.jsonl:2\n"
        "  error    #/properties/tags: an array needs items  [schema-refused]\n"
        "           on openai; the cast: items: {} added\n"
    )
    assert "45        10  now\n" in shown
    assert shown.endswith("2 tools on 2 providers: 1 error, 0 warnings, 2 advice\n")


@pytest.mark.slow
def test_many_findings_are_summed_up_unless_all_are_asked_for(check):
    tools = [REFUSED | {"name": f"tag{n}"} for n in range(300)]
    short, whole = check(tools).stdout, check(tools, "--all").stdout
    assert len(short.splitlines()) < 70
    assert "300 x schema-refused" in short
    assert whole.count("[schema-refused]") == 300


def test_json_is_the_librarys_report_whatever_the_source_prints(check, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(NOISY)
    monkeypatch.chdir(tmp_path)
    done = check("mine.py", "--json")
    assert json.loads(done.stdout) == check_tools("mine.py").to_dict()
    assert (done.returncode, done.stderr) == (0, "loading\n")


def test_annotations_have_the_place_and_cannot_be_broken_out_of(check, tmp_path):
    hostile = {"name": "a,b:100%\n::error::x", "description": "Act."}
    options = "--format", "github", "--provider", "openai", "--provider", "ollama"
    done = check(
        [ADVISED, LOSSY, hostile], *options, file="a,b.jsonl", environment={"GITHUB_WORKSPACE": str(tmp_path.parent)}
    )
    error, warning, notice, summary = done.stdout.splitlines()
    file = f"file={tmp_path.name}/a%2Cb.jsonl"
    assert error.startswith(f"::error {file},line=3,title=a%2Cb%3A100%25%0A%3A%3Aerror%3A%3Ax%3A illegal-name::a name")
    assert '"%25"' in error
    assert warning.startswith(f"::warning {file},line=2,title=page%3A schema-lossy::#/properties/n/default: default is")
    assert notice.startswith(f"::notice {file},line=1,")
    assert summary.startswith("3 tools")


@pytest.mark.parametrize("copies", [1, 50])
def test_terminal_escapes_in_a_tool_stay_text(check, copies):
    escape = "\x1b]0;x\x07\x9b2J\u202e\n"
    schema = {"type": "object", "properties": {escape: {"type": "string", "format": escape, escape: 1}}}
    tools = [{"name": f"a{escape}{n}", "description": escape, "parameters": schema} for n in range(copies)]
    for options in ([], ["--format", "github"]):
        shown = check(tools, "--strict", *options).stdout
        assert "\\x1b]0;x" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e")


def test_an_ascii_terminal_gets_escapes_and_no_error(check):
    done = check([{"name": "größe"}], environment={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (1, "")
    assert "gr\\xf6\\xdfe" in done.stdout


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_progress_and_colour(check, no_colour):
    ours, theirs = pty.openpty()
    tools = [{"name": f"t{n}", "description": f"Number {n}."} for n in range(100)] + [REFUSED]
    check(tools, "--provider", "openai", environment={"NO_COLOR": no_colour}, stdout=theirs, stderr=theirs)
    shown = b""
    while b"101 tools" not in shown:
        shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"checking" in shown
    assert (b"\x1b[31merror" in shown) != bool(no_colour)


@pytest.mark.slow
def test_a_servers_tools_are_checked_and_its_arguments_are_not_repeated(check, tmp_path):
    (tmp_path / "mine.py").write_text(NOISY)
    source = f"stdio:{sys.executable} -X key=sk-secret -m toolcast serve mine.py"
    done = check(source, "--json", "--html", "report.html")
    assert [tool["name"] for tool in json.loads(done.stdout)["tools"]] == ["now"]
    assert "sk-secret" not in done.stdout + (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("absent.json", [], "does not exist"),
        ([], [], "is empty"),
        ("stdio:./no-such-program", [], "no-such-program"),
        ([FINE], ["--provider", "opnai"], "openai"),
        ([FINE], ["--ignore", "nothing"], "not a rule"),
        ([FINE], ["--json", "--format", "github"], "give one"),
        ([FINE], ["--update"], "--baseline"),
        ([FINE], ["--baseline", "absent.json"], "--update"),
        ([FINE], ["--baseline", "tools.jsonl", "--update"], ".json file"),
        ([FINE], ["--html", "tools.jsonl"], "report.html"),
        ([FINE], ["--html", "absent/report.html"], "folder"),
    ],
)
def test_bad_input_is_status_2_with_its_cause(check, source, options, said):
    done = check(source, *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert "Traceback" not in done.stderr
