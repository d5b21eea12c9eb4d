"""What a request and its reply become on another wire."""

import base64
import json
import logging
import re
import zlib
from contextlib import ExitStack

import httpx2
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from support.proxy import proxy
from support.recordings import recordings
from support.server import Answer, Server, chat_reply
from support.wires import KEY, PICTURE_BASE64, SPECS, answer, check_request, profile_of, with_opaque_state

from toolcast._providers.wire import ModelTurn

HI = {"role": "user", "content": "Hi"}
SCHEMA = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}
BODIES = {
    "openai-chat": {"model": "m", "messages": [HI]},
    "openai": {"model": "m", "input": [HI]},
    "anthropic": {"model": "m", "max_tokens": 9000, "messages": [HI]},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
}
CALL = ("c1", "tide", {"town": "Elm"})
VERCEL = {"user-agent": "ai-sdk/openai/3"}
SIGNATURE = "c2lnbmVkIGJ5IHRoZSB1cHN0cmVhbQ=="


def tools(client, *names):
    declared = [{"name": name, "parameters": SCHEMA} for name in names or ["tide"]]
    return {
        "openai-chat": [{"type": "function", "function": tool} for tool in declared],
        "openai": [{"type": "function", **tool} for tool in declared],
        "anthropic": [{"name": tool["name"], "input_schema": SCHEMA} for tool in declared],
        "gemini": [{"functionDeclarations": declared}],
    }[client]


class Rig:
    def __init__(self, server, url, http):
        self.server, self.url, self.http = server, url, http

    def post(self, client, headers=None, **members):
        return self.http.post(self.url + PATHS[client], json=BODIES[client] | members, headers=headers)

    def ask(self, client, **members):
        response = self.post(client, **members)
        assert response.status_code == 200, response.text
        return response.json()

    def events(self, client, **members):
        lines = self.post(client, stream=True, **members).text.splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("data: {")]

    @property
    def sent(self):
        return self.server.asked[-1].json


@pytest.fixture(scope="module")
def through():
    """Gives the one proxy for a provider and options, whose upstream then has these answers."""
    rigs = {}
    with ExitStack() as stack:
        http = stack.enter_context(httpx2.Client(trust_env=False))

        def rig(provider, *answers, **options):
            if (key := (provider, *options.items())) not in rigs:
                server = stack.enter_context(Server())
                served = proxy(SPECS.get(provider, provider), base_url=server.url, api_key=KEY, **options)
                rigs[key] = Rig(server, stack.enter_context(served), http)
            rigs[key].server.answers, rigs[key].server.asked = list(answers) or [answer(provider, "Yes.")], []
            return rigs[key]

        yield rig


@pytest.fixture
def log(caplog):
    """The log so far. A request's line is written once its reply has gone."""
    caplog.set_level(logging.INFO, "toolcast")

    def read(rig):
        rig.http.get(f"{rig.url}/health")
        return caplog.text

    return read


def user_says(part):
    return [{"role": "user", "content": [part]}]


