"""The client, against servers that misbehave."""

import asyncio
import json
import subprocess
import sys

import pytest
from support.mcp import Scripted, entry, until
from support.shared import case

import toolcast
from toolcast import DefinitionError, Gateway, Image
from toolcast.mcp import connect
from toolcast.testing import ScriptedModel

PNG = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}


def names(tools):
    return [tool.name for tool in tools]


def text(said):
    return {"type": "text", "text": said}


async def result_of(folder, reply):
    async with connect(Scripted(folder, "a", result=reply).command) as server:
        return await server.tools.call("a")


def test_the_public_names():
    assert toolcast.mcp.__all__ == ["Connection", "connect", "serve", "serve_sync"]
    assert [name for name in dir(toolcast.mcp.Connection) if not name.startswith("_")] == [
        *("close", "close_sync", "current_tools", "current_tools_sync", "faults", "open", "open_sync", "tools")
    ]


@pytest.mark.parametrize("use", ["connect(['x'])", "serve_sync([])"])
def test_without_the_extra_the_message_says_how_to_get_it(use):
    code = f"import sys, toolcast; sys.modules['mcp'] = None; toolcast.mcp.{use}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert 'DefinitionError: mcp needs its extra; run `pip install "mcp>=' in done.stderr


@pytest.mark.parametrize("last_cursor", [None, "", "p2"])
async def test_every_page_is_read_and_a_repeated_cursor_ends_the_listing(tmp_path, last_cursor):
    first, second = ([*map(entry, page["tools"])] for page in case("list-pagination")["input"]["pages"])
    pages = {"": {"tools": first, "nextCursor": "p2"}, "p2": {"tools": first + second, "nextCursor": last_cursor}}
    async with connect(Scripted(tmp_path, pages=pages).command) as server:
        assert (names(server.tools), server.faults) == (["a", "b"], ())


async def test_structured_content_alone_reaches_the_model_once(tmp_path):
    result = await result_of(tmp_path, case("structured-content-only")["input"]["result"])
    assert (result.text, result.value, result.is_error) == ('{"depth":4}', {"depth": 4}, False)


async def test_an_error_keeps_its_text(tmp_path):
    result = await result_of(tmp_path, case("error-text-replaced")["input"]["result"])
    assert (result.is_error, result.text.splitlines()[0], result.value) == (True, "gauge offline", None)


async def test_an_image_stays_an_image(tmp_path):
    result = await result_of(tmp_path, {"content": case("image-result-as-text")["input"]["result"]})
    assert (result.content, result.text) == (("plot", Image(b"\x89PNG\r\n\x1a\n")), "plot")


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([text('{"a": 1}')], {"a": 1}, '{"a": 1}'),
        ([text("12")], {"result": "12"}, "12"),
        ([text("1"), text("x")], {"result": [1, "x"]}, "1\nx"),
        ([text("Found one.")], {"rows": [7]}, 'Found one.\n{"rows":[7]}'),
        ([], {"result": []}, '{"result":[]}'),
        ([], None, ""),
        ("bare", None, "bare"),
        (
            [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}],
            None,
            "[audio: 3 bytes of audio/wav, not shown]",
        ),
        ([{"type": "resource", "resource": {"uri": "x:1", "text": "hi"}}], None, "[resource x:1]\nhi"),
        ([{"type": "resource_link", "uri": "x:1", "name": "n", "description": "d"}], None, "[resource link x:1] n: d"),
        ([PNG | {"mimeType": "image/svg+xml", "data": "PHN2Zy8+"}], None, "[image]\n<svg/>"),
        ([PNG | {"data": "A"}], None, "[image that is not valid base64]"),
        ([{"type": "hologram"}, text("ok")], None, "[content of type 'hologram' that cannot be read]\nok"),
    ],
)
async def test_all_content_arrives_and_none_twice(tmp_path, content, structured, expected):
    result = await result_of(tmp_path, {"content": content, "structuredContent": structured})
    assert (result.text, result.is_error) == (expected, False)


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_arguments_are_validated_and_defaults_are_left_to_the_server(tmp_path, revision):
    schema = {"properties": {"n": {"type": "integer"}, "to": {"type": ["string", "null"]}, "unit": {"default": "m"}}}
    command = Scripted(tmp_path, entry("map.tile", inputSchema=schema), revision=revision).command
    async with connect(command) as server:
        seen = (await server.tools.call("map.tile", {"n": "3", "to": None})).value
        assert (seen["name"], seen["arguments"]) == ("map.tile", {"n": 3, "to": None})
        assert "n: expected" in (await server.tools.call("map.tile", {"n": "three"})).text


