"""A key goes to its provider, and nowhere else."""

import logging
import pickle
import traceback

import httpx2
import pytest
from support.asking import add, ask, error_of
from support.server import Answer, Server
from support.wires import SPECS, answer, events_of, framed, model_at

from toolcast import DefinitionError, Gateway, Model, ProviderError

SECRET = "sk-hush/hush+0123456789abcdef"


def printed(error):
    """With the variables of toolcast's own frames, as error reporters send them."""
    report = traceback.TracebackException.from_exception(error, capture_locals=True)
    variables = [frame.locals for frame in report.stack if "_gateway" in frame.filename]
    return f"{error!r} {traceback.format_exception(error)} {variables} {error.__context__!r} {pickle.dumps(error)}"


@pytest.mark.parametrize("provider", SPECS)
async def test_a_key_that_the_server_repeats_is_in_no_error_log_or_run(provider, caplog, waits):
    caplog.set_level(logging.DEBUG)
    refusal = Answer({"error": {"message": f"Bad {SECRET}."}}, 429, {"x-request-id": SECRET})
    with Server(answer(provider, calls=[("c1", "add", {"a": 1, "b": 2})]), refusal) as server:
        model = model_at(server, provider, api_key=SECRET)
        async with Gateway(max_retries=1) as gateway:
            with pytest.raises(ProviderError, match=r"Bad \[secret\]\.") as caught:
                await gateway.run(model=model, messages="Hi", tools=[add])
    assert SECRET in str(server.asked[0].headers)
    assert "asked again" in caplog.text
    stored, caught.value.run = caught.value.run.to_json(), None
    for text in (printed(caught.value), caplog.text, stored, repr((model, vars(model), gateway, vars(gateway)))):
        assert "hush" not in text


@pytest.mark.parametrize("place", ["header", "query", "password"])
async def test_a_secret_in_a_header_or_the_url_is_kept_too(place, caplog):
    caplog.set_level(logging.DEBUG)
    secret = "hush-0123456789"
    with Server(Answer({"error": f"Bad {secret}"}, 401)) as server:
        options = {
            "header": {"base_url": server.url, "headers": {"X-Proxy-Token": f"Bearer {secret}"}},
            "query": {"base_url": f"{server.url}?api-key={secret}"},
            "password": {"base_url": server.url.replace("//", f"//me:{secret}@")},
        }
        error = await error_of(Model("openai-chat:m", **options[place]))
    assert error.message == "Bad [secret]"
    assert "HTTP Request" in caplog.text
    assert "hush" not in printed(error) + caplog.text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "sent",
    [
        Answer({"error": "x" * 1980 + SECRET}, 400),
        Answer({"error": "x" * 1990 + SECRET}, 400),
        Answer(f"<html>{SECRET}</html>".encode(), 403),
        Answer({"echo": SECRET}),
        Answer(f"data: {SECRET}\n\n".encode()),
        framed("openai-chat", [*events_of("openai-chat", "Hi")[:-1], {"error": {"message": SECRET}}]),
    ],
)
async def test_no_kind_of_faulty_reply_brings_a_key_into_the_error(sent, stream):
    with Server(sent) as server:
        error = await error_of(model_at(server, "openai-chat", api_key=SECRET), stream=stream)
    assert "hush" not in printed(error)


@pytest.mark.parametrize("key", ["hush\nhush", "hush\u2019hush", b"hush"])
def test_an_unusable_key_is_refused_without_being_quoted(key):
    with pytest.raises(DefinitionError, match="key") as caught:
        Model("openai:m", api_key=key)
    assert "hush" not in str(caught.value)


async def test_a_key_given_as_a_setting_is_not_sent_in_the_body():
    with Server({}) as server, pytest.raises(DefinitionError, match=r"Model\(\.\.\., api_key=\)"):
        await ask(model_at(server, "openai"), api_key=SECRET)
    assert not server.asked


@pytest.mark.parametrize("status", [301, 302, 307, 308])
@pytest.mark.parametrize("provider", ["openai", "gemini", "azure"])
async def test_a_redirect_is_not_followed_even_by_a_client_that_would(provider, status):
    with Server({}) as elsewhere, Server(Answer(b"", status, {"location": elsewhere.url})) as server:
        async with httpx2.AsyncClient(follow_redirects=True) as client:
            error = await error_of(model_at(server, provider), gateway=Gateway(http_client=client))
            assert not client.is_closed
    assert (error.status, "base_url" in error.message, len(server.asked), elsewhere.asked) == (status, True, 1, [])