REFUSED = [
    ("openai", {"previous_response_id": "resp_1"}, "previous_response_id"),
    ("openai", {"conversation": "conv_1"}, "conversation"),
    ("openai", {"background": True}, "background"),
    ("openai", {"input": [HI, {"type": "item_reference", "id": "msg_1"}, HI]}, "store: false"),
    ("openai", {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice"),
    ("openai", {"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
    ("openai", {"input": user_says({"type": "input_file", "file_id": "f"})}, "input_file"),
    ("openai", {"input": [HI, {"type": "hologram"}]}, "hologram"),
    ("openai", {"input": [7]}, "input[0] must be an object, not 7"),
    ("openai", {"input": None, "instructions": "Go."}, "input is missing"),
    *((client, {"tools": [None]}, "tools[0] must be an object, not null") for client in PATHS),
    ("anthropic", {"messages": user_says(7)}, "messages[0].content[0] must be an object"),
    ("openai-chat", {"messages": []}, "messages is missing or empty"),
    ("openai-chat", {"temperature": "hot"}, "temperature must be a number"),
    ("openai-chat", {"stop": [7]}, "a stop sequence must be text"),
    ("openai-chat", {"n": 2}, "carry n "),
    ("openai-chat", {"modalities": ["text", "audio"]}, "modalities"),
    ("openai-chat", {"logprobs": True}, "logprobs"),
    ("openai-chat", {"functions": [{"name": "f"}]}, "functions"),
    ("openai-chat", {"messages": user_says({"type": "input_audio", "input_audio": {}})}, "input_audio"),
    ("openai-chat", {"messages": user_says({"type": "image_url", "image_url": {"url": "http://a/b"}})}, "bytes"),
    ("openai-chat", {"tools": tools("openai-chat", "tide", "tide")}, "same name"),
    ("openai-chat", {"tools": [{"type": "function", "function": {"name": "f", "parameters": 7}}]}, "parameters"),
    ("openai-chat", {"response_format": {"type": "yaml"}}, "response_format"),
    ("anthropic", {"messages": user_says({"type": "document", "source": {}})}, "document"),
    (
        "anthropic",
        {"tools": [{"type": "web_search_20250305", "name": "web"}], "tool_choice": {"type": "tool", "name": "web"}},
        "tool_choice",
    ),
    ("gemini", {"generationConfig": {"candidateCount": 2}}, "candidateCount"),
    ("gemini", {"generationConfig": {"responseModalities": ["AUDIO"]}}, "responseModalities"),
    ("gemini", {"generationConfig": {"responseMimeType": "text/x.enum"}}, "responseMimeType"),
    ("gemini", {"cachedContent": "cachedContents/1"}, "cachedContent"),
]


@pytest.mark.parametrize(("client", "members", "named"), REFUSED)
def test_what_cannot_be_carried_is_refused_by_name(through, client, members, named):
    rig = through("ollama")
    response = rig.post(client, **members)
    assert (response.status_code, rig.server.asked) == (400, [])
    assert named in response.json()["error"]["message"]


OMITTED = [
    ("openai", {"tools": [{"type": "web_search"}]}, "the built-in tool web_search"),
    ("openai", {"text": {"verbosity": "low"}, "prompt_cache_key": "private"}, "text.verbosity, prompt_cache_key"),
    ("openai", {"tools": tools("openai"), "parallel_tool_calls": False}, "parallel_tool_calls"),
    ("openai", {"reasoning": {"effort": "high"}}, "the reasoning effort"),
    ("openai-chat", {"n": 1, "never\nseen": "private"}, "never?seen"),
    ("openai-chat", {"messages": [HI | {"mood": "private"}]}, "mood"),
    ("openai-chat", {"messages": [HI | {"name": "private"}]}, "a speaker's name"),
    ("anthropic", {"tools": [tools("anthropic")[0] | {"input_examples": [{"town": "private"}]}]}, "input_examples"),
    ("gemini", {"tools": [{"googleSearch": {}}]}, "the built-in tool googleSearch"),
    ("gemini", {"generationConfig": {"mediaResolution": "LOW"}}, "generationConfig.mediaResolution"),
]


@pytest.mark.parametrize(("client", "members", "named"), OMITTED)
def test_a_hint_is_left_out_and_logged(through, log, client, members, named):
    rig = through("ollama")
    rig.ask(client, **members)
    check_request("ollama", rig.sent)
    assert f"left out {named}" in log(rig)
    assert "private" not in log(rig) + json.dumps(rig.sent)


@pytest.mark.parametrize("client", PATHS)
def test_nothing_is_logged_as_left_out_of_a_plain_request(through, log, client):
    rig = through("ollama")
    rig.ask(client, tools=tools(client))
    assert "left out" not in log(rig)


FORMAT = {"type": "json_schema", "schema": SCHEMA}
GEMINI_CLI = {
    "generationConfig": {"temperature": 1, "topP": 0.95, "topK": 64, "thinkingConfig": {"includeThoughts": True}}
}
CLOSED = FORMAT | {"schema": SCHEMA | {"additionalProperties": False}}
CARRIED = [
    (
        "openai-chat",
        {"max_completion_tokens": 70, "temperature": 0.5, "stop": "END", "seed": 3, "presence_penalty": 1},
        "gemini",
        {
            "generationConfig": {
                "maxOutputTokens": 70,
                "temperature": 0.5,
                "stopSequences": ["END"],
                "seed": 3,
                "presencePenalty": 1,
            }
        },
    ),
    ("anthropic", {"max_tokens": 1}, "openai", {"max_output_tokens": 16}),
    ("gemini", GEMINI_CLI, "openai:gpt-5", {"temperature": None, "top_p": None}),
    ("gemini", GEMINI_CLI, "openai:gpt-4.1", {"temperature": 1, "top_p": 0.95}),
    ("gemini", GEMINI_CLI, "anthropic:claude-opus-5-5", {"temperature": None, "top_p": None, "top_k": None}),
    ("anthropic", {"top_k": 4}, "ollama", {"options": {"num_predict": 9000, "top_k": 4}}),
    (
        "openai",
        {"tools": tools("openai"), "tool_choice": {"type": "function", "name": "tide"}, "parallel_tool_calls": False},
        "anthropic",
        {"tool_choice": {"type": "tool", "name": "tide", "disable_parallel_tool_use": True}},
    ),
    (
        "openai-chat",
        {"reasoning_effort": "low"},
        "anthropic",
        {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
    ),
    (
        "openai",
        {"reasoning": {"effort": "high"}, "max_output_tokens": 4000},
        "anthropic:claude-sonnet-4-5",
        {"thinking": {"type": "enabled", "budget_tokens": 2000}, "max_tokens": 4000},
    ),
    (
        "openai-chat",
        {"reasoning_effort": "low", "tools": tools("openai-chat"), "tool_choice": "required"},
        "anthropic",
        {"thinking": None, "tool_choice": {"type": "any"}},
    ),
    ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "openai", {"reasoning": {"effort": "low"}}),
    ("anthropic", {"thinking": {"type": "disabled"}}, "ollama", {"think": False}),
    ("anthropic", {"thinking": {"type": "adaptive"}}, "openai-chat:gpt-4o", {"reasoning_effort": None}),
    (
        "gemini",
        {"generationConfig": {"thinkingConfig": {"thinking_level": "HIGH"}}},
        "openai-chat",
        {"reasoning_effort": "high"},
    ),
    (
        "openai",
        {"reasoning": {"effort": "xhigh"}},
        "gemini",
        {"generationConfig": {"thinkingConfig": {"thinkingLevel": "HIGH", "includeThoughts": True}}},
    ),
    ("openai", {"text": {"format": FORMAT | {"name": "a"}}}, "anthropic", {"output_config": {"format": CLOSED}}),
    (
        "anthropic",
        {"output_config": {"format": FORMAT}},
        "openai",
        {"text": {"format": CLOSED | {"name": "final_answer", "strict": True}}},
    ),
    (
        "gemini",
        {"generationConfig": {"responseMimeType": "application/json", "responseSchema": SCHEMA | {"type": "OBJECT"}}},
        "ollama",
        {"format": SCHEMA},
    ),
    ("openai-chat", {"response_format": {"type": "json_object"}}, "ollama", {"format": "json"}),
]


@pytest.mark.parametrize(("client", "members", "provider", "expected"), CARRIED)
def test_settings_go_where_the_upstream_has_a_place(through, client, members, provider, expected):
    rig = through(provider)
    rig.ask(client, **members)
    check_request(provider, rig.sent)
    assert {name: rig.sent.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("client", "choice"),
    [
        ("openai", {"type": "allowed_tools", "mode": "required", "tools": tools("openai", "a", "b")}),
        (
            "openai-chat",
            {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": tools("openai-chat", "a", "b")}},
        ),
        ("gemini", {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a", "b"]}}),
    ],
)
def test_only_the_allowed_tools_are_offered(through, client, choice):
    rig = through("anthropic")
    rig.ask(
        client, tools=tools(client, "a", "b", "c"), **{"toolConfig" if client == "gemini" else "tool_choice": choice}
    )
    assert ([tool["name"] for tool in rig.sent["tools"]], rig.sent["tool_choice"]) == (["a", "b"], {"type": "any"})


def test_results_without_ids_find_their_calls_whole_and_with_their_images(through):
    picture = {"inlineData": {"mimeType": "image/png", "data": PICTURE_BASE64}}
    calls = [{"functionCall": {"name": name, "args": {"town": town}}} for name, town in ("aX", "bY", "aZ")]
    results = [("b", {"error": "dry"}, []), ("a", {"output": "x" * 300_000}, []), ("a", {"output": "z"}, [picture])]
    parts = [{"functionResponse": {"name": name, "response": said, "parts": more}} for name, said, more in results]
    rig = through("openai-chat")
    turns = [{"role": "model", "parts": calls}, {"role": "user", "parts": parts}]
    rig.ask("gemini", tools=tools("gemini", "a", "b"), contents=BODIES["gemini"]["contents"] + turns * 2)
    check_request("openai-chat", rig.sent)
    said = [message["content"] for message in rig.sent["messages"] if message["role"] == "tool"]
    assert said == ["x" * 300_000, "Error: dry", "z"] * 2
    assert PICTURE_BASE64 in rig.sent["messages"][-1]["content"][1]["image_url"]["url"]


def test_calls_that_share_an_id_keep_their_own_results(through):
    def step(text):
        return [
            chat_reply(calls=[CALL])["choices"][0]["message"],
            {"role": "tool", "tool_call_id": "c1", "content": text},
        ]

    rig = through("anthropic")
    rig.ask("openai-chat", tools=tools("openai-chat"), messages=[HI, *step("first"), *step("second")])
    check_request("anthropic", rig.sent)
    assert [message["content"][0]["content"] for message in rig.sent["messages"][2::2]] == ["first", "second"]


def signed(provider, text="", calls=(CALL,)):
    return with_opaque_state(provider, answer(provider, text, calls), SIGNATURE)


PDF = base64.b64encode(b"%PDF-1.4\n%%EOF").decode()
PDF_URL, PICTURE_URL = f"data:application/pdf;base64,{PDF}", "https://example.com/a.png"
ATTACHED = {
    "openai-chat": [
        {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}},
        {"type": "image_url", "image_url": {"url": PICTURE_URL}},
    ],
    "openai": [
        {"type": "input_file", "filename": "a.pdf", "file_data": PDF_URL},
        {"type": "input_image", "image_url": PICTURE_URL},
    ],
    "anthropic": [
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
        {"type": "image", "source": {"type": "url", "url": PICTURE_URL}},
    ],
    "gemini": [
        {"inlineData": {"mimeType": "application/pdf", "data": PDF}},
        {"fileData": {"mimeType": "image/png", "fileUri": PICTURE_URL}},
    ],
}


@pytest.mark.parametrize("client", ATTACHED)
def test_a_file_and_an_image_url_reach_an_upstream_that_takes_them(through, log, client):
    history, parts = {"openai": ("input", "content"), "gemini": ("contents", "parts")}.get(
        client, ("messages", "content")
    )
    members = {history: [{"role": "user", parts: ATTACHED[client]}]}
    rig = through(provider := "openai" if client == "anthropic" else "anthropic")
    rig.ask(client, **members)
    check_request(provider, rig.sent)
    assert PDF in json.dumps(rig.sent)
    assert PICTURE_URL in json.dumps(rig.sent)
    assert "left out" not in log(rig)
    refusal = through("ollama").post(client, **members)
    assert (refusal.status_code, "give its" in refusal.text) == (400, True)


def test_cache_marks_are_set_anew_and_cache_writes_are_counted(through):
    usage = {"input_tokens": 1, "output_tokens": 2, "cache_creation_input_tokens": 30}
    reply = json.loads(answer("anthropic", "Yes.").body) | {"usage": usage}
    rig, mark = through("anthropic", Answer(reply), Answer(reply)), {"type": "ephemeral", "ttl": "1h"}
    rig.ask("openai-chat")
    assert "cache_control" not in json.dumps(rig.sent)
    counted = rig.ask("openai-chat", messages=user_says({"type": "text", "text": "Hi", "cache_control": mark}))["usage"]
    assert json.dumps(mark) in json.dumps(rig.sent)
    assert (counted["prompt_tokens"], counted["prompt_tokens_details"]["cache_write_tokens"]) == (31, 30)


def least_chat_history(message):
    """Only what OpenAI's own format has, which is all that many clients keep."""
    (call,) = message["tool_calls"]
    kept = {"role": "assistant", "content": message["content"], "tool_calls": [call]}
    return [HI, kept, {"role": "tool", "tool_call_id": call["id"], "content": "High."}]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock", "gemini", "cohere", "ollama"])
def test_state_survives_a_client_that_keeps_only_ids_and_a_second_proxy(through, provider):
    first = through(provider, signed(provider)).ask("openai-chat", tools=tools("openai-chat"))
    with Server(answer(provider, "Yes.")) as server, proxy(SPECS[provider], base_url=server.url, api_key=KEY) as url:
        other = Rig(server, url, through(provider).http)
        for _ in range(2):
            other.ask(
                "openai-chat", tools=tools("openai-chat"), messages=least_chat_history(first["choices"][0]["message"])
            )
    check_request(provider, other.sent)
    assert server.asked[0].content == server.asked[1].content
    assert SIGNATURE in json.dumps(other.sent)
    (turn,) = [
        t
        for t in profile_of(provider).codec.read_request(server.asked[0].path, other.sent).turns
        if isinstance(t, ModelTurn)
    ]
    assert [call[:3] for call in turn.calls] == [CALL]


@pytest.mark.parametrize("change", ["text", "token", "bomb", "upstream"])
def test_state_that_no_longer_fits_is_left_out_and_logged(through, log, change):
    first = through("anthropic", signed("anthropic", "Wait.")).ask("openai-chat", tools=tools("openai-chat"))
    message = first["choices"][0]["message"]
    call = message["tool_calls"][0]
    if change == "text":
        message["content"] = "Edited."
    elif change == "token":
        call["id"] = call["id"][:40]
    elif change == "bomb":
        call["id"] = call["id"][:15] + base64.urlsafe_b64encode(zlib.compress(b" " * 10**7)).decode()
    provider = "bedrock" if change == "upstream" else "anthropic"
    rig = through(provider)
    rig.ask("openai-chat", tools=tools("openai-chat"), messages=least_chat_history(message))
    check_request(provider, rig.sent)
    assert SIGNATURE not in json.dumps(rig.sent)
    assert message["content"] in json.dumps(rig.sent)
    assert "left out reasoning" in log(rig)


def test_a_token_does_not_repeat_the_arguments(through):
    town = base64.b64encode(bytes(range(256)) * 4).decode()
    rig = through("gemini", signed("gemini", calls=[("c1", "tide", {"town": town})]))
    (call,) = rig.ask("openai-chat", tools=tools("openai-chat"))["choices"][0]["message"]["tool_calls"]
    assert len(call["id"]) < 300


def test_text_and_reasoning_that_come_back_as_references_reach_the_model(through):
    rig = through("anthropic", signed("anthropic", "Let me see."), answer("anthropic", "Yes."))
    *said, call = rig.ask("openai", headers=VERCEL, tools=tools("openai"))["output"]
    references = [{"type": "item_reference", "id": item["id"]} for item in said]
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "High."}
    rig.ask("openai", tools=tools("openai"), input=[HI, *references, call, result])
    thinking, text, _ = rig.sent["messages"][1]["content"]
    assert (thinking["signature"], text["text"]) == (SIGNATURE, "Let me see.")


@pytest.mark.parametrize("by_id", [False, True], ids=["whole", "references"])
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_an_answer_comes_back_once_for_the_next_question(through, log, stream, by_id):
    rig = through("anthropic", answer("anthropic", "High.", stream=stream), answer("anthropic", "Yes."))
    output = (rig.events("openai", headers=VERCEL)[-1]["response"] if stream else rig.ask("openai", headers=VERCEL))[
        "output"
    ]
    assert output[0]["content"][0]["text"] == "High."
    said = [{"type": "item_reference", "id": item["id"]} for item in output] if by_id else output
    rig.ask("openai", input=[HI, *said, HI])
    assert [message["content"] for message in rig.sent["messages"]][1] == [{"type": "text", "text": "High."}]
    assert "left out" not in log(rig)


def test_other_clients_get_an_answer_as_one_item_with_a_short_id(through):
    rig = through("anthropic", answer("anthropic", "High. " * 50, stream=True))
    (item,) = rig.events("openai")[-1]["response"]["output"]
    assert (item["type"], len(item["id"]) <= 64) == ("message", True)


def test_an_answer_that_comes_back_as_a_reference_keeps_its_signature(through):
    rig = through("gemini", signed("gemini", "Yes.", ()))
    references = [{"type": "item_reference", "id": item["id"]} for item in rig.ask("openai", headers=VERCEL)["output"]]
    rig.ask("openai", input=[HI, *references, HI])
    assert rig.sent["contents"][1]["parts"] == [{"text": "Yes.", "thoughtSignature": SIGNATURE}]


@pytest.mark.parametrize(("stop", "text", "calls"), [("\nSeen:", "Look.", 0), ("dry!", "Look.\nSeen: dry", 1)])
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_the_proxy_stops_for_an_upstream_without_stop_sequences(through, stream, stop, text, calls):
    rig = through("openai", answer("openai", "Look.\nSeen: dry", [CALL], stream=stream))
    asked = {"tools": tools("openai-chat"), "stop": stop}
    replies = rig.events("openai-chat", **asked) if stream else [rig.ask("openai-chat", **asked)]
    choices = [choice for reply in replies for choice in reply["choices"]]
    assert "".join(choice["delta" if stream else "message"].get("content") or "" for choice in choices) == text
    assert choices[-1]["finish_reason"] == ("tool_calls" if calls else "stop")
    assert ('"tide"' in json.dumps(choices)) == bool(calls)


def test_claude_thinks_with_the_sampling_of_gemini_cli(through):
    rig = through("anthropic:claude-sonnet-4-5")
    rig.ask("gemini", **GEMINI_CLI)
    assert rig.sent.keys() & {"temperature", "top_p", "top_k", "thinking"} == {"temperature", "thinking"}


def test_a_changed_setting_is_logged(through, log):
    rig = through("anthropic:claude-sonnet-4-5")
    rig.ask("openai-chat", reasoning_effort="xhigh", temperature=1.5, top_p=0.5)
    for note in ("sent temperature as 1", "left out top_p", "sent the reasoning effort xhigh as high"):
        assert note in log(rig)


def test_the_proxys_own_tool_choice_is_translated_and_lets_the_model_answer(through):
    rig = through("anthropic", answer("anthropic", calls=[CALL]), tool_choice="tide")
    message = rig.ask("openai-chat", tools=tools("openai-chat"), tool_choice="none")["choices"][0]["message"]
    assert rig.sent["tool_choice"] == {"type": "tool", "name": "tide"}
    for members in ({}, {"tools": tools("openai-chat"), "messages": least_chat_history(message)}):
        rig.ask("openai-chat", **members)
        assert "tool_choice" not in rig.sent


def test_the_tools_that_claude_code_has_found_are_named_to_the_model(through):
    call = {"type": "tool_use", "id": "c1", "name": "find", "input": {"town": "Elm"}}
    found = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "tool_reference", "tool_name": "tide"}]}
    rig = through("openai-chat")
    messages = [HI, {"role": "assistant", "content": [call]}, *user_says(found)]
    rig.ask("anthropic", tools=tools("anthropic", "find", "tide"), messages=messages)
    assert rig.sent["messages"][-1]["content"] == "You can now call the tool tide."


def test_a_reply_without_reasoning_is_not_said_to_lose_any(through, log):
    rig = through("anthropic", answer("anthropic", "Let me see.", [CALL]))
    output = rig.ask("openai", tools=tools("openai"))["output"]
    result = {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": "High."}
    rig.ask("openai", tools=tools("openai"), input=[HI, *output, result])
    assert "left out" not in log(rig)


@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]], ids=["same", "changed"])
def test_claude_is_told_to_drop_thinking_only_once_what_came_before_has_changed(through, system):
    rig = through("anthropic:claude-opus-5-5", signed("anthropic"))
    message = rig.ask("openai-chat", tools=tools("openai-chat"))["choices"][0]["message"]
    rig.ask("openai-chat", tools=tools("openai-chat"), messages=system + least_chat_history(message))
    assert ("block_binding" in rig.sent.get("thinking", {})) == bool(system)