async def test_unreadable_tools_are_reported_and_the_rest_work(tmp_path, caplog):
    broken = [7, {"inputSchema": {}}, entry("lost", inputSchema={"$ref": "#/nowhere"}), entry("a", description="Again")]
    command = Scripted(tmp_path, "a", *broken, {"name": "bare", "outputSchema": 3}).command
    async with connect(command) as server:
        assert names(server.tools) == ["a", "bare"]
        assert [f"tools[{index}]" in str(fault) for index, fault in enumerate(server.faults, 1)] == [True] * 4
        assert not (await server.tools.call("bare")).is_error
    assert caplog.text.count("Left out") == 4


@pytest.mark.parametrize("script", [{"banner": "Listening on stdio\n"}, {"fragile": True}, {"stderr": "x" * 300_000}])
async def test_a_noisy_or_fragile_server_works(tmp_path, script):
    async with connect(Scripted(tmp_path, "a", **script).command) as server:
        assert not (await server.tools.call("a")).is_error


async def test_a_server_without_tools_offers_none(tmp_path):
    async with connect(Scripted(tmp_path, pages={}).command) as server:
        assert (len(server.tools), server.faults) == (0, ())


@pytest.mark.parametrize("tells_late", [False, True])
async def test_the_next_request_offers_what_a_call_added(tmp_path, tells_late):
    assert "adds b" in case("list-changed-ignored")["input"]["steps"][1]
    command = Scripted(tmp_path, "a", grows=[entry("a"), entry("b")], tells_late=tells_late).command
    model = ScriptedModel([("a", {}), ("b", {}), "Done."])
    async with connect(command) as server, Gateway() as gateway:
        await gateway.run(model=model, messages="Go.", tools=server)
        assert [[tool["name"] for tool in body["tools"]] for body in model.requests] == [["a"], ["a", "b"], ["a", "b"]]
        unchanged = server.tools
        await server.tools.call("a")
        assert await server.current_tools() is unchanged


async def test_a_change_arrives_unasked_and_is_adapted_too(tmp_path):
    def guarded(tools):
        return tools.prefixed("x").with_options(needs_approval=True)

    async with connect(Scripted(tmp_path, "a", grows=[entry("b")]).command, adapt=guarded) as server:
        await server.tools.call("x_a", call_id="1", decisions={"1": True})
        await until(lambda: names(server.tools) == ["x_b"])
        assert "needs approval" in (await server.tools.call("x_b")).text


async def test_a_failed_listing_keeps_the_last_one(tmp_path, caplog):
    async with connect(Scripted(tmp_path, "a", grows="nonsense").command) as server:
        await server.tools.call("a")
        assert names(await server.current_tools()) == ["a"]
    assert "keeps its last list" in caplog.text


async def test_connections_close_in_any_order_and_from_any_task(tmp_path):
    assert case("close-out-of-order")["input"]["steps"][-1] == "close B from another task"
    scripts = Scripted(tmp_path, "a"), Scripted(tmp_path, "b")
    a, b = [await connect(script.command).__aenter__() for script in scripts]
    await a.__aexit__(None, None, None)
    assert not (await b.tools.call("b")).is_error
    await asyncio.create_task(b.close())
    assert [(len(script.started), script.living) for script in scripts] == [(1, []), (1, [])]
    assert "the connection is closed" in (await b.tools.call("b")).text


async def test_one_connection_serves_sync_and_async_callers(tmp_path):
    script = Scripted(tmp_path, "a")
    async with connect(script.command) as server:
        assert not server.tools.call_sync("a").is_error
    with connect(script.command) as server:
        results = await asyncio.gather(*(server.tools.call("a", {"n": n}) for n in range(50)))
        assert [result.value["arguments"]["n"] for result in results] == list(range(50))
    assert script.living == []


async def test_a_crash_fails_one_call_and_the_next_starts_the_server_again(tmp_path):
    script = Scripted(tmp_path, "a", "crash")
    async with connect(script.command) as server:
        assert "outcome is unknown" in (await server.tools.call("crash")).text
        assert not (await server.tools.call("a")).is_error
    assert (len(script.started), script.living) == (2, [])


