"""Between the proxy and its upstream: failures, streams that stall, fallbacks, and what clients must not share."""

import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.proxied import ADD, CLIENTS, Got, ask, proxied, send
from support.server import Answer, Server, chat_reply
from support.wires import KEY, answer, events_of, framed, profile_of

from toolcast._providers.wire import Failure
from toolcast.proxy import _client_tools, _downstream

GOOD = {"a": 1, "b": 2}
ODD = {"type": "object", "properties": {"x": {"$ref": "#/nowhere"}}}
CALL = [("c1", "add", GOOD)]
PAIRS = [*((client, client) for client in CLIENTS), ("anthropic", "openai-chat"), ("openai", "gemini")]
either_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


def message_of(client, response):
    return profile_of(client).codec.read_failure(response.json()).message


def split_stream(upstream):
    """The bytes of a reply up to the end of its text, and the rest."""
    events = events_of(upstream, "Adding now.", CALL)
    cut = next(index for index, event in enumerate(events) if "now." in json.dumps(event)) + 1
    return framed(upstream, events[:cut]).body, framed(upstream, events[cut:]).body


@either_way
@pytest.mark.parametrize("client", CLIENTS)
def test_an_error_passes_as_it_is_on_the_same_wire(client, stream):
    body = b'{ "error": {"message": "Slow down.", "novel": 1.50} }'
    headers = {"retry-after": "7", "x-ratelimit-remaining-tokens": "0", "set-cookie": "who=first"}
    with proxied(client, Answer(body, 429, headers)) as (url, server):
        response, _ = [send(url, client, stream=stream) for _ in range(2)]
    assert (response.status_code, response.content) == (429, body)
    assert (response.headers["retry-after"], response.headers["x-ratelimit-remaining-tokens"]) == ("7", "0")
    assert "set-cookie" not in response.headers
    assert ["cookie" in asked.headers for asked in server.asked] == [False, False]


@either_way
@pytest.mark.parametrize("client", CLIENTS)
def test_an_error_is_put_in_the_clients_format_across_wires(client, stream):
    with proxied("ollama", Answer({"error": "Slow down."}, 429, {"retry-after": "7"})) as (url, _):
        response = send(url, client, stream=stream)
    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    assert response.json() == profile_of(client).codec.write_failure(Failure("Slow down.", 429))


@pytest.mark.parametrize("client", ["openai-chat", "anthropic"])
@pytest.mark.parametrize("place", ["status", "document", "event", "header"])
def test_the_proxys_key_reaches_neither_the_client_nor_the_log(client, place, caplog):
    error = {"error": {"message": f"Bad key {KEY}."}}
    sent = {
        "status": Answer(error, 401),
        "document": Answer(error),
        "event": framed("openai-chat", [*events_of("openai-chat", "Hi there.")[:-2], error]),
        "header": Answer(error, 401, {"x-request-id": KEY}),
    }
    with proxied("openai-chat", sent[place], log_content=True) as (url, _):
        response = send(url, client, stream=place == "event")
    assert "Bad key [secret]." in response.text
    assert KEY not in response.text + str(dict(response.headers)) + caplog.text


def test_an_error_that_opens_a_stream_keeps_its_event_or_gets_its_status():
    event = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}, "novel": 1}
    with proxied("anthropic", framed("anthropic", [event])) as (url, _):
        same, across = send(url, "anthropic", stream=True), send(url, "openai", stream=True)
    assert json.loads(same.text.partition("data:")[2]) == event
    assert (across.status_code, message_of("openai", across)) == (529, "Busy.")


@either_way
def test_the_reason_for_a_refusal_reaches_a_client_of_another_wire(stream):
    refused = chat_reply()
    refused["choices"][0]["message"]["refusal"] = "I will not."
    chunk = {"choices": [{"index": 0, "delta": {"refusal": "I will not."}, "finish_reason": "stop"}]}
    with proxied("openai-chat", framed("openai-chat", [chunk]) if stream else refused) as (url, _):
        got = ask(url, "anthropic", stream=stream)
    assert (got.said.text, got.finish) == ("I will not.", "refusal")


