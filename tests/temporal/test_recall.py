"""An interrupted call is looked up at Temporal, and is sent only if it cannot have run."""

import json

import pytest

from toolcast import Gateway, Run, Toolset, tool
from toolcast.temporal import remote
from toolcast.testing import ScriptedModel

pytestmark = pytest.mark.service


class Crash(Exception):
    pass


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def pay(serve, paid):
    @tool
    def pay(cents: int) -> str:
        """Pay."""
        paid.append(cents)
        return "receipt 1234"

    await serve(pay)
    return pay


@pytest.fixture(params=["direct", "searchable"])
def offer(request):
    return Toolset if request.param == "direct" else lambda tools: Toolset(tools).searchable()


async def interrupted(tools, *, before_sending=False, days_ago=0):
    """The stored run of a caller that died just after it had recorded the call's start."""
    saved = []

    def save(run):
        saved.append(json.loads(run.to_json()))
        if before_sending or len(saved) > 1:
            raise Crash

    call = ("pay", {"cents": 5}) if "pay" in tools else ("call_tool", {"name": "pay", "arguments": {"cents": 5}})
    with pytest.raises(Crash):
        await Gateway().run(model=ScriptedModel(call), messages="Pay.", tools=tools, checkpoint=save)
    for call_id in saved[0].get("sent_at", ()):
        saved[0]["sent_at"][call_id] -= days_ago * 86400
    return saved[0]


async def outcome(stored, tools):
    run = await Gateway().resume(Run.from_json(json.dumps(stored)), model=ScriptedModel("Done."), tools=tools)
    return run.messages[-2].text


@pytest.mark.parametrize(("before_sending", "days_ago"), [(False, 0), (True, 0), (False, 9)])
async def test_a_remote_call_has_its_result_and_runs_once(client, queue, pay, paid, offer, before_sending, days_ago):
    tools = offer(remote(pay, client, queue=queue))
    stored = await interrupted(tools, before_sending=before_sending, days_ago=days_ago)
    assert (await outcome(stored, tools), paid) == ("receipt 1234", [5])


async def test_an_old_call_that_temporal_may_have_forgotten_is_not_sent(client, queue, pay, paid, offer):
    tools = offer(remote(pay, client, queue=queue))
    stored = await interrupted(tools, before_sending=True, days_ago=9)
    assert "no record of this call to pay. Its outcome is unknown" in await outcome(stored, tools)
    assert paid == []


@pytest.mark.parametrize(("first", "then"), [("here", "far"), ("far", "here"), ("here", "here")])
async def test_a_call_is_not_repeated_in_another_place(client, queue, pay, paid, offer, first, then):
    places = {"here": offer([pay]), "far": offer(remote(pay, client, queue=queue))}
    assert "outcome is unknown" in await outcome(await interrupted(places[first]), places[then])
    assert paid == [5]


async def test_a_call_that_would_now_be_refused_is_not_said_to_be_not_run(client, queue, pay, paid, offer):
    @tool(name="pay")
    def changed(euros: int) -> str:
        """Pay."""

    stored = await interrupted(offer(remote(pay, client, queue=queue)))
    for tools in (remote(changed, client, queue=queue), remote(pay, client, queue=queue, max_payload_bytes=1)):
        said = await outcome(stored, offer(tools))
        assert ("outcome is unknown" in said, "not run" in said, paid) == (True, False, [5])


async def test_a_recalled_result_passes_through_the_callers_middleware(client, queue, pay, offer):
    async def redact(call, context, proceed):
        return (await proceed(call)).text.replace("1234", "[number]")

    tools = offer(remote(pay, client, queue=queue).with_options(middleware=[redact]))
    assert await outcome(await interrupted(tools), tools) == "receipt [number]"
