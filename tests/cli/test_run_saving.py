"""`toolcast run` across kills and at a terminal, in real processes."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.server import Answer, Server, chat_reply
from support.shop import ids, results

from toolcast import Message, Run

pty = pytest.importorskip("pty")

SAMPLE = (Path(__file__).parents[1] / "samples" / "run-v1.json").read_text(encoding="utf-8")
FINISHED = Run(messages=["Hi", Message("assistant", "Hello")], steps=1, stop_reason="done").to_json()
TOOLS = """
import os, resource, time
from toolcast import limits, tool

limits.file_bytes = 100_000

def record(line):
    with open("ledger", "a") as ledger:
        ledger.write(line + "\\n")
@tool
def quote():
    "Quote."
    record("quote")
    return "\\x1b]0;title\\x07\\x9b2J500"
@tool
def ship():
    "Ship."
    record("ship")
    time.sleep(600)
@tool
def pack():
    "Pack, until told to stop."
    record("pack")
    while not os.path.exists("stop"):
        time.sleep(0.01)
    return "packed"
@tool
def spawn():
    "Leave a child behind."
    if not os.fork():
        for _ in range(6000):
            if not os.path.exists("stop"):
                time.sleep(0.01)
        os._exit(0)
@tool
def dump():
    "Give more than a file of tools may hold."
    return "é" * limits.file_bytes
@tool(needs_approval=True)
def refund(cents: int, note: str = "", rate: float = 0):
    "Refund."
    record(f"refund {cents}")
