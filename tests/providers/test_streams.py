"""Streams as servers really send them: loosely labelled, cut anywhere, and sometimes not to their end."""

import json
import sys
from itertools import pairwise

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.server import Server
from support.shared import cases
from support.wires import KEY, SPECS, WIRES, answer, check_request, events_of, framed, model_at

from toolcast import Gateway, Model, ProviderError, Toolset, tool

RAN = []
TOWNS = ['El}{m "\\', "Åsh\u2028🌊"]
CALLS = [(f"call_{n}", "tide", json.dumps({"town": town}, ensure_ascii=False)) for n, town in enumerate(TOWNS)]
ELM, ASH = '{"town":"Elm"}', '{"town":"Ash"}'


@tool
def tide(town: str = "here"):
    """The tide at a town."""
    RAN.append(town)
    return "high"


@pytest.fixture(autouse=True)
def _nothing_has_run():
    RAN.clear()


def read(provider, events):
    return [(call.name, call.arguments) for call in Toolset([tide]).cast(provider).calls(events)]


def tides(*towns):
    return [("tide", {"town": town}) for town in towns]


async def streamed_run(provider, events, **options):
    """The run, its events, and the request that followed the stream."""
    with Server(framed(provider, events), answer(provider, "Done.", stream=True)) as server:
        async with (
            Gateway(max_retries=0) as gateway,
            gateway.stream_run(model=model_at(server, provider, **options), messages="Go", tools=[tide]) as stream,
        ):
            seen = [event async for event in stream]
    return stream.run, seen, server.asked[-1]