def test_a_redirect_is_neither_followed_nor_passed_on():
    with Server({}) as other, proxied("openai-chat", Answer(b"", 307, {"location": other.url})) as (url, _):
        response = send(url, "openai-chat")
    assert (response.status_code, other.asked) == (502, [])
    assert "location" not in response.headers
    assert "redirects" in message_of("openai-chat", response)


@either_way
def test_a_web_page_in_place_of_a_reply_is_a_bad_gateway(stream):
    with proxied("openai-chat", Answer(b"<html>Log in</html>")) as (url, _):
        response = send(url, "openai-chat", stream=stream)
    assert response.status_code == 502
    assert "Log in" in message_of("openai-chat", response)


def test_an_upstream_that_stalls_is_a_gateway_timeout():
    with proxied("openai-chat", lambda _: time.sleep(1) or {}, timeout=0.1) as (url, _):
        response = send(url, "anthropic")
    assert response.status_code == 504
    assert "no progress" in message_of("anthropic", response)


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_text_comes_at_once_and_keep_alives_while_a_call_is_held(client, upstream, monkeypatch):
    monkeypatch.setattr(_downstream, "KEEP_ALIVE_SECONDS", 0.02)
    (start, rest), may_go_on = split_stream(upstream), threading.Event()

    def slowly():
        yield start
        yield rest if may_go_on.wait(10) else b""

    with proxied(upstream, Answer(slowly())) as (url, _):
        response, content = send(url, client, stream=True, lazily=True), b""
        for chunk in response.iter_bytes():
            if b"now." in content:  # The upstream is silent, so this is a keep-alive.
                may_go_on.set()
            content += chunk
    got = Got(client, httpx2.Response(200, headers=response.headers, content=content))
    assert (got.said.text, got.calls) == ("Adding now.", [("add", GOOD)])


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_a_stream_that_breaks_in_a_call_ends_in_an_error_without_the_call(client, upstream):
    events = events_of(upstream, "Adding now.", [("withheld", "add", GOOD)])
    cut = next(index for index, event in enumerate(events) if '"add"' in json.dumps(event)) + 1
    if "finishReason" in json.dumps(events[cut - 1]):
        del events[cut - 1]["candidates"][0]["finishReason"]
    with proxied(upstream, framed(upstream, events[:cut])) as (url, _):
        response = send(url, client, stream=True)
    assert "now." in response.text
    assert "withheld" not in response.text
    with pytest.raises(Failure, match="ended before"):
        Got(client, response)


def test_a_client_that_hangs_up_cancels_the_upstream_request(caplog):
    caplog.set_level(logging.INFO, "toolcast.proxy")
    was_cut = threading.Event()

    def endless():
        try:
            for _ in range(2000):
                yield split_stream("openai-chat")[0]
                time.sleep(0.01)
        except GeneratorExit:
            was_cut.set()

    with proxied("openai-chat", lambda _: Answer(endless())) as (url, _):
        send(url, "openai-chat", stream=True, lazily=True).close()
        assert was_cut.wait(10)
    assert "the client left" in caplog.text


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_a_server_that_cannot_stream_is_streamed_to_the_client(client, upstream):
    with proxied(upstream, answer(upstream, "Adding now.", CALL)) as (url, _):
        got = ask(url, client, stream=True)
    assert got.response.headers["content-type"] == "text/event-stream"
    assert (got.said.text, got.calls, got.usage.output_tokens) == ("Adding now.", [("add", GOOD)], 5)


