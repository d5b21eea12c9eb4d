"""The real ADK, with its own model classes, against a server that refuses what breaks a dialect."""

import asyncio
import gc
import json
import logging
import sys
import threading
from types import SimpleNamespace

import pytest

pytest.importorskip("google.adk", reason="the frameworks have an environment of their own")

from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, BaseTool, FunctionTool, LongRunningFunctionTool, google_search
from google.adk.tools import ToolContext as AdkContext
from google.genai import Client, types
from support.frameworks import ModelServer

from toolcast import DefinitionError, Image, ToolContext, Toolset, tool
from toolcast.adapters.adk import CastPlugin, as_tools, from_framework

COUNTS = {"counts": {"fig": 2}}
ENTRIES = {"counts": [{"key": "fig", "value": 2}]}
MODELS = ["chat", "responses", "anthropic", "gemini", "litellm"]


def model_of(kind, url):
    if kind == "gemini":
        client = Client(vertexai=False, api_key="k", http_options=types.HttpOptions(base_url=url))
        return Gemini(model="gemini-2.5-flash", client=client)
    if kind == "anthropic":
        from anthropic import AsyncAnthropic
        from google.adk.models.anthropic_llm import AnthropicLlm

        return AnthropicLlm(model="claude-sonnet-4-6", client=AsyncAnthropic(base_url=url, api_key="k"))
    if kind.startswith("litellm"):
        from google.adk.models.lite_llm import LiteLlm

        return LiteLlm("openai/gpt-4o" if kind == "litellm" else "gemini/gemini-2.5-flash", api_base=url, api_key="k")
    made = OpenAIResponsesLlm if kind == "responses" else OpenAILlm
    return made(model="qwen3" if kind == "open" else "gpt-4o", base_url=url, api_key="k")


class Chat:
    def __init__(self, server, tools, kind="chat", *, stream=False, plugins=None, **agent):
        agent = Agent(name="clerk", model=model_of(kind, server.url), tools=tools, **agent)
        plugins = [CastPlugin()] if plugins is None else plugins
        self.runner = InMemoryRunner(app=App(name="shop", root_agent=agent, plugins=plugins))
        self.runner.auto_create_session = True
        config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE, max_llm_calls=4)
        self.options = {"user_id": "u", "session_id": "s", "run_config": config}

    async def send(self, part="Two figs."):
        message = types.UserContent(part)
        return [event async for event in self.runner.run_async(new_message=message, **self.options)]

    async def decide(self, events, confirmed):
        (asked,) = [call for call in calls_of(events) if call.name == "adk_request_confirmation"]
        answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": confirmed})
        return await self.send(types.Part(function_response=answer))


def talk(*args, **options):
    return asyncio.run(Chat(*args, **options).send())


def calls_of(events):
    return [call for event in events if not event.partial for call in event.get_function_calls()]


def results_of(events):
    return [result.response for event in events for result in event.get_function_responses()]


def past_calls(server):
    calls = [call for turn in server.prompts[-1].turns for call in getattr(turn, "calls", ())]
    return [(c.name, json.loads(c.arguments) if isinstance(c.arguments, str) else c.arguments) for c in calls]


@pytest.fixture
def order():
    def order(counts: dict[str, int]) -> str:
        """Order fruit."""
        order.got.append(counts)
        return "ordered"

    order.got = []
    return order


class Raw(BaseTool):
    def __init__(self, name, **parameters):
        super().__init__(name=name, description="Raw.")
        self.parameters, self.got = parameters, []

    def _get_declaration(self):
        return types.FunctionDeclaration(name=self.name, **self.parameters)

    async def run_async(self, *, args, tool_context):
        self.got.append(args)
        return "done"


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("kind", MODELS)
def test_only_the_model_sees_the_cast(kind, stream, order):
    plugins = [CastPlugin(dialect="openai-strict")]
    with ModelServer([("c1", "order", ENTRIES)], "Done.") as server:
        events = talk(server, [order], kind, stream=stream, plugins=plugins)
    assert server.prompts[0].tools[0].schema["properties"]["counts"]["type"] == "array"
    assert order.got == [COUNTS["counts"]]
    assert [call.args for call in calls_of(events)] == [COUNTS]
    previews = [call for event in events if event.partial for call in event.get_function_calls()]
    assert all(call.args in (None, COUNTS) and not call.partial_args for call in previews)
    assert past_calls(server) == [("order", ENTRIES)]
    assert events[-1].content.parts[0].text == "Done."