def chat(pieces, finish="tool_calls"):
    deltas = [{"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces]
    return [*deltas, {"choices": [{"delta": {}, "finish_reason": finish}]}]


def piece(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


def test_an_empty_piece_is_no_call():
    assert read("openai-chat", chat([piece(0, "", "", "")], "stop")) == []
    assert read("openai-chat", chat([piece(0), piece(1, "c1", "tide", ELM), piece(2, "")])) == tides("Elm")


def test_empty_arguments_after_a_calls_own_are_left_out():
    assert read("openai-chat", chat([piece(0, "c1", "tide", ELM), piece(0, arguments="{}")])) == tides("Elm")
    nested = [piece(0, "c1", "unknown", '{"at":'), piece(0, arguments="{}"), piece(0, arguments="}")]
    assert read("openai-chat", chat(nested)) == [("unknown", {"at": {}})]


async def test_a_later_stop_does_not_hide_that_a_call_was_cut():
    run, _, _ = await streamed_run("openai-chat", chat([piece(0, "c1", "tide", "")], "length") + chat([], "stop"))
    assert (RAN, "cut off" in run.messages[2].text) == ([], True)


@pytest.mark.parametrize("case", cases("stream"))
async def test_shared_case(case):
    sent = case["input"]
    texts = [{"choices": [{"delta": {"content": text}}]} for text in sent.get("content_deltas", ())]
    events = texts + chat(sent.get("deltas", ()), sent["finish_reason"])
    if "only_if" in case["expect"]:
        run, _, _ = await streamed_run("openai-chat", events)
        assert (RAN, run.text) == ([], "".join(sent["content_deltas"]))
    run, _, following = await streamed_run("openai-chat", events, recover_text_calls="only_if" in case["expect"])
    for call, expected in zip(run.messages[1].tool_calls, case["expect"]["calls"], strict=True):
        assert (call.name, call.arguments) == (expected["name"], expected["arguments"])
        assert expected["id"] in (call.id, "<generated>")
    assert len(RAN) == len(case["expect"]["calls"])
    check_request("openai-chat", json.loads(following.content, object_hook=_without_googles_addition))
    if "keeps" in case["expect"]:
        assert following.json["messages"][1]["tool_calls"][0]["extra_content"] == sent["deltas"][-1]["extra_content"]


def _without_googles_addition(node):
    return {key: held for key, held in node.items() if key != "extra_content"}


LABELS = {
    "right": lambda call, step, count: call,
    "missing": lambda call, step, count: None,
    "constant": lambda call, step, count: 0,
    "first only": lambda call, step, count: None if step else call,
    "changing": lambda call, step, count: count,
}


@pytest.mark.slow
@given(
    towns=st.lists(st.text('{}"\\: a', max_size=5), min_size=1, max_size=3, unique=True),
    size=st.integers(1, 20),
    opens_empty=st.booleans(),
    index_is=st.sampled_from(list(LABELS)),
    id_is=st.sampled_from(list(LABELS)),
    repeats_name=st.booleans(),
)
def test_chat_calls_survive_any_labelling(towns, size, opens_empty, index_is, id_is, repeats_name):
    # A name on a piece with a label of its own is how a new call looks, so no server can do both.
    repeats_name = repeats_name and "changing" not in (index_is, id_is) and index_is != "first only"
    pieces = []
    for call, town in enumerate(towns):
        text = json.dumps({"town": town})
        for step, part in enumerate([""] * opens_empty + [text[i : i + size] for i in range(0, len(text), size)]):
            index, number = (LABELS[label](call, step, len(pieces)) for label in (index_is, id_is))
            name = "tide" if repeats_name or not step else None
            pieces.append(piece(index, None if number is None else f"c{number}", name, part))
    calls = Toolset([tide]).cast("openai-chat").calls(chat(pieces))
    assert [(call.name, call.arguments) for call in calls] == tides(*towns)
    assert len({call.id for call in calls}) == len(towns)


ODD_CHATS = {
    "interleaved by index": [
        (0, "a", "tide", ELM[:4]),
        (1, "a", "tide", ASH[:4]),
        (0, None, None, ELM[4:]),
        (1, None, None, ASH[4:]),
    ],
    "interleaved by id": [
        (None, "a", "tide", ""),
        (None, "b", "tide", ""),
        (None, "a", None, ELM),
        (None, "b", None, ASH),
    ],
    "name again at the end": [
        (0, None, "tide", ELM),
        (0, None, "tide", ""),
        (1, None, "tide", ASH),
        (1, None, "tide", ""),
    ],
    "whole call again at the end": [
        (0, "a", "tide", ELM[:4]),
        (0, None, None, ELM[4:]),
        (0, "a", "tide", ELM),
        (1, "b", "tide", ASH),
    ],
    "name in pieces": [(0, "a", "ti"), (0, None, "de"), (0, None, None, ELM), (1, "b", "tide", ASH)],
    "name last": [(0, "a", None, ELM), (0, None, "tide"), (1, "b", None, ASH), (1, None, "tide")],
    "arguments as objects": [(0, "a", "tide", {"town": "Elm"}), (0, "a", "tide", {"town": "Ash"})],
}


@pytest.mark.parametrize("oddity", ODD_CHATS)
def test_odd_chat_streams(oddity):
    assert read("openai-chat", chat(piece(*fields) for fields in ODD_CHATS[oddity])) == tides("Elm", "Ash")


def relabelled(node, keys, label):
    if isinstance(node, list):
        return [relabelled(item, keys, label) for item in node]
    if not isinstance(node, dict):
        return node
    changed = {key: label() if key in keys else relabelled(held, keys, label) for key, held in node.items()}
    return {key: held for key, held in changed.items() if held is not None}


@pytest.mark.parametrize("fault", ["missing", "repeated", "changing"])
@pytest.mark.parametrize("of", ["ids", "indexes", "both"])
@pytest.mark.parametrize("provider", WIRES)
async def test_every_wire_survives_faulty_ids_and_indexes(provider, of, fault):
    numbers = iter(range(1, 1000))
    events = events_of(provider, "Let me see.", CALLS)
    if of != "indexes":
        label = {"missing": lambda: None, "repeated": lambda: "same", "changing": lambda: f"id{next(numbers)}"}[fault]
        events = relabelled(events, {"call_id", "toolUseId"} if provider == "openai" else {"id", "toolUseId"}, label)
    if of != "ids":
        label = {"missing": lambda: None, "repeated": lambda: 0, "changing": lambda: next(numbers)}[fault]
        events = relabelled(events, {"index", "output_index", "contentBlockIndex"}, label)
        for choice in (choice for event in events for choice in event.get("choices", ())):
            choice["index"] = 0
    run, seen, following = await streamed_run(provider, events)
    calls = run.messages[1].tool_calls
    assert (run.messages[1].text, [call.arguments["town"] for call in calls]) == ("Let me see.", TOWNS)
    assert [event.call_id for event in seen if event.type == "call_started"] == [call.id for call in calls]
    for call in calls:
        parts = [event.text for event in seen if event.type == "arguments_delta" and event.call_id == call.id]
        assert json.loads("".join(parts)) == call.arguments
    check_request(provider, following.json)


def gateway_fed(provider, chunks):
    """A socket would join the chunks again, so these are handed to the client as they are."""

    async def content():
        for chunk in chunks():
            yield chunk

    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, content=content()))
    asked = {"model": Model(SPECS[provider], base_url="http://127.0.0.1", api_key=KEY), "messages": "Go"}
    return Gateway(http_client=httpx2.AsyncClient(transport=transport), max_retries=0), asked | {"tools": [tide]}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("provider", WIRES)
async def test_where_chunks_are_cut_makes_no_difference(provider, newline):
    content = framed(provider, events_of(provider, "Zoë 🌊", CALLS)).body
    content = content if provider == "bedrock" else content.replace(b"\n", newline)
    gateway, asked = gateway_fed(provider, lambda: [content[i:j] for i, j in pairwise([0, *cuts, len(content)])])
    for step in (1, 2, 3, 7, 64, len(content)):
        cuts = range(step, len(content), step)
        async with gateway.stream_chat(**asked) as stream:
            assert "".join([event.text async for event in stream if event.type == "text"]) == "Zoë 🌊"
        assert [(call.id, call.arguments) for call in stream.reply.tool_calls] == [
            (id, json.loads(text)) for id, _, text in CALLS
        ]


@pytest.mark.parametrize("provider", WIRES)
async def test_a_stream_that_ends_early_is_an_error_and_runs_nothing(provider):
    events = events_of(provider, "", CALLS[:1])
    events = events[:-1] if provider == "bedrock" else events  # Only usage follows its last word.
    content = framed(provider, events).body
    content = content if provider == "bedrock" else content.rstrip()
    ends = {len(framed(provider, events[:count]).body) for count in range(len(events))}
    gateway, asked = gateway_fed(provider, lambda: [content[:end]])
    for end in sorted({*ends, *range(1, len(content), 11), len(content) - 1}):
        with pytest.raises(ProviderError, match="none of its calls is run"):
            async with gateway.stream_run(**asked) as stream:
                assert "call" not in [event.type async for event in stream], end
    for count in range(len(events)):
        with pytest.raises(ProviderError, match="none of its calls is run"):
            await Toolset([tide]).cast(provider).respond(events[:count])
    assert RAN == []


ERRORS = {
    "openai": {"type": "error", "code": "server_error", "message": "It broke."},
    "openai-chat": {"choices": [{"delta": {}, "finish_reason": "error", "error": {"message": "It broke."}}]},
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "It broke."}},
    "bedrock": {"modelStreamErrorException": {"message": "It broke."}},
    "gemini": {"error": {"code": 503, "message": "It broke."}},
    "gemini-interactions": {"event_type": "error", "error": {"code": "api_error", "message": "It broke."}},
    "cohere": {"type": "message-end", "delta": {"finish_reason": "ERROR", "error": "It broke."}},
    "ollama": {"error": "It broke."},
}


