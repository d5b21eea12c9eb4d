"""Keys, cookies, time limits, options and numbers, under default settings."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
from decimal import Decimal

import httpx2
import pytest
from support.server import Answer, Server, chat_reply

from toolcast import DefinitionError, Gateway, Model, ProviderError, create_tool, register_provider
from toolcast.testing import ScriptedModel

KEY = "sk-made-up-0123456789"
VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "openai-chat": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_AUTH_TOKEN",
    "gemini": "GEMINI_API_KEY",
    "mistral": "MISTRAL_API_KEY",
    "cohere": "CO_API_KEY",
    "xai": "XAI_API_KEY",
    "groq": "GROQ_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "llamacpp": "LLAMA_API_KEY",
}


async def headers_sent(model):
    """The request goes to a mock in this process, whatever its address."""
    seen = []
    transport = httpx2.MockTransport(lambda request: seen.append(request) or httpx2.Response(402))
    async with httpx2.AsyncClient(transport=transport) as client:
        with pytest.raises(ProviderError):
            await Gateway(http_client=client).complete_chat(model=model, messages="Hi")
    return dict(seen[0].headers)


@pytest.mark.parametrize(("provider", "variable"), VARIABLES.items())
async def test_a_key_from_the_environment_stays_away_from_another_address(monkeypatch, provider, variable):
    monkeypatch.setenv(variable, KEY)
    with Server(Answer({"error": {"message": "No key."}}, 401)) as server, pytest.raises(ProviderError) as caught:
        await Gateway().complete_chat(model=Model(f"{provider}:m", base_url=server.url), messages="Hi")
    assert KEY not in str(server.asked[0].headers)
    assert all(part in str(caught.value) for part in (variable, "api_key=", "--api-key-env"))


@pytest.mark.parametrize("variable", ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"])
async def test_azure_says_how_to_pass_a_key_to_another_address(monkeypatch, variable):
    monkeypatch.setenv(variable, KEY)
    with Server({}) as server, pytest.raises(DefinitionError, match=f"{variable} was not sent.*api_key="):
        await Gateway().complete_chat(model=Model("azure:m", base_url=server.url), messages="Hi")
    assert not server.asked


@pytest.mark.parametrize(
    ("provider", "base_url", "is_sent"),
    [
        ("openai", "https://api.openai.com/v1/", True),
        ("openai-chat", "https://eu.api.openai.com/v1", True),
        ("mistral", "https://api.eu.mistral.ai", True),
        ("ollama", "https://ollama.com", True),
        ("ollama", "127.0.0.1", True),
        ("openai", "http://api.openai.com/v1", False),
        ("openai", "https://api.openai.com.example.test/v1", False),
        ("openai", "https://example.test/api.openai.com", False),
    ],
)
async def test_a_provider_has_its_own_hosts(monkeypatch, provider, base_url, is_sent):
    monkeypatch.setenv(VARIABLES[provider], KEY)
    assert (KEY in str(await headers_sent(Model(f"{provider}:m", base_url=base_url)))) == is_sent


async def test_a_registered_provider_has_only_the_host_that_it_was_given(monkeypatch):
    monkeypatch.setenv("ACME_KEY", KEY)
    register_provider("acme-keys", base_url="https://acme.test/v1", key_variable="ACME_KEY")
    assert KEY in str(await headers_sent(Model("acme-keys:m")))
    assert KEY not in str(await headers_sent(Model("acme-keys:m", base_url="https://eu.api.openai.com/v1")))


async def test_headers_from_the_environment_go_with_an_address_from_it(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://relay.test")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: blue\r\n\nx-route : a:b\nx-kept: old")
    sent = await headers_sent(Model("anthropic:m", base_url="https://relay.test/eu", headers={"X-Kept": "new"}))
    assert (sent["x-team"], sent["x-route"], sent["x-kept"], KEY in str(sent)) == ("blue", "a:b", "new", True)
    assert "x-team" not in await headers_sent(Model("anthropic:m", base_url="https://other.test"))


async def test_a_short_key_is_struck_as_a_whole_word():
    said = Answer({"error": {"message": "Key 'ab1' is no key; see lab12."}}, 401)
    with Server(said) as server, pytest.raises(ProviderError, match=r"Key '\[secret\]' is no key; see lab12"):
        await Gateway().complete_chat(model=Model("openai-chat:m", base_url=server.url, api_key="ab1"), messages="Hi")


@pytest.mark.parametrize("own_client", [False, True])
async def test_no_cookie_is_kept(own_client):
    async with httpx2.AsyncClient(cookies={"mine": "1"}) as client:
        gateway = Gateway(http_client=client if own_client else None)
        with Server(Answer(chat_reply("Hello."), headers={"set-cookie": "session=first"})) as server:
            for key in ("first", "second"):
                model = Model("openai-chat:m", base_url=server.url, api_key=key)
                await gateway.complete_chat(model=model, messages="Hi")
    assert server.asked[1].headers.get("cookie") == ("mine=1" if own_client else None)


def event(delta, finish=None, **more):
    return b"data: %s\n\n" % json.dumps({"choices": [{"delta": delta, "finish_reason": finish}], **more}).encode()


def slowly(chunks):
    for chunk in chunks:
        yield chunk
        time.sleep(0.05)


async def read_stream(gateway, server, pause=0):
    async with gateway.stream_chat(model=Model("openai-chat:m", base_url=server.url), messages="Hi") as stream:
        async for _ in stream:
            await asyncio.sleep(pause)
            pause = 0
    return stream.reply.text


@pytest.mark.parametrize(
    "beat",
    [
        lambda _: b"\n",
        lambda _: b": working\n\n",
        lambda _: b'event: ping\ndata: {"type": "ping"}\n\n',
        lambda number: event({"content": ""}, created=number),
    ],
)
async def test_keep_alives_do_not_extend_a_stream(beat):
    chunks = itertools.chain([event({"content": "A"})], map(beat, range(400)), [event({}, "stop")])
    with Server(Answer(slowly(chunks))) as server, pytest.raises(ProviderError, match="no progress"):
        await read_stream(Gateway(timeout=0.3), server)


async def test_blank_lines_do_not_extend_a_plain_request():
    chunks = [*[b" \n"] * 400, json.dumps(chat_reply("Late.")).encode()]
    with Server(Answer(slowly(chunks))) as server, pytest.raises(ProviderError, match="no progress"):
        await Gateway(timeout=0.3, max_retries=0).complete_chat(
            model=Model("openai-chat:m", base_url=server.url), messages="Hi"
        )


@pytest.mark.slow
async def test_progress_extends_a_stream():
    with Server(Answer(slowly([*[event({"content": "a"})] * 60, event({}, "stop")]))) as server:
        assert await read_stream(Gateway(timeout=2), server) == "a" * 60


@pytest.mark.slow
async def test_a_slow_reader_is_not_the_providers_delay():
    chunks = [event({"content": "a"}) * 600] * 2 + [event({}, "stop")]
    with Server(Answer(slowly(chunks))) as server:
        assert await read_stream(Gateway(timeout=1.5), server, pause=2) == "a" * 1200


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("max_step", "max_steps"),
        ("maxSteps", "max_steps"),
        ("max_second", "max_seconds"),
        ("decision", "decisions"),
        ("max_tokens_total", "max_total_tokens"),
        ("max_retry", "max_retries"),
        ("contxt", "context"),
        ("checkpoints", "checkpoint"),
        ("tool", "tools"),
        ("temprature", "temperature"),
        ("system_prompt", "system"),
    ],
)
async def test_a_near_miss_of_an_option_is_refused(typed, meant):
    model = ScriptedModel("Hello.")
    with pytest.raises(DefinitionError, match=f"{meant}="):
        await Gateway().run(model=model, messages="Hi", **{typed: 3})
    assert not model.requests
    with pytest.raises(DefinitionError, match=f"{meant}="):
        Model("openai:m", **{typed: 3})


def test_a_near_miss_of_a_clouds_option_is_refused():
    with pytest.raises(DefinitionError, match="region="):
        Model("bedrock:m", regin="eu-west-1")


@pytest.mark.parametrize("field", ["parse_tool_calls", "temperature_last", "tool_ids"])
async def test_a_field_of_a_local_server_is_no_near_miss(field):
    model = ScriptedModel("Hello.", provider="openai-chat")
    await Gateway().complete_chat(model=model, messages="Hi", **{field: True})
    assert model.requests[0][field] is True


async def test_comments_do_not_extend_the_time_limit_of_a_whole_reply():
    with Server(Answer(slowly([b": working\n\n"] * 200))) as server:
        model = Model("openai-chat:m", base_url=server.url)
        with pytest.raises(ProviderError, match="no progress"):
            await Gateway(timeout=0.3, max_retries=0).complete_chat(model=model, messages="Hi")


FORKING = """
import os, sys, httpx2
from toolcast import DefinitionError, Gateway, Model

