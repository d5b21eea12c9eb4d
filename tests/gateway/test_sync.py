import asyncio
import contextvars
import subprocess
import sys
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