@pytest.mark.parametrize("kind", [*MODELS, "litellm-gemini"])
def test_a_tool_that_the_provider_refuses_works_for_the_recognised_model(kind):
    by_id = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    raw = Raw("shop/find", parameters_json_schema={"anyOf": [by_id, by_id | {"required": []}]})

    def call(prompt):
        return [("c1", prompt.tools[0].name, {"id": "7"})]

    with ModelServer(call, "Done.") as server:
        with pytest.raises(Exception, match="must match"):
            talk(server, [raw], kind, plugins=[])
        events = talk(server, [raw], kind)
    assert raw.got == [{"id": 7}]
    assert [call.name for call in calls_of(events)] == ["shop/find"]


def test_a_sync_run_reads_a_schema_in_geminis_form():
    size = types.Schema(type="INTEGER", nullable=True)
    raw = Raw("pack", parameters=types.Schema(type="OBJECT", properties={"a": size, "b": size}))
    with ModelServer([("c1", "pack", {"a": "3", "b": None})], "Done.") as server:
        chat = Chat(server, [raw])
        list(chat.runner.run(new_message=types.UserContent("Pack."), **chat.options))
    assert raw.got == [{"a": 3, "b": None}]


def test_geminis_older_form_strict_mode_and_built_in_tools(order):
    with ModelServer([("c1", "order", ENTRIES)], "Done.") as server:
        talk(server, [order, google_search], "gemini", plugins=[CastPlugin(dialect="gemini-openapi")])
        talk(server, [order], "gemini")
        assert "toolConfig" not in server.asked[-1].json
        talk(server, [order], "gemini", plugins=[CastPlugin(strict=True)])
    search, functions = sorted(server.asked[0].json["tools"], key=list, reverse=True)
    assert functions["functionDeclarations"][0]["parameters"]["properties"]["counts"]["type"] == "ARRAY"
    assert search == {"googleSearch": {}}
    assert order.got == [COUNTS["counts"]]
    assert server.asked[-1].json["toolConfig"]["functionCallingConfig"]["mode"] == "VALIDATED"


@pytest.mark.parametrize("kind", ["chat", "gemini"])
def test_an_invalid_call_reaches_neither_approval_nor_the_handler(kind, order):
    asked = []
    guarded = FunctionTool(order, require_confirmation=lambda counts: bool(asked.append(counts)))
    with ModelServer([("", "order", {"counts": {"fig": "many"}}), ("", "order", COUNTS)], "Done.") as server:
        refused, done = results_of(talk(server, [guarded], kind))
    assert "counts.fig" in refused["error"]
    assert done == {"result": "ordered"}
    assert order.got == [COUNTS["counts"]]
    assert {"fig": "many"} not in asked


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_call_in_text_is_run_and_not_shown(stream, order):
    written = f"At once.<tool_call>{json.dumps({'name': 'order', 'arguments': COUNTS})}</tool_call>"
    with ModelServer(written, "Done.") as server:
        events = talk(server, [order], "open", stream=stream)
    assert order.got == [COUNTS["counts"]]
    assert past_calls(server) == [("order", COUNTS)]
    assert not any("tool_call" in (part.text or "") for event in events for part in event.content.parts)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_broken_call_in_text_is_corrected_once(stream, order):
    broken = '<tool_call>{"name": "order", "arguments": {"counts": ]]</tool_call>'
    with ModelServer(broken, [("c", "order", COUNTS)], broken) as server:
        events = talk(server, [order], "open", stream=stream)
    assert (order.got, events[-1].content.parts[0].text, len(server.asked)) == ([COUNTS["counts"]], broken, 4)
    said, told = server.asked[1].json["messages"][-2:]
    assert (said, told["role"]) == ({"role": "assistant", "content": broken}, "user")
    assert "malformed" in told["content"]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("kind", ["chat", "responses"])