gateway = Gateway(http_client=httpx2.AsyncClient() if sys.argv[2] == "own" else None)

def ask():
    try:
        reply = gateway.complete_chat_sync(model=Model("openai-chat:m", base_url=sys.argv[1]), messages="Hi")
        print(reply.text, flush=True)
    except DefinitionError as error:
        print(error, flush=True)

ask()
if not os.fork():
    ask()
    os._exit(0)
os.wait()
ask()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("client", "in_child"), [("none", "Hello."), ("own", "after the fork")])
def test_a_forked_process_never_uses_its_parents_connections(client, in_child):
    with Server(chat_reply("Hello.")) as server:
        said = subprocess.check_output([sys.executable, "-c", FORKING, server.url, client], text=True, timeout=60)
    before, child, after = said.splitlines()
    assert before == after == "Hello."
    assert in_child in child


def test_every_field_of_the_official_sdks_is_a_setting():
    import inspect

    import cohere
    import ollama
    from anthropic.resources.beta import Messages
    from mistralai.client.chat import Chat
    from openai.resources.chat import Completions
    from openai.resources.responses import Responses

    methods = [
        Completions.create,
        Responses.create,
        Messages.create,
        cohere.ClientV2.chat,
        ollama.Client.chat,
        Chat.complete,
    ]
    names = {name for method in methods for name in inspect.signature(method).parameters}
    names |= {"top_a", "min_p", "min_tokens", "max_new_tokens", "max_turns", "toolConfig", "systemInstruction"}
    ours = {"self", "stream", "timeout", "extra_body", "extra_headers", "betas", "server_url"}
    ours |= {"retries", "timeout_ms"}
    settings = dict.fromkeys(names - ours, 1)
    assert "top_k" in settings
    Model("openai:m", **settings)


