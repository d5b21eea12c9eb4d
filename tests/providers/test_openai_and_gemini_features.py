"""Typed answers, files, caching, effort, built-in tools and citations in OpenAI's two formats and Gemini's."""

import base64
import json

import pytest
from pydantic import BaseModel
from support.recordings import answer_of, is_stream, recorded_bytes, recordings
from support.server import Answer, Server
from support.shared import shared
from support.wires import answer, check_request, events_of, framed, model_at, profile_of

from toolcast import (
    Citation,
    DefinitionError,
    Document,
    Gateway,
    Image,
    Message,
    ProviderError,
    ToolCall,
    ToolResult,
    Usage,
    tool,
)
from toolcast._providers.wire import Prompt, UserTurn, WireOutput

PDF = Document(b"%PDF-1.4 tides", name="tides.pdf")
PDF_BASE64 = base64.b64encode(PDF.data).decode()
CLAUDE = "openrouter:anthropic/claude-sonnet-4.6"
URL = "https://example.com/tides"
both_ways = pytest.mark.parametrize("stream", [False, True])


class Tide(BaseModel):
    town: str
    depths: dict[str, int]


@tool
def moon(cache_control: str = "") -> str:
    """The moon's phase."""
    return "full"


async def ask(server, spec, messages="Tides?", stream=False, **settings):
    async with Gateway(max_retries=0) as gateway:
        asked = {"model": model_at(server, spec), "messages": messages, **settings}
        if not stream:
            return await gateway.complete_chat(**asked)
        async with gateway.stream_chat(**asked) as events:
            async for _ in events:
                pass
        return events.reply


async def sent(spec, messages="Tides?", *, is_checked=True, **settings):
    with Server(answer(spec, "High.", stream=settings.get("stream", False))) as server:
        await ask(server, spec, messages, **settings)
    if is_checked:
        check_request(
            spec.partition(":")[0] if spec.startswith(("mistral", "deepseek", "xai")) else spec, server.asked[0].json
        )
    return server.asked[0].json


async def read_and_sent_back(spec, given, stream=False, **settings):
    with Server(given, answer(spec, "Done.")) as server:
        reply = await ask(server, spec, stream=stream, **settings)
        await ask(server, spec, ["Tides?", reply.message, "Go on"])
    return reply, server.asked[1].json


def with_result(*value):
    return ["Moon?", Message("assistant", tool_calls=[ToolCall("c1", "moon")]), ToolResult("c1", "moon", list(value))]


def has_schema(body):
    return "response_format" in body or "text" in body or "responseJsonSchema" in body.get("generationConfig", {})


@pytest.mark.parametrize(
    ("spec", "alone", "beside_tools"),
    [
        *((spec, True, True) for spec in ("openai:gpt-5", "openai-chat:gpt-4o", "azure:gpt-4.1", "xai:grok-4.3")),
        *((spec, True, True) for spec in ("openrouter:openai/gpt-5", "gemini:gemini-3-pro", "vertex:gemini-4-neon")),
        *((spec, True, False) for spec in ("openai-chat:qwen3", "mistral:large", "groq:openai/gpt-oss-20b")),
        *((spec, True, False) for spec in ("gemini:gemini-2.5-pro", "openrouter:google/gemini-3-pro", "llamacpp:m")),
        *((spec, False, False) for spec in ("openai:gpt-4-turbo", "openai-chat:gpt-3.5-turbo", "azure:gpt-35-turbo")),
        *((spec, False, False) for spec in (CLAUDE, "openai-chat:deepseek-v4", "deepseek:chat", "groq:llama-3.3")),
    ],
)
async def test_a_schema_is_sent_only_where_it_works(spec, alone, beside_tools):
    for tools, expected in (([], alone), ([moon], beside_tools)):
        for stream in (False, True):
            assert has_schema(await sent(spec, output=Tide, tools=tools, stream=stream)) == expected


async def test_gemini_gets_no_schema_beside_a_forced_call():
    assert not has_schema(await sent("gemini", output=Tide, tools=[moon], tool_choice="moon"))


def said(text, number=1, annotations=(), **members):
    content = [{"type": "output_text", "text": text, "annotations": list(annotations)}]
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": content}
    return item | members


def response(items, stream):
    body = {"id": "resp_1", "status": "completed", "output": items}
    events = [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)]
    return framed("openai", [*events, {"type": "response.completed", "response": body}]) if stream else Answer(body)


