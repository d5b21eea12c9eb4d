"""Spans as the OpenTelemetry SDK exports them, under the names of its semantic-conventions package."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE
from opentelemetry.semconv.attributes.http_attributes import HTTP_RESPONSE_STATUS_CODE
from opentelemetry.trace import SpanKind, StatusCode
from support.server import Server, chat_reply

from toolcast import DefinitionError, Gateway, Image, Message, Model, ProviderError, ToolCall, ToolError, tool
from toolcast.testing import ScriptedModel

CONVENTIONAL = {value for name, value in vars(names).items() if name.startswith("GEN_AI_")}
ECHO = ToolCall("c1", "echo", {"text": "private argument"})


class AuditError(Exception):
    problems = ()


@tool
def echo(text: str) -> str:
    """Say it back."""
    return f"private result of {text}"


@tool(timeout=0.01)
async def fail(how: str) -> None:
    """Fail."""
    if how == "hang":
        await asyncio.Event().wait()
    raise {"crash": KeyError, "tell": ToolError, "audit": AuditError}[how]("private detail")


class Traced:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span
        self.gateway = Gateway(trace=self.provider)
        self.with_content = Gateway(trace=self.provider, trace_content=True)

    def spans(self, prefix=""):
        return [span for span in self.exporter.get_finished_spans() if span.name.startswith(prefix)]

    def values(self, prefix, attribute):
        return [span.attributes.get(attribute) for span in self.spans(prefix)]

    def parents(self):
        named = {span.context.span_id: span.name for span in self.spans()}
        return [(span.name, span.parent and named[span.parent.span_id]) for span in self.spans()]


@pytest.fixture
def traced(caplog):
    yield Traced()
    # The SDK only logs an attribute that it drops, or a context that is left in the wrong task.
    assert [record for record in caplog.get_records("call") if record.name.startswith("opentelemetry")] == []


def job(*turns, tools=(echo, fail), provider="openai"):
    return {"model": ScriptedModel(turns, provider=provider), "messages": "private question", "tools": tools}


async def drain(stream):
    async with stream:
        return [event async for event in stream]


async def plain_sync(gateway, options):
    gateway.run_sync(**options)


async def streamed_sync(gateway, options):
    with gateway.stream_run(**options) as stream:
        list(stream)


@pytest.mark.parametrize(
    "run",
    [lambda g, options: g.run(**options), lambda g, options: drain(g.stream_run(**options)), plain_sync, streamed_sync],
    ids=["plain", "streamed", "plain_sync", "streamed_sync"],
)
async def test_spans_nest_from_the_callers_to_the_handlers(traced, run):
    @tool
    def query() -> None:
        """Runs in a thread."""
        with traced.span("database"):
            pass

    with traced.span("request"):
        await run(traced.gateway, job(("query", {}), "Done.", tools=[query]))
    assert traced.parents() == [
        ("chat scripted", "invoke_agent"),
        ("database", "execute_tool query"),
        ("execute_tool query", "invoke_agent"),
        ("chat scripted", "invoke_agent"),
        ("invoke_agent", "request"),
        ("request", None),
    ]


async def test_what_the_reader_of_a_stream_does_is_not_part_of_the_run(traced):
    async with traced.gateway.stream_run(**job("Done.")) as stream:
        async for _ in stream:
            with traced.span("show"):
                pass
    assert ("show", None) in traced.parents()


async def test_concurrent_runs_keep_to_their_own_traces(traced):
    runs = await asyncio.gather(*(traced.gateway.run(**job([("echo", {"text": "a"})] * n, "Done.")) for n in (1, 2, 3)))
    traces = {span.attributes[names.GEN_AI_CONVERSATION_ID]: span.context for span in traced.spans("invoke_agent")}
    parents = [span.parent for span in traced.spans("execute_tool")]
    assert [parents.count(traces[run.id]) for run in runs] == [1, 2, 3]


async def test_a_single_reply_and_its_calls_have_spans_without_a_run(traced):
    reply = await traced.gateway.complete_chat(**job(ECHO))
    await traced.gateway.get_tool_responses(messages=[reply.message], tools=[echo])
    await drain(traced.gateway.stream_chat(**job("Hello.")))
    assert traced.parents() == [("chat scripted", None), ("execute_tool echo", None), ("chat scripted", None)]
    assert traced.values("chat", names.GEN_AI_USAGE_OUTPUT_TOKENS) == [5, 5]


async def test_the_attributes_follow_the_conventions(traced):
    reply = chat_reply(calls=[("c1", "echo", {"text": "a"})])
    reply["usage"] |= {
        "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    with Server(reply, chat_reply("Done.")) as server:
        async with traced.gateway as gateway:
            run = await gateway.run(model=Model("openai-chat:m", base_url=server.url), messages="Go.", tools=[echo])
    chat, call, _, whole = traced.spans()
    shared = {
        names.GEN_AI_PROVIDER_NAME: "openai",
        names.GEN_AI_REQUEST_MODEL: "m",
        names.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: 4,
        names.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: 2,
    }
    assert dict(chat.attributes) == shared | {
        names.GEN_AI_OPERATION_NAME: names.GenAiOperationNameValues.CHAT.value,
        names.GEN_AI_USAGE_INPUT_TOKENS: 10,
        names.GEN_AI_USAGE_OUTPUT_TOKENS: 3,
        names.GEN_AI_RESPONSE_FINISH_REASONS: ("tool_calls",),
    }
    assert dict(call.attributes) == {
        names.GEN_AI_OPERATION_NAME: names.GenAiOperationNameValues.EXECUTE_TOOL.value,
        names.GEN_AI_TOOL_NAME: "echo",
        names.GEN_AI_TOOL_CALL_ID: "c1",
        names.GEN_AI_TOOL_TYPE: "function",
        names.GEN_AI_TOOL_DESCRIPTION: "Say it back.",
    }
    assert dict(whole.attributes) == shared | {
        names.GEN_AI_OPERATION_NAME: names.GenAiOperationNameValues.INVOKE_AGENT.value,
        names.GEN_AI_CONVERSATION_ID: run.id,
        names.GEN_AI_USAGE_INPUT_TOKENS: 20,
        names.GEN_AI_USAGE_OUTPUT_TOKENS: 6,
        "toolcast.stop_reason": "done",
    }
    assert [span.kind for span in (chat, call, whole)] == [SpanKind.CLIENT, SpanKind.INTERNAL, SpanKind.INTERNAL]
    assert {span.status.status_code for span in traced.spans()} == {StatusCode.UNSET}


@pytest.mark.parametrize(
    ("provider", "known_as"),
    [
        *((name, name.upper()) for name in ("openai", "anthropic", "cohere", "groq", "deepseek")),
        ("azure", "AZURE_AI_OPENAI"),
        ("bedrock", "AWS_BEDROCK"),
        ("gemini", "GCP_GEMINI"),
        ("vertex", "GCP_VERTEX_AI"),
        ("mistral", "MISTRAL_AI"),
        ("xai", "X_AI"),
    ],
)
async def test_a_provider_has_its_conventional_name(traced, provider, known_as):
    await traced.gateway.complete_chat(**job("Hello.", provider=provider))
    assert traced.values("chat", names.GEN_AI_PROVIDER_NAME) == [names.GenAiProviderNameValues[known_as].value]


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (("fail", {"how": "crash"}), "KeyError"),
        (("fail", {"how": "tell"}), "ToolError"),
        (("fail", {"how": "audit"}), "AuditError"),
        (("fail", {"how": "hang"}), "TimeoutError"),
        (("echo", {"text": ["private"]}), "InvalidArguments"),
        (("echo", '{"text": "private'), "InvalidArguments"),
        (("missing", {}), "tool_error"),
    ],
)
async def test_a_failed_call_marks_its_own_span_with_a_type_and_no_text(traced, call, kind):
    await traced.gateway.run(**job(call, "Sorry."))
    assert traced.values("", ERROR_TYPE) == [None, kind, None, None]
    assert [span.status.is_ok for span in traced.spans()] == [True, False, True, True]
    assert not any("private" in span.to_json() for span in traced.spans())


async def test_a_providers_failure_marks_the_request_and_the_run(traced):
    with pytest.raises(ProviderError):
        await traced.gateway.run(**job(ProviderError("private detail", status=400)))
    assert traced.values("", ERROR_TYPE) == ["ProviderError"] * 2
    assert traced.values("chat", HTTP_RESPONSE_STATUS_CODE) == [400]
    assert traced.values("invoke_agent", "toolcast.stop_reason") == ["error"]
    assert not any(span.status.is_ok or "private" in span.to_json() for span in traced.spans())


async def test_retries_are_part_of_one_request(traced):
    await traced.gateway.complete_chat(**job(ProviderError("busy", status=503), "Hello."))
    assert traced.values("", ERROR_TYPE) == [None]


async def test_a_call_that_is_cut_short_does_not_look_finished(traced):
    started = asyncio.Event()

    @tool
    async def wait() -> None:
        """Wait."""
        started.set()
        await asyncio.Event().wait()

    running = asyncio.create_task(drain(traced.gateway.stream_run(**job(("wait", {}), tools=[wait]))))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    assert traced.values("", "toolcast.cancelled") == [None, True, True]
    assert traced.values("invoke_agent", "toolcast.stop_reason") == ["cancelled"]


async def test_a_resumed_run_keeps_its_id_and_counts_its_tokens_once(traced):
    options = job(ECHO, "Done.", tools=[echo.with_options(needs_approval=True)])
    run = await traced.gateway.run(**options)
    await traced.gateway.resume(run, model=options["model"], tools=options["tools"], decisions={"c1": True})
    assert traced.values("execute_tool", "toolcast.pending") == [True, None]
    assert traced.values("invoke_agent", names.GEN_AI_CONVERSATION_ID) == [run.id] * 2
    assert traced.values("invoke_agent", names.GEN_AI_USAGE_INPUT_TOKENS) == [10, 10]


async def test_content_is_left_out_by_default(traced):
    await traced.gateway.run(**job(ECHO, "private answer"), system="private rules")
    assert ["private" in span.to_json() for span in traced.spans()] == [False] * 4


async def test_content_is_recorded_on_request(traced):
    await traced.with_content.run(**job(ECHO, "Done."))
    result = "private result of private argument"
    asked = {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "echo", "arguments": ECHO.arguments}],
    }
    assert traced.values("execute_tool", names.GEN_AI_TOOL_CALL_ARGUMENTS) == ['{"text":"private argument"}']
    assert traced.values("execute_tool", names.GEN_AI_TOOL_CALL_RESULT) == [result]
    assert json.loads(traced.values("chat", names.GEN_AI_OUTPUT_MESSAGES)[0]) == [
        asked | {"finish_reason": "tool_calls"}
    ]
    assert json.loads(traced.values("chat", names.GEN_AI_INPUT_MESSAGES)[1]) == [
        {"role": "user", "parts": [{"type": "text", "content": "private question"}]},
        asked,
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": result}]},
    ]
    used = {name for span in traced.spans() for name in span.attributes}
    assert used - CONVENTIONAL == {"toolcast.stop_reason"}


async def test_reasoning_is_content_and_an_image_is_only_named(traced):
    messages = [Message("user", [Image(b"bytes", "image/png")]), Message("assistant", "A.", reasoning="Hm."), "Why?"]
    await traced.with_content.complete_chat(model=ScriptedModel("So."), messages=messages)
    seen, said, _ = json.loads(traced.values("chat", names.GEN_AI_INPUT_MESSAGES)[0])
    assert seen["parts"] == [{"type": "image", "mime_type": "image/png"}]
    assert said["parts"] == [{"type": "reasoning", "content": "Hm."}, {"type": "text", "content": "A."}]


async def test_a_result_is_recorded_as_middleware_left_it(traced):
    async def redact(call, context, proceed):
        return (await proceed(call)).text.replace("private result", "hidden")

    await traced.with_content.run(**job(ECHO, "Done.", tools=[echo.with_options(middleware=[redact])]))
    assert ["private result" in span.to_json() for span in traced.spans()] == [False] * 4


async def test_half_a_character_does_not_spoil_an_export(traced):
    call = ToolCall("c\ud83d", "ech\ud83d", {"text": "\ud83d"})
    await traced.with_content.get_tool_responses(messages=[Message("assistant", tool_calls=[call])], tools=[echo])
    texts = [value for span in traced.spans() for value in span.attributes.values() if isinstance(value, str)]
    assert b'{"text":"?"}' in "".join(texts).encode()  # Exporters write UTF-8.


async def test_arguments_that_cannot_be_recorded_are_still_answered(traced):
    deep = []
    for _ in range(5000):
        deep = [deep]
    turn = Message("assistant", tool_calls=[replace(ECHO, arguments={"text": deep})])
    await traced.with_content.get_tool_responses(messages=[turn], tools=[echo])
    assert traced.values("", ERROR_TYPE) == ["InvalidArguments"]


def test_a_tracer_in_place_of_its_provider_is_refused(traced):
    with pytest.raises(DefinitionError, match="trace= takes True or a TracerProvider"):
        Gateway(trace=traced.provider.get_tracer("test"))


def test_opentelemetry_is_needed_only_when_tracing_is_on():
    script = """
