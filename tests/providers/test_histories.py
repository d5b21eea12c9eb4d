"""A history never breaks a conversation, whoever made it and whoever gets it."""

import json

import pytest
from support.server import Answer, Server
from support.shared import cases
from support.wires import SPECS, WIRES, answer, check_request, model_at, wire_of, with_opaque_state

from toolcast import Gateway, Image, Message, Run, ToolCall, ToolError, ToolResult, create_tool, tool

MARKER = "T3BhcXVlU3RhdGUx"
PICTURE_BASE64 = "cGxvdCBieXRlcw=="


@tool
def tide(town: str):
    """The tide at a town."""
    if town == "Ash":
        raise ToolError("No gauge at Ash.")
    return ["A plot.", Image(b"plot bytes")]


@pytest.fixture(scope="module")
def gateway():
    with Gateway(max_retries=0) as shared:
        yield shared


def continued(gateway, provider, messages, tools=(tide,), **settings):
    with Server(answer(provider, "Done.")) as server:
        gateway.complete_chat_sync(model=model_at(server, provider), messages=messages, tools=tools, **settings)
    check_request(provider, server.asked[0].json)
    return server.asked[0]


def begun_on(gateway, provider, **settings):
    calls = [("aaaaaaaa1", "tide", {"town": "Elm"}), ("aaaaaaaa2", "tide", {"town": "Ash"})]
    with Server(with_opaque_state(provider, answer(provider, "", calls), MARKER)) as server:
        return gateway.run_sync(
            model=model_at(server, provider), messages="Tides?", tools=[tide], max_steps=1, **settings
        )


@pytest.mark.parametrize("maker", SPECS)
def test_a_tool_loop_goes_on_with_every_provider_and_opaque_state_only_to_its_maker(gateway, maker):
    run = begun_on(gateway, maker)
    stored = run.to_json()
    for target in SPECS:
        text = continued(
            gateway, target, Run.from_json(stored).messages if target == maker else run.messages
        ).content.decode()
        assert (MARKER in text) == (target == maker), target
        assert text.index("A plot.") < text.index("No gauge at Ash.")
        assert text.count(PICTURE_BASE64) == 1
        assert f'"{PICTURE_BASE64}"' in text or f'"data:image/png;base64,{PICTURE_BASE64}"' in text
    assert run.to_json() == stored


def test_a_host_of_many_makers_keeps_their_state_apart(gateway):
    run = begun_on(gateway, "bedrock")
    assert MARKER in continued(gateway, "bedrock:eu.anthropic.claude-opus-4-5-v1:0", run.messages).content.decode()
    assert MARKER not in continued(gateway, "bedrock:us.amazon.nova-pro-v1:0", run.messages).content.decode()


