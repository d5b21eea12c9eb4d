"""No call waits for ever on a broken server, and no process outlives its server."""

import asyncio
import json
import os
import queue
import signal
import subprocess
import sys
import time

import pytest
from support.mcp import Scripted, entry, over_http, reply_to, serving, until
from support.server import Answer, Server

import toolcast
from toolcast import Toolset
from toolcast.mcp import connect

START = '{"jsonrpc":"2.0","id":ID,'
UNKNOWN = "The call's outcome is unknown."
HOW = "connect once from a terminal, or with auth=True."
REPLY = START + '"result":{"content":[{"type":"text","text":"fine"}]}}'


async def answer_to(folder, line):
    async with connect(Scripted(folder, "a", "verbatim", line=line).command) as server:
        result = await server.tools.with_options(timeout=30).call("verbatim")
        assert not (await server.tools.call("a")).is_error
    return result


@pytest.mark.slow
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


@pytest.mark.slow
async def test_closing_ends_what_a_server_left_behind(tmp_path):
    script = Scripted(tmp_path, "a", leaves=True)
    async with connect(script.command):
        assert len(script.living) == 2
    await until(lambda: not script.living)


@pytest.mark.slow
async def test_a_crash_is_noticed_though_another_process_holds_stdout(tmp_path):
    script = Scripted(tmp_path, "crash", leaves=True)
    async with connect(script.command) as server:
        assert "outcome is unknown" in (await server.tools.with_options(timeout=30).call("crash")).text
        await until(lambda: not script.living)


@pytest.mark.slow
async def test_a_death_between_calls_fails_none(tmp_path):
    script = Scripted(tmp_path, "a", leaves=True)
    async with connect(script.command) as server:
        os.kill(script.started[0], signal.SIGKILL)
        await until(lambda: not script.living)
        assert not (await server.tools.call("a")).is_error


def events(*chunks):
    return Answer(iter(chunks), headers={"content-type": "text/event-stream"})


def rpc_error(code, status):
    return lambda asked: Answer(
        {"jsonrpc": "2.0", "id": asked.json["id"], "error": {"code": code, "message": "No"}}, status
    )


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (Answer(b"expired", 401), "it answered with HTTP 401; give its credentials in headers, or sign in: " + HOW),
        (Answer(b"slow down", 429), "it answered with HTTP 429; see its logs, or try again later."),
        (rpc_error(-32602, 400), ": No."),
        (rpc_error(-32603, 200), f": No. {UNKNOWN}"),
        (rpc_error(-32000, 500), f"it answered with HTTP 500: No. {UNKNOWN}"),
        *((Answer(b"<html>", status), f"it answered with HTTP {status}. {UNKNOWN}") for status in (500, 502, 503, 504)),
        (Answer(b"", 202), f"HTTP 202 and no MCP reply. {UNKNOWN}"),
        (Answer(b"", 303, {"location": "/done"}), f"HTTP 303 and no MCP reply. {UNKNOWN}"),
        (Answer(b"<html>", 200, {"content-type": "text/html"}), f"HTTP 200 and no MCP reply. {UNKNOWN}"),
        (lambda _: events(b": ping\n\n"), UNKNOWN),
        (lambda _: 1 / 0, UNKNOWN),  # The connection is dropped.
        (Answer(b'{"key": "sesame'), "its reply does not follow the protocol. The call's outcome is unknown."),
    ],
)
async def test_a_failed_http_call_names_its_cause(answer, told):
    with over_http({"tools/call": answer}) as web:
        async with connect(web.url) as server:
            assert (await server.tools.call("a")).text.endswith(told)


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
async def test_an_http_reply_over_the_limit_is_refused(monkeypatch, kind):
    monkeypatch.setattr(toolcast.limits, "reply_bytes", 10_000)
    with over_http({"tools/call": Answer(b"data: " + b"x" * 20_000 + b"\n\n", 200, {"content-type": kind})}) as web:
        async with connect(web.url) as server:
            told = (await server.tools.call("a")).text
    assert ("limit" in told, told.endswith(UNKNOWN)) == (True, True)


async def test_a_call_that_reached_no_server_was_not_run():
    async with serving([toolcast.Tool.from_dict(entry("a"))]) as url:
        server = await connect(url).open()
    assert "the call was not run" in (await server.tools.call("a")).text
    await server.close()