@pytest.mark.parametrize(("choice", "expected"), [("none", []), ("second", ["second"]), ("auto", ["first", "second"])])
async def test_a_call_that_tool_choice_rules_out_is_not_run(choice, expected):
    ran = []

    def first():
        """First."""
        ran.append("first")

    def second():
        """Second."""
        ran.append("second")

    with Server(chat_reply(calls=[("a", "first", {}), ("b", "second", {})]), chat_reply("Done.")) as server:
        model = Model("openai-chat:m", base_url=server.url)
        await Gateway().run(model=model, messages="Go", tools=[first, second], tool_choice=choice)
    assert sorted(ran) == expected


def claude(arguments):
    block = b'{"type":"tool_use","id":"a","name":"pay","input":%s}' % arguments
    return Answer(b'{"content":[%s],"stop_reason":"tool_use","usage":{}}' % block)


async def paid(arguments):
    amounts = []

    def pay(amount: Decimal):
        """Pay."""
        amounts.append(amount)

    with Server(claude(arguments), {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"}) as api:
        run = await Gateway().run(model=Model("anthropic:m", base_url=api.url), messages="Go", tools=[pay])
    return amounts, run, api.asked[1].content


async def test_digits_in_object_arguments_reach_the_handler_and_go_back():
    amounts, _, sent = await paid(b'{"amount":1234567890123456.780}')
    assert list(map(str, amounts)) == ["1234567890123456.780"]
    assert b'"amount":1234567890123456.780' in sent


async def test_a_repeated_key_in_object_arguments_is_refused():
    amounts, run, _ = await paid(b'{"amount":1,"amount":1000}')
    assert not amounts
    assert "appears twice" in run.messages[2].text


async def test_a_near_miss_is_refused_before_an_approved_call_runs():
    ran = []
    pay = create_tool(name="pay", description="Pay.", schema={}, fn=ran.append, needs_approval=True)
    run = await Gateway().run(model=ScriptedModel([("pay", {})]), messages="Go", tools=[pay])
    with pytest.raises(DefinitionError, match="context="):
        await Gateway().resume(
            run, model=ScriptedModel("Done."), tools=[pay], decisions={run.pending[0].id: True}, contxt=1
        )
    assert not ran
