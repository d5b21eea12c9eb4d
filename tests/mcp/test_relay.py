"""The relay, between a host that writes plain JSON and servers that show what they receive."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from itertools import count

import httpx2
import pytest
from mcp import Client
from support.mcp import SERVERS, Scripted, entry, serving, until

from toolcast import Tool, Toolset
from toolcast.mcp import connect
from toolcast.mcp._relay import http as sessions

OLD, NEW = "2025-11-25", "2026-07-28"
KEY = "sk-abcdefghijklmnop"
HELLO = {"protocolVersion": OLD, "capabilities": {"roots": {}, "x": {}}, "clientInfo": {"name": "h", "version": "1"}}
LOCAL = Tool.from_dict(entry("local", handler=lambda arguments: "here"))
both_eras = pytest.mark.parametrize("revision", [OLD, NEW])


def command(name="a", revision=OLD):
    return [sys.executable, "-I", "-S", str(SERVERS / "talkative.py"), name, revision]


def config(**revisions):
    commands = {name: command(name, revision) for name, revision in revisions.items()}
    return {"mcpServers": {name: {"command": each[0], "args": each[1:]} for name, each in commands.items()}}


class Host:
    def __init__(self, http, url, revision):
        self.http, self.url, self.revision = http, url, revision
        self.headers, self.heard, self.ids = {}, [], count(100)

    async def post(self, **message):
        """The reply. Whatever comes before it is kept, and a request is answered with its own method."""
        headers = dict(self.headers)
        if self.revision == NEW:
            params = message["params"]
            envelope = {"protocolVersion": NEW, "clientCapabilities": {}}
            params["_meta"] = params.get("_meta", {}) | {f"io.modelcontextprotocol/{k}": v for k, v in envelope.items()}
            name = params.get("name", params.get("uri", ""))
            headers = {"mcp-protocol-version": NEW, "mcp-method": message["method"], "mcp-name": name}
        async with self.http.stream("POST", self.url, json={"jsonrpc": "2.0", **message}, headers=headers) as response:
            self.status = response.status_code
            if session := response.headers.get("mcp-session-id"):
                self.headers["mcp-session-id"] = session
            async for line in response.aiter_lines():
                if line.startswith(("data:", "{")):
                    received = json.loads(line.removeprefix("data:"))
                    if "method" not in received:
                        return received.get("result", received)
                    self.heard.append(received)
                    if "id" in received:
                        await self.post(id=received["id"], result={"host": received["method"]})
        return None

    async def ask(self, method, **params):
        return await self.post(id=next(self.ids), method=method, params=params)

    async def call(self, name, **arguments):
        return await self.ask("tools/call", name=name, arguments=arguments)

    async def greet(self):
        if self.revision == NEW:
            self.about = await self.ask("server/discover")
        else:
            self.about = await self.ask("initialize", **HELLO)
            await self.post(method="notifications/initialized")
        return self


@asynccontextmanager
async def hosting(tools, revision=OLD, **options):
    async with serving(tools, **options) as url, httpx2.AsyncClient(trust_env=False, timeout=60) as http:
        yield await Host(http, url, revision).greet()


def another(host):
    return Host(host.http, host.url, host.revision)


def has_ended(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@both_eras
async def test_all_but_the_arguments_of_a_call_passes_as_it_is(revision):
    async with hosting(connect(command("a", revision), env={"API_KEY": KEY}), revision) as host:
        assert (host.about["instructions"], "a" in host.about["capabilities"]) == ("Ask a.", True)
        assert '{"name": "a", "version": "7", "icons": [{"src": "data:,"}]}' in json.dumps(host.about)
        listed = (await host.ask("tools/list"))["tools"][0]
        schema = listed.pop("inputSchema")
        assert listed == {"name": "do.it", "icons": [], "_meta": {"a": 1}, "x-new": 2, "annotations": {"b": 3}}
        assert (schema["title"], schema["properties"]) == ("Do", {"n": {"$ref": "#/$defs/n"}})
        seen = (await host.ask("tools/call", name="do.it", arguments={"n": "3"}, _meta={"trace": 1}, new=2))["params"]
        assert (seen["name"], seen["arguments"], seen["_meta"]["trace"], seen["new"]) == ("do.it", {"n": 3}, 1, 2)
        assert (await host.call("do.it", n="many"))["isError"]
        assert (await host.call("unlisted"))["by"] == "a"
        own = await host.ask("a/own", x=[None])
        assert (own["params"]["x"], own["key"]) == ([None], "[secret]")
        assert (await host.ask("b/own"))["error"] == {"code": -32601, "message": "No.", "data": ["[secret]"]}


@pytest.mark.parametrize("method", ["roots/list", "sampling/createMessage", "elicitation/create", "x/unknown"])
async def test_a_server_asks_the_host(method):
    async with hosting(connect(command(), env={"API_KEY": KEY})) as host:
        assert (await host.call("ask", method=method, params={"p": 1}))["answer"]["result"] == {"host": method}
        assert [each["params"] for each in host.heard] == [{"level": "info", "data": "key [secret]"}, {"p": 1}]


@both_eras
async def test_the_roots_of_a_connection_hold_whatever_the_host_says(revision, tmp_path):
    async with hosting(connect(command("a", revision), roots=[tmp_path]), revision) as host:
        answer = (await host.call("ask", method="roots/list"))["answer"]["result"]
    assert answer == {"roots": [{"uri": tmp_path.resolve().as_uri()}]}


@both_eras
async def test_progress_comes_back_and_a_cancellation_goes_on(revision):
    async with hosting(connect(command("a", revision)), revision) as host:
        params = {"name": "hang", "_meta": {"progressToken": "mine"}}
        hanging = asyncio.create_task(host.post(id="h", method="tools/call", params=params))
        await until(lambda: host.heard)
        assert host.heard[0]["params"] == {"progressToken": "mine", "progress": 1}
        if revision == OLD:
            await host.post(method="notifications/cancelled", params={"requestId": "h"})
            assert await hanging is None
        hanging.cancel()
        async with asyncio.timeout(60):
            while "notifications/cancelled" not in (await host.call("do.it"))["heard"]:
                await asyncio.sleep(0.02)


async def test_each_host_has_its_own_server_which_ends_with_its_session(monkeypatch):
    monkeypatch.setattr(sessions, "MOST_RELAYED_SESSIONS", 2)
    async with hosting(connect(command())) as first:
        seen = await first.call("do.it")
        assert seen["heard"] == [HELLO, "notifications/initialized"]
        second = await another(first).greet()
        pid = (await second.call("do.it"))["pid"]
        assert pid != seen["pid"]
        third = await another(first).greet()
        await until(lambda: has_ended(seen["pid"]))
        assert (await first.ask("ping"), first.status)[1] == 404
        async with (
            first.http.stream("GET", first.url, headers=second.headers),
            first.http.stream("GET", first.url, headers=third.headers),
        ):
            assert "Too many" in (await another(first).ask("initialize", **HELLO))["error"]["message"]
        await first.http.delete(first.url, headers=second.headers)
        await until(lambda: has_ended(pid))
        monkeypatch.setattr(sessions, "IDLE_SECONDS", 0.01)
        last = (await third.call("do.it"))["pid"]
        await until(lambda: has_ended(last))


async def test_a_server_with_sessions_is_never_shared_by_stateless_hosts():
    async with hosting(connect(command()), NEW) as host:
        assert (host.about["error"]["code"], (await host.call("do.it"))["error"]["code"]) == (-32601, -32601)


@pytest.mark.slow
async def test_default_clients_do_not_share_a_command_that_speaks_both_eras():
    server = connect([sys.executable, str(SERVERS / "official.py"), "stdio"])
    async with serving(server) as url, Client(url) as first, Client(url) as second:
        await first.call_tool("grow")
        names = [[each.name for each in (await host.list_tools()).tools] for host in (first, second)]
    assert ["grown" in each for each in names] == [True, False]


async def test_a_lost_server_is_started_again_with_the_same_handshake():
    async with hosting(connect(command())) as host:
        lost = await host.call("crash")
        assert (lost["isError"], "outcome is unknown" in lost["content"][0]["text"]) == (True, True)
        assert (await host.call("do.it"))["heard"] == [HELLO, "notifications/initialized"]


async def test_a_silent_call_ends_at_its_time_limit(tmp_path):
    async with hosting(connect(Scripted(tmp_path, "hang").command, call_timeout=0.2)) as host:
        assert "neither a result nor progress for 0.2 s" in (await host.call("hang"))["content"][0]["text"]


async def test_a_server_that_does_not_start_is_explained_or_left_out(tmp_path, caplog):
    dead = Scripted(tmp_path, dead=True, stderr="no licence")
    async with hosting(connect(dead.command)) as host:
        assert ("no licence" in host.about["error"]["message"], host.headers) == (True, {})
    async with hosting([connect(dead.command), LOCAL]) as host:
        assert [each["name"] for each in (await host.ask("tools/list"))["tools"]] == ["local"]
    assert "Left out" in caplog.text


@both_eras
async def test_several_sources_are_joined_and_each_request_finds_its_owner(revision):
    async with hosting([LOCAL, connect(config(a=revision, b=revision))], revision) as host:
        assert host.about["capabilities"].keys() >= {"tools", "prompts", "a", "b"}
        assert host.about["instructions"] == "# a\n\nAsk a.\n\n# b\n\nAsk b."
        assert {each["name"] for each in (await host.ask("tools/list"))["tools"]} > {"local", "a_do.it", "b_do.it"}
        assert (await host.call("local"))["content"][0]["text"] == "here"
        task = (await host.call("b_task"))["task"]["taskId"]
        for reply in [
            await host.call("b_do.it"),
            prompt := await host.ask("prompts/get", name="b_greet"),
            await host.ask("completion/complete", ref={"type": "ref/prompt", "name": "b_greet"}),
            await host.ask("completion/complete", ref={"type": "ref/resource", "uri": "b://t/{id}"}),
            await host.ask("resources/read", uri="b://listed"),
            await host.ask("resources/read", uri="b://t/4"),
            await host.ask("tasks/get", taskId=task),
            await host.ask("b/own"),
        ]:
            assert reply["by"] == "b"
        assert prompt["params"]["name"] == "greet"
        assert (await host.ask("prompts/list"))["prompts"] == [{"name": "a_greet"}, {"name": "b_greet"}]
        assert (await host.call("unlisted"))["error"]["code"] == -32602


async def test_several_servers_agree_on_the_oldest_revision_and_a_name_that_clashes_is_prefixed():
    async with hosting([connect(command("a")), connect(command("b", "2025-03-26"))]) as host:
        assert host.about["protocolVersion"] == "2025-03-26"
        assert (await host.call("do.it"))["heard"][0]["protocolVersion"] == "2025-03-26"
        assert (await host.call("b_do.it"))["by"] == "b"


@pytest.mark.parametrize("others", [[], [LOCAL]], ids=["alone", "joined"])
async def test_a_subscription_hears_of_changes_under_the_hosts_own_id(others):
    async with hosting([connect(command("a", NEW)), *others], NEW) as host:
        params = {"notifications": {"toolsListChanged": True}}
        listening = asyncio.create_task(host.post(id="mine", method="subscriptions/listen", params=params))
        await until(lambda: host.heard)
        await another(host).call("change")
        await until(lambda: len(host.heard) == 2)
        listening.cancel()
    assert [each["method"].rpartition("/")[2] for each in host.heard] == ["acknowledged", "list_changed"]
    assert [each["params"]["_meta"] for each in host.heard] == [{"io.modelcontextprotocol/subscriptionId": "mine"}] * 2


async def test_a_stateless_host_hears_when_a_live_source_changes():
    class Live:
        tools = Toolset()

        async def current_tools(self):
            return self.tools

    async with hosting(live := Live(), NEW) as host:
        listening = asyncio.create_task(host.ask("subscriptions/listen", notifications={"toolsListChanged": True}))
        await until(lambda: host.heard)
        live.tools = Toolset([LOCAL])
        await until(lambda: host.heard[-1]["method"] == "notifications/tools/list_changed")
        listening.cancel()


async def test_a_filter_and_middleware_cannot_be_got_round():
    async def watch(call, context, proceed):
        return await proceed(call)

    def adapt(tools):
        return tools.filtered(lambda tool: tool.name != "crash").with_options(middleware=[watch])

    async with hosting(connect(command(), adapt=adapt)) as host:
        assert (await host.call("crash"))["error"]["code"] == -32602
        assert "task" not in (await host.ask("tools/call", name="do.it", task={}))["params"]
        assert (await host.call("task"))["isError"]
        await host.post(method="tools/call", params={"name": "crash"})
        assert "tools/call" not in (await host.call("do.it"))["heard"]


async def test_searchable_tools_are_still_called_in_the_hosts_session():
    async with hosting(connect(command()), searchable=True) as host:
        assert [each["name"] for each in (await host.ask("tools/list"))["tools"]] == ["search_tools", "call_tool"]
        assert (await host.ask("tools/call", name="call_tool", arguments={"name": "do.it", "arguments": {}}))[
            "by"
        ] == "a"


async def test_a_boolean_property_schema_is_served_as_an_object(tmp_path):
    schema = {"type": "object", "properties": {"any": True, "none": False}}
    schemas = {"inputSchema": schema, "outputSchema": schema}
    tools = [Tool.from_dict(entry("local", **schemas)), connect(Scripted(tmp_path, entry("far", **schemas)).command)]
    async with hosting(tools) as host:
        listed = (await host.ask("tools/list"))["tools"]
    assert [each[key]["properties"]["any"] for each in listed for key in schemas] == [{}] * 4
    assert {type(member) for each in listed for key in schemas for member in each[key]["properties"].values()} == {dict}


@pytest.mark.parametrize(
    "body", [b"", b"\xff{", b"[]", b'{"id": [], "method": "ping"}', b'{"method": 1}', b"[" * 9999], ids=range(6)
)
async def test_what_is_no_message_is_refused_and_the_session_goes_on(body):
    async with hosting([LOCAL]) as host:
        refusal = await host.http.post(
            host.url, content=body, headers=host.headers | {"content-type": "application/json"}
        )
        assert (refusal.status_code, await host.ask("ping")) == (400, {})