async def test_a_failed_post_on_the_old_transport_fails_its_call_and_no_later_one():
    streams, statuses = [], [504, 202]

    def answer(asked):
        if not asked.content:
            streams.append(stream := queue.SimpleQueue())
            stream.put(b"event: endpoint\ndata: /post\n\n")
            return Answer(iter(stream.get, None), headers={"content-type": "text/event-stream"})
        status = statuses.pop(0) if asked.json["method"] == "tools/call" else 202
        if "id" in asked.json and status == 202:
            streams[-1].put(b"data: %s\n\n" % json.dumps(reply_to(asked.json)).encode())
        return Answer(b"", status)

    with Server(answer) as web:
        async with connect(f"{web.url}/sse") as server:
            assert (await server.tools.call("a")).text.endswith(UNKNOWN)
            assert not (await server.tools.call("a")).is_error
        for stream in streams:
            stream.put(None)


@pytest.mark.parametrize(
    "result", [{"resultType": "task", "content": []}, {"resultType": 7}, {"task": {"taskId": "t"}}]
)
async def test_an_unknown_type_of_result_is_no_success(tmp_path, result):
    async with connect(Scripted(tmp_path, "a", result=result).command) as server:
        result = await server.tools.call("a")
    assert (result.is_error, result.text.endswith(UNKNOWN)) == (True, True)


@pytest.mark.slow
async def test_logs_do_not_extend_the_time_limit_and_the_call_is_cancelled(tmp_path):
    script = Scripted(tmp_path, "slow", meanwhile="notifications/message")
    async with connect({"mcpServers": {"s": script.config | {"callTimeout": 1}}}) as server:
        assert (await server.tools.with_options(retries=2).call("s_slow")).text.endswith(f"cancelled. {UNKNOWN}")
        await until(script.path.with_suffix(".cancelled").exists)


@pytest.mark.slow
async def test_comments_do_not_extend_the_time_limit():
    pings = (time.sleep(0.1) or b": ping\n\n" for _ in range(600))
    with over_http({"tools/call": Answer(pings, headers={"content-type": "text/event-stream"})}) as web:
        async with connect(web.url, call_timeout=1) as server:
            assert "neither a result nor progress for 1 s" in (await server.tools.call("a")).text


@pytest.mark.slow
async def test_progress_extends_the_time_limit(tmp_path):
    async with connect(
        Scripted(tmp_path, "slow", meanwhile="notifications/progress").command, call_timeout=2
    ) as server:
        assert (await server.tools.call("slow")).text == "done"


@pytest.mark.slow
async def test_a_tools_own_timeout_replaces_the_time_limit(tmp_path):
    async with connect(Scripted(tmp_path, "slow", meanwhile="notifications/message").command, call_timeout=1) as server:
        assert (await server.tools.with_options(timeout=60).call("slow")).text == "done"


FORKING = """
import gc, json, os, sys, toolcast
with toolcast.mcp.connect(json.loads(sys.argv[1])) as server:
    for uses_it in (True, False):
        if not (pid := os.fork()):
            if uses_it:
                print(server.current_tools_sync().call_sync("a").is_error, flush=True)
            gc.collect()
            sys.exit()
        print(os.waitpid(pid, 0)[1], server.tools.call_sync("a").is_error, flush=True)
"""


def forked(target):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKING, json.dumps(target)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return done.stdout, done.stderr


@pytest.mark.slow
def test_a_forked_process_starts_its_own_server_and_spares_its_parents(tmp_path):
    script = Scripted(tmp_path, "a")
    assert forked(script.command) == ("False\n0 False\n0 False\n", "")
    assert (len(script.started), script.living) == (2, [])


@pytest.mark.slow
def test_a_forked_process_spares_its_parents_http_connection():
    with over_http({}) as web:
        assert forked(web.url) == ("False\n0 False\n0 False\n", "")
    assert [asked.json["method"] for asked in web.asked if asked.content].count("initialize") == 2


@pytest.mark.slow
def test_a_forked_process_does_not_keep_its_parents_server_from_ending(tmp_path):
    code = """
import os, sys, toolcast
reading, writing = os.pipe()
with toolcast.mcp.connect(sys.argv[1:]):
    if not os.fork():
        os.close(writing)
        os._exit(len(os.read(reading, 1)))
"""
    script = Scripted(tmp_path, "a")
    subprocess.run([sys.executable, "-c", code, *script.command], check=True, timeout=120)
    assert script.path.with_suffix(".ended").exists()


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
