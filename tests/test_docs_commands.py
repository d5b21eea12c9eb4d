"""The manual's shell snippets run in bash, in a folder with the files that they name, against a model on loopback."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress

import httpx2
import pytest
from support.isolation import only_loopback
from support.mcp import TOOLCAST, Scripted, listening, over_http
from support.server import Answer, Server
from support.wires import answer
from test_docs import PAGES, ROOT, snippets

pytestmark = pytest.mark.slow

# These install packages or run this suite. tests/temporal/test_manual.py runs the worker, which needs a server.
NOT_RUN_HERE = ("make ", "pip ", "temporal ")
WIRES = {"/chat/completions": "openai-chat", "/messages": "anthropic", "/api/chat": "ollama"}
CALLS = {"refund": {"order": 7}, "get_temperature": {"city": "Oslo"}}
TOOLS = 'def refund(order: int) -> str:\n    """Pay an order back."""\n    return "paid"\n'
BEARER = {"type": "http", "scheme": "bearer"}
API = {
    "openapi": "3.1.0",
    "servers": [{"url": "http://127.0.0.1:9"}],
    "paths": {"/orders": {"get": {"operationId": "orders_list"}}},
    "components": {"securitySchemes": {"bearerAuth": BEARER, "token": BEARER}},
}


def commands(page):
    """Those of each shell block, and the steps of each workflow, in the page's order."""
    found = []
    for block in snippets(page, "sh|console|yaml"):
        lines = re.findall(r"(?m)^(?:\$|- run:) (.*)", block) or block.strip().splitlines()
        if not lines[0].startswith(NOT_RUN_HERE):
            found += ["\n".join(lines)] if "export " in block else lines  # A variable must reach the next line.
    return found


def every(pattern):
    return [
        pytest.param(line, id=f"{page.name}: {line.splitlines()[-1].partition('#')[0].strip()}")
        for page in PAGES
        for line in commands(page)
        if re.search(pattern, line)
    ]


def model(asked):
    """Calls a tool that it knows, unless a call has been made."""
    if not asked.content:
        return Answer({}, 404)
    wire = next(name for end, name in WIRES.items() if asked.path.endswith(end))
    offered = [tool.get("function", tool)["name"] for tool in asked.json.get("tools", ())]
    calls = [("call_1", name, CALLS[name]) for name in offered if name in CALLS and b"call_1" not in asked.content]
    return answer(wire, "" if calls else "Done.", calls, stream=asked.json.get("stream", False))


class Shell:
    """`node` and `npx` stand for any MCP server. Only the port of the model's server differs from the page."""

    def __init__(self, folder, model_url):
        self.folder, self._model_url = folder, model_url
        server = Scripted(folder, "tickets")
        (programs := folder / "bin").mkdir()
        for name, command in {"toolcast": TOOLCAST, "node": server.command, "npx": server.command}.items():
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            (programs / name).chmod(0o755)
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "tools.py").write_text(TOOLS)
        (folder / "openapi.yaml").write_text(json.dumps(API))
        (folder / "servers.json").write_text(json.dumps({"mcpServers": {"desk": server.config}}))
        self.variables = {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "OLLAMA_HOST"], model_url),
            **dict.fromkeys(
                ["ANTHROPIC_API_KEY", "MY_KEY", "SHOP_TOKEN", "NOTES_TOKEN", "TICKETS_TOKEN"], "made-up-key"
            ),
        }
        self._options = {"cwd": folder, "env": os.environ | self.variables, "stdin": subprocess.DEVNULL}

    def _bash(self, line):
        return ["bash", "-ec", re.sub(r"http://[\w.]+:8000(?=/v1)", self._model_url, line)]

    def run(self, line, status=0):
        done = subprocess.run(self._bash(line), capture_output=True, text=True, timeout=900, **self._options)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), f"{line}\n{done.stdout}{done.stderr}"
        return done

    @contextmanager
    def serving(self, line, port):
        with listening(self._bash(line), port, start_new_session=True, **self._options) as process:
            try:
                yield
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def tools_of(self, source):
        done = self.run(f"toolcast cast {source} --provider anthropic")
        return [tool["name"] for tool in json.loads(done.stdout)]