@both_ways
async def test_commentary_is_no_part_of_a_typed_answer(stream):
    items = [said('{"value": 1}', 1, phase="commentary"), said('{"value": 2}', 2, phase="final_answer")]
    reply, body = await read_and_sent_back("openai", response(items, stream), stream, output=int)
    assert reply.output == 2
    assert body["input"][1:3] == items
    reply, _ = await read_and_sent_back("openai", response(items[:1], stream), stream, output=int)
    assert reply.output is None
    reply, _ = await read_and_sent_back("openai", response(items, stream), stream)
    assert reply.text == '{"value": 1}{"value": 2}'


@pytest.mark.parametrize(
    "spec", ["openai", "openai-chat:gpt-5", "mistral:large", CLAUDE, "gemini", "vertex:gemini-2.5-pro"]
)
async def test_a_pdf_goes_in_a_message_and_in_a_result(spec):
    for messages in ([Message("user", ["Read it.", PDF])], with_result("Here.", PDF)):
        assert json.dumps(await sent(spec, messages, tools=[moon])).count(PDF_BASE64) == 1


@pytest.mark.parametrize("spec", ["openai", "mistral:large", CLAUDE, "gemini", "vertex"])
async def test_urls_go_as_they_are(spec):
    linked = [Document.from_url(f"{URL}.pdf"), Image.from_url(f"{URL}.png")]
    for messages in ([Message("user", ["Read them.", *linked])], with_result(*linked)):
        prompt = profile_of(spec).codec.read_request(
            "/models/m:generateContent", await sent(spec, messages, tools=[moon])
        )
        turn = prompt.turns[-1]
        parts = turn.parts if isinstance(turn, UserTurn) else turn.results[0].media
        assert [(type(p), p.url) for p in parts if not isinstance(p, str)] == [(type(p), p.url) for p in linked]


@pytest.mark.parametrize(
    ("spec", "document"),
    [
        *((spec, PDF) for spec in ("groq:llama-4", "azure:gpt-4o", "deepseek:chat", "llamacpp:m")),
        ("openai-chat:gpt-5", Document.from_url(f"{URL}.pdf")),
        ("gemini", Document.from_url("gs://bucket/tides.pdf")),
    ],
)
async def test_a_file_without_a_place_is_an_error_or_in_a_result_a_note(spec, document):
    with pytest.raises(DefinitionError, match="document"):
        await sent(spec, [Message("user", ["Read it.", document])])
    assert "which cannot be" in json.dumps(await sent(spec, with_result(document), tools=[moon]))


async def test_gemini_gets_what_a_result_cannot_hold_after_it():
    *_, result, after = (await sent("gemini", with_result(Document(b"ID3", "audio/mpeg")), tools=[moon]))["contents"]
    assert "parts" not in result["parts"][0]["functionResponse"]
    assert after["parts"][1] == {"inlineData": {"mimeType": "audio/mpeg", "data": "SUQz"}}


@pytest.mark.parametrize("spec", ["openai", "openai-chat", "mistral", "gemini"])
def test_a_server_reads_the_file_and_the_schema_that_a_client_wrote(spec):
    codec, output = profile_of(spec).codec, WireOutput("reply", Tide.model_json_schema(), spec != "gemini")
    written = codec.write_request(Prompt(model="m", turns=[UserTurn(["Read it.", PDF])], output=output))
    prompt = codec.read_request(written.path, written.body)
    document = prompt.turns[0].parts[1]
    assert (prompt.output, document.data, document.media_type) == (output, PDF.data, "application/pdf")


@pytest.mark.parametrize(
    ("spec", "part"),
    [
        ("openai", {"type": "input_file", "file_id": "file-1"}),
        ("openai-chat", {"type": "file", "file": {"file_id": "file-1"}}),
        ("gemini", {"fileData": {"fileUri": "https://generativelanguage.googleapis.com/v1beta/files/a"}}),
    ],
)
def test_a_file_that_only_its_provider_has_is_not_read(spec, part):
    messages = [{"role": "user", "parts" if spec == "gemini" else "content": [part]}]
    body = {"model": "m", {"openai": "input", "gemini": "contents"}.get(spec, "messages"): messages}
    assert profile_of(spec).codec.read_request("/models/m:generateContent", body).unsupported


def marks_in(body):
    blocks = [
        (m["role"], block) for m in body["messages"] if isinstance(m.get("content"), list) for block in m["content"]
    ]
    holders = [*(("tools", each) for each in body.get("tools", ())), *blocks]
    return [(place, held["cache_control"].get("ttl")) for place, held in holders if "cache_control" in held]


