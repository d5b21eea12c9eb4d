"""`toolcast serve`, and servers as any command's source."""

import asyncio
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from mcp import Client, StdioServerParameters
from support.mcp import TOOLCAST, Scripted, entry, listening, until
from support.programs import free_port, program
from support.server import Server, chat_reply

from toolcast import DefinitionError, Tool
from toolcast._loading.open_sources import OpenSources
from toolcast.mcp import connect

NOISY = '''
import asyncio, os, subprocess, sys, toolcast
print("loading")
asyncio.run(asyncio.sleep(0))

@toolcast.tool
def add(a: int, b: int) -> int:
    """Add."""
    print("working", end="")
    os.write(1, b"not JSON")
    subprocess.run([sys.executable, "-S", "-c", "import sys; print(sys.stdin.read(), 'child')"])
    return a + b

if __name__ == "__main__":
    toolcast.mcp.serve_sync([add])
'''
HELLO = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def noisy(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    return str(tmp_path / "noisy.py")


def source(command):
    return f"stdio:{shlex.join(command)}"


def host(*arguments, mode="auto", env=None):
    return Client(StdioServerParameters(command=TOOLCAST[0], args=[*TOOLCAST[1:], *arguments], env=env), mode=mode)


def ask(process, method, params):
    print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=process.stdin)
    process.stdin.flush()
    return json.loads(process.stdout.readline())["result"]


@pytest.mark.parametrize("start", [[*TOOLCAST, "serve"], [sys.executable]], ids=["command", "python"])
def test_stdout_carries_the_protocol_alone(noisy, start):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with subprocess.Popen([*start, noisy], env=env, **PIPES) as process:
        assert ask(process, "initialize", HELLO)["protocolVersion"] == "2024-11-05"
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin)
        assert ask(process, "tools/call", {"name": "add", "arguments": {"a": 1, "b": 2}})["content"][0]["text"] == "3"
        rest, printed = process.communicate(timeout=60)
    assert (process.returncode, rest) == (0, "")
    assert [word in printed for word in ("loading", "working", "not JSON", "child")] == [True] * 4


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_uses_a_file_and_a_server_together(tmp_path, noisy, mode):
    script = Scripted(tmp_path, "a")
    async with host("serve", noisy, source(script.command), mode=mode, env={"FOR_THE_SERVER": "x"}) as client:
        assert [each.name for each in (await client.list_tools()).tools] == ["add", "a"]
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"result": 3}
        assert (await client.call_tool("a")).structured_content["env"]["FOR_THE_SERVER"] == "x"
    await until(lambda: not script.living)


@pytest.mark.service
async def test_the_reference_server_through_a_portable_relay():
    everything = source([program("mcp-server-everything"), "stdio"])
    async with host("serve", everything, "--dialect", "portable") as client:
        for each in (await client.list_tools()).tools:
            assert each.input_schema.keys() <= {"type", "properties", "required"}
        assert (
            "humidity" in (await client.call_tool("get-structured-content", {"location": "Chicago"})).structured_content
        )
        assert "image" in [block.type for block in (await client.call_tool("get-tiny-image")).content]
        links = await client.call_tool("get-resource-links", {"count": 2})
        assert [block.type for block in links.content] == ["text", "resource_link", "resource_link"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_the_relay_and_its_children_while_the_host_is_silent(tmp_path, number):
    script = Scripted(tmp_path, "a", stubborn=True)
    command = [*TOOLCAST, "serve", source(script.command)]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL), **PIPES) as process:
        ask(process, "initialize", HELLO)
        process.send_signal(number)
        process.wait(timeout=60)
        assert "Traceback" not in process.stderr.read()
    assert (len(script.started), script.living) == (1, [])


@pytest.mark.slow
@pytest.mark.parametrize("pause", [0.5, 2.5], ids=["after its stdin closed", "after it was terminated"])
def test_a_signal_while_the_relay_waits_for_its_child_still_ends_the_child(tmp_path, pause):
    """Hosts close stdin first, and send SIGTERM if that takes too long."""
    script = Scripted(tmp_path, "a", stubborn=True)
    with subprocess.Popen([*TOOLCAST, "serve", source(script.command)], **PIPES) as process:
        ask(process, "initialize", HELLO)
        process.stdin.close()
        time.sleep(pause)
        process.terminate()
        process.wait(timeout=60)
        assert "Traceback" not in process.stderr.read()
    asyncio.run(until(lambda: not script.living))


WRITER = """
import os, sys, time
def write():
    "Write, once told to."
    print("started", flush=True)
    while not os.path.exists("go"):
        time.sleep(0.01)
    open("written", "w").close()
"""