async def test_a_timeout_cancels_the_call_at_the_server(tmp_path):
    script = Scripted(tmp_path, "a", "hang")
    async with connect(script.command) as server:
        assert "timed out" in (await server.tools.with_options(timeout=1).call("hang")).text
        await until(script.path.with_suffix(".cancelled").exists)
        assert not (await server.tools.call("a")).is_error


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"dead": True, "stderr": "no database"}, "ended before it answered. Its last output:\n  no database"),
        ({"revision": "1999-01-01"}, "Unsupported protocol version"),
        ({"pages": {"": {}}}, 'no list of "tools"'),
    ],
)
async def test_a_server_that_cannot_start_says_why(tmp_path, script, message):
    script = Scripted(tmp_path, **script)
    with pytest.raises(DefinitionError, match=message):
        await connect(script.command).open()
    assert script.living == []


@pytest.mark.slow
async def test_a_silent_server_is_given_up_and_ended(tmp_path):
    script = Scripted(tmp_path, silent=True)
    with pytest.raises(DefinitionError, match="did not answer within 1 s"):
        await connect(script.command, startup_timeout=1).open()
    assert script.living == []


@pytest.mark.slow
async def test_cancelling_the_start_ends_even_a_stubborn_child(tmp_path):
    script = Scripted(tmp_path, silent=True, stubborn=True)
    opening = asyncio.create_task(connect(script.command).open())
    await until(lambda: script.started)
    opening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await opening
    assert script.living == []


@pytest.mark.slow
def test_a_connection_left_open_is_closed_at_exit(tmp_path):
    script = Scripted(tmp_path, "a", stubborn=True)
    code = f"import toolcast; toolcast.mcp.connect({json.dumps(script.command)}).open_sync()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=90)
    assert (done.stderr, len(script.started), script.living) == ("", 1, [])


async def test_a_child_gets_its_env_and_cwd_and_not_our_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    async with connect(Scripted(tmp_path, "a").command, env={"MODE": "x"}, cwd=tmp_path) as server:
        seen = (await server.tools.call("a")).value
    assert (seen["cwd"], seen["env"]["MODE"], "OPENAI_API_KEY" in seen["env"]) == (str(tmp_path), "x", False)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("npx -y some-server", {}, "give a command as a list"),
        ([], {}, "the command is empty"),
        (["x", 1], {}, "put numbers in quotes"),
        (["no-such-program-here"], {}, '"no-such-program-here" cannot be started'),
        (["x"], {"cwd": "no-such-folder"}, "does not exist"),
        (["x"], {"headers": {"a": "b"}}, "headers= with a URL"),
        (["x"], {"startup_timeout": 0}, "above 0"),
        ("missing.json", {}, "missing.json (cannot be read|does not exist)"),
        ("http://127.0.0.1:port/mcp", {}, "the URL cannot be read"),
    ],
)
async def test_a_wrong_target_gets_its_remedy(target, options, message):
    with pytest.raises(DefinitionError, match=message):
        await connect(target, **options).open()


DROP = entry("drop", annotations={"destructiveHint": True})


async def test_a_destructive_tool_needs_approval_also_once_it_is_listed_anew(tmp_path):
    marked = entry("a", annotations={"destructiveHint": True})
    async with connect(Scripted(tmp_path, "a", DROP, grows=[marked]).command) as server:
        assert "needs approval" in (await server.tools.call("drop")).text
        assert not (await server.tools.call("a")).is_error
        tools = await server.current_tools()
        assert "needs approval" in (await tools.prefixed("x").with_options(timeout=9).call("x_a")).text
        assert not (await tools.call("a", call_id="c", decisions={"c": True})).is_error
        assert not (await tools.with_options(needs_approval=False).call("a")).is_error


async def test_a_connection_waives_approval_for_later_tools_too(tmp_path):
    async with connect(Scripted(tmp_path, "a", grows=[DROP]).command, needs_approval=False) as server:
        await server.tools.call("a")
        assert not (await (await server.current_tools()).call("drop")).is_error


async def test_an_error_keeps_values_that_are_no_secret(tmp_path):
    env = {"STAGE": "production-eu-1", "SORT_KEY": "created", "TOKEN_URL": "https://id.example/oauth2/token"}
    told = f"{' '.join(env.values())} keyboard-layout stdio"
    failure = {"isError": True, "content": [text(f"{told} c00kie-value k3y")]}
    arguments = ["--key-field", "keyboard-layout", "--no-auth", "stdio", "--header", "Cookie: a=c00kie-value; b=1"]
    command = Scripted(tmp_path, "a", result=failure).command + arguments
    async with connect(command, env=env | {"DB_PASSWORD": "k3y"}) as server:
        assert (await server.tools.call("a")).text == f"{told} [secret] [secret]"