def test_a_refusal_keeps_its_reason(through):
    rig = through("gemini", {"promptFeedback": {"blockReason": "SAFETY"}})
    reply = rig.ask("anthropic")
    assert (reply["stop_reason"], reply["content"][0]["text"]) == ("refusal", "The prompt was blocked (SAFETY).")


def test_an_answer_keeps_its_signature_for_the_next_question(through):
    rig = through("gemini", signed("gemini", "Yes.", ()))
    output = rig.ask("openai", store=False)["output"]
    rig.ask("openai", store=False, input=[HI, *output, HI])
    assert rig.sent["contents"][1]["parts"] == [{"text": "Yes.", "thoughtSignature": SIGNATURE}]


def test_a_corrected_stream_is_one_reply(through):
    replies = [
        answer("openai-chat", text, [("c1", "tide", given)], stream=True)
        for text, given in (("A.", {}), ("B.", CALL[2]))
    ]
    events = through("openai-chat", *replies).events("openai", tools=tools("openai"))
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    text, call = events[-1]["response"]["output"]
    assert (text["content"][0]["text"], json.loads(call["arguments"])) == ("A.\n\nB.", CALL[2])
    assert events[-1]["response"]["usage"]["input_tokens"] == 20


PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: /x+/"},
}
SEARCH = {"type": "tool_search", "execution": "client", "description": "Find tools.", "parameters": SCHEMA}


