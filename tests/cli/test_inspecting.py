"""`cast`, `call` and `diff`, as real processes."""

import base64
import json
import os
import pty
import select
import shlex
import subprocess
import sys

import pytest

from toolcast import load_tools

TOOLS = r'''
from toolcast import Image, tool
print("loading")

@tool
def tally(counts: dict[str, int], label: str = "sum") -> str:
    """Add up\x1b[2J counts."""
    print("working")
    return f"{label}: {sum(counts.values())}"

@tool(needs_approval=True)
def erase() -> str:
    """Erase it all."""
    open("erased", "w").close()
    return "erased"

@tool
def fail():
    """Fail."""
    raise OSError("disk full")

@tool
def draw():
    """Draw."""
    return ["A dot.", Image(b"\x89PNG\r\n\x1a\n", "image/png")]
'''
SERVER = "stdio:" + shlex.join([sys.executable, "-m", "toolcast", "serve", "mine.py"])


@pytest.fixture
def toolcast(tmp_path):
    (tmp_path / "mine.py").write_text(TOOLS)

    def run(*arguments, stdin=b""):
        command = [sys.executable, "-m", "toolcast", *arguments]
        done = subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, timeout=120)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr
        assert "\x1b" not in done.stdout + done.stderr
        return done

    return run


def test_cast_prints_only_the_declarations_on_stdout(toolcast, tmp_path):
    done = toolcast("cast", "mine.py", "--provider", "openai", "--strict")
    expected = load_tools(tmp_path / "mine.py").cast("openai", strict=True)
    assert (done.returncode, json.loads(done.stdout)) == (0, expected.declarations)
    assert expected.notes
    assert all(str(note) in done.stderr for note in expected.notes)


def test_cast_as_json_holds_the_notes_and_the_request(toolcast):
    found = json.loads(toolcast("cast", "mine.py", "--provider", "gemini", "--dialect", "portable", "--json").stdout)
    assert "tally" in {note["tool"] for note in found["notes"]}
    assert len(found["declarations"][0]["functionDeclarations"]) == 4
    assert found["request"]


@pytest.mark.parametrize(
    ("name", "spelt_out"),
    [("openai-strict", ["openai", "--strict"]), ("gemini-openapi", ["gemini", "--dialect", "gemini-openapi"])],
)
def test_cast_takes_the_names_that_check_does(toolcast, name, spelt_out):
    short, long = (toolcast("cast", "mine.py", "--provider", *given) for given in ([name], spelt_out))
    assert (short.returncode, short.stdout) == (0, long.stdout)


def test_cast_tells_of_a_flag_that_the_declarations_cannot_hold(toolcast):
    assert '{"strict_tools":true}' in toolcast("cast", "mine.py:tally", "--provider", "cohere", "--strict").stderr


@pytest.mark.slow
def test_cast_takes_an_mcp_server(toolcast):
    declared = json.loads(toolcast("cast", SERVER, "--provider", "anthropic").stdout)
    assert "tally" in [each["name"] for each in declared]


@pytest.mark.parametrize("source", ["mine.py", pytest.param(SERVER, marks=pytest.mark.slow)], ids=["file", "server"])
def test_call_prints_what_the_model_would_get(toolcast, source):
    done = toolcast("call", source, "tally", r'{"counts": "{\"a\": 1, \"b\": 2}", "label": "\u001b[31m"}')
    assert (done.returncode, done.stdout) == (0, "\\x1b[31m: 3\n")


