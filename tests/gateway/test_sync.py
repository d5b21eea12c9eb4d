import asyncio
import contextvars
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.server import Answer, Server, chat_reply

from toolcast import Gateway, Model, ProviderError, Toolset

variable = contextvars.ContextVar("variable", default="unset")


async def peek():
    """Read the variable."""
    return variable.get()


def reply_to(asked):
    last = asked.json["messages"][-1]
    return chat_reply(last["content"]) if last["role"] == "tool" else chat_reply(calls=[("c1", "peek", {})])


@pytest.fixture
def question():
    with Server(reply_to) as server:
        yield {"model": Model("openai-chat:m", base_url=server.url, api_key="k"), "messages": "Hi", "tools": [peek]}


def test_each_awaitable_has_a_twin(question):
    with Gateway() as gateway:
        reply = gateway.complete_chat_sync(**question)
        (result,) = gateway.get_tool_responses_sync(messages=[reply.message], tools=[peek])
        assert result.text == gateway.run_sync(**question).text == Toolset([peek]).call_sync("peek").text == "unset"


async def test_twins_work_inside_a_running_loop_as_in_a_notebook(question):
    variable.set("mine")
    async with Gateway() as gateway:
        assert gateway.run_sync(**question).text == (await gateway.run(**question)).text == "mine"


def test_one_gateway_serves_many_threads_and_loops(question):
    def ask(number):
        variable.set(str(number))
        return (gateway.run_sync(**question) if number % 2 else asyncio.run(ask_async())).text

    async def ask_async():
        return await gateway.run(**question)

    with Gateway() as gateway, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == list("0123")


def test_a_twin_raises_what_the_awaitable_would():
    with (
        Server(Answer({"error": "No."}, 400)) as server,
        Gateway() as gateway,
        pytest.raises(ProviderError, match="No"),
    ):
        gateway.run_sync(model=Model("openai-chat:m", base_url=server.url, api_key="k"), messages="Hi")


NESTED = """
from toolcast import Toolset
async def outer():
    "Call the next."
    return tools.call_sync("middle").value
def middle():
    "Call the next."
    return tools.call_sync("inner").value
async def inner():
    "Answer."
    return "reached"
tools = Toolset([outer, middle, inner])
print(tools.call_sync("outer").value)
"""


def test_handlers_of_both_kinds_may_call_twins():
    # In a process of its own, so that a deadlock fails this test alone.
    assert subprocess.run([sys.executable, "-c", NESTED], capture_output=True, timeout=60).stdout.strip() == b"reached"


async def test_one_gateway_serves_many_tasks_at_once():
    everyone = threading.Barrier(20, timeout=60)

    def echo(asked):
        everyone.wait()
        return chat_reply(asked.json["messages"][0]["content"] + asked.headers["authorization"][-1])

    with Server(echo) as server:
        models = [Model("openai-chat:m", base_url=server.url, api_key=key) for key in "abcd" * 5]
        async with Gateway() as gateway:
            replies = await asyncio.gather(*(gateway.run(model=m, messages=str(i)) for i, m in enumerate(models)))
    assert [reply.text for reply in replies] == [f"{number}{key}" for number, key in enumerate("abcd" * 5)]


ONE_LOOP_AFTER_ANOTHER = """
import asyncio, gc, sys
from toolcast import Gateway, Model
gateway, model = Gateway(max_retries=0), Model("openai-chat:m", base_url=sys.argv[1])
for _ in range(3):
    print(asyncio.run(gateway.complete_chat(model=model, messages="Hi")).text)
gc.collect()
"""


def test_a_gateway_outlives_its_event_loops_and_leaves_no_socket_open():
    with Server(chat_reply("Hello")) as server:
        command = [sys.executable, "-X", "dev", "-c", ONE_LOOP_AFTER_ANOTHER, server.url]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.stdout.split() == ["Hello"] * 3
    assert not re.search("Warning|Error", ended.stderr)
