import json
from dataclasses import dataclass

import pytest
from support.server import Server, chat_reply
from support.wires import WIRES, check_request

from toolcast import DefinitionError, Gateway, Model, ProviderError, Run, RunStore, ToolCall, tool
from toolcast._tools.cast_output import CastOutput
from toolcast.testing import Answer, ScriptedModel


@dataclass
class Ticket:
    title: str
    tags: dict[str, int]


TICKET = Ticket("Late parcel from the north", {"post": 2})
WAYS = [{"provider": wire} for wire in WIRES] + [{"provider": "ollama", "tool_mode": "prompted"}]
every_way = pytest.mark.parametrize("way", WAYS, ids=lambda way: "-".join(way.values()))


@tool
def look_up() -> str:
    """Look the order up."""
    return "late"


LOOK = ("look_up", {})


@every_way
@pytest.mark.parametrize("tools", [[], [look_up]], ids=["alone", "beside_tools"])
async def test_an_invalid_answer_is_corrected_and_the_stream_gives_the_value(way, tools):
    model = ScriptedModel([*[LOOK] * len(tools), Answer({"title": "Draft"}), Answer(TICKET)], **way)
    async with Gateway().stream_run(model=model, messages="Hi", tools=tools, output=Ticket) as stream:
        seen = [(event, stream.partial_output) async for event in stream]
    assert (stream.run.stop_reason, stream.run.output) == ("done", TICKET)
    assert json.loads(stream.run.text) == stream.partial_output == vars(TICKET)
    assert {"title": "Draft"} in [value for _, value in seen]
    assert [event.is_first for event, _ in seen if event.type == "output_delta"].count(True) == 2
    assert {event.name for event, _ in seen if hasattr(event, "name")} == {tool.name for tool in tools}
    assert "text" not in [event.type for event, _ in seen]


@pytest.mark.parametrize("second", WIRES)
async def test_a_final_tools_answer_leaves_a_history_that_any_provider_takes(second):
    first = ScriptedModel([Answer(TICKET)], provider="cohere")
    run = await Gateway().run(model=first, messages="Hi", tools=[look_up], output=Ticket)
    assert "final_answer" in json.dumps(first.requests[0]["tools"])
    model = ScriptedModel("Welcome.", provider=second)
    await Gateway().run(model=model, messages=[*run.messages, "Thanks"])
    check_request(second, model.requests[0])
    assert "final_answer" not in json.dumps(model.requests[0])


async def test_a_final_answer_beside_a_waiting_call_does_not_end_the_run():
    tools = [look_up.with_options(needs_approval=True)]
    turns = [[ToolCall("c1", "look_up"), Answer(Ticket("Too early", {}))], Answer(TICKET)]
    options = {"model": ScriptedModel(turns, provider="cohere"), "tools": tools, "output": Ticket}
    run = await Gateway().run(messages="Hi", **options)
    assert (run.stop_reason, run.output, [call.id for call in run.pending]) == ("pending", None, ["c1"])
    run = await Gateway().resume(Run.from_json(run.to_json()), decisions={"c1": True}, **options)
    assert run.output == TICKET
    assert "late" in [entry.text for entry in run.messages]


async def test_corrections_are_bounded_and_the_run_can_go_on():
    model = ScriptedModel(["many"] * 3 + [Answer([1, 2])])
    run = await Gateway().run(model=model, messages="Hi", output=list[int])
    assert (run.stop_reason, run.output, run.steps, bool(run.stop_detail)) == ("invalid_output", None, 3, True)
    run = await Gateway().resume(Run.from_json(run.to_json()), model=model, output=list[int])
    assert (run.stop_reason, run.output, run.stop_detail) == ("done", [1, 2], "")


def test_a_single_reply_is_corrected_too():
    model = ScriptedModel(["many", Answer(False), "a", "b", "c"])
    reply = Gateway().complete_chat_sync(model=model, messages="Hi", output=bool)
    assert (reply.output, reply.finish_reason, reply.usage.input_tokens) == (False, "stop", 20)
    reply = Gateway().complete_chat_sync(model=model, messages="Hi", output=bool)
    assert (reply.output, reply.finish_reason, reply.text) == (None, "invalid_output", "c")


