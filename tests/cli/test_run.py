import json
import os
import subprocess
import sys

import pytest
from support.server import Answer, Server, chat_reply

TOOLS = """
import os
from toolcast import tool
print("loading")
@tool
def add(a: int, b: int):
    "Add."
    print("working")
    os.write(1, b"as a child process would")
    return a + b
@tool
def fail():
    "Fail."
    raise OSError("disk full")
"""
ADD = chat_reply(calls=[("c1", "add", {"a": 1, "b": 2})])


@pytest.fixture
def toolcast(tmp_path):
    (tmp_path / "mine.py").write_text(TOOLS)

    def run(*arguments, start=("-m", "toolcast")):
        environment = os.environ | {
            "OPENAI_API_KEY": "key",
            "MY_KEY": "mine",
            "BLANK": "",
            "PYTHONUTF8": "1",
            "NO_COLOR": "1",
        }
        command = [sys.executable, *start, "run", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, input="", capture_output=True, encoding="utf-8", timeout=60
        )

    return run


def at(server):
    return "--model", "openai-chat:small", "--base-url", server.url


def test_the_answer_goes_to_stdout_and_all_else_to_stderr(toolcast):
    with Server(ADD, chat_reply(calls=[("c2", "fail", {})]), chat_reply("It is 3.")) as server:
        done = toolcast("mine.py", "Add 1 and 2", *at(server))
    assert (done.returncode, done.stdout) == (0, "It is 3.\n")
    shown = [done.stderr.index(text) for text in ('add {"a":1,"b":2}', "working", "add 3", "disk full")]
    assert shown == sorted(shown)
    assert b"disk full" not in server.asked[-1].content


def test_a_tool_that_is_left_out_is_told_of(toolcast, tmp_path):
    (tmp_path / "some.json").write_text('[{"name": "now"}, {"type": "web_search"}]')
    with Server(chat_reply("Noon.")) as server:
        done = toolcast("some.json", "When?", *at(server))
    assert (done.stdout, done.stderr.startswith('warning: some.json at [1]: "web_search"')) == ("Noon.\n", True)


def test_json_output(toolcast):
    with Server(ADD, chat_reply("It is 3.")) as server:
        summary = json.loads(toolcast("mine:add", "Add", "--json", *at(server)).stdout)
    assert (summary["text"], summary["stop_reason"], summary["usage"]["input_tokens"]) == ("It is 3.", "done", 20)
    assert summary["calls"] == [
        {"id": "c1", "name": "add", "arguments": {"a": 1, "b": 2}, "result": "3", "is_error": False}
    ]


def test_a_refusal_after_some_text_is_explained(toolcast):
    said = [{"type": "text", "text": "First,"}]
    reply = {"content": said, "stop_reason": "refusal", "stop_details": {"explanation": "Not that."}, "usage": {}}
    with Server(reply) as server:
        model = "--model", "anthropic:m", "--base-url", server.url, "--api-key-env", "MY_KEY"
        done = toolcast("mine:add", "Add", "--json", *model)
    assert (done.returncode, json.loads(done.stdout)["stop_detail"]) == (1, "Not that.")
    assert "Not that." in done.stderr


def test_a_models_text_cannot_steer_the_terminal(toolcast):
    with Server(chat_reply(calls=[("c1", "\x1b[2J[/red]", "\x1b[2J")]), chat_reply("\x1b[2J[bold]é")) as server:
        done = toolcast("mine.py", "Hi", *at(server))
    assert done.stdout == "\\x1b[2J[bold]é\n"
    assert "\x1b[2J" not in done.stderr


@pytest.mark.parametrize(
    ("answer", "arguments", "status", "words"),
    [
        (ADD, ["mine.py", "Hi", "--max-steps", "2"], 1, "--max-steps"),
        (Answer({"error": {"message": "No such model"}}, 404), ["mine.py", "Hi"], 1, "No such model"),
        (ADD, ["missing.py", "Hi"], 2, "missing.py"),
        (ADD, ["mine.py", "Hi", "--api-key-env", "NO_SUCH_KEY"], 2, "NO_SUCH_KEY is not set"),
        (ADD, ["mine.py", "Hi", "--api-key-env", "BLANK"], 2, "BLANK is empty"),
        (ADD, ["mine.py", "Hi", "--env", "MY_KEY"], 2, "goes with a 'stdio:' source"),
        (ADD, ["mine.py", " "], 2, "empty"),
        (ADD, ["mine.py", "caf\udce9"], 2, "UTF-8"),
    ],
)
def test_a_failure_is_a_message_and_a_status(toolcast, answer, arguments, status, words):
    with Server(answer) as server:
        done = toolcast(*arguments, *at(server))
    assert "Traceback" not in done.stderr
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr


@pytest.mark.parametrize(("option", "sent"), [([], None), (["--api-key-env", "MY_KEY"], "Bearer mine")])
def test_another_server_gets_only_the_key_that_is_named(toolcast, option, sent):
    with Server(chat_reply("Hello")) as server:
        assert toolcast("mine.py", "Hi", *option, *at(server)).returncode == 0
    assert server.asked[0].headers.get("authorization") == sent


