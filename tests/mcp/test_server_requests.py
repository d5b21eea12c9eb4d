"""Roots and elicitation: as requests of the server in the handshake revisions, and as results in the current one."""

import asyncio
import json
import sys

import pytest
from support.mcp import SERVERS, over_http
from support.programs import program

from toolcast import DefinitionError
from toolcast.mcp import connect

FORM = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
QUESTION = {"method": "elicitation/create", "params": {"mode": "form", "message": "Where?", "requestedSchema": FORM}}
DEFAULTS = {"type": "object", "properties": {name: {"type": "integer", "default": 1} for name in "ab"}}
PREFILLED = QUESTION | {"params": QUESTION["params"] | {"requestedSchema": DEFAULTS}}
LINK = {"method": "elicitation/create", "params": {"mode": "url", "message": "Pay", "url": "https://pay.example"}}


def asking(request):
    """A server of the current revision, whose tool makes this request and repeats the answer."""

    def reply(asked, **fields):
        return {"jsonrpc": "2.0", "id": asked.json["id"], "result": {"resultType": "complete", **fields}}

    def call(asked):
        if answers := asked.json["params"].get("inputResponses"):
            return reply(asked, content=[], structuredContent=answers["q"])
        return reply(asked, resultType="input_required", inputRequests={"q": request})

    about = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"}
    return over_http({"server/discover": lambda asked: reply(asked, **about), "tools/call": call})


async def answered(request, **options):
    with asking(request) as web:
        async with connect(web.url, **options) as server:
            return await server.tools.call("a")


async def test_roots_are_sent_as_absolute_file_uris(tmp_path, monkeypatch):
    (tmp_path / "a #1").mkdir()
    monkeypatch.chdir(tmp_path)
    result = await answered({"method": "roots/list"}, roots=["a #1"])
    assert result.value["roots"] == [{"uri": f"{tmp_path.resolve().as_uri()}/a%20%231"}]


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        (QUESTION, {"town": "Elm"}, {"action": "accept", "content": {"town": "Elm"}}),
        (PREFILLED, {"b": 2}, {"action": "accept", "content": {"a": 1, "b": 2}}),
        (QUESTION, False, {"action": "decline"}),
        (QUESTION, None, {"action": "cancel"}),
        (LINK, True, {"action": "accept"}),
    ],
)
async def test_a_handlers_answer_reaches_the_server(question, answer, expected):
    asked = []
    result = await answered(question, elicit=lambda *arguments: asked.append(arguments) or answer)
    assert result.value == expected
    [(server, seen)] = asked
    assert (server.startswith("MCP server at 127.0.0.1"), seen.message) == (True, question["params"]["message"])


@pytest.mark.parametrize("handler", [lambda *_: {"town": 7}, lambda *_: "no", lambda *_: {}["private"]])
async def test_a_faulty_handler_fails_the_call_and_is_logged(handler, caplog):
    result = await answered(QUESTION, elicit=handler)
    assert (result.is_error, "private" in result.text, "elicit handler failed" in caplog.text) == (True, False, True)


@pytest.mark.slow
async def test_an_async_handler_runs_on_the_callers_loop_and_off_the_clock():
    async def slow(server, question):
        await asyncio.sleep(2.2)
        return {"town": str(asyncio.get_running_loop() is loop)}

    loop = asyncio.get_running_loop()
    assert (await answered(QUESTION, elicit=slow, call_timeout=2)).value["content"] == {"town": "True"}


async def test_by_default_nothing_is_declared_or_answered():
    with asking(QUESTION) as web:
        async with connect(web.url) as server:
            assert (await server.tools.call("a")).is_error
    assert not any(word in json.dumps(web.asked[-1].json) for word in ("elicitation", "roots"))


@pytest.mark.parametrize(
    ("options", "told"),
    [({"roots": "."}, "a list of paths"), ({"roots": ["no/such"]}, "does not exist"), ({"elicit": True}, "function")],
)
def test_a_wrong_option_gets_its_remedy(options, told):
    with pytest.raises(DefinitionError, match=told):
        connect(["server"], **options)


@pytest.mark.service
async def test_the_reference_server_gets_roots_an_answer_and_a_task(tmp_path):
    command = [program("mcp-server-everything"), "stdio"]
    async with connect(command, roots=[tmp_path], elicit=lambda *_: {"name": "Ann"}) as server:
        tools = await server.current_tools()
        assert tmp_path.resolve().as_uri() in (await tools.call("get-roots-list")).text
        assert "Ann" in (await tools.call("trigger-elicitation-request")).text
        assert "Research Report: tides" in (await tools.call("simulate-research-query", {"topic": "tides"})).text


async def test_the_roots_reach_a_server_before_the_first_call_even_after_a_restart(tmp_path):
    expected = {"roots": [{"uri": tmp_path.resolve().as_uri()}]}
    async with connect([sys.executable, "-I", "-S", SERVERS / "rooted.py"], roots=[tmp_path]) as server:
        tools = server.tools
        assert (await tools.call("roots")).value == expected
        assert (await tools.call("exit")).is_error
        assert (await tools.call("roots")).value == expected


@pytest.mark.service
async def test_the_filesystem_server_keeps_to_the_roots_once_it_has_applied_them(tmp_path):
    (inside := tmp_path / "inside").mkdir()
    for folder in (tmp_path, inside):
        (folder / "note").write_text("tide")
    async with connect([program("mcp-server-filesystem"), tmp_path], roots=[inside]) as server, asyncio.timeout(60):
        while str(inside) not in (await server.tools.call("list_allowed_directories")).text:
            await asyncio.sleep(0.02)
        assert "denied" in (await server.tools.call("read_text_file", {"path": str(tmp_path / "note")})).text
        assert (await server.tools.call("read_text_file", {"path": str(inside / "note")})).value == {"content": "tide"}