@tool
def fill_the_disk():
    "Leave no room for the result."
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    return "x" * 50_000
"""
QUOTE, SHIP, REFUND = ("q", "quote", {}), ("s", "ship", {}), ("r", "refund", {"cents": 500})
PACK = ("p", "pack", {})
DONE = chat_reply("Done")


class Desk:
    """A folder with tools in it, and the processes that run there."""

    def __init__(self, folder, cleanup):
        (folder / "mine.py").write_text(TOOLS)
        self.folder, self.file, self.cleanup = folder, folder / "run.json", cleanup

    def serve(self, *answers):
        self.server = self.cleanup.enter_context(Server(*answers))
        self.model = ["--model", "openai-chat:small", "--base-url", self.server.url]

    def start(self, *arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE):
        process = subprocess.Popen(
            [sys.executable, "-B", "-m", "toolcast", "run", "mine.py", *arguments, *self.model],
            cwd=self.folder,
            env=os.environ | {"OPENAI_API_KEY": "secret-key", "PYTHONUTF8": "1", "NO_COLOR": "1"},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def run(self, *arguments, typed=""):
        process = self.start(*arguments)
        printed, self.stderr = process.communicate(typed, timeout=120)
        assert "Traceback" not in self.stderr
        return process.returncode, printed

    def start_until_asked(self, *arguments):
        """Gives the process, the keyboard of its terminal, and what is on the screen."""
        ours, theirs = pty.openpty()
        self.cleanup.callback(os.close, ours)
        process = self.start(*arguments, stdin=theirs, stderr=theirs)
        os.close(theirs)
        screen = b""
        while b"Run it?" not in screen:
            assert select.select([ours], [], [], 120)[0], screen
            more = os.read(ours, 65536)
            assert more, screen
            screen += more
        return process, ours, screen.decode()

    def start_packing(self, *arguments):
        process, deadline = self.start(*arguments), time.monotonic() + 120
        self.cleanup.callback((self.folder / "stop").touch)
        while "pack" not in self.ledger:
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return process

    @property
    def ledger(self):
        path = self.folder / "ledger"
        return sorted(path.read_text().splitlines()) if path.exists() else []

    @property
    def saved(self):
        return Run.from_json(self.file.read_bytes())

    @property
    def told(self):
        sent = self.server.asked[-1].json["messages"]
        return {message["tool_call_id"]: message["content"] for message in sent if message["role"] == "tool"}


@pytest.fixture
def desk(tmp_path):
    with ExitStack() as cleanup:
        yield Desk(tmp_path, cleanup)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_killed_in_a_handler_goes_on_without_repeating_a_call(desk, sent):
    desk.serve(chat_reply(calls=[QUOTE, SHIP]), DONE)
    process, deadline = desk.start("Go", "--save", "run.json"), time.monotonic() + 120
    while not (desk.ledger == ["quote", "ship"] and results(desk.saved)):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)
    process.send_signal(sent)
    if sent == signal.SIGINT:
        assert any("Waiting for ship to finish" in line for line in process.stderr)
        process.send_signal(sent)
    assert process.wait(60) != 0
    assert ids(desk.saved.interrupted) == ["s"]

    assert desk.run("Go", "--resume", "run.json") == (0, "Done\n")
    assert (desk.ledger, len(desk.server.asked), desk.saved.stop_reason) == (["quote", "ship"], 2, "done")
    assert desk.told["q"].endswith("500")
    assert "outcome is unknown" in desk.told["s"]
    assert [entry.text for entry in desk.saved.messages if entry.role == "user"] == ["Go"]
    assert (desk.file.stat().st_mode & 0o777, "secret-key" in desk.file.read_text()) == (0o600, False)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_an_interrupted_run_saves_the_result_of_the_handler_that_was_running(desk, sent):
    desk.serve(chat_reply(calls=[PACK]), DONE)
    process = desk.start_packing("Go", "--save", "run.json")
    process.send_signal(sent)
    assert any("Waiting for pack to finish" in line for line in process.stderr)
    (desk.folder / "stop").touch()
    assert (process.wait(60) != 0, desk.saved.stop_reason, len(desk.server.asked)) == (True, "cancelled", 1)
    assert (desk.run("--resume", "run.json"), desk.told, desk.ledger) == ((0, "Done\n"), {"p": "packed"}, ["pack"])


@pytest.mark.slow
def test_a_file_is_locked_through_every_save_until_its_process_dies(desk):
    desk.serve(chat_reply(calls=[("c", "spawn", {})]), chat_reply(calls=[PACK]), DONE)
    process = desk.start_packing("Go", "--save", "run.json")
    (desk.folder / "link.json").symlink_to("run.json")
    for arguments in (["--resume", "link.json"], ["Go", "--save", "run.json"], ["--resume", "run.json", "--save", "b"]):
        assert (desk.run(*arguments), "in use by another" in desk.stderr) == ((2, ""), True)
    process.kill()
    process.wait()
    assert (desk.run("--resume", "run.json"), desk.ledger) == ((0, "Done\n"), ["pack"])


@pytest.mark.parametrize(
    "call",
    [
        ("d", "dump", {}),
        ("d", "quote", '{"a":' * 99 + "1" + "}" * 99),
        ("d", "quote", "[" * 5000 + "]" * 5000),
        ("d", "quote", '{"a": "\\ud800", "b": NaN, "c": 1e999, "d": ' + "9" * 5000 + "}"),
    ],
    ids=["large", "deep", "too deep", "not quite JSON"],
)
@pytest.mark.slow
def test_whatever_is_saved_can_be_resumed(desk, call):
    desk.serve(chat_reply(calls=[call]), DONE)
    assert desk.run("Go", "--save", "run.json", "--max-steps", "1") == (1, "")
    assert desk.run("--resume", "run.json") == (0, "Done\n")


@pytest.mark.slow
def test_a_command_that_never_got_a_reply_can_be_given_again(desk):
    desk.serve(Answer({"error": "No."}, 400), DONE)
    assert desk.run("Go", "--system", "Be brief.", "--save", "run.json") == (1, "")
    assert desk.run("Go", "--system", "Be brief.", "--save", "run.json") == (0, "Done\n")
    assert desk.run("Go", "--system", "Be brief.", "--resume", "run.json") == (0, "Done\n")


def test_a_command_that_fails_early_leaves_no_file(desk):
    desk.serve(DONE)
    assert (desk.run("Go", "--save", "run.json", "--allow", "refnud"), desk.file.exists()) == ((2, ""), False)
    assert "refund" in desk.stderr


def test_the_question_and_the_summary_keep_a_numbers_digits(desk):
    desk.serve(chat_reply(calls=[("r", "refund", '{"cents": 5, "rate": 0.12345678901234567890}')]), DONE)
    process, keyboard, screen = desk.start_until_asked("Go", "--json")
    os.write(keyboard, b"n\n")
    assert screen.count("0.12345678901234567890") == 2
    assert '"rate": 0.12345678901234567890' in process.communicate(timeout=120)[0]


@pytest.mark.slow
@pytest.mark.parametrize(("option", "effects"), [("--allow=refund", ["refund 500"]), ("--allow-writes", [])])
def test_an_approval_that_the_author_set_is_waived_only_by_name(desk, option, effects):
    desk.serve(chat_reply(calls=[REFUND]), DONE)
    assert (desk.run("Go", option), desk.ledger) == ((0, "Done\n"), effects)


def test_a_save_that_fails_halfway_leaves_the_one_before_it(desk):
    desk.serve(chat_reply(calls=[("f", "fill_the_disk", {})]), DONE)
    assert desk.run("Go", "--save", "run.json") == (2, "")
    assert "run.json cannot be written" in desk.stderr
    assert (ids(desk.saved.interrupted), sorted(os.listdir(desk.folder))) == (["f"], ["mine.py", "run.json"])


@pytest.mark.parametrize(
    ("typed", "effects", "words"),
    [(b"y\n", ["refund 500"], "null"), (b"\n", [], "denied"), (b"\x04", [], "denied"), (b"yes, 200\n", [], "yes, 200")],
)
def test_approval_at_a_terminal(desk, typed, effects, words):
    desk.serve(chat_reply(calls=[REFUND, QUOTE]), DONE)
    process, keyboard, screen = desk.start_until_asked("Go")
    assert ('"cents": 500' in screen, desk.ledger) == (True, ["quote"])
    os.write(keyboard, typed)
    assert (process.communicate(timeout=120)[0], process.returncode) == ("Done\n", 0)
    assert (desk.ledger, words in desk.told["r"]) == (["quote", *effects], True)


@pytest.mark.slow
def test_the_question_shows_everything_as_text_and_outlasts_a_kill(desk):
    note = "x" * 500 + "\x1b[2J\r\u202e\u200b[/bold]"
    desk.serve(chat_reply(calls=[("r", "refund", {"cents": 500, "note": note}), QUOTE]), DONE)
    process, _, screen = desk.start_until_asked("Go", "--save", "run.json")
    assert json.dumps(note) in screen
    assert r"\x1b]0;title\x07\x9b2J500" in screen
    assert not any(control in screen for control in ("\x1b[2J", "\x1b]", "\x07", "\x9b", "\u202e"))
    process.kill()
    process.wait()

    process, keyboard, screen = desk.start_until_asked("--resume", "run.json")
    os.write(keyboard, b"Y\n")
    assert (process.communicate(timeout=120)[0], desk.ledger) == ("Done\n", ["quote", "refund 500"])


def test_with_no_terminal_a_call_is_denied_whatever_is_piped_in(desk):
    desk.serve(chat_reply(calls=[REFUND]), DONE)
    assert (desk.run("Go", typed="y\n"), desk.ledger) == ((0, "Done\n"), [])
    assert "denied" in desk.told["r"]
    assert "no terminal; --allow refund" in desk.stderr


def test_an_empty_file_such_as_mktemp_makes_takes_the_run(desk):
    desk.serve(DONE)
    desk.file.touch()
    assert (desk.run("Go", "--save", "run.json"), desk.saved.text) == ((0, "Done\n"), "Done")


def test_a_finished_run_takes_a_new_prompt_into_another_file(desk):
    desk.serve(DONE)
    (desk.folder / "old.json").write_text(FINISHED)
    desk.file.write_text(FINISHED)
    assert desk.run("More", "--resume", "old.json", "--save", "run.json") == (0, "Done\n")
    assert [entry.text for entry in desk.saved.messages] == ["Hi", "Hello", "More", "Done"]
    assert (desk.folder / "old.json").read_text() == FINISHED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        (SAMPLE, ["Go", "--save", "run.json"], "holds an unfinished run"),
        (SAMPLE.replace('"version": 1', '"version": 999'), ["Go", "--save", "run.json"], "no run that this"),
        (SAMPLE.replace('"version": 1', '"version": 999'), ["Go", "--save", "run.json"], "upgrade toolcast"),
        ('{"name": "notes"}', ["Go", "--save", "run.json"], "give --save another file"),
        (FINISHED, ["Hi", "--save", "run.json"], "holds another conversation"),
        (Run(messages=["Other"]).to_json(), ["Go", "--save", "run.json"], "holds another conversation"),
        ("x" * 200_000, ["--resume", "run.json"], "not a stored run"),
        (TOOLS, ["Go", "--save", "run.json"], "give --save another file"),
        (SAMPLE, ["Go", "--save", "x" * 300], "cannot be written"),
        (SAMPLE, ["Go", "--resume", "run.json"], "has open calls"),
        (SAMPLE[:900], ["--resume", "run.json"], "run.json: the stored run is not whole JSON"),
        (SAMPLE, ["--resume", "missing.json"], "missing.json cannot be read"),
        (SAMPLE, ["Go", "--save", "missing/run.json"], "cannot be written"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_with_a_file_costs_nothing(desk, text, arguments, words):
    desk.serve(DONE)
    desk.file.write_text(text)
    assert desk.run(*arguments) == (2, "")
    assert words in desk.stderr
    assert (desk.file.read_text(), desk.server.asked, desk.ledger) == (text, [], [])