@pytest.mark.parametrize("option", ["--api-key-env", "--env"])
@pytest.mark.parametrize("pasted", ["sk-made-up-1234", "gsk_madeUp1234", "MADEUP12345678ABCDEF", "KEY=madeup"])
def test_a_value_in_place_of_a_name_is_not_repeated(toolcast, option, pasted):
    done = toolcast("mine.py", "Hi", option, pasted)
    assert (done.returncode, "not its value" in done.stderr, "made" in done.stderr.lower()) == (2, True, False)


@pytest.fixture
def api(tmp_path):
    with Server(lambda asked: Answer({})) as server:
        paths = {f"/{name}": {"post": {"operationId": name}} for name in ("wipe", "fill")}
        document = {"openapi": "3.1.0", "servers": [{"url": server.url}], "paths": paths}
        (tmp_path / "api.json").write_text(json.dumps(document))
        yield server


@pytest.mark.parametrize("waiver", [["--allow-writes"], ["--allow", "wipe", "--allow", "fill"]])
def test_with_no_terminal_a_write_stops_the_run_until_it_is_allowed(toolcast, api, waiver):
    with Server(
        chat_reply(calls=[("c1", "wipe", {})]), chat_reply(calls=[("c2", "fill", {})]), chat_reply("Done")
    ) as model:
        done = toolcast("api.json", "Go", "--save", "run.json", "--allow", "fill", *at(model))
        assert (done.returncode, api.asked) == (1, [])
        assert "--resume run.json and --allow wipe, or --allow-writes" in done.stderr
        assert toolcast("api.json", "--resume", "run.json", *waiver, *at(model)).stdout == "Done\n"
    assert [asked.path for asked in api.asked] == ["/wipe", "/fill"]


def test_call_runs_a_write_only_with_approval(api, tmp_path):
    command = [sys.executable, "-m", "toolcast", "call", tmp_path / "api.json", "wipe"]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert (done.returncode, "--approve" in done.stderr, api.asked) == (1, True, [])
    assert (subprocess.run([*command, "--approve"], capture_output=True, timeout=60).returncode, len(api.asked)) == (
        0,
        1,
    )


def test_a_refusal_is_shown_and_is_a_failure(toolcast):
    message = {"role": "assistant", "content": None, "refusal": "I will not."}
    with Server(Answer({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})) as server:
        done = toolcast("mine.py", "Hi", *at(server))
    assert (done.returncode, done.stdout, "refusal; the model declined" in done.stderr) == (1, "I will not.\n", True)


def test_without_the_local_extra_the_error_says_what_to_do(toolcast):
    hide = "import runpy, sys; sys.modules['onnxruntime'] = None; runpy.run_module('toolcast', run_name='__main__')"
    done = toolcast("mine.py", "Hi", start=("-c", hide))
    assert (done.returncode, "onnxruntime>=" in done.stderr, "another model" in done.stderr) == (2, True, True)


def test_the_options_that_a_probe_advises_reach_the_model(toolcast):
    def sent(*options):
        with Server(chat_reply("Three.")) as server:
            toolcast("mine.py", "Add 1 and 2", "--max-steps", "1", *at(server), *options)
        return server.asked[0].json

    assert sent("--strict")["tools"][0]["function"]["strict"] is True
    assert not sent("--no-strict")["tools"][0]["function"].get("strict")
    portable = sent("--dialect", "portable")["tools"][0]["function"]
    assert "additionalProperties" not in portable["parameters"]
    assert "tools" not in sent("--tool-mode", "prompted")


def test_output_prints_valid_json_or_nothing(toolcast, tmp_path):
    (tmp_path / "sums.json").write_text('{"type": "array", "items": {"type": "integer"}}', encoding="utf-16")
    with Server(ADD, chat_reply('{"value": [3]}'), *[chat_reply("Three.")] * 3) as server:
        done = toolcast("mine.py", "Add", "--output", "sums.json", *at(server))
        failed = toolcast("mine.py", "Add", "--output", "sums.json", *at(server))
    assert (done.returncode, json.loads(done.stdout)) == (0, [3])
    assert (failed.returncode, failed.stdout, "invalid_output" in failed.stderr) == (1, "", True)


def test_a_run_with_output_is_resumed_only_with_it(toolcast, tmp_path):
    (tmp_path / "sum.json").write_text('{"type": "integer"}')
    with Server(ADD, chat_reply('{"value": 3}')) as server:
        toolcast("mine.py", "Add", "--output", "sum.json", "--max-steps", "1", "--save", "run.json", *at(server))
        saved = (tmp_path / "run.json").read_text()
        refused = toolcast("mine.py", "--resume", "run.json", *at(server))
        assert ("give --output again" in refused.stderr, (tmp_path / "run.json").read_text()) == (True, saved)
        assert toolcast("mine.py", "--resume", "run.json", "--output", "sum.json", *at(server)).stdout.strip() == "3"


@pytest.mark.parametrize("text", ["[1]", '{"type": "whole"}'])
def test_a_file_that_is_no_schema_is_named(toolcast, tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with Server() as server:
        done = toolcast("mine.py", "Add", "--output", "bad.json", *at(server))
    assert (done.returncode != 0, "bad.json" in done.stderr, "Traceback" in done.stderr) == (True, True, False)
