"""The proxy on loopback: in a thread of this process, or as the real command."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from toolcast._transport.listening import listen
from toolcast.proxy import create_app


class _QuickServer(uvicorn.Server):
    """Stops when it is told to, where uvicorn looks ten times a second."""

    async def main_loop(self):
        while not self.should_exit:
            await asyncio.sleep(0.005)

    async def shutdown(self, sockets=None):
        """uvicorn's own always sleeps a tenth of a second, which is longer than most tests take."""
        state, deadline = self.server_state, time.monotonic() + 1
        for server in self.servers:
            server.close()
        for connection in list(state.connections):
            connection.shutdown()
        while (state.connections or state.tasks) and time.monotonic() < deadline:
            await asyncio.sleep(0.001)
        for task in state.tasks:
            task.cancel()
        await self.lifespan.shutdown()


@contextmanager
def proxy(model="openai-chat", **options):
    """Gives the URL, without /v1. The arguments are those of `create_app`."""
    config = uvicorn.Config(create_app(model, **options), ws="none", log_config=None)
    server = _QuickServer(config)
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)


class ProxyProcess:
    """`toolcast proxy` with these arguments on a free port. It has `url`, `process` and `log()`."""

    def __init__(self, *arguments, env=None):
        self._command = [sys.executable, "-m", "toolcast", "proxy", *arguments, "--port", "0"]
        self._env = os.environ | (env or {})

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, env=self._env, stdin=subprocess.DEVNULL, stderr=log)
        deadline = time.monotonic() + 60
        while not (found := re.search(r"Gemini clients: +(\S+)\n", self.log())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(f"the proxy did not start: {self.log()}")
            time.sleep(0.02)
        self.url = found[1]
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self._folder.cleanup()

    def log(self):
        return self._log.read_text()