@pytest.mark.parametrize("provider", WIRES)
async def test_an_error_inside_a_stream_is_raised_in_the_providers_words(provider):
    with pytest.raises(ProviderError, match="It broke"):
        await streamed_run(provider, [*events_of(provider, "", CALLS)[:-1], ERRORS[provider]])
    assert RAN == []


def vertex(*calls, finish="STOP"):
    parts = [call if "text" in call else {"functionCall": call} for call in calls]
    events = [{"candidates": [{"content": {"parts": [part]}, "finishReason": ""}]} for part in parts]
    return [*events, {"candidates": [{"finishReason": finish}]}]


def partial(path, **value):
    return {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}


async def test_vertex_streams_arguments_by_path():
    events = vertex(
        {"name": "tide", "willContinue": True},
        partial("$.town", stringValue="E", willContinue=True),
        partial("$.town", stringValue="lm") | {"name": "tide"},
        {},
        {"name": "plan", "willContinue": True},
        partial("$.stops[0].depth", numberValue=0),
        partial("$.stops[0].dry", boolValue=False),
        partial("$.stops[1]['a.b']", nullValue=None),
        partial("$.note", stringValue="") | {"willContinue": False},
    )
    events[0]["candidates"][0]["content"]["parts"][0]["thoughtSignature"] = "c2ln"
    _, _, following = await streamed_run("vertex", events)
    plan = {"stops": [{"depth": 0, "dry": False}, {"a.b": None}], "note": ""}
    assert following.json["contents"][1]["parts"] == [
        {"functionCall": {"name": "tide", "args": {"town": "Elm"}}, "thoughtSignature": "c2ln"},
        {"functionCall": {"name": "plan", "args": plan}},
    ]
    assert RAN == ["Elm"]