@pytest.mark.slow
@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("arguments", [["serve", "mine.py"], ["call", "mine.py", "write"]], ids=["serve", "call"])
def test_ctrl_c_lets_a_handler_finish_and_a_second_one_does_not(tmp_path, arguments, again):
    (tmp_path / "mine.py").write_text(WRITER)
    with subprocess.Popen([*TOOLCAST, *arguments], cwd=tmp_path, **PIPES) as process:
        try:
            if "serve" in arguments:
                ask(process, "initialize", HELLO)
                call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "write"}}
                print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin)
                print(json.dumps(call), file=process.stdin, flush=True)
            assert "started\n" in process.stderr
            process.send_signal(signal.SIGINT)
            assert any("Waiting for write to finish" in line for line in process.stderr)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT) if again else (tmp_path / "go").touch()
            assert (process.wait(60), (tmp_path / "written").exists()) == (1, not again)
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [
        ["call", "SOURCE", "a"],
        ["check", "SOURCE"],
        ["cast", "SOURCE", "--provider=openai"],
        ["diff", "SOURCE", "SOURCE"],
    ],
    ids=lambda start: start[0],
)
def test_a_server_gets_only_the_variables_that_are_named(tmp_path, start):
    noting = [
        "sh",
        "-c",
        'echo "$NAMED,$OTHER,${PATH:+path}" > seen; exec "$@"',
        "sh",
        *Scripted(tmp_path, "a").command,
    ]
    command = [*TOOLCAST, *(source(noting) if part == "SOURCE" else part for part in start), "--env", "NAMED"]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"NAMED": "1", "OTHER": "2"}, capture_output=True, timeout=60
    )
    assert (tmp_path / "seen").read_text() == "1,,path\n"


async def test_http_takes_its_token_from_the_environment_and_keeps_it_from_children(tmp_path):
    port, script = free_port(), Scripted(tmp_path, "a")
    command = [*TOOLCAST, "serve", source(script.command), "--http", str(port), "--env", "NAMED"]
    url = f"http://127.0.0.1:{port}/mcp"
    with listening(
        command, port, env=os.environ | {"TOOLCAST_MCP_TOKEN": "sesame", "NAMED": "1", "OTHER": "2"}, **PIPES
    ) as process:
        with pytest.raises(DefinitionError, match="HTTP 401"):
            await connect(url).open()
        async with connect(url, headers={"authorization": "Bearer sesame"}) as server:
            passed = (await server.tools.call("a")).value["env"]
            assert passed.keys() & {"TOOLCAST_MCP_TOKEN", "NAMED", "OTHER"} == {"NAMED"}
            process.terminate()
            _, printed = await asyncio.to_thread(process.communicate, timeout=60)
    assert (printed, script.living) == (f"info: Serving MCP at {url}\n", [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "missing.py"),
        (["env KEY=1 some-server"], "is written 'stdio:COMMAND"),
        (["stdio:"], "the command is empty"),
        (["stdio:x 'y"], "ends inside a quote"),
        (["NOISY", "NOISY"], "two tools are named 'add'"),
        (["NOISY", "--host", "::1"], "goes with --http"),
        (["missing.py", "--http", "0", "--host", "0.0.0.0"], "TOOLCAST_MCP_TOKEN"),
    ],
)
def test_a_wrong_command_says_why(noisy, arguments, message):
    command = [*TOOLCAST, "serve", *(part.replace("NOISY", noisy) for part in arguments)]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, message in done.stderr, "Traceback" in done.stderr) == (2, "", True, False)


@pytest.mark.slow
def test_run_takes_a_config_and_follows_its_changes(tmp_path):
    script = Scripted(tmp_path, "a", grows=[entry("b")], result={"content": "fine"})
    servers = {"s": script.config, "dead": Scripted(tmp_path, dead=True).config}
    (tmp_path / "mcp.json").write_text("// Mine\n" + json.dumps({"mcpServers": servers}))
    turns = chat_reply(calls=[("1", "s_a", {})]), chat_reply(calls=[("2", "s_b", {})]), chat_reply("Done.")
    with Server(*turns) as model:
        command = [*TOOLCAST, "run", tmp_path / "mcp.json", "Go.", "--model", "openai-chat:m", "--base-url", model.url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert (done.stdout, "result s_b fine" in done.stderr, script.living) == ("Done.\n", True, [])
    assert 'Left out: MCP server "dead"' in done.stderr


async def test_faults_can_be_handed_back_in_the_order_of_their_sources(tmp_path, caplog):
    live, dead = Scripted(tmp_path, "a", 7), Scripted(tmp_path, dead=True)
    sources = [source(dead.command), "missing.json", source(live.command)]
    async with OpenSources(sources, keep_faults=True) as opened:
        assert [isinstance(outcome, Tool) for outcome in opened.outcomes] == [False, False, True, False]
        assert not (await opened.tools.call("a")).is_error
    assert caplog.text == ""
    with pytest.raises(DefinitionError, match="ended before it answered"), OpenSources(sources[::2]):
        pass
    assert (len(live.started), live.living) == (2, [])


def test_an_openapi_document_is_not_taken_for_a_server(tmp_path):
    paths = {"/tide": {"get": {"operationId": "tide", "responses": {}}}}
    lookalike = '"x-a": 1, "x-a": 2, "x-b": {"servers": {"one": {"url": "/"}}}'
    for name in ("api.json", "api-docs"):
        (tmp_path / name).write_text(f'{{"openapi": "3.1.0", {lookalike}, "paths": {json.dumps(paths)}}}')
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}"
        try:
            for named in (str(tmp_path / "api.json"), f"{url}/api.json?v=1", f"openapi:{url}/api-docs"):
                with OpenSources([named]) as opened:
                    assert [each.name for each in opened.tools] == ["tide"]
        finally:
            web.shutdown()


def test_the_sdk_is_imported_only_when_it_is_used():
    code = "import sys, toolcast._cli, toolcast.mcp; assert not {'mcp', 'uvicorn', 'anyio'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