@pytest.mark.parametrize(("cache", "ttl"), [(True, None), ("1h", "1h")])
@pytest.mark.parametrize("spec", [CLAUDE, "openai-chat:bedrock/us.anthropic.claude-opus-4-6"])
async def test_claude_behind_a_gateway_gets_cache_marks(spec, cache, ttl):
    asked = {"messages": with_result("full"), "system": "Be brief.", "tools": [moon], "is_checked": False}
    assert marks_in(await sent(spec, cache=cache, **asked)) == [("tools", ttl), ("system", ttl), ("tool", ttl)]
    assert marks_in(await sent(spec, **asked)) == []


async def test_marks_by_hand_are_kept_and_count_towards_the_limit():
    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    tools = [moon, {"type": "openrouter:web_search", **mark}]
    body = await sent(CLAUDE, system="Be brief.", tools=tools, cache=True, is_checked=False, **mark)
    assert body["cache_control"] == mark["cache_control"]
    assert marks_in(body) == [("tools", "1h"), ("system", "1h")]  # The request's own mark is that of its last block.


@pytest.mark.parametrize("spec", ["openai", "openai-chat", "openrouter:openai/gpt-5", "mistral", "gemini"])
async def test_a_provider_that_caches_by_itself_gets_no_marks(spec):
    assert await sent(spec, tools=[moon], cache="1h") == await sent(spec, tools=[moon])


@both_ways
@pytest.mark.parametrize("spec", ["openai", "openai-chat"])
async def test_cache_writes_are_counted(spec, stream):
    usage = Usage(input_tokens=10, output_tokens=1, cached_tokens=3, cache_write_tokens=6)
    writer = profile_of(spec).codec.reply_writer(Prompt(model="m"), "r1")
    events = writer.write_all([], "stop", usage)
    with Server(framed(spec, events) if stream else Answer(writer.body())) as server:
        assert (await ask(server, spec, stream=stream)).usage == usage


@pytest.mark.parametrize(
    ("spec", "effort", "settings", "expected"),
    [
        ("openai:gpt-5.2", "max", {}, {"reasoning": {"effort": "xhigh"}}),
        (
            "openai:gpt-5",
            "low",
            {"reasoning": {"summary": "auto"}},
            {"reasoning": {"effort": "low", "summary": "auto"}},
        ),
        ("openai:gpt-5", "low", {"reasoning": {"effort": "high"}}, {"reasoning": {"effort": "high"}}),
        ("openai:gpt-4o", "low", {}, {}),
        ("openai-chat:gpt-5", "none", {}, {"reasoning_effort": "minimal"}),
        ("openai-chat:gpt-4o", "none", {}, {}),
        ("openai-chat:qwen3", "none", {}, {"reasoning_effort": "none"}),
        ("groq:qwen/qwen3-32b", "high", {}, {}),
        ("together:zai-org/GLM-5", "none", {}, {"reasoning": {"enabled": False}}),
        ("deepseek:deepseek-v4", "none", {}, {"thinking": {"type": "disabled"}}),
        ("deepseek:deepseek-v4", "high", {"tool_choice": "required"}, {"thinking": {"type": "disabled"}}),
        (CLAUDE, "high", {"reasoning": {"max_tokens": 2000}}, {"reasoning": {"max_tokens": 2000}}),
        ("gemini:gemini-3-pro", "medium", {}, {"thinkingConfig": {"thinkingLevel": "HIGH", "includeThoughts": True}}),
        ("gemini:gemini-2.5-flash", "none", {}, {"thinkingConfig": {"thinkingBudget": 0, "includeThoughts": False}}),
        ("gemini", "low", {"generationConfig": {"thinking_config": {"thinking_budget": 5}}}, {}),
    ],
)
async def test_reasoning_effort(spec, effort, settings, expected):
    is_checked = not spec.startswith(("together", "openrouter"))  # They add to OpenAI's format.
    body = await sent(spec, tools=[moon], reasoning_effort=effort, is_checked=is_checked, **settings)
    members = body.get("generationConfig", body)
    assert {
        key: members[key] for key in members.keys() & {"reasoning", "reasoning_effort", "thinking", "thinkingConfig"}
    } == expected


@pytest.mark.parametrize("functions", [[], [moon]], ids=["alone", "beside"])
@pytest.mark.parametrize(
    ("spec", "search"), [("openai", {"type": "web_search"}), *((s, {"googleSearch": {}}) for s in ("gemini", "vertex"))]
)
async def test_a_built_in_tool_goes_with_the_functions(spec, search, functions):
    body = await sent(spec, tools=[*functions, search], tool_choice="auto")
    assert body["tools"][len(functions) :] == [search]
    assert ("includeServerSideToolInvocations" in body.get("toolConfig", {})) == (spec == "gemini" and bool(functions))