def test_a_reply_that_needs_no_change_keeps_its_bytes_and_a_request_is_always_the_same():
    sent = json.dumps(chat_reply("Adding.", CALL) | {"novel": "é"}, indent=3, ensure_ascii=False).encode()
    with proxied("openai-chat", Answer(sent)) as (url, server):
        assert [send(url, "openai-chat").content for _ in range(2)] == [sent, sent]
    assert server.asked[0].content == server.asked[1].content


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_the_proxys_own_settings_replace_the_clients(client):
    with proxied("openai", answer("openai", "Hi."), max_tokens=50, service_tier="flex") as (url, server):
        ask(url, client, settings={"max_tokens": 900})
    assert (server.asked[0].json["max_output_tokens"], server.asked[0].json["service_tier"]) == (50, "flex")


def test_tools_of_one_name_are_each_judged_by_their_own_schema():
    as_text = ADD | {"properties": {"a": {"type": "string"}, "b": {"type": "string"}}}
    with proxied("openai-chat", chat_reply(calls=[("c", "add", {"a": "1", "b": "2"})])) as (url, _):
        got = [ask(url, "openai-chat", tools={"add": schema}).calls[0][1] for schema in (ADD, as_text, ADD)]
    assert got == [GOOD, {"a": "1", "b": "2"}, GOOD]


@pytest.mark.parametrize("client", ["openai-chat", "anthropic"])
def test_a_schema_that_cannot_be_read_passes_with_a_warning(client, caplog):
    calls = [("c", "odd", {"x": "1"}), ("d", "add", {"a": "1", "b": 2})]
    with proxied("openai-chat", chat_reply(calls=calls)) as (url, server):
        got = ask(url, client, tools={"odd": ODD, "add": ADD})
    assert got.calls == [("odd", {"x": "1"}), ("add", GOOD)]
    assert server.asked[0].json["tools"][0]["function"]["parameters"] == ODD
    assert "cannot be read: odd" in caplog.text


@either_way
@pytest.mark.parametrize("client", ["openai-chat", "anthropic"])
@pytest.mark.parametrize(
    ("mode", "refusals"),
    [("prompted", []), ("auto", ["m does not support tools"]), ("prompted", ["response_format is unsupported"])],
)
def test_the_prompt_has_the_tools_even_if_no_schema_can_be_read(client, mode, refusals, stream):
    refused = [Answer({"error": {"message": message}}, 400) for message in refusals]
    written = answer("openai-chat", '{"name": "odd", "arguments": {"x": "1"}}', stream=stream)
    with proxied("openai-chat", *refused, written, tool_mode=mode) as (url, server):
        got = ask(url, client, tools={"odd": ODD}, stream=stream)
    assert "odd" in server.asked[-1].json["messages"][0]["content"]
    assert (got.said.text, got.calls) == ("", [("odd", {"x": "1"})])


def test_llamacpp_is_asked_about_tools_even_if_no_schema_can_be_read():
    props = {"chat_template_caps": {"supports_tools": False}}
    with proxied("llamacpp", props, chat_reply('{"name": "odd", "arguments": {"x": "1"}}')) as (url, server):
        got = ask(url, "openai-chat", tools={"odd": ODD})
    assert "odd" in server.asked[-1].json["messages"][0]["content"]
    assert got.calls == [("odd", {"x": "1"})]


def test_a_fallback_to_portable_is_logged_and_not_remembered(caplog):
    def picky(asked):
        is_refused = b'"uniqueItems"' in asked.content or b'"strict":true' in asked.content
        return Answer({"error": "Invalid schema for function 'f'"}, 400) if is_refused else chat_reply("Hi.")

    tools = {"f": {"type": "object", "properties": {"x": {"type": "array", "items": {}, "uniqueItems": True}}}}
    with proxied("openai-chat", picky) as (url, server):
        assert [ask(url, "openai-chat", tools=tools).said.text for _ in range(2)] == ["Hi.", "Hi."]
    assert len(server.asked) == 4
    assert "--dialect portable" in caplog.text