def test_bound_thinking_is_opted_out_of_only_once_something_before_it_changes(gateway):
    spec = "anthropic:claude-opus-5-5"
    history = begun_on(gateway, spec, system="Be brief.").messages
    other = create_tool(name="other", description="Another.")
    assert "thinking" not in continued(gateway, spec, [*history, "And?"]).json
    for messages, tools in (
        (history, [tide, other]),
        (history[1:], [tide]),
        ([history[0], "Else?", *history[2:]], [tide]),
    ):
        asked = continued(gateway, spec, messages, tools)
        assert asked.json["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
        assert asked.headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01"
        assert MARKER in asked.content.decode()


@pytest.mark.parametrize("provider", WIRES)
def test_a_providers_own_faulty_calls_are_mended_for_it(gateway, provider):
    calls = [("dup", "tide", {"town": "Elm"}), ("dup", "tide", '{"town": "El'), ("", "look up:tide", {})]
    replies = [with_opaque_state(provider, answer(provider, "", calls), MARKER)] * 2 + [answer(provider, "Done.")]
    with Server(*replies) as server:
        run = gateway.run_sync(model=model_at(server, provider), messages="Tides?", tools=[tide])
    results = [entry for entry in run.messages if isinstance(entry, ToolResult)]
    assert [result.is_error for result in results] == [False, True, True] * 2
    assert len({result.call_id for result in results}) == 6
    check_request(provider, server.asked[2].json)
    assert b'"look up:tide"' not in server.asked[2].content


def test_a_foreign_call_is_replayed_in_the_targets_shapes(gateway):
    schema = {"type": "object", "properties": {"a b": {"type": "object", "additionalProperties": {"type": "integer"}}}}
    history = [
        "Go",
        Message("assistant", tool_calls=[ToolCall("c1", "t", {"a b": {"x": 1}})]),
        ToolResult("c1", "t", ""),
    ]
    body = continued(gateway, "anthropic", history, [create_tool(name="t", description="T.", schema=schema)]).json
    assert body["messages"][1]["content"][0]["input"] == {"a_b": [{"key": "x", "value": 1}]}


def test_a_paused_turn_is_sent_back(gateway):
    search = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
    with Server(Answer({"content": [search], "stop_reason": "pause_turn"}), answer("anthropic", "Found.")) as server:
        run = gateway.run_sync(model=model_at(server, "anthropic"), messages="Look", tools=[tide])
    assert (run.text, server.asked[1].json["messages"][1]["content"]) == ("Found.", [search])


def history_of(gateway, case):
    """A turn that names its origin is received from that provider, with the state that the case gives it."""
    history = []
    for given in case["input"]["messages"]:
        calls = [(call["id"], call["name"], call.get("raw", call.get("arguments"))) for call in given.get("calls", ())]
        if given["role"] == "tool":
            history.append(
                ToolResult(given["id"], "tide", given.get("result", given.get("error")), is_error="error" in given)
            )
        elif origin := given.get("origin"):
            body = json.loads(answer(origin, "", calls).body)
            if origin == "anthropic":
                body["content"][:0] = [
                    {"type": "redacted_thinking", "data": t["redacted"]}
                    if "redacted" in t
                    else {"type": "thinking", "thinking": t["text"], "signature": t["signature"]}
                    for t in given.get("thinking", ())
                ]
            else:
                body = with_opaque_state(origin, Answer(json.dumps(body)), given.get("signature", MARKER)).body
            with Server(body) as server:
                history.append(
                    gateway.complete_chat_sync(model=model_at(server, origin), messages=history, tools=[tide]).message
                )
        else:
            history.append(
                Message(given["role"], given.get("text", ""), tool_calls=[ToolCall(*call) for call in calls])
            )
    return history


IN_ORDER = {
    "orphaned-call": ["high", "outcome is unknown", "go on"],
    "orphaned-result-after-trim": ["high", "High.", "and later?"],
    "parallel-results-split": ["high", "low"],
    "call-id-format": ["high", "low"],
    "call-id-reused-across-turns": ["high", "now?", "low"],
    "bedrock-history-without-tools": ["high", "sum up"],
    "broken-arguments-replayed": ["cut off"],
    "ref-key-in-result": [r'"{\"node\":{\"$ref\":\"#/$defs/Leaf\"}}"'],
}
FOR_ONE_WIRE = {
    ("thought-signature-after-switch", "gemini"): ["c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=", '"c2ln"'],
    ("signed-thinking-replay", "anthropic"): ['"thinking":"a ","signature":"s1"', '"data":"r1"'],
}


@pytest.mark.parametrize("case", cases("history"))
def test_shared_case(gateway, case):
    history = history_of(gateway, case)
    assert case["id"] in IN_ORDER or any(name == case["id"] for name, _ in FOR_ONE_WIRE)
    for provider in [*WIRES, "mistral"]:
        first, second = (
            continued(gateway, provider, history, case["input"].get("tools", [tide])).content for _ in range(2)
        )
        assert first == second
        expected = IN_ORDER.get(case["id"]) or FOR_ONE_WIRE.get((case["id"], wire_of(provider)), [])
        places = [first.decode().index(text) for text in expected]
        assert places == sorted(places)
        assert (MARKER.encode() in first) == (case["id"] == "signed-thinking-replay" and provider == "openai")
