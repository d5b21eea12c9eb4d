"""A cache mark that the caller writes in a message stays where it was written."""

import json

import pytest

from toolcast import Gateway, Run
from toolcast.testing import ScriptedModel

MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
POLICY, BOOK, QUESTION = ({"type": "text", "text": text} for text in ("Policy.", "Book.", "Why?"))
MESSAGES = [
    {"role": "system", "content": [POLICY | MARK, {"type": "text", "text": "Today."}]},
    {"role": "user", "content": [{"type": "text", "text": " "}, BOOK | MARK, QUESTION]},
]


def sent(provider, messages, **settings):
    model = ScriptedModel("So.", provider=provider)
    run = Gateway().run_sync(model=model, messages=messages, **settings)
    return run, model.requests[0]


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize("provider", ["anthropic", "openrouter:anthropic/claude-sonnet-4.6"])
def test_marks_are_sent_also_from_a_stored_run(provider, cache):
    run, first = sent(provider, MESSAGES, cache=cache)
    _, later = sent(provider, [*Run.from_json(run.to_json()).messages, "And?"], cache=cache)
    for body in (first, later):
        system = body.get("system") or body["messages"].pop(0)["content"]
        assert system == [POLICY | MARK, {"type": "text", "text": "\nToday."}]
        assert body["messages"][0]["content"] == [BOOK | MARK, QUESTION]


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "gemini", "ollama"])
def test_a_provider_without_marks_gets_only_the_text(provider):
    body = json.dumps(sent(provider, MESSAGES)[1])
    assert ("cache_control" in body, "Policy.\\nToday." in body, "Book." in body) == (False, True, True)


CLAUDE, NOVA = "bedrock:anthropic.claude-sonnet-4-5", "bedrock:amazon.nova-pro-v1:0"
ROUTED = "openrouter:anthropic/claude-sonnet-4.6"
POINT = {"cachePoint": {"type": "default", "ttl": "1h"}}
CALL = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
TIDE, MOON = ({"type": "function", "function": {"name": name, "description": "Tell."}} for name in ("tide", "moon"))
ASKED = {"role": "user", "content": "Hi"}
SAID = {"role": "assistant", "content": "Look.", "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "Dry."}
# For each place: what differs from the plain conversation, and a word of the block that is to be marked.
PLACES = {
    "user": ({"asked": ASKED | MARK}, "Hi"),
    "assistant's part": ({"said": SAID | {"content": [{"type": "text", "text": "Look."} | MARK]}}, "Look."),
    "assistant": ({"said": SAID | MARK}, "c1"),
    "call": ({"said": SAID | {"content": None, "tool_calls": [CALL | MARK]}}, "c1"),
    "result's part": ({"result": RESULT | {"content": [{"type": "text", "text": "Dry."} | MARK]}}, "Dry."),
    "result": ({"result": RESULT | MARK}, "Dry."),
    "function": ({"tide": TIDE | MARK}, "tide"),
    "inner function": ({"tide": TIDE | {"function": TIDE["function"] | MARK}}, "tide"),
}


def talk(provider, asked=ASKED, said=SAID, result=RESULT, tide=TIDE, **settings):
    """The first request, and one from the stored run."""
    run, first = sent(provider, [asked, said, result], tools=[tide, MOON], **settings)
    return first, sent(provider, [*Run.from_json(run.to_json()).messages, "And?"], tools=[tide, MOON], **settings)[1]


def marked(value):
    """The JSON of each block that has a mark for an hour on it, or such a point after it."""
    if isinstance(value, list):
        yield from (json.dumps(value[at - 1]) for at, block in enumerate(value) if block == POINT)
    elif isinstance(value, dict) and value.get("cache_control") == MARK["cache_control"]:
        yield json.dumps(value)
    for held in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from marked(held)


@pytest.mark.parametrize("provider", ["anthropic", ROUTED, CLAUDE])
@pytest.mark.parametrize(("changes", "word"), PLACES.values(), ids=PLACES)
def test_a_mark_stays_in_any_place(provider, changes, word):
    for body in talk(provider, **changes):
        assert [word in block for block in marked(body)] == [True]


@pytest.mark.parametrize("provider", ["openai-chat", "cohere", "bedrock:meta.llama3-3-70b-instruct-v1:0", NOVA])
def test_no_mark_goes_where_it_would_be_refused(provider):
    said = PLACES["assistant's part"][0]["said"] | MARK
    assert talk(provider, said=said, result=RESULT | MARK, tide=TIDE | MARK)[0] == talk(provider)[0]


@pytest.mark.parametrize("provider", ["anthropic", ROUTED, CLAUDE])
def test_such_marks_count_towards_the_limit(provider):
    body, _ = talk(provider, ASKED | MARK, SAID | MARK, tide=TIDE | MARK, system="Be brief.", cache="1h")
    assert len(list(marked(body))) == 4


@pytest.mark.parametrize(("provider", "point"), [(CLAUDE, POINT), (NOVA, {"cachePoint": {"type": "default"}})])
def test_bedrock_gets_a_point_for_as_long_as_the_model_caches(provider, point):
    _, body = sent(provider, MESSAGES)
    assert body["system"] == [{"text": "Policy."}, point, {"text": "\nToday."}]
    assert body["messages"][0]["content"] == [{"text": "Book."}, point, {"text": "Why?"}]


def test_bedrock_gets_no_point_straight_after_a_document_or_at_a_messages_start():
    table = {"type": "document", "source": {"type": "text", "data": "a,b"}} | MARK
    _, body = sent(CLAUDE, [ASKED, SAID, RESULT | MARK, {"role": "user", "content": [table, QUESTION]}], tools=[TIDE])
    kinds = [[kind for block in message["content"] for kind in block] for message in body["messages"][2:]]
    assert kinds == [["toolResult", "cachePoint"], ["text"], ["document", "text", "cachePoint", "text"]]
