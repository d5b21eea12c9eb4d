"""Downloading and converting a model, in fresh processes, from a stand-in for Hugging Face on loopback."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.tiny_granite import checkpoint_files

WEIGHTS = "model.safetensors"
ASK = """
import toolcast
try:
    print(toolcast.Gateway().complete_chat_sync(model="local:maker/tiny", messages="Hi", max_tokens=3).finish_reason)
except toolcast.ProviderError as error:
    print(error)
"""
# The checkpoint fits under this limit, and the converted weights do not.
SMALL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
"""
DIE_WHEN_IT_IS_FULL = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.files = checkpoint_files()
        self.asked = []
        self.refusal = None  # a status and an error code, for the weights
        self.sending, self.may_finish = threading.Event(), threading.Event()
        self.may_finish.set()

    def handle_error(self, *_):
        pass  # Clients are killed.


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        hub.asked.append((self.command, name))
        status, code = hub.refusal if hub.refusal and name == WEIGHTS else (200, None)
        content = hub.files.get(name, b"") if status == 200 else b""
        self.send_response(status)
        self.send_header("content-length", len(content))
        self.send_header("etag", hashlib.sha256(content).hexdigest())
        self.send_header(*(("x-error-code", code) if code else ("x-repo-commit", "a" * 40)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[:100])
            if name == WEIGHTS:
                hub.sending.set()
                hub.may_finish.wait(120)
            self.wfile.write(content[100:])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.may_finish.set()
        hub.shutdown()


@pytest.fixture
def start(hub, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "hub"),
        "TOOLCAST_CACHE": str(tmp_path),
        "no_proxy": "127.0.0.1",
    }
    with ExitStack() as processes:

        def start(prelude=""):
            command = [sys.executable, "-B", "-c", prelude + ASK]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = processes.enter_context(subprocess.Popen(command, env=environment, cwd=tmp_path, **pipes))
            processes.callback(process.kill)
            return process

        yield start


def output(process):
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out.strip()


def folders(tmp_path):
    return ["draft" if path.suffix == ".partial" else "whole" for path in tmp_path.glob("models/*") if path.is_dir()]


def test_two_processes_share_one_download_and_a_later_one_needs_no_network(hub, start, tmp_path):
    hub.may_finish.clear()
    first = start()
    assert hub.sending.wait(120)
    second = start()
    assert any("Waiting for another process" in line for line in second.stderr)
    hub.may_finish.set()
    assert output(first) == output(second) == "length"
    assert hub.asked.count(("GET", WEIGHTS)) == 1
    assert folders(tmp_path) == ["whole"]

    hub.asked.clear()
    assert output(start()) == "length"
    assert not hub.asked


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((404, "RepoNotFound"), "Check the spelling"),
        ((404, "EntryNotFound"), "has no model.safetensors"),
        ((403, None), "Could not download model.safetensors"),
    ],
)
def test_a_failed_download_is_explained_and_leaves_nothing(hub, start, tmp_path, refusal, message):
    hub.refusal = refusal
    assert message in output(start())
    assert not folders(tmp_path)


def test_a_download_that_was_killed_is_done_again(hub, start):
    hub.may_finish.clear()
    process = start()
    assert hub.sending.wait(120)
    process.kill()
    process.wait()
    hub.may_finish.set()
    assert output(start()) == "length"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_an_interrupted_conversion_leaves_nothing_that_would_be_loaded(start, tmp_path):
    assert "Set TOOLCAST_CACHE" in output(start(SMALL_DISK))
    assert not folders(tmp_path)

    assert start(SMALL_DISK + DIE_WHEN_IT_IS_FULL).wait(120) == -signal.SIGXFSZ
    assert folders(tmp_path) == ["draft"]

    assert output(start()) == "length"
    assert folders(tmp_path) == ["whole"]
