"""Addresses and keys mean what they mean in each provider's own SDK."""

import asyncio
import importlib
import os

import pytest
from support.asking import ask, error_of, request_of
from support.server import Answer, Server
from support.wires import KEY, SPECS, answer, model_at, with_opaque_state

from toolcast import DefinitionError, Model

HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
SDKS = {
    "openai": ("openai", lambda sdk: sdk.OpenAI().responses.create(model="m", input="Hi")),
    "openai-chat": ("openai", lambda sdk: sdk.OpenAI().chat.completions.create(**HI)),
    "anthropic": ("anthropic", lambda sdk: sdk.Anthropic().messages.create(max_tokens=1, **HI)),
    "gemini": ("google.genai", lambda sdk: generate(sdk.Client(http_options={"api_version": "v1beta"}))),
    "vertex": ("google.genai", lambda sdk: generate(sdk.Client(vertexai=True))),
    # It reads the variable when it is imported, which another test may have done already.
    "cohere": ("cohere", lambda sdk: sdk.ClientV2(base_url=os.environ["CO_API_URL"]).chat(**HI)),
    "ollama": ("ollama", lambda sdk: sdk.Client().chat(**HI)),
}


def generate(client):
    return client.models.generate_content(model="m", contents="Hi")


@pytest.mark.parametrize(
    ("provider", "address", "key"),
    [
        ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("openai-chat", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY"),
        ("vertex", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_API_KEY"),
        ("cohere", "CO_API_URL", "CO_API_KEY"),
        ("ollama", "OLLAMA_HOST", "OLLAMA_API_KEY"),
    ],
)
async def test_the_environment_sends_the_sdk_and_toolcast_to_the_same_place(provider, address, key, monkeypatch):
    module, send = SDKS[provider]
    with Server(answer(provider, "Hello")) as server:
        for name, value in {address: f"{server.url}/behind/proxy", key: KEY}.items():
            monkeypatch.setenv(name, value)
        send(importlib.import_module(module))
        assert (await ask(f"{provider}:m")).text == "Hello"
    theirs, ours = ((a.path, {name: v for name, v in a.headers.items() if KEY in v}) for a in server.asked)
    assert ours == theirs
    assert ours[1]


@pytest.mark.parametrize(
    ("spec", "variable", "url"),
    [
        ("openai:m", "OPENAI_API_KEY", "https://api.openai.com/v1/responses"),
        ("anthropic:m", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages"),
        ("mistral:m", "MISTRAL_API_KEY", "https://api.mistral.ai/v1/chat/completions"),
        ("cohere:m", "CO_API_KEY", "https://api.cohere.com/v2/chat"),
        ("xai:m", "XAI_API_KEY", "https://api.x.ai/v1/responses"),
        ("groq:m", "GROQ_API_KEY", "https://api.groq.com/openai/v1/chat/completions"),
        ("deepseek:m", "DEEPSEEK_API_KEY", "https://api.deepseek.com/chat/completions"),
        ("together:m", "TOGETHER_API_KEY", "https://api.together.ai/v1/chat/completions"),
        ("openrouter:m", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/chat/completions"),
        ("llamacpp", "LLAMA_API_KEY", "http://127.0.0.1:8080/v1/chat/completions"),
        ("ollama:m", "OLLAMA_API_KEY", "http://127.0.0.1:11434/api/chat"),
    ],
)
async def test_a_key_in_the_environment_is_enough(spec, variable, url, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another-provider's")
    monkeypatch.setenv(variable, f"{KEY}\r\n")
    request = await request_of(spec)
    assert (str(request.url), request.headers["authorization"]) == (url, f"Bearer {KEY}")


async def test_arguments_win_over_the_environment_and_an_empty_key_sends_none(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://elsewhere.invalid")
    with Server(answer("openai", "Hello")) as server:
        await ask(model_at(server, "openai"))
        await ask(model_at(server, "openai", api_key=""))
        await ask(model_at(server, "openai", headers={"Authorization": "Basic abc"}))
    assert [asked.headers.get("authorization") for asked in server.asked] == [f"Bearer {KEY}", None, "Basic abc"]


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box.invalid", "http://box.invalid:11434/api/chat"),
        (":5000", "http://127.0.0.1:5000/api/chat"),
        ("[::1]", "http://[::1]:11434/api/chat"),
        ("box.invalid:5000/llm", "http://box.invalid:5000/llm/api/chat"),
        ("https://box.invalid/", "https://box.invalid/api/chat"),
    ],
)
async def test_ollama_host_in_each_spelling(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert str((await request_of("ollama:m")).url) == url


async def test_a_query_in_the_base_url_is_kept():
    request = await request_of(Model("openai:m", base_url="https://box.invalid/v1/?team=a"))
    assert str(request.url) == "https://box.invalid/v1/responses?team=a"


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://box.invalid", "http://", "http://box.invalid:port", "http://["]
)
@pytest.mark.parametrize("provider", ["openai", "openai-chat"])
async def test_an_unusable_base_url_is_the_authors_fault(provider, url):
    with pytest.raises(DefinitionError, match="base_url"):
        await request_of(Model(f"{provider}:m", base_url=url))


@pytest.mark.parametrize("ending", ["", "/", "/openai", "/openai/v1/"])
async def test_azure_takes_its_endpoint_in_each_spelling(ending, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"https://mine.invalid{ending}")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    request = await request_of("azure:m")
    assert (str(request.url), request.headers["api-key"]) == ("https://mine.invalid/openai/v1/chat/completions", KEY)


@pytest.mark.parametrize(("name", "path"), [("m", "/deployments/d/chat/completions"), ("gpt-6", "/responses")])
@pytest.mark.parametrize(("ending", "version"), [("/", "set"), ("/chat/completions?api-version=given", "given")])
async def test_azure_takes_a_deployments_own_address(name, path, ending, version, monkeypatch):
    monkeypatch.setenv("OPENAI_API_VERSION", "set")
    model = Model(f"azure:{name}", base_url=f"https://mine.invalid/openai/deployments/d{ending}", api_key=KEY)
    assert str((await request_of(model)).url) == f"https://mine.invalid/openai{path}?api-version={version}"


@pytest.mark.parametrize("provider", ["openai", "openai-chat"])
async def test_openais_organization_and_project_are_sent_as_its_sdk_sends_them(provider, monkeypatch):
    module, send = SDKS[provider]
    variables = {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "proj-1"}
    with Server(answer(provider, "Hello")) as server:
        for name, value in (variables | {"OPENAI_BASE_URL": server.url}).items():
            monkeypatch.setenv(name, value)
        send(importlib.import_module(module))
        await ask(f"{provider}:m")
    theirs, ours = ({n: v for n, v in a.headers.items() if n.startswith("openai-")} for a in server.asked)
    assert ours == theirs == {"openai-organization": "org-1", "openai-project": "proj-1"}


@pytest.mark.parametrize("name", ["aws_secret_access_key", "auth_token", "azure_ad_token", "api_version", "api_base"])
async def test_an_option_of_an_sdks_client_is_not_sent_in_the_body(name):
    with Server({}) as server, pytest.raises(DefinitionError, match=f"{name} is not a setting") as caught:
        await ask(model_at(server, "openai-chat", **{name: KEY}))
    assert (server.asked, KEY in str(caught.value)) == ([], False)


@pytest.mark.parametrize("wrap", [str, lambda token: asyncio.sleep(0, token)])
async def test_azure_asks_for_a_token_at_each_attempt(wrap):
    tokens = iter(["first-token", "second-token"])
    busy, refusal = Answer({}, 429, {"retry-after": "0"}), Answer({"error": "second-token is stale"}, 401)
    with Server(busy, refusal) as server:
        error = await error_of(
            Model("azure:m", base_url=server.url, azure_ad_token_provider=lambda: wrap(next(tokens)))
        )
    assert [asked.headers["authorization"] for asked in server.asked] == ["Bearer first-token", "Bearer second-token"]
    assert error.message == "[secret] is stale"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"api_key": KEY}, "AZURE_OPENAI_ENDPOINT"),
        ({"base_url": "https://mine.invalid"}, "AZURE_OPENAI_API_KEY"),
        ({"base_url": "https://mine.invalid/openai/deployments/d", "api_key": KEY}, "api-version"),
        ({"base_url": "https://mine.invalid", "azure_ad_token_provider": lambda: None}, "return the token as text"),
        ({"base_url": "https://mine.invalid", "azure_ad_token_provider": "a-token"}, "takes a function"),
    ],
)
async def test_azure_says_what_it_lacks(options, words):
    with pytest.raises(DefinitionError, match=words):
        await request_of(Model("azure:m", **options))


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_compatible_servers_opaque_state_does_not_reach_the_real_api(provider):
    with Server(with_opaque_state(provider, answer(provider, "Hello"), "opaque-state")) as server:
        messages = ["Hi", (await ask(model_at(server, provider))).message, "And?"]
        await ask(model_at(server, provider), messages=messages)
    assert b"opaque-state" in server.asked[1].content
    assert b"opaque-state" not in (await request_of(Model(SPECS[provider], api_key=KEY), messages=messages)).content
