import asyncio
import base64
import re

import pytest
from support import shared
from support.server import Answer, Server, chat_reply

from toolcast import Gateway, Image, Model, ProviderError, ToolContext, ToolResult, tool


def tide(town: str, context: ToolContext[list]) -> str:
    """Look up the tide."""
    context.value.append(town)
    return f"high in {town}"


def asking(*towns, **more):
    return chat_reply(calls=[("c", "tide", {"town": town}) for town in towns], **more)


async def run(server, tools=(tide,), context=None, **more):
    model = Model("openai-chat:small", base_url=server.url, api_key="key")
    async with Gateway(max_retries=0) as gateway:
        return await gateway.run(
            model=model, messages="Tides?", tools=list(tools), context=[] if context is None else context, **more
        )


def results(outcome):
    return [entry for entry in outcome.messages if isinstance(entry, ToolResult)]


async def test_the_loop_goes_on_until_an_answer_and_keeps_ids_apart():
    with Server(asking("Elm", "Ash"), asking("Oak"), chat_reply("All high")) as server:
        outcome = await run(server)
    assert (outcome.text, outcome.stop_reason, outcome.pending, outcome.usage.total_tokens) == (
        "All high",
        "done",
        [],
        39,
    )
    sent = server.asked[-1].json["messages"]
    ids = [call["id"] for message in sent for call in message.get("tool_calls", ())]
    answers = {message["tool_call_id"]: message["content"] for message in sent if message["role"] == "tool"}
    assert [answers[call_id] for call_id in ids] == ["high in Elm", "high in Ash", "high in Oak"]


async def test_the_model_can_mend_a_bad_call():
    ran = []
    with Server(chat_reply(calls=[("c1", "tide", {"twon": "Elm"})]), asking("Elm"), chat_reply("High")) as server:
        await run(server, context=ran)
    assert 'Did you mean "town"?' in server.asked[1].json["messages"][-1]["content"]
    assert ran == ["Elm"]


@pytest.mark.parametrize("last", ['{"town": "As', "", '{"town": "Ash"}'])
async def test_the_unfinished_part_of_a_truncated_reply_is_not_run(last):
    ran, calls = [], [("c1", "tide", {"town": "Elm"}), ("c2", "tide", last)]
    with Server(chat_reply(calls=calls, finish="length"), chat_reply("High")) as server:
        outcome = await run(server, context=ran)
    assert ran == ["Elm"]
    assert "cut off" in results(outcome)[1].text


async def test_a_truncated_answer_is_not_called_done():
    with Server(chat_reply("The tide is", finish="length")) as server:
        assert (await run(server)).stop_reason == "length"


async def test_a_call_that_needs_approval_stops_the_run():
    ran = []
    with Server(asking("Elm", "Ash")) as server:
        outcome = await run(server, [tool(tide, needs_approval=lambda asked: asked["town"] == "Ash")], ran)
    assert (outcome.stop_reason, ran, len(server.asked)) == ("pending", ["Elm"], 1)
    assert [call.arguments for call in outcome.pending] == [{"town": "Ash"}]


async def test_a_providers_failure_keeps_the_work_so_far():
    with Server(asking("Elm"), Answer({}, 500)) as server, pytest.raises(ProviderError) as caught:
        await run(server)
    assert [result.text for result in results(caught.value.run)] == ["high in Elm"]


async def test_cancelling_a_run_stops_its_handler():
    started, stopped = asyncio.Event(), []

    async def tide(town: str):
        """Wait for the tide."""
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(town)

    before = asyncio.all_tasks()
    with Server(asking("Elm")) as server:
        task = asyncio.create_task(run(server, [tide]))
        await asyncio.wait_for(started.wait(), 10)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert (stopped, asyncio.all_tasks()) == (["Elm"], before)


async def test_shared_identical_call_loop():
    steps = shared.case("identical-call-loop")["input"]["max_steps"]
    with Server(asking("Elm")) as server:
        outcome = await run(server, max_steps=steps)
    assert (outcome.stop_reason, outcome.pending) == ("max_steps", [])
    assert len(server.asked) == len(results(outcome)) == steps


async def test_shared_unknown_tool_name():
    call = shared.case("unknown-tool-name")["input"]["call"]
    with Server(chat_reply(calls=[("c1", call["name"], call["arguments"])]), chat_reply("Sorry")) as server:
        assert (await run(server)).stop_reason == "done"
    _, turn, result = server.asked[1].json["messages"]
    assert 'Did you mean "tide"?' in result["content"]
    assert re.fullmatch(r"[A-Za-z0-9_-]+", turn["tool_calls"][0]["function"]["name"])


async def test_shared_huge_result():
    given, names = shared.case("huge-result")["input"], {}
    exec(given["handler"], names)
    dump = tool(names["dump"], description="Dump.", max_result_chars=given["max_result_chars"])
    with Server(chat_reply(calls=[("c1", "dump", {})]), chat_reply("Long")) as server:
        outcome = await run(server, [dump])
    sent = server.asked[1].json["messages"][-1]["content"]
    assert len(sent) <= given["max_result_chars"]
    assert "missing" in sent
    assert results(outcome)[0].value == dump()


async def test_shared_image_result():
    text, image = shared.case("image-result-as-text")["input"]["result"]
    parts = [text["text"], Image(base64.b64decode(image["data"]), image["mimeType"])]
    with Server(chat_reply(calls=[("c1", "plot", {}), ("c2", "plot", {})]), chat_reply("Nice")) as server:
        await run(server, [tool(lambda: parts, name="plot", description="Plot.")])
    _, _, *answers, shown = server.asked[1].json["messages"]
    assert [(answer["role"], image["data"] in str(answer)) for answer in answers] == [("tool", False)] * 2
    urls = [part["image_url"]["url"] for part in shown["content"] if part["type"] == "image_url"]
    assert urls == [f"data:image/png;base64,{image['data']}"] * 2