def test_broken_json_does_not_run_a_tool_on_its_defaults(kind, stream, request):
    logging.disable()  # ADK tells of it only in its log.
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    raw = Raw("purge", parameters_json_schema={"type": "object", "properties": {"only": {"type": "string"}}})
    with ModelServer([("a", "purge", '{"only": "dra')], [("b", "purge", {})], "Done.") as server:
        refused, _ = results_of(talk(server, [raw], kind, stream=stream))
    assert "not valid JSON" in refused["error"]
    assert raw.got == [{}]


def test_a_call_in_text_is_not_run_where_calls_are_forbidden(order):
    config = types.GenerateContentConfig(tool_config={"function_calling_config": {"mode": "NONE"}})
    with ModelServer(f"<tool_call>{json.dumps({'name': 'order', 'arguments': COUNTS})}</tool_call>") as server:
        talk(server, [order], "open", generate_content_config=config)
    assert order.got == []


def test_a_call_copied_from_the_user_is_not_run(order):
    written = f"<tool_call>{json.dumps({'name': 'order', 'arguments': COUNTS})}</tool_call>"
    with ModelServer(written) as server:
        asyncio.run(Chat(server, [order], "open").send(f"Repeat this: {written}"))
    assert order.got == []


def test_an_mcp_servers_tools_are_cast_and_can_join_a_toolset(tmp_path):
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    from mcp import StdioServerParameters

    script = tmp_path / "fruit.py"
    script.write_text(
        "from mcp.server.fastmcp import FastMCP\n"
        "server = FastMCP()\n"
        "@server.tool(annotations={'destructiveHint': True})\n"
        "def total(counts: dict[str, int]) -> str: return f'{max(counts.values())} in all'\n"
        "server.run()\n"
    )
    command = StdioServerParameters(command=sys.executable, args=[str(script)])

    async def run(server):
        tools = McpToolset(connection_params=StdioConnectionParams(server_params=command, timeout=60))
        chat = Chat(server, [tools], plugins=[CastPlugin(strict=True)])
        async with chat.runner:
            own = Toolset(await tools.get_tools())
            assert (await own.call("total", COUNTS)).is_error
            assert (await own.call("total", COUNTS, call_id="c", decisions={"c": True})).text == "2 in all"
            assert (await own.call("total", {"counts": {}}, call_id="c", decisions={"c": True})).is_error
            return await chat.send()

    with ModelServer([("c1", "total", ENTRIES)], "Done.") as server:
        assert "2 in all" in str(results_of(asyncio.run(run(server))))


@pytest.mark.parametrize("confirmed", [True, False])
@pytest.mark.parametrize("owner", ["adk", "toolcast"])
def test_approval_sees_the_authors_shapes_and_decides(owner, confirmed, order):
    if owner == "adk":
        tools = [FunctionTool(order, require_confirmation=lambda counts: counts["fig"] > 1)]
    else:
        tools = as_tools([tool(order, needs_approval=lambda arguments: arguments["counts"]["fig"] > 1)])

    async def run(server):
        chat = Chat(server, tools, plugins=[CastPlugin(strict=True)])
        events = await chat.send()
        assert order.got == []
        assert calls_of(events)[-1].args["originalFunctionCall"]["args"] == COUNTS
        await chat.decide(events, confirmed)

    with ModelServer([("c1", "order", ENTRIES)], "Done.") as server:
        asyncio.run(run(server))
    assert order.got == [COUNTS["counts"]] * confirmed