@either_way
@pytest.mark.parametrize("client", ["openai-chat", "openai"])
@pytest.mark.parametrize("tool_mode", ["auto", "prompted"])
def test_a_model_without_tool_calling_is_prompted(client, tool_mode, stream):
    written = [json.dumps({"name": "add", "arguments": given}) for given in ({"a": 1}, GOOD, GOOD)]

    def toolless(asked):
        if "tools" in asked.json:
            return Answer({"error": "m does not support tools"}, 400)
        return answer("openai-chat", written.pop(0), stream=stream)

    with proxied("openai-chat", toolless, tool_mode=tool_mode) as (url, server):
        got = [ask(url, client, stream=stream) for _ in range(2)]
    assert [(each.calls, each.said.text) for each in got] == [([("add", GOOD)], "")] * 2
    assert len(server.asked) == 3 + (tool_mode == "auto")


def test_an_error_that_quotes_one_client_changes_nothing_for_the_next():
    words = "m does not support tools"
    answers = Answer({"error": f"Unknown user: {words}"}, 400), chat_reply('{"answer": "Hi."}'), chat_reply("Hi.")
    with proxied("openai-chat", *answers) as (url, server):
        ask(url, "openai-chat", extra={"user": words})
        ask(url, "openai-chat")
    assert ["tools" in asked.json for asked in server.asked] == [True, False, True]


def test_other_requests_go_on_while_tools_are_being_cast(monkeypatch):
    has_begun, may_end, cast_with = threading.Event(), threading.Event(), _client_tools.cast_with

    def slow_cast(taken, config, tools, *rest):
        if "heavy" in tools:
            has_begun.set()
            may_end.wait(30)
        return cast_with(taken, config, tools, *rest)

    monkeypatch.setattr(_client_tools, "cast_with", slow_cast)
    with proxied("openai-chat", chat_reply("Hi.")) as (url, _), ThreadPoolExecutor() as pool:
        heavy = pool.submit(ask, url, "openai-chat", tools={"heavy": ADD})
        assert has_begun.wait(10)
        assert (ask(url, "openai-chat").said.text, heavy.done()) == ("Hi.", False)
        may_end.set()
        assert heavy.result().said.text == "Hi."


def test_tokens_are_counted_with_the_tools_as_they_would_be_sent():
    tools = [{"name": "my.add", "input_schema": ADD}]
    body = {"model": "any", "messages": [{"role": "user", "content": "Hi"}], "tools": tools}
    with proxied("anthropic", {"input_tokens": 12345}, Answer({}, 404)) as (url, server):
        counted, estimated = [httpx2.post(f"{url}/v1/messages/count_tokens", json=body).json() for _ in range(2)]
    assert counted == {"input_tokens": 12345}
    assert 0 < estimated["input_tokens"] < 200
    assert server.asked[0].path == "/v1/messages/count_tokens"
    assert "." not in server.asked[0].json["tools"][0]["name"]


def test_geminis_count_names_the_proxys_model_inside_too():
    inner = {"model": "models/any", "contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    with proxied("gemini", {"totalTokens": 3}) as (url, server):
        response = httpx2.post(f"{url}/v1beta/models/any:countTokens", json={"generateContentRequest": inner})
    assert response.json() == {"totalTokens": 3}
    assert server.asked[0].path.endswith("/models/gemini-3-pro:countTokens")
    assert server.asked[0].json == {"generateContentRequest": inner | {"model": "models/gemini-3-pro"}}


def test_each_request_has_a_span():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    answers = chat_reply(calls=[("c", "add", {})]), chat_reply(calls=CALL), Answer({"error": "No."}, 403)
    with proxied("openai-chat", *answers, trace=provider) as (url, _):
        ask(url, "anthropic")
        send(url, "anthropic")
    answered, failed = exporter.get_finished_spans()
    assert (answered.name, answered.attributes["gen_ai.usage.input_tokens"]) == ("chat m", 20)
    assert (failed.attributes["error.type"], failed.attributes["http.response.status_code"]) == ("ProviderError", 403)