@pytest.mark.slow
def test_call_does_without_a_server_that_is_down_and_diff_does_not(toolcast, tmp_path):
    up = {"command": sys.executable, "args": ["-m", "toolcast", "serve", "mine.py"]}
    (tmp_path / "both.json").write_text(json.dumps({"mcpServers": {"up": up, "down": {"command": "./absent"}}}))
    done = toolcast("call", "both.json", "up_tally", '{"counts": {"a": 2}}')
    assert (done.returncode, done.stdout, '"down"' in done.stderr) == (0, "sum: 2\n", True)
    assert toolcast("diff", "both.json", "mine.py").returncode == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [["cast", "--provider", "openai"], ["call", "a"], ["diff", "mine.py"]], ids=lambda command: command[0]
)
def test_an_operation_that_is_skipped_is_told_of_once_and_as_text(toolcast, tmp_path, command):
    paths = {"/a": {"get": {}}, "/b\x1b[2J": {"get": {"parameters": [{"$ref": "#/absent"}]}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    assert toolcast(command[0], "api.json", *command[1:]).stderr.count("warning: api.json at GET /b\\x1b[2J") == 1


def test_call_reads_stdin(toolcast):
    assert toolcast("call", "mine.py", "tally", "-", stdin=b'\xef\xbb\xbf{"counts": {}}\r\n').stdout == "sum: 0\n"
    assert toolcast("call", "mine.py", "tally", "-", stdin='{"counts": {}}'.encode("utf-16")).stdout == "sum: 0\n"
    refused = toolcast("call", "mine.py", "tally", "-", stdin='{"counts": {"é": 1}}'.encode("cp1252"))
    assert (refused.returncode, "send the arguments as UTF-8" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [(("tally", '{"counts": {"a": "x"}}'), "counts.a"), (("tally", "{"), "cut off"), (("taly",), 'mean "tally"')],
)
def test_a_bad_call_prints_its_error_result(toolcast, arguments, told):
    done = toolcast("call", "mine.py", *arguments)
    assert (done.returncode, told in done.stdout) == (1, True)


def test_what_the_model_would_not_see_goes_to_stderr(toolcast):
    done = toolcast("call", "mine.py", "fail", "--json")
    assert (done.returncode, json.loads(done.stdout)["is_error"]) == (1, True)
    assert ("disk full" in done.stdout, "disk full" in done.stderr) == (False, True)


def test_call_gives_images(toolcast):
    assert "image/png, 8 bytes" in toolcast("call", "mine.py", "draw").stderr
    (image,) = json.loads(toolcast("call", "mine.py", "draw", "--json").stdout)["images"]
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")


def test_call_runs_nothing_unapproved(toolcast, tmp_path):
    assert (toolcast("call", "mine.py", "erase", stdin=b"y\n").returncode, (tmp_path / "erased").exists()) == (1, False)
    assert (toolcast("call", "mine.py", "erase", "--approve").stdout, (tmp_path / "erased").exists()) == (
        "erased\n",
        True,
    )


def test_diff_fails_on_a_break_and_names_its_place(toolcast, tmp_path):
    (tmp_path / "next.py").write_text(TOOLS.replace('label: str = "sum"', "label: str"))
    done = toolcast("diff", "mine.py", "next.py")
    assert (done.returncode, "breaking   tally: label: is now required" in done.stdout) == (1, True)
    found = json.loads(toolcast("diff", "mine.py", "next.py", "--json").stdout)
    assert [change["place"] for change in found["changes"] if change["effect"] == "breaking"] == ["label"]
    done = toolcast("diff", "next.py", "mine.py")
    assert (done.returncode, "Every call that was valid still is." in done.stdout) == (0, True)


@pytest.mark.slow
def test_diff_of_a_source_with_itself_finds_nothing(toolcast):
    done = toolcast("diff", SERVER, SERVER)
    assert (done.returncode, done.stdout) == (0, "No changes.\n")


def test_diff_says_when_it_cannot_decide(toolcast, tmp_path):
    for name, pattern in [("old", r"^(?=a)(a|b)\1$"), ("new", r"^(?!b)(a|b)\1+$")]:
        parameters = {"type": "object", "properties": {"a\x1b[2J": {"type": "string", "pattern": pattern}}}
        (tmp_path / f"{name}.json").write_text(json.dumps({"name": "act", "parameters": parameters}))
    done = toolcast("diff", "old.json", "new.json")
    assert (done.returncode, "cannot be decided" in done.stdout) == (1, True)
    assert toolcast("diff", "old.json", "new.json", "--allow-undecided").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (("cast", "mine.py", "--provider", "antropic"), "anthropic"),
        (("cast", "absent.json", "--provider", "openai"), "absent.json"),
        (("cast", "mine.py", "--provider", "openai", "--strict", "--strict-auto"), "give one"),
        (("call", "declared.json", "act"), "only a declaration"),
        (("diff", "mine.py", "absent.json"), "absent.json"),
        (("diff", "mine.py", "stdio:" + shlex.join([sys.executable, "-c", "pass"])), "error:"),
    ],
)
def test_bad_input_exits_with_2(toolcast, tmp_path, arguments, told):
    (tmp_path / "declared.json").write_text('{"name": "act", "parameters": {}}')
    done = toolcast(*arguments)
    assert (done.returncode, done.stdout, told in done.stderr) == (2, "", True)


def test_a_closed_pipe_is_no_traceback(tmp_path):
    (tmp_path / "mine.py").write_text(TOOLS)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "toolcast", "cast", "mine.py", "--provider", "openai"]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, cwd=tmp_path, env=environment, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.stderr == "loading\n"


COMMANDS = [["check"], ["cast", "--provider", "openai"], ["diff", "none.json"]]


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_any_stdout_gets_the_result_or_a_clear_error(tmp_path, command):
    (tmp_path / "none.json").write_text("[]")
    (tmp_path / "mine.json").write_text(json.dumps({"name": "天気"}))
    command = [sys.executable, "-m", "toolcast", *command, "mine.json"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUNBUFFERED": ""}
    options = {"cwd": tmp_path, "env": environment, "stderr": subprocess.PIPE, "timeout": 120}
    done = subprocess.run(command, stdout=subprocess.PIPE, **options)
    assert (bool(done.stdout), b"Traceback" in done.stderr) == (True, False)
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, **options)
    assert (done.returncode, done.stderr.count(b"\n"), b"stdout cannot be written" in done.stderr) == (2, 1, True)


@pytest.mark.slow
def test_a_terminal_is_told_of_a_source_that_is_slow_to_open(tmp_path):
    (tmp_path / "slow.py").write_text('input()\ndef now():\n    "Tell the time."\n')
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "toolcast", "check", "slow.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs) as running:
        shown = os.read(ours, 1000) if select.select([ours], [], [], 60)[0] else b""
        running.communicate(b"\n", timeout=120)
    os.close(ours)
    os.close(theirs)
    assert (b"opening" in shown, running.returncode) == (True, 0)
