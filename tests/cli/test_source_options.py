"""The options that every command gives to its sources, against APIs on loopback."""

import json
import os
import signal
import subprocess

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters
from support.api import ApiServer
from support.mcp import TOOLCAST, over_http
from support.server import Server, chat_reply

from toolcast._cli import app

KEY = "sk-9f8e7d6c5b4a39281706"
PATHS = {
    "/tides": {"get": {"operationId": "tides", "summary": "List the tides.", "tags": ["sea"]}},
    "/boats": {"delete": {"operationId": "sink"}},
}
SCHEMES = {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}
DOCUMENT = {"openapi": "3.1.0", "paths": PATHS, "components": {"securitySchemes": SCHEMES}}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEA_KEY", f"{KEY}\n")
    monkeypatch.setenv("BLANK", "")
    (tmp_path / "api.json").write_text(json.dumps(DOCUMENT))
    (tmp_path / "less.json").write_text(json.dumps(DOCUMENT | {"paths": {"/boats": PATHS["/boats"]}}))
    (tmp_path / "tools.json").write_text('{"name": "a"}')


@pytest.fixture
def api():
    with ApiServer({"echo": KEY}) as server:
        yield server


def toolcast(*arguments):
    return subprocess.run([*TOOLCAST, *arguments], capture_output=True, text=True, timeout=120, input="")


def test_call_sends_all_to_the_api_and_prints_no_secret(api):
    options = ["--header", "X-Version: 2", "--header-env", "X-Other=SEA_KEY", "--credential-env", "key=SEA_KEY"]
    done = toolcast("call", "api.json", "tides", "--base-url", f"{api.url}/v2", *options)
    assert (done.returncode, KEY in done.stdout + done.stderr, api.last.path) == (0, False, "/v2/tides")
    assert [api.last.headers[name] for name in ("x-version", "x-other", "x-key")] == ["2", KEY, KEY]


def test_run_keeps_the_model_and_the_api_apart(api):
    with Server(chat_reply(calls=[("1", "tides", {})]), chat_reply("High.")) as model:
        options = ["--api-url", api.url, "--credential-env", "key=SEA_KEY", "--include", "sea"]
        done = toolcast("run", "api.json", "Tides?", "--model", "openai-chat:any", "--base-url", model.url, *options)
    assert (done.stdout, api.last.headers["x-key"]) == ("High.\n", KEY), done.stderr
    assert [each["function"]["name"] for each in model.asked[0].json["tools"]] == ["tides"]
    assert not any(KEY in f"{each.headers}{each.content}" for each in model.asked)


@pytest.mark.slow
def test_an_mcp_servers_url_gets_the_headers():
    with over_http({}) as web:
        done = toolcast("call", f"{web.url}/mcp", "a", "--header-env", "Authorization=SEA_KEY")
    assert (done.returncode, {each.headers["authorization"] for each in web.asked}) == (0, {KEY})


def test_diff_takes_an_option_that_only_one_side_uses():
    done = toolcast("diff", "api.json", "tools.json", "--include", "tides")
    assert (done.returncode, "tides" in done.stdout, "sink" in done.stdout) == (1, True, False)


@pytest.mark.parametrize(
    ("sides", "include", "status"),
    [(("api.json", "less.json"), "sea", 1), (("less.json", "api.json"), "sea", 0), (("api.json", "less.json"), "x", 2)],
)
def test_an_include_has_to_match_on_one_side_of_a_diff(sides, include, status):
    done = toolcast("diff", *sides, "--include", include)
    assert (done.returncode, "tides" in done.stdout, "matches no" in done.stderr) == (status, status < 2, status == 2)


def test_check_reports_an_unreadable_operation_whatever_the_options(tmp_path):
    broken = {"/lost": {"get": {"parameters": [{"$ref": "#/nowhere"}]}}}
    (tmp_path / "api.json").write_text(json.dumps(DOCUMENT | {"paths": PATHS | broken}))
    plain, given = toolcast("check", "api.json"), toolcast("check", "api.json", "--header", "X-Version: 2")
    assert (given.returncode, "#/nowhere" in given.stdout, given.stdout) == (1, True, plain.stdout)


@pytest.mark.slow
async def test_a_host_searches_a_served_api_and_calls_it(api):
    options = ["--searchable", "--base-url", api.url, "--credential-env", "key=SEA_KEY"]
    arguments = [*TOOLCAST[1:], "serve", "api.json", *options]
    async with Client(StdioServerParameters(command=TOOLCAST[0], args=arguments, env=dict(os.environ))) as host:
        listed = (await host.list_tools()).tools
        found = await host.call_tool("search_tools", {"query": "tides"})
        await host.call_tool("call_tool", {"name": "tides"})
    assert [each.name for each in listed] == ["search_tools", "call_tool"]
    assert ("List the tides." in found.content[0].text, api.last.headers["x-key"]) == (True, KEY)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "tools.json", "--include", "a"], "--include: it goes with an OpenAPI document"),
        (["diff", "tools.json", "tools.json", "--base-url", "x"], "it goes with an OpenAPI document"),
        (["check", "tools.json", "--header", "A: b"], "or an MCP server's URL"),
        (["check", "api.json", "--env", "SEA_KEY"], "it goes with a 'stdio:' source"),
        (["check", "missing.json", "--include", "a"], "missing.json does not exist"),
        (["check", "api.json", "--header", f"Authorization: Bearer {KEY}"], "give --header-env"),
        (["check", "api.json", "--header", KEY], "write it as 'NAME: VALUE'"),
        (["check", "api.json", "--header", "A: b", "--header-env", "a=SEA_KEY"], "given twice"),
        (["check", "api.json", "--credential-env", f"key={KEY}"], "the variable's name, not its value"),
        (["check", "api.json", "--credential-env", "key=BLANK"], "BLANK is empty"),
        (["check", "api.json", "--base-url", f"http://me:{KEY}@127.0.0.1:0"], "holds a secret"),
        (["call", "api.json", "tides", "--credential-env", "kee=SEA_KEY"], "neither a security scheme"),
        (["call", "api.json", "tides", "--include", "see"], "matches no operation"),
    ],
    ids=range(13),
)
def test_a_wrong_option_is_refused_without_its_secret(arguments, message, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    done = CliRunner().invoke(app, arguments)
    shown = f"{done.output}{done.exception}"
    assert (done.exit_code != 0, message in shown, KEY in shown) == (True, True, False), shown


def test_one_apis_secret_does_not_go_to_another():
    done = toolcast("serve", "api.json", "less.json", "--credential-env", "key=SEA_KEY")
    assert (done.returncode, "several sources would get it" in done.stderr) == (2, True)