async def test_a_finished_run_gives_its_answer_again_without_a_request():
    run = await Gateway().run(model=ScriptedModel([Answer(TICKET)]), messages="Hi", output=Ticket | int)
    stored = Run.from_json(run.to_json())
    assert (await Gateway().resume(stored, model=ScriptedModel([]), output=Ticket | int)).output == TICKET
    assert stored.output is None
    with pytest.raises(DefinitionError, match="does not fit output="):
        await Gateway().resume(stored, model=ScriptedModel([]), output=int)


@pytest.mark.parametrize("finish", ["length", "content_filter"])
async def test_an_answer_that_was_stopped_is_never_parsed(finish):
    with Server(chat_reply('{"value": 12}', finish=finish)) as server:
        model = Model("openai-chat:m", base_url=server.url, api_key="")
        run = await Gateway().run(model=model, messages="Hi", output=int)
    assert (run.stop_reason, run.output) == (finish, None)


async def test_a_refused_schema_is_asked_for_with_a_tool_from_then_on():
    refusal = ProviderError("response_format of type json_schema is not supported with this model", status=400)
    model, gateway = ScriptedModel([refusal, Answer(1), Answer(2)]), Gateway()
    assert [(await gateway.run(model=model, messages="Hi", output=int)).output for _ in range(2)] == [1, 2]
    assert ["tools" in request for request in model.requests] == [False, True, True]


async def test_ruling_out_calls_leaves_the_final_tool():
    model = ScriptedModel([Answer(1)], provider="cohere")
    run = await Gateway().run(model=model, messages="Hi", tools=[look_up], output=int, tool_choice="none")
    assert (run.output, model.requests[0]["tool_choice"]) == (1, "REQUIRED")


def test_a_long_partial_value_grows_and_its_text_is_read_a_bounded_number_of_times(monkeypatch):
    read, partial, words = [], CastOutput.partial, ["word"] * 2000
    monkeypatch.setattr(CastOutput, "partial", lambda cast, text: read.append(len(text)) or partial(cast, text))
    with Gateway().stream_chat(model=ScriptedModel([Answer(words)]), messages="Hi", output=list[str]) as stream:
        sizes = [len(stream.partial_output or ()) for _ in stream]
    assert sizes == sorted(sizes)
    assert len(set(sizes)) > 100
    assert stream.partial_output == stream.reply.output == words
    assert 0 < sum(read) < 100 * len(stream.reply.text)  # Reading it at each piece would be 1,000 times or more.


@pytest.mark.parametrize("kept", ["in memory", "as JSON", "in a store"])
async def test_resuming_without_the_output_is_refused_and_loses_nothing(kept, tmp_path):
    gateway = Gateway(store=RunStore(tmp_path / "runs.db") if kept == "in a store" else None)
    model = ScriptedModel([ToolCall("c1", "look_up"), Answer(TICKET)])
    options = {"model": model, "tools": [look_up.with_options(needs_approval=True)]}
    run = await gateway.run(messages="Hi", output=Ticket, **options)
    held = {"in memory": run, "as JSON": Run.from_json(run.to_json()), "in a store": run.id}[kept]
    with pytest.raises(DefinitionError, match=r"was given output=.*pass it to resume too"):
        await gateway.resume(held, decisions={"c1": True}, **options)
    assert len(model.requests) == 1
    done = await gateway.resume(held, decisions={"c1": True}, output=Ticket, **options)
    assert (done.output, done.messages[2].text) == (TICKET, "late")
    with pytest.raises(DefinitionError, match="was given output="):
        await gateway.resume(Run.from_json(done.to_json()), **options)


async def test_the_output_is_not_needed_to_settle_calls_or_to_keep_an_answer():
    model = ScriptedModel([ToolCall("c1", "look_up"), Answer(TICKET)])
    options = {"model": model, "tools": [look_up.with_options(needs_approval=True)]}
    run = await Gateway().run(messages="Hi", output=Ticket, **options)
    run = await Gateway().resume(run, decisions={"c1": True}, max_steps=0, **options)
    run = await Gateway().resume(run, output=Ticket, **options)
    assert (await Gateway().resume(run, **options)).output == TICKET