def namespace(name, *inside):
    return {"type": "namespace", "name": name, "description": f"All about {name}.", "tools": list(inside)}


@pytest.mark.parametrize("stream", [False, True])
def test_the_tools_of_codex_become_functions_and_come_back_in_its_own_form(through, stream):
    spaces = [namespace("sea", *tools("openai")), namespace("lake", *tools("openai"), PATCH)]
    items = [{"type": "additional_tools", "role": "developer", "tools": spaces}, HI]
    calls = [("c1", "lake__tide", CALL[2]), ("c2", "lake__patch", {"input": 'x\n"y"'}), ("c3", "tool_search", CALL[2])]
    rig = through("anthropic", answer("anthropic", calls=calls, stream=stream), answer("anthropic", "Yes."))
    if stream:
        events = rig.events("openai", input=items, tools=[SEARCH])
        TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
        output = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    else:
        output = Response.model_validate(rig.ask("openai", input=items, tools=[SEARCH])).to_dict()["output"]
    assert [tool["name"] for tool in rig.sent["tools"]] == ["tool_search", "sea__tide", "lake__tide", "lake__patch"]
    assert "start: /x+/" in json.dumps(rig.sent["tools"][-1])
    assert "All about lake." in rig.sent["system"]
    assert [(i["type"], i.get("namespace"), i.get("name"), i.get("input", i.get("arguments"))) for i in output] == [
        ("function_call", "lake", "tide", '{"town":"Elm"}'),
        ("custom_tool_call", "lake", "patch", 'x\n"y"'),
        ("tool_search_call", None, None, CALL[2]),
    ]
    results = [
        {"type": "function_call_output", "call_id": "c1", "output": "High."},
        {"type": "custom_tool_call_output", "call_id": "c2", "output": [{"type": "input_text", "text": "Done."}]},
        {"type": "tool_search_output", "call_id": "c3", "execution": "client", "tools": tools("openai", "moon")},
    ]
    rig.ask("openai", input=[*items, *output, *results], tools=[SEARCH])
    check_request("anthropic", rig.sent)
    _, made, answered = (message["content"] for message in rig.sent["messages"])
    assert [(block["id"], block["name"], block["input"]) for block in made] == calls
    assert [block["content"] for block in answered] == ["High.", "Done.", "You can now call these tools: moon"]
    assert rig.sent["tools"][-1]["name"] == "moon"