@pytest.fixture
def shell(tmp_path):
    with Server(model) as server:
        yield Shell(tmp_path, server.url)


@pytest.fixture
def closed_shell(tmp_path):
    """In a network of its own, where the page's ports are free and 0.0.0.0 is only loopback."""
    with only_loopback(), Server(model) as server:
        yield Shell(tmp_path, server.url)


def ending(page):
    return [line for line in commands(page) if not re.search(r"toolcast (serve|proxy)\b", line)]


def marked(page):
    uses_the_model = any(line.startswith("toolcast run") and "--model" not in line for line in ending(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.model] * uses_the_model)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if ending(page)])
def test_the_commands_that_end(page, shell):
    # As written, the example tools break OpenAI's strict mode, which is what those commands are there to show.
    printed = [shell.run(line, status=1 if re.match("toolcast check .*strict", line) else 0) for line in ending(page)]
    lines = iter(line.rstrip() for done in printed for line in done.stdout.splitlines())
    shown = [line for block in snippets(page, "console") for line in block.strip().splitlines()]
    assert [line for line in shown if not line.startswith(("$ ", "...")) and line not in lines] == []


@pytest.mark.parametrize("line", every("toolcast serve(?!.*--http)"))
def test_serving_on_stdio(line, shell):
    server = {"command": "bash", "args": ["-ec", line], "env": shell.variables}
    (shell.folder / "host.json").write_text(json.dumps({"mcpServers": {"page": server}}))
    held = {"examples/tools.py": "days_between", " tools.py": "refund", "openapi": "orders_list"}
    held["servers.json"] = "desk_tickets"
    assert set(shell.tools_of("host.json")) >= {f"page_{name}" for source, name in held.items() if source in line}


@pytest.mark.parametrize("line", every("toolcast serve.*--http"))
def test_serving_over_http(line, closed_shell):
    url = httpx2.URL(line.partition("# ")[2])
    with closed_shell.serving(line, url.port):
        assert "days_between" in closed_shell.tools_of(url)


@pytest.mark.parametrize(
    ("page", "tools"), [("mcp.md", ["files_tickets", "tickets_a"]), ("serve.md", ["tickets_tickets"])]
)
def test_a_hosts_config(page, tools, shell):
    [config] = snippets(ROOT / "docs" / page, "json")
    with over_http({}) as remote:
        (shell.folder / "host.json").write_text(config.replace("https://tickets.example", remote.url))
        assert shell.tools_of("host.json") == tools


@pytest.mark.parametrize("line", every("toolcast proxy"))
def test_the_proxy(line, closed_shell):
    keeping_the_token = line.replace(
        "toolcast proxy", 'printf %s "${TOOLCAST_PROXY_TOKEN:-none}" > key; toolcast proxy'
    )
    with closed_shell.serving(keeping_the_token, 8787), httpx2.Client(timeout=120, trust_env=False) as client:
        assert client.get("http://127.0.0.1:8787/health").is_success
        if not re.match("toolcast proxy *#", line):  # The embedded model cannot be downloaded from this network.
            reply = client.post(
                "http://127.0.0.1:8787/v1/chat/completions",
                headers={"authorization": f"Bearer {(closed_shell.folder / 'key').read_text()}"},
                json={"model": "any", "messages": [{"role": "user", "content": "Hi"}]},
            )
            assert reply.json()["choices"][0]["message"]["content"] == "Done."


def test_the_install_commands_name_this_version_and_its_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    text = "".join(snippets(ROOT / "README.md", "sh"))
    assert set(re.findall(r"\[(\w+)\]", text)) <= project["optional-dependencies"].keys()
    assert re.findall(r"toolcast-([\d.]+)-py3", text) == [project["version"]]
