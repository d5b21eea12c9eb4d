"""Tools with side effects, for tests of runs. Each writes what it does to the list that is the run's context."""

import asyncio

from support.wires import SPECS
from toolcast import FunctionDeclaration, Gateway, ToolCall, ToolContext, ToolResult, tool
from toolcast.testing import ScriptedModel


@tool
def quote(context: ToolContext[list]) -> int:
    """Give the price in cents."""
    context.value.append("quote")
    return 500


@tool(needs_approval=True)
def refund(cents: int, context: ToolContext[list]) -> str:
    """Pay money back."""
    context.value.append(f"refund {cents}")
    return f"paid {cents}"


@tool
async def ship(context: ToolContext[list]) -> None:
    """Send the parcel, and never come back."""
    context.value.append("ship")
    await asyncio.Event().wait()


ask = FunctionDeclaration("ask", "Ask the customer.", {"type": "object", "properties": {"what": {"type": "string"}}})

TOOLS = [quote, refund, ship, ask]
QUOTE = ToolCall("q", "quote")
REFUND = ToolCall("r", "refund", {"cents": 500})
SHIP = ToolCall("s", "ship")
ASK = ToolCall("a", "ask", {"what": "Why?"})


class Shop:
    """A ledger, and runs that write to it. `model` is the one that was last used."""

    def __init__(self, provider="openai"):
        self.provider = provider
        self.ledger = []

    async def run(self, *turns, messages="Help", **options):
        return await Gateway().run(messages=messages, **self.options(turns) | options)

    async def resume(self, run, *turns, **options):
        return await Gateway().resume(run, **self.options(turns) | options)

    def options(self, turns):
        # Gemini's models differ in what they ask of a history, and the checks of requests are those of the newest.
        self.model = ScriptedModel(turns, provider=SPECS["gemini"] if self.provider == "gemini" else self.provider)
        return {"model": self.model, "tools": TOOLS, "context": self.ledger}


def results(run):
    return {entry.call_id: entry for entry in run.messages if isinstance(entry, ToolResult)}


def ids(calls):
    return [call.id for call in calls]


async def cancel_when(condition, work):
    task = asyncio.ensure_future(work)
    async with asyncio.timeout(30):
        while not condition():
            assert not task.done(), task.result()
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()
