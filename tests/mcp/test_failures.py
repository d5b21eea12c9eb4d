"""No call waits for ever on a broken server, and no process outlives its server."""

import asyncio
import os
import signal

import pytest
from support.mcp import Scripted, entry, until
from support.server import Answer, Server

import toolcast
from toolcast import Toolset
from toolcast.mcp import connect

START = '{"jsonrpc":"2.0","id":ID,'
REPLY = START + '"result":{"content":[{"type":"text","text":"fine"}]}}'


async def answer_to(folder, line):
    async with connect(Scripted(folder, "a", "verbatim", line=line).command) as server:
        result = await server.tools.with_options(timeout=30).call("verbatim")
        assert not (await server.tools.call("a")).is_error
    return result


@pytest.mark.parametrize(
    "line",
    [
        REPLY[:-9],
        START + '"result":null}',
        START + '"error":"it broke"}',
        START + '"result":{"a":' + "[" * 5000 + "]" * 5000 + "}}",
        '{"result":{"content":[{"id":99,"te',
        '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}',
    ],
    ids=["cut", "null", "bare error", "deep", "no id", "not parsed"],
)
async def test_an_unreadable_reply_fails_its_call(tmp_path, line):
    assert (await answer_to(tmp_path, line)).text.endswith("The call's outcome is unknown.")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"working...{REPLY}", "fine"),
        (f"\ufeff{REPLY}\r", "fine"),
        (REPLY.replace("fine", "cut \\ud83d"), "cut ?"),
        (REPLY.replace("fine", "a\tb"), "a\tb"),
        (f"Sending {REPLY[:45]}...\n{REPLY}", "fine"),
        (f'\n7\n{{"id":ID,"error":"a log"}}\nGot {START}"method":"tools/call"}}\n{REPLY}', "fine"),
    ],
)
async def test_a_reply_is_found_among_noise(tmp_path, caplog, line, expected):
    assert (await answer_to(tmp_path, line)).text == expected
    assert len(caplog.records) <= 1


async def test_an_unreadable_reply_spares_other_calls(tmp_path):
    async with connect(Scripted(tmp_path, "a", "hang", "verbatim", line=REPLY[:-9]).command) as server:
        other = asyncio.create_task(server.tools.call("hang"))
        await server.tools.call("a")
        assert (await server.tools.call("verbatim")).is_error
        await server.tools.call("a")
        assert not other.done()
    assert (await other).is_error


async def test_a_reply_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(toolcast.limits, "reply_bytes", 100_000)
    assert "toolcast.limits.reply_bytes" in (await answer_to(tmp_path, REPLY.replace("fine", "x" * 900_000))).text


async def test_closing_ends_what_a_server_left_behind(tmp_path):
    script = Scripted(tmp_path, "a", leaves=True)
    async with connect(script.command):
        assert len(script.living) == 2
    await until(lambda: not script.living)


async def test_a_crash_is_noticed_though_another_process_holds_stdout(tmp_path):
    script = Scripted(tmp_path, "crash", leaves=True)
    async with connect(script.command) as server:
        assert "outcome is unknown" in (await server.tools.with_options(timeout=30).call("crash")).text
        await until(lambda: not script.living)


async def test_a_death_between_calls_fails_none(tmp_path):
    script = Scripted(tmp_path, "a", leaves=True)
    async with connect(script.command) as server:
        os.kill(script.started[0], signal.SIGKILL)
        await until(lambda: not script.living)
        assert not (await server.tools.call("a")).is_error


def over_http(answers):
    hello = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "s", "version": "1"}}
    results = {
        "initialize": hello | {"capabilities": {"tools": {"listChanged": True}}},
        "tools/list": {"tools": [entry("a")]},
        "tools/call": {"content": []},
    }

    def answer(asked):
        method = asked.content and asked.json["method"]
        if method in answers or method not in results:
            return answers.get(method, Answer(b"", 202 if method == "notifications/initialized" else 405))
        return {"jsonrpc": "2.0", "id": asked.json["id"], "result": results[method]}

    return Server(answer)


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (Answer(b"expired", 401), "it answered with HTTP 401; give its credentials in headers."),
        (Answer(b"<html>", 502), "it answered with HTTP 502; see its logs, or try again later."),
        (Answer(b'{"key": "sesame'), "its reply does not follow the protocol. The call's outcome is unknown."),
    ],
)
async def test_a_failed_http_call_names_its_cause(answer, told):
    with over_http({"tools/call": answer}) as web:
        async with connect(web.url) as server:
            assert (await server.tools.call("a")).text.endswith(told)


async def test_a_passing_404_does_not_empty_the_list():
    with over_http(answers := {}) as web:
        async with connect(web.url) as server:
            await server.tools.call("a")
            answers["tools/list"] = Answer(b"", 404)
            assert "a" in await server.current_tools()


async def test_a_searchable_connection_follows_changes_behind_the_same_declarations(tmp_path):
    async with connect(Scripted(tmp_path, "a", grows=[entry("tide")]).command, adapt=Toolset.searchable) as server:
        before = server.tools.cast("anthropic").declarations
        await server.tools.call("call_tool", {"name": "a"})
        tools = await server.current_tools()
        assert "tide" in (await tools.call("search_tools", {"query": "tides"})).text
        assert tools.cast("anthropic").declarations == before
