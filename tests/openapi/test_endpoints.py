"""A `ToolType` with a `request`."""

import asyncio
import json

import pytest
from support.api import ApiServer, an_object
from support.server import Answer

from toolcast import DefinitionError, Toolset, load_tools


def endpoint(url, method="get", **request):
    schema = {"name": "op", "description": "Ask.", "parameters": an_object(id={}, q={"default": "unsent"})}
    request = {"type": "http", "method": method, "url": url, **request}
    return {"type": "function", "definition": {"schema": schema}, "request": request}


@pytest.fixture
def waits(monkeypatch):
    waited, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(waited.append(seconds) or 0 if seconds else 0))
    return waited


async def test_arguments_of_a_get_join_the_query_and_replace_nothing(api):
    tools = Toolset([endpoint(f"{api.url}/a/{{id}}?v=1", query={"units": "c"}, headers={"X-A": "b"})])
    result = await tools.call("op", {"id": "x/y", "tags": [1, False], "units": "f", "v": 2})
    assert (result.value, api.last.path) == ({"ok": True}, "/a/x%2Fy?v=1&units=c&tags=1&tags=false")
    assert api.last.headers["x-a"] == "b"
    assert "id must not" in (await tools.call("op", {"id": ".."})).text


async def test_arguments_of_a_post_join_the_body_from_a_file_too(api, tmp_path):
    fixed = {"role": "user", "tools": ["saw"]}
    (tmp_path / "tools.json").write_text(json.dumps(endpoint(api.url, "POST", body=fixed, query={"a": 1})))
    await load_tools(tmp_path / "tools.json").call("op", {"id": 1, "role": "admin"})
    assert (api.methods, api.last.path, api.last.json) == (["POST"], "/?a=1", {"id": 1, **fixed})


async def test_a_form_where_the_headers_say_so(api):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    await Toolset([endpoint(api.url, "post", headers=headers)]).call("op", {"id": "a b"})
    assert api.last.content == b"id=a%20b"


async def test_the_delays_are_milliseconds_that_grow_by_the_factor(api, waits):
    api.answers = [Answer(b"down", 500)]
    retry = {"maxAttempts": 4, "initialDelay": 100, "exponentialFactor": 3}
    result = await Toolset([endpoint(api.url, retry=retry)]).call("op")
    assert (result.text, len(api.asked)) == ("Error: HTTP 500 Internal Server Error\ndown", 4)
    assert waits == pytest.approx([0.1, 0.3, 0.9])


@pytest.mark.parametrize(
    ("retry", "failure", "sent"),
    [
        (None, Answer(b"", 503), 1),
        ({}, Answer(b"", 503), 3),
        ({}, Answer(b"", 500), 1),
        ({}, Answer(b"", 504), 1),
        ({}, lambda _: 1 / 0, 1),
    ],
)
async def test_a_write_is_repeated_only_on_request_and_if_it_was_turned_away(api, waits, retry, failure, sent):
    api.answers = [failure]
    assert (await Toolset([endpoint(api.url, "post", retry=retry)]).call("op")).is_error
    assert len(api.asked) == sent


async def test_a_server_that_is_down(waits):
    server = ApiServer()
    server._http.socket.shutdown(2)  # The port stays ours, and refuses connections.
    result = await Toolset([endpoint(f"{server.url}?key=opensesame", "post", retry={})]).call("op")
    server._http.server_close()
    assert ("ConnectError" in result.text, "opensesame" in result.text, waits) == (True, False, [1, 2])


async def test_echoed_credentials_are_struck_out(api):
    api.answers = [lambda asked: [asked.path, asked.headers, asked.json]]
    secrets = {
        "headers": {"X-Odd": "hunter0123456789abc"},
        "query": {"appid": "hunter-b"},
        "body": {"token": "hunter-c"},
    }
    result = await Toolset([endpoint(f"{api.url}?api_key=hunter-d", "post", **secrets)]).call("op")
    assert (result.text.count("[secret]"), "hunter" in result.text) == (4, False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"type": "grpc"}, 'must be "http"'),
        ({"method": "fetch"}, "request.method must be one of"),
        ({"url": "file:///tmp/x"}, "whole URL"),
        ({"url": "https://{id}.example.com/"}, "fixed host"),
        ({"url": "https://example.com{id}"}, "fixed host"),
        ({"url": "https://example.com/{idd}"}, "not a parameter"),
        ({"header": {}}, 'Did you mean "headers"'),
        ({"proxyUrl": "https://example.com"}, "relay is not supported"),
        ({"query": "a=1"}, "must be an object"),
        ({"query": {"a": object()}}, "must be JSON"),
        ({"body": {"a": 1}}, "has no body"),
        ({"retry": {"maxAttempts": 0}}, "maxAttempts must be a whole number"),
        ({"retry": {"initialDelay": "1s"}}, "initialDelay must be a number"),
    ],
)
def test_a_faulty_request(change, words):
    written = endpoint("https://example.com")
    written["request"] |= change
    with pytest.raises(DefinitionError, match=words):
        Toolset([written])


def test_the_parameters_are_an_object():
    written = endpoint("https://example.com")
    written["definition"]["schema"]["parameters"] = {"type": "array"}
    with pytest.raises(DefinitionError, match="must be an object"):
        Toolset([written])


def test_a_handler_and_a_request_exclude_each_other():
    with pytest.raises(DefinitionError, match="not both"):
        Toolset([endpoint("https://example.com") | {"handler": print}])


@pytest.mark.parametrize(("method", "key"), [("get", "query"), ("post", "body")])
def test_a_parameter_that_a_fixed_value_hides_is_told(caplog, method, key):
    Toolset([endpoint("https://example.com/{id}", method, **{key: {"id": 1, "q": 2, "other": 3}})])
    assert [message.split(", so")[0] for message in caplog.messages] == [f'a dict: request.{key} fixes "q"']