async def test_an_early_gemini_says_that_it_cannot_have_both_kinds_of_tool():
    with pytest.raises(DefinitionError, match="Gemini 3 or later"):
        await sent("gemini:gemini-2.5-pro", tools=[moon, {"googleSearch": {}}])


@both_ways
async def test_citations_of_responses_count_from_the_start_of_the_text(stream):
    page = {"type": "url_citation", "url": URL, "title": "Tides", "start_index": 3, "end_index": 7}
    file = {"type": "file_citation", "file_id": "f1", "filename": "tides.pdf", "index": 7}
    reply, body = await read_and_sent_back(
        "openai", response([said("Så. "), said("Is high", 2, [page, file])], stream), stream
    )
    assert reply.citations == (Citation(url=URL, title="Tides", span=(7, 11)), Citation(title="tides.pdf"))
    check_request("openai", body)


@both_ways
@pytest.mark.parametrize(
    ("message", "beside", "expected"),
    [
        (
            {"annotations": [{"url_citation": {"url": URL, "content": "Up", "start_index": 0, "end_index": 4}}]},
            {},
            Citation(url=URL, quote="Up", span=(0, 4)),
        ),
        (
            {"annotations": [{"url_citation": {"url": URL, "start_index": 0, "end_index": 0}}, None]},
            {},
            Citation(url=URL),
        ),
        ({}, {"citations": [URL]}, Citation(url=URL)),
        (
            {},
            {"citations": [URL], "search_results": [{"url": URL, "title": "Tides"}]},
            Citation(url=URL, title="Tides"),
        ),
    ],
)
async def test_citations_of_chat_are_read_and_not_sent_back(message, beside, expected, stream):
    choice = {"delta" if stream else "message": {"content": "High.", **message}, "finish_reason": "stop"}
    given = {"choices": [choice], **beside}
    reply, body = await read_and_sent_back(
        "openai-chat", framed("openai-chat", [given]) if stream else Answer(given), stream
    )
    assert reply.citations == (expected,)
    assert body["messages"][1] == {"role": "assistant", "content": "High."}


@both_ways
async def test_gemini_counts_a_span_in_bytes(stream):
    supports = [{"segment": {"startIndex": 8, "endIndex": 12}, "groundingChunkIndices": [1]}]
    chunks = [{"web": {"uri": f"{URL}/{number}"}} for number in (0, 1)]
    given = json.loads(answer("gemini", "Øl på high").body)
    given["candidates"][0]["groundingMetadata"] = {"groundingChunks": chunks, "groundingSupports": supports}
    events = events_of("gemini", "Øl på high")
    events[0]["candidates"][0]["groundingMetadata"] = {"groundingChunks": chunks[:1]}
    events[-1]["candidates"][0]["groundingMetadata"] = {"groundingChunks": chunks[1:], "groundingSupports": supports}
    reply, body = await read_and_sent_back("gemini", framed("gemini", events) if stream else Answer(given), stream)
    assert reply.citations == (Citation(url=f"{URL}/0"), Citation(url=f"{URL}/1", span=(6, 10)))
    assert body["contents"][1]["parts"] == [{"text": "Øl på high"}]


async def test_recorded_grounding():
    recording = json.loads(next(shared("recordings/unusual").glob("gemini-*-file-search-grounding-*")).read_bytes())
    reply, body = await read_and_sent_back("gemini", answer_of(recording))
    (citation,) = reply.citations
    assert reply.text[slice(*citation.span)] == "The capital of France is **Paris**."
    assert citation.quote.startswith("Paris is the capital of France.")
    assert body["contents"][1]["parts"] == recording["response"]["candidates"][0]["content"]["parts"]


FOLDERS = {name: name for name in ("openai-chat", "openrouter", "mistral", "groq", "gemini", "vertex")}
FOLDERS |= {"openai-responses": "openai", "xai-responses": "xai"}


@pytest.mark.slow
@pytest.mark.parametrize("recording", recordings(*FOLDERS))
async def test_a_recorded_reply_has_its_id(recording):
    with Server(answer_of(recording)) as server:
        try:
            reply = await ask(server, FOLDERS[recording["folder"]], stream=is_stream(recording))
        except ProviderError:
            assert b"error" in recorded_bytes(recording) or recording["status"] != 200
            return
    lines = (line.removeprefix("data:").strip() for line in recorded_bytes(recording).decode().split("\n"))
    bodies = [(event := json.loads(line)).get("response", event) for line in lines if line.startswith("{")]
    assert reply.id == ["", *filter(None, (body.get("id") or body.get("responseId") for body in bodies))][-1]
