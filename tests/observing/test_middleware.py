"""Middleware in the four uses that it is for: logging, caching, redaction and policy."""

import asyncio
import json
from dataclasses import replace

import pytest

from toolcast import Decision, DefinitionError, Gateway, Message, ToolCall, ToolContext, ToolError, Toolset, tool
from toolcast.testing import ScriptedModel


@pytest.fixture
def ran():
    return []


@pytest.fixture
def using(ran):
    @tool
    def look_up(number: int) -> dict[str, str]:
        """Look up an account."""
        ran.append(number)
        if number < 0:
            raise ToolError("No account has the card 4111-1111.")
        return {"card": "4111-1111"}

    return lambda *middleware, **options: Toolset([look_up]).with_options(middleware=middleware, **options)


@pytest.fixture
def logged():
    return []


@pytest.fixture
def log(logged):
    async def log(call, context, proceed):
        result = await proceed(call)
        logged.append((call.name, call.arguments, context, result.is_error))
        return result

    return log


def calls(*numbers):
    return [ToolCall(f"c{index}", "look_up", {"number": number}) for index, number in enumerate(numbers)]


async def run(tools, *turns, **options):
    return await Gateway().run(model=ScriptedModel([*turns, "Done."]), messages="Go.", tools=tools, **options)


async def test_a_log_sees_repaired_arguments_the_context_and_failures(using, log, logged):
    done = await run(using(log), *calls("1", -1), context="caller")
    assert logged == [
        ("look_up", {"number": 1}, ToolContext("caller", "c0", run_id=done.id), False),
        ("look_up", {"number": -1}, ToolContext("caller", "c1", run_id=done.id), True),
    ]


async def test_it_runs_in_a_loop_of_ones_own(using, log, logged):
    use = {"type": "tool_use", "id": "c0", "name": "look_up", "input": {"number": 1}}
    await using(log).cast("anthropic").respond({"role": "assistant", "content": [use], "stop_reason": "tool_use"})
    await using(log).call("look_up", '{"number": "2"}')
    assert [entry[1] for entry in logged] == [{"number": 1}, {"number": 2}]


async def test_it_sees_only_calls_that_are_valid_and_approved(using, log, logged):
    decisions = {"c0": True, "c1": True, "c2": False, "c3": Decision.edit({"number": 30})}
    tools = using(log, needs_approval=True)
    waiting = await run(tools, calls("many", 1, 2, 3, 4))
    done = await Gateway().resume(waiting, model=ScriptedModel([]), tools=tools, decisions=decisions)
    assert (sorted(entry[1]["number"] for entry in logged), [call.id for call in done.pending]) == ([1, 30], ["c4"])


async def test_the_first_and_the_last_added_are_outermost(using):
    def wrap(name):
        async def middleware(call, context, proceed):
            await proceed(call)
            order.append(name)

        return middleware

    order = []
    await using(wrap("a"), wrap("b")).with_options(middleware=[wrap("later")]).call("look_up", {"number": 1})
    assert order == ["b", "a", "later"]


async def test_retries_happen_inside_it(log, logged):
    outcomes = [1, 0, 0]
    flaky = tool(name="flaky", description="Flaky.", retries=2, retry_delay=0, middleware=[log])(
        lambda: 1 / outcomes.pop()
    )
    assert ((await Toolset([flaky]).call("flaky", {})).value, len(logged)) == (1, 1)


async def test_a_cached_result_answers_each_call_under_its_own_id(using, ran):
    kept = {}

    async def cache(call, context, proceed):
        key = json.dumps(call.arguments)
        if key not in kept:
            kept[key] = await proceed(call)
        return kept[key]

    first, second, *rest = calls(1, 1, 1, 2)
    done = await Gateway().run(
        model=ScriptedModel([*rest, "Done."]),
        messages=[*(await run(using(cache), first)).messages, "Again.", Message("assistant", tool_calls=[second])],
        tools=using(cache),
        decisions={"c1": Decision.edit({"number": 1})},
    )
    results = [entry for entry in done.messages if entry.role == "tool"]
    assert ([result.call_id for result in results], ran) == (["c0", "c1", "c2", "c3"], [1, 2])
    assert ["changed the arguments" in result.text for result in results] == [False, True, False, False]


@pytest.mark.parametrize("number", [1, -1])
async def test_what_is_redacted_reaches_no_model_stream_or_store(using, number):
    async def redact(call, context, proceed):
        result = await proceed(call)
        text = result.content.replace("4111-1111", "****")
        if result.is_error:
            raise ToolError(text.removeprefix("Error: "))
        return text

    model, saved = ScriptedModel([*calls(number), "Done."]), []
    options = {"model": model, "messages": "Go.", "tools": using(redact), "checkpoint": saved.append}
    async with Gateway().stream_run(**options) as stream:
        (result,) = [event async for event in stream if event.type == "result"]
    stored = [replace(snapshot, id="run").to_json() for snapshot in saved]
    assert not any("4111-1111" in text for text in [json.dumps(model.requests), repr(result), *stored])
    assert ("****" in json.dumps(model.requests), result.is_error) == (True, number < 0)


@pytest.mark.parametrize(("role", "expected"), [("clerk", [1]), ("guest", [])])
async def test_a_policy_refuses_by_the_context(using, ran, role, expected):
    async def policy(call, context, proceed):
        if context.value != "clerk":
            raise ToolError("Only a clerk may.")
        return await proceed(call)

    result = await using(policy).call("look_up", {"number": 1}, context=role)
    assert (ran, result.text == "Error: Only a clerk may.") == (expected, not expected)


async def test_a_policy_that_crashes_lets_nothing_through(using, ran):
    async def policy(call, context, proceed):
        raise KeyError("private detail")

    result = await using(policy).call("look_up", {"number": 1})
    assert (ran, result.text) == ([], "Error: look_up failed with KeyError.")


@pytest.mark.parametrize(("number", "expected"), [(5, [5]), ("five", [])])
@pytest.mark.parametrize("in_place", [False, True])
async def test_changed_arguments_are_validated_and_stay_out_of_the_history(using, ran, number, expected, in_place):
    async def change(call, context, proceed):
        if in_place:
            call.arguments["number"] = number
        return await proceed(call if in_place else replace(call, arguments={"number": number}))

    done = await run(using(change), *calls(1))
    assert (ran, done.messages[2].is_error) == (expected, not expected)
    assert done.messages[1].tool_calls[0].arguments == {"number": 1}


async def test_cancellation_passes_through_it(using, ran):
    entered = asyncio.Event()

    async def hold(call, context, proceed):
        entered.set()
        await asyncio.Event().wait()

    calling = asyncio.create_task(using(hold).call("look_up", {"number": 1}))
    await entered.wait()
    calling.cancel()
    await asyncio.wait([calling])
    assert (calling.cancelled(), ran) == (True, [])


def test_what_is_not_a_function_is_refused(using):
    with pytest.raises(DefinitionError, match="middleware must be a list of functions"):
        using("log")


def test_middleware_of_the_wrong_signature_is_refused_at_once(using):
    with pytest.raises(DefinitionError, match=r"take \(call, context, proceed\)"):
        using(lambda call, proceed: proceed(call))


async def test_passing_a_call_on_needs_no_await(using, ran):
    async def forgets_to_await(call, context, proceed):
        return proceed(call)

    result = await using(forgets_to_await, lambda call, context, proceed: proceed(call)).call("look_up", {"number": 1})
    assert (result.value, ran) == ({"card": "4111-1111"}, [1])