def test_a_custom_tool_of_chat_can_be_forced_and_answered(through):
    custom = {"type": "custom", "custom": {"name": "patch"}}
    rig = through("gemini", answer("gemini", calls=[("c1", "patch", {"input": "xx"})]), answer("gemini", "Yes."))
    message = rig.ask("openai-chat", tools=[custom], tool_choice=custom)["choices"][0]["message"]
    assert rig.sent["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == ["patch"]
    assert message["tool_calls"] == [{"id": "c1", "type": "custom", "custom": {"name": "patch", "input": "xx"}}]
    rig.ask("openai-chat", tools=[custom], messages=least_chat_history(message))
    assert rig.sent["contents"][1]["parts"][0]["functionCall"] == {"name": "patch", "args": {"input": "xx"}}


@pytest.mark.parametrize("client", PATHS)
def test_prompted_mode_gives_any_client_native_calls(through, client):
    rig = through("openai-chat", chat_reply('{"name": "tide", "arguments": {"town": "Elm"}}'), tool_mode="prompted")
    codec = profile_of(client).codec
    said = codec.read_turn(codec.read_reply(rig.ask(client, tools=tools(client), vendor={"tier": 1})).turn)
    assert (said.text, [call.name for call in said.calls]) == ("", ["tide"])
    assert "tools" not in rig.sent
    assert ("vendor" in rig.sent) == (client == "openai-chat"), "on its own wire, an unknown member has a place"


RECORDED = {"openai-chat": "openai-chat", "openai-responses": "openai", "anthropic": "anthropic", "gemini": "gemini"}


@pytest.mark.parametrize("recording", recordings(*RECORDED))
def test_a_recorded_request_crosses_in_a_form_that_the_upstream_takes(through, recording):
    client = RECORDED[recording["folder"]]
    provider = "gemini" if client == "anthropic" else "anthropic"
    rig = through(provider)
    body = {key: held for key, held in recording["request"].items() if key != "stream"}
    response = rig.http.post(rig.url + PATHS[client], json=body)
    if response.status_code == 200:
        check_request(provider, rig.sent)
    else:
        assert re.search(
            "cannot carry (content of the kind|previous_response_id|conversation|background|this tool_choice)",
            response.text,
        )


@pytest.mark.model
def test_the_embedded_model_calls_a_tool_of_a_messages_client():
    weather = {"name": "get_weather", "description": "Get the weather in a town.", "input_schema": SCHEMA}
    question = {"role": "user", "content": "What is the weather in Paris?"}
    with proxy("local") as url, httpx2.Client(trust_env=False, timeout=300) as http:
        reply = Rig(None, url, http).ask("anthropic", tools=[weather], messages=[question], max_tokens=60)
    assert [(block["name"], block["input"]) for block in reply["content"]] == [("get_weather", {"town": "Paris"})]


@pytest.mark.parametrize("count", [5, 6])
def test_gemini_interactions_gets_at_most_five_stop_sequences(through, count):
    rig, stops = through("gemini-interactions"), list("Z1234.")[:count]
    said = rig.ask("anthropic", stop_sequences=stops)["content"][0]["text"]
    sent = rig.sent.get("generation_config", {}).get("stop_sequences")
    assert (sent, said) == ((stops, "Yes.") if count == 5 else (None, "Yes"))


def test_gemini_interactions_gets_an_error_as_a_flag(through):
    rig = through("gemini-interactions")
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "tide", "input": {}}]}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "dry", "is_error": True}
    rig.ask("anthropic", messages=[HI, call, {"role": "user", "content": [result]}], tools=tools("anthropic"))
    assert (rig.sent["input"][-1]["result"], rig.sent["input"][-1]["is_error"]) == ("dry", True)


def test_gemini_interactions_is_held_to_json_mode(through):
    rig = through("gemini-interactions")
    rig.ask("openai-chat", response_format={"type": "json_object"})
    assert rig.sent["response_format"] == {"type": "text", "mime_type": "application/json"}


def test_the_models_of_gemini_interactions_are_listed():
    listing = {"models": [{"name": "models/big"}]}
    with Server(listing) as upstream, proxy("gemini-interactions", base_url=upstream.url, api_key=KEY) as url:
        assert [model["id"] for model in httpx2.get(f"{url}/v1/models", trust_env=False).json()["data"]] == ["big"]