import sys
from toolcast import DefinitionError, Gateway, tool
from toolcast.testing import ScriptedModel

def run(gateway):
    ping = tool(description="Ping.", name="ping")(lambda: "pong")
    gateway.run_sync(model=ScriptedModel([("ping", {}), "Done."]), messages="Go.", tools=[ping])

run(Gateway())
print([name for name in sys.modules if name.startswith("opentelemetry")])
sys.modules["opentelemetry"] = None
try:
    Gateway(trace=True)
except DefinitionError as error:
    print('pip install "opentelemetry-api>=' in str(error))
del sys.modules["opentelemetry"]

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
gateway, provider = Gateway(trace=True), TracerProvider()
exporter = export.ConsoleSpanExporter(formatter=lambda span: span.name.split()[0] + " ")
provider.add_span_processor(export.SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
run(Gateway())
run(gateway)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["[]", "True", "chat", "execute_tool", "chat", "invoke_agent"], done.stderr


@pytest.mark.parametrize("trace", [None, False])
async def test_no_provider_means_no_tracing(trace, monkeypatch):
    monkeypatch.setitem(sys.modules, "toolcast._gateway.spans", None)
    assert (await Gateway(trace=trace).run(model=ScriptedModel("Hi"), messages="Go")).text == "Hi"
    with pytest.raises(DefinitionError, match="pass trace= too"):
        Gateway(trace=trace, trace_content=True)


@pytest.mark.parametrize("provider", ["gemini", "gemini-interactions"])
async def test_both_of_geminis_apis_have_its_conventional_name(provider):
    traced = Traced()
    await traced.gateway.complete_chat(model=ScriptedModel("Yes.", provider=provider), messages="Hi")
    assert traced.values("", names.GEN_AI_PROVIDER_NAME) == ["gcp.gemini"]