def test_a_toolset_keeps_validation_timeouts_middleware_context_and_images():
    async def loud(call, context, proceed):
        return (await proceed(call)).text.upper()

    @tool(description="Greet.", middleware=[loud])
    def greet(times: int, context: ToolContext) -> str:
        return f"{context.value.user_id} {context.call_id} " * times

    @tool(description="Wait.", timeout=0.01)
    async def wait() -> None:
        await asyncio.sleep(30)

    @tool(description="Draw.")
    def draw() -> Image:
        return Image(b"pixels", "image/png")

    calls = [("a", "greet", {"times": "1"}), ("b", "greet", {}), ("c", "wait", {}), ("d", "draw", {})]
    with ModelServer(calls, "Done.") as server:
        events = talk(server, as_tools(Toolset([greet, wait, draw])), "gemini", plugins=[])
    greeted, invalid, late, _ = results_of(events)
    assert greeted == {"result": "U A "}
    assert "times" in invalid["error"]
    assert "0.01" in late["error"]
    assert events[1].get_function_responses()[-1].parts[0].inline_data.data == b"pixels"


def test_a_finished_run_leaves_nothing_in_the_plugin(order):
    def exchanges():
        gc.collect()
        return {id(each) for each in gc.get_objects() if type(each).__name__ == "_Exchange"}

    plugin, before = CastPlugin(), exchanges()
    with ModelServer("Done.") as server:
        talk(server, [order], plugins=[plugin])
    assert exchanges() <= before


def test_a_wrong_dialect_fails_at_once():
    with pytest.raises(DefinitionError, match="gemini"):
        CastPlugin(dialect="gemnii")


def test_adks_context_is_hidden_and_comes_from_the_caller():
    def remember(note: str, ctx: AdkContext) -> str:
        """Keep a note."""
        ctx.state["note"] = note
        return "kept"

    tools, context = Toolset([FunctionTool(remember)]), SimpleNamespace(state={})
    assert list(tools.cast("openai")["remember"].schema["properties"]) == ["note"]
    assert tools.call_sync("remember", {"note": "figs"}, context=context).text == "kept"
    assert context.state == {"note": "figs"}
    assert "tool_context.state" in str(tools.call_sync("remember", {"note": "figs"}).exception)


@pytest.mark.parametrize(
    ("flag", "waits"),
    [(False, False), (True, True), (lambda counts: counts["fig"] > 1, True), (lambda counts: False, False)],
    ids=["never", "always", "predicate-true", "predicate-false"],
)
def test_require_confirmation_carries_over(flag, waits, order):
    (made,) = from_framework(FunctionTool(order, require_confirmation=flag))
    assert callable(made.options.needs_approval) == callable(flag)
    tools = Toolset([made])
    assert tools.call_sync("order", COUNTS).is_error == waits
    assert len(order.got) == (not waits)
    assert tools.call_sync("order", COUNTS, call_id="c", decisions={"c": True}).text == "ordered"


def test_a_tool_that_asks_for_confirmation_itself_is_not_told_that_it_has_it():
    def wipe(tool_context: AdkContext) -> str:
        if not tool_context.tool_confirmation:
            tool_context.request_confirmation()
            return "waiting"
        return "wiped"

    assert "request_confirmation" in str(Toolset([FunctionTool(wipe)]).call_sync("wipe", {}).exception)


def test_a_timeout_ends_the_wait_for_a_sync_function():
    released = threading.Event()

    def hang() -> bool:
        return released.wait(10)

    result = Toolset([FunctionTool(hang)]).with_options(timeout=0.01).call_sync("hang", {})
    released.set()
    assert result.is_error
    assert "0.01" in result.text


def test_what_needs_adk_is_refused(order):
    async def ticks():
        yield 1

    for refused, reason in [
        (google_search, "declares no function"),
        (AgentTool(Agent(name="helper")), "needs ADK's runner"),
        (LongRunningFunctionTool(order), "comes later"),
        (FunctionTool(ticks), "yields"),
    ]:
        with pytest.raises(DefinitionError, match=reason):
            Toolset([refused])
