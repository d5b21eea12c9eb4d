"""The client, against the official SDK's server and the reference server from npm."""

import sys
from contextlib import ExitStack

import pytest
from support.mcp import SERVERS, listening, until
from support.programs import free_port, program

from toolcast import Gateway
from toolcast.mcp import connect
from toolcast.testing import ScriptedModel

OFFICIAL = [sys.executable, str(SERVERS / "official.py")]


@pytest.mark.parametrize("kind", ["stdio", "stdio old", "streamable-http", "streamable-http old", "sse old"])
async def test_the_official_server(kind):
    transport, *age = kind.split()
    port = free_port()
    target = command = [*OFFICIAL, transport, str(port), *age]
    with ExitStack() as stack:
        if transport != "stdio":
            stack.enter_context(listening(command, port))
            target = f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        async with connect(target) as server:
            tools = server.tools
            assert tools["tide"].annotations == {"readOnlyHint": True, "title": "Tide"}
            assert tools["tide"].output_schema["required"] == ["town", "depth"]
            tide = await tools.call("tide", {"town": "Elm"})
            assert (tide.value, tide.text.count("Elm")) == ({"town": "Elm", "depth": 4}, 1)
            rows = await tools.call("rows", {"count": 3})
            assert (len(rows.value["result"]), rows.content.count("row"), len(rows.text)) == (3, 300_000, 100_000)
            assert [image.media_type for image in (await tools.call("plot")).images] == ["image/png"]
            failed = await tools.call("fail")
            assert (failed.is_error, "gauge offline" in failed.text) == (True, True)
            await tools.call("grow")
            await until(lambda: "grown" in server.tools)


@pytest.mark.slow
@pytest.mark.parametrize("age", [[], ["old"]])
async def test_an_http_server_that_restarts_is_reached_again(age):
    port = free_port()
    command = [*OFFICIAL, "streamable-http", str(port), *age]
    with listening(command, port) as first:
        async with connect(f"http://127.0.0.1:{port}/mcp") as server:
            first.kill()
            first.wait()
            assert f"MCP server at 127.0.0.1:{port}" in (await server.tools.call("plot")).text
            with listening(command, port):
                assert (await server.tools.call("plot")).text == "plot"


@pytest.mark.service
async def test_the_reference_server():
    async with connect([program("mcp-server-everything"), "stdio"]) as server, Gateway() as gateway:
        call = server.tools.call
        assert server.faults == ()
        weather = await call("get-structured-content", {"location": "Chicago"})
        assert weather.value.keys() == server.tools["get-structured-content"].output_schema["properties"].keys()
        assert weather.text.count("humidity") == 1
        assert (await call("get-tiny-image")).images[0].data.startswith(b"\x89PNG")
        assert (await call("get-resource-links", {"count": 2})).text.count("[resource link demo://") == 2
        assert "Resource 1" in (await call("get-resource-reference", {"resourceType": "Blob"})).text
        assert "completed" in (await call("trigger-long-running-operation", {"duration": 0.1, "steps": 2})).text
        for provider in ("openai", "anthropic", "gemini"):
            model = ScriptedModel([("get-sum", {"a": 1, "b": 2}), "Three."], provider=provider)
            run = await gateway.run(model=model, messages="Add.", tools=server)
            assert run.messages[2].text == "The sum of 1 and 2 is 3."