@pytest.mark.parametrize("after", [[], [{"text": "So."}], [{"name": "other"}]])
@pytest.mark.parametrize("finish", ["STOP", "OTHER", "MAX_TOKENS", "SAFETY", ""])
async def test_a_vertex_call_that_is_left_open_is_never_run(finish, after):
    events = vertex({"name": "tide", "willContinue": True}, partial("$.town", stringValue="E"), *after, finish=finish)
    if finish in ("MAX_TOKENS", "SAFETY") and {"name": "other"} not in after:
        run, _, _ = await streamed_run("vertex", events)
        assert ("a content filter" if finish == "SAFETY" else "before this call ended") in run.messages[2].text
    else:
        with pytest.raises(ProviderError, match="none of its calls is run"):
            await streamed_run("vertex", events)
    assert RAN == []


def test_an_empty_finish_reason_does_not_end_a_gemini_stream():
    with pytest.raises(ProviderError, match="ended before"):
        read("gemini", vertex({"name": "tide"}, finish="FINISH_REASON_UNSPECIFIED"))


def test_responses_arguments_count_once_from_whichever_event_has_them():
    item = {"type": "function_call", "id": "fc", "call_id": "c", "name": "tide", "arguments": ""}
    added = {"type": "response.output_item.added", "item": item}
    delta = {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": ELM}
    ended = {"type": "response.function_call_arguments.done", "item_id": "fc", "arguments": ELM}
    done = {"type": "response.output_item.done", "item": item | {"arguments": ELM}}
    for events in ([added, delta], [added, ended], [added, delta, done | {"item": item}], [done], [added, done, done]):
        assert read("openai", [*events, {"type": "response.completed", "response": {"output": []}}]) == tides("Elm")


def test_an_anthropic_call_may_come_whole_in_the_opening_event():
    use = {"type": "tool_use", "id": "c", "name": "tide", "input": {"town": "Elm"}}
    opening = {"type": "message_start", "message": {"content": [use], "stop_reason": "tool_use"}}
    assert read("anthropic", [opening, {"type": "message_stop"}]) == tides("Elm")


async def test_streamed_thinking_goes_back_as_it_would_have_come_whole():
    thinking = [{"thinking": "a "}, {"thinking": "b"}, {"signature": "s1"}]
    events = events_of("anthropic", "", CALLS)
    events[1:1] = [
        {"type": "content_block_start", "index": 7, "content_block": {"type": "thinking", "thinking": ""}},
        *({"type": "content_block_delta", "index": 7, "delta": delta} for delta in thinking),
        {"type": "content_block_start", "index": 8, "content_block": {"type": "redacted_thinking", "data": "r1"}},
    ]
    run, _, following = await streamed_run("anthropic", events)
    assert run.messages[1].reasoning == "a b"
    assert following.json["messages"][1]["content"][:2] == [
        {"type": "thinking", "thinking": "a b", "signature": "s1"},
        {"type": "redacted_thinking", "data": "r1"},
    ]


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
@pytest.mark.parametrize("text", ['{"town": NaN}', '{"town": "Elm", "town": "Ash"}', '{"town": "El', "[]"])
async def test_streamed_arguments_that_are_refused_go_back_as_an_object(provider, text):
    _, _, following = await streamed_run(provider, events_of(provider, "", [("c", "tide", text)]))
    block = following.json["messages"][1]["content"][0]
    assert isinstance(block.get("toolUse", block)["input"], dict)


def steps_to_read(provider, events):
    """Lines of Python run: a measure of work that no load changes."""
    work = 0

    def count(frame, event, argument):
        nonlocal work
        work += 1
        return count

    cast, earlier = Toolset([tide]).cast(provider), sys.gettrace()
    sys.settrace(count)
    try:
        cast.calls(events)
    finally:
        sys.settrace(earlier)
    return work


@pytest.mark.slow
@pytest.mark.parametrize("provider", WIRES)
def test_the_work_of_decoding_grows_no_faster_than_the_stream(provider):
    def unlabelled(count):
        events = events_of(provider, "", [("", "tide", json.dumps({"town": str(n)})) for n in range(count)])
        return relabelled(events, {"index", "output_index", "contentBlockIndex"}, lambda: None)

    steps_to_read(provider, unlabelled(1))
    assert steps_to_read(provider, unlabelled(400)) < 4.2 * steps_to_read(provider, unlabelled(100))


@pytest.mark.slow
def test_a_long_call_whose_every_piece_looks_like_a_new_one():
    parts = ['{"town":"', *["{}"] * 100_000, '"}']
    assert read("openai-chat", chat(piece(0, "c", "tide", part) for part in parts)) == tides("{}" * 100_000)
