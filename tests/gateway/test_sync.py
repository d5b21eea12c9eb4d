import asyncio
import contextvars
import os
import re
import signal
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


INTERRUPTED = """
import asyncio, signal, sys
from toolcast import Gateway, Model, Toolset, tool
def write():
    "Write, once told to."
    if loop:  # Let it settle into waiting.
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01), loop).result()
    print("started", flush=True)
    open(int(sys.argv[3]), "rb").read(1)
    print("finished", flush=True)
    return "written"
async def outer():
    "Call another tool."
    await Toolset([write]).call("write")
    print("went on")
async def twice(call, context, proceed):
    await proceed(call)
    return await proceed(call)
gateway, saved = Gateway(), []
ask = dict(model=Model("openai-chat:m", base_url=sys.argv[2]), messages="Go", tools=[write], checkpoint=saved.append)
loop = None
async def main():
    global loop
    loop = asyncio.get_running_loop()
    tick()
    await gateway.run(**ask)
def tick():  # Python misses a signal that comes just before its loop begins to wait.
    loop.call_later(0.1, tick)
def caught():
    try:
        asyncio.run(main())
    except KeyboardInterrupt:
        print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    raise KeyboardInterrupt
def stream():
    with gateway.stream_run(**ask) as events:
        list(events)
try:
    eval(sys.argv[1])
finally:
    if saved and not saved[-1].interrupted:
        print(saved[-1].stop_reason, saved[-1].messages[2].text)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("code", "again", "printed"),
    [
        ("gateway.run_sync(**ask)", False, "finished\ncancelled written\n"),
        ("gateway.run_sync(**ask)", True, ""),
        ("stream()", False, "finished\ncancelled written\n"),
        ("stream()", True, ""),
        ("asyncio.run(main())", False, "finished\ncancelled written\n"),
        ("asyncio.run(main())", True, ""),
        ("caught()", False, "finished\nTrue\ncancelled written\n"),
        ("Toolset([outer]).call_sync('outer')", False, "finished\n"),
        ("Toolset([tool(write, middleware=[twice])]).call_sync('write')", False, "finished\n"),
    ],
)
def test_ctrl_c_lets_a_sync_handler_finish_and_a_second_one_does_not(code, again, printed):
    reading, writing = os.pipe()
    with Server(chat_reply(calls=[("c1", "write", {})])) as server, open(writing, "wb", 0) as go_on:
        command = [sys.executable, "-c", INTERRUPTED, code, server.url, str(reading)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, pass_fds=[reading], **pipes) as process:
            os.close(reading)
            try:
                assert process.stdout.readline() == "started\n"
                process.send_signal(signal.SIGINT)
                assert any("Waiting for write to finish" in line for line in process.stderr)
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.3)
                process.send_signal(signal.SIGINT) if again else go_on.write(b".")
                assert (process.communicate(timeout=60)[0], process.returncode) == (printed, -signal.SIGINT)
            finally:
                process.kill()
    assert len(server.asked) <= 1
