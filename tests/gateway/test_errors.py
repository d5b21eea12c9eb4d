"""What a `ProviderError` tells, whatever the server or a proxy sends."""

import gzip
import itertools
import pickle
import threading

import pytest
from support.asking import add, ask, error_of
from support.server import Answer, Server
from support.wires import WIRES, answer, model_at

from toolcast import DefinitionError, Gateway, ProviderError, Toolset, limits

pytestmark = pytest.mark.usefixtures("waits")
both_ways = pytest.mark.parametrize("stream", [False, True])


@both_ways
@pytest.mark.parametrize(
    ("provider", "body", "headers"),
    [
        ("openai", {"error": {"message": "No.", "code": None}}, {"x-request-id": "r1"}),
        ("anthropic", {"type": "error", "error": {"message": "No."}}, {"request-id": "r1"}),
        ("anthropic", {"type": "error", "error": {"message": "No."}, "request_id": "r1"}, {}),
        ("gemini", [{"error": {"code": 400, "message": "No."}}], {"x-request-id": "r1"}),
        ("bedrock", {"message": "No."}, {"x-amzn-requestid": "r1"}),
        ("azure", {"error": {"message": "No."}}, {"apim-request-id": "r1"}),
        ("mistral", {"object": "error", "message": "No."}, {"mistral-correlation-id": "r1"}),
        ("xai", {"code": "bad", "error": "No."}, {"x-request-id": "r1"}),
    ],
)
async def test_the_status_message_and_request_id(provider, body, headers, stream):
    with Server(Answer(body, 400, headers)) as server:
        error = await error_of(model_at(server, provider), stream=stream)
    assert (error.status, error.message, error.request_id, error.run) == (400, "No.", "r1", None)
    assert str(error) == str(pickle.loads(pickle.dumps(error))) == "No. (HTTP 400, request id r1)"


async def test_the_run_of_an_error_resumes_without_repeating_its_work():
    with Server(answer("openai", calls=[("c1", "add", {"a": 1, "b": 2})]), Answer({}, 402), answer("openai", "3")) as s:
        with pytest.raises(ProviderError) as caught:
            await Gateway().run(model=model_at(s, "openai"), messages="Hi", tools=[add])
        run = await Gateway().resume(caught.value.run, model=model_at(s, "openai"), tools=[add])
    assert (run.text, s.asked[2].content) == ("3", s.asked[1].content)


PAGE = b"""\xef\xbb\xbf<!DOCTYPE html><html><head><style>p > b {color: red}</style>
<script>if (1 < 2) go()</script></head>
<body><h1>Sign in &amp; retry</h1></body></html>"""


@both_ways
@pytest.mark.parametrize("status", [200, 403, 502])
@pytest.mark.parametrize("provider", WIRES)
async def test_a_proxys_page_is_reported_by_its_words(provider, status, stream):
    with Server(Answer(PAGE, status, {"content-type": "text/html"})) as server:
        error = await error_of(model_at(server, provider), stream=stream)
    assert "a web page: Sign in & retry" in error.message
    assert (error.status, len(server.asked)) == (None if status == 200 else status, 3 if status == 502 else 1)


@pytest.mark.parametrize("body", [b"", b"{}", b"null", b"<html></html>"])
@pytest.mark.parametrize("provider", ["openai", "bedrock", "cohere"])
async def test_an_error_that_says_nothing_is_named_by_its_status(provider, body):
    with Server(Answer(body, 404)) as server:
        assert str(await error_of(model_at(server, provider))) == "Not Found (HTTP 404)"


async def test_a_servers_message_cannot_steer_a_terminal():
    body = {"error": "No\x1b[2J\x07\ud83d\u202e\u2066.\r\nSorry."}
    with Server(Answer(body, 400)) as server:
        from_gateway = await error_of(model_at(server, "openai"))
    with pytest.raises(ProviderError) as from_cast:
        Toolset([add]).cast("openai").calls(body)
    assert from_gateway.message == from_cast.value.message == "No\\x1b[2J\\x07\\ud83d\\u202e\\u2066.\nSorry."


@both_ways
@pytest.mark.parametrize("kind", ["declared", "endless", "compressed", "refusal"])
async def test_a_reply_past_the_limit_is_refused_once(kind, stream, monkeypatch):
    monkeypatch.setattr(limits, "reply_bytes", 100_000)
    endless = itertools.repeat(b": waiting\n" * 1000)
    sent = {
        "declared": Answer(b" " * 100_001),
        "endless": Answer(endless),
        "compressed": Answer(gzip.compress(b" " * 5_000_000), headers={"content-encoding": "gzip"}),
        "refusal": Answer(endless, 500),
    }
    with Server(sent[kind]) as server:
        error = await error_of(model_at(server, "openai"), stream=stream)
    assert ("100,000 bytes (see toolcast.limits.reply_bytes)" in error.message, len(server.asked)) == (True, 1)


async def test_a_silent_server_times_out():
    release = threading.Event()
    with Server(lambda _: release.wait(60) and {}) as server:
        error = await error_of(model_at(server, "openai"), gateway=Gateway(timeout=0.2, max_retries=0))
        release.set()
    assert "Gateway(timeout=)" in error.message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tool_choice": "ad"}, 'Did you mean "add"'),
        ({"tool_choice": "required", "tools": []}, "at least one tool"),
        ({"stream": True}, "stream_chat"),
        ({"timeout": 5}, r"Gateway\(timeout=\)"),
        ({"extra_body": {}}, "keyword arguments"),
        ({"user": object()}, "not JSON"),
        ({"temperature": float("nan")}, "temperature"),
    ],
)
async def test_a_faulty_setting_is_refused_before_sending(settings, words):
    with Server({}) as server, pytest.raises(DefinitionError, match=words):
        await Gateway().complete_chat(model=model_at(server, "openai"), messages="Hi", **{"tools": [add], **settings})
    assert not server.asked


@pytest.mark.parametrize("choice", ["add", add, {"type": "function", "function": {"name": "add"}}, {"name": "add"}])
async def test_a_calls_settings_override_the_models(choice):
    with Server(answer("openai", "Hello")) as server:
        model = model_at(server, "openai", temperature=1, top_p=0.5, max_tokens=99, tool_choice="none")
        await ask(model, tools=[add], temperature=0, top_p=None, tool_choice=choice)
    sent = server.asked[0].json
    assert (sent["temperature"], "top_p" in sent, sent["max_output_tokens"]) == (0, False, 99)
    assert sent["tool_choice"] == {"type": "function", "name": "add"}
