"""Keep a run's record up to date, so that at any moment it can be stored without losing a call or repeating one."""

from __future__ import annotations

import asyncio
import inspect
import time
from bisect import insort
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from toolcast._errors import InvalidArguments
from toolcast._gateway.tracing import Tracing
from toolcast._messages.decision import Decisions
from toolcast._messages.history import unanswered
from toolcast._messages.message import Entry, Message, ToolCall, with_turn
from toolcast._messages.reply import Reply
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._providers.arranging import UNKNOWN_OUTCOME
from toolcast._tools.recalling import NotSent, for_recall
from toolcast._tools.running import Runner, failure
from toolcast._tools.toolset import Toolset

if TYPE_CHECKING:
    from toolcast._gateway.streaming import Outlet

Checkpoint = Callable[[Run], object]


class Journal:
    def __init__(self, run: Run, checkpoint: Checkpoint | None, outlet: Outlet | None) -> None:
        self.run = run
        self.outlet = outlet
        self._checkpoint = checkpoint
        self._saving = asyncio.Lock()
        self._changes = self._changes_saved = 0
        self._saves_work = True
        self._find_last_turn()

    async def save(self, *, gathering: bool = False) -> None:
        """Saves come one at a time, each with a copy of its own. Changes that wait for a slow store share one."""
        if self._checkpoint is None:
            return
        change = self._changes = self._changes + 1
        if gathering:
            await asyncio.sleep(0)  # Calls that start together share one save.
        async with self._saving:
            if change > self._changes_saved:
                included, self._saves_work = self._changes, False
                if inspect.isawaitable(saving := self._checkpoint(self.run._copy())):
                    await saving
                self._changes_saved, self._saves_work = included, True

    async def save_before_raising(self, error: BaseException) -> None:
        """A store that fails or hangs must neither hide the error nor hold up a cancellation."""
        if self._saves_work:
            try:
                await self.save()
            except Exception as unsaved:
                error.add_note(f"The last checkpoint failed too: {unsaved!r}")

    async def add_reply(self, reply: Reply) -> None:
        self.run.messages.append(reply.message)
        self.run.usage += reply.usage
        self.run.steps += 1
        self._find_last_turn()
        if self.outlet and reply.tool_calls:
            for call in reply.tool_calls:
                self.outlet.put(call)
            await self.outlet.taken()  # A caller who leaves at the sight of a call has prevented it.

    async def add_start(self, call: ToolCall, *, edited: bool, is_sent: bool) -> None:
        if edited:
            turn = self.run.messages[self._turn_index]
            assert isinstance(turn, Message)
            calls = tuple(call if call.id == other.id else other for other in turn.tool_calls)
            self.run.messages[self._turn_index] = with_turn(replace(turn, tool_calls=calls), turn._turn)
        self.run._started[call.id] = int(time.time()) if is_sent else 0
        try:
            await self.save(gathering=True)
        except BaseException:
            del self.run._started[call.id]
            raise

    async def add_result(self, result: ToolResult) -> None:
        self._record(result)
        await self.save()

    def close_open_calls(self, result_for: Callable[[ToolCall, bool], ToolResult]) -> None:
        for call in unanswered(self.run.messages):
            self._record(result_for(call, call.id in self.run._started))

    def _record(self, result: ToolResult) -> None:
        insort(self.run.messages, result, lo=self._turn_index + 1, key=self._place_after_turn)
        self.run._started.pop(result.call_id, None)
        if self.outlet:
            self.outlet.put(result)

    def _place_after_turn(self, entry: Entry) -> int:
        """Results stand in call order, before anything that the user has said since."""
        return self._positions.get(entry.call_id if isinstance(entry, ToolResult) else "", len(self._positions))

    def _find_last_turn(self) -> None:
        self._turn_index, self._positions = -1, dict[str, int]()
        for index in reversed(range(len(self.run.messages))):
            entry = self.run.messages[index]
            if isinstance(entry, Message) and entry.role == "assistant":
                self._turn_index = index
                self._positions = {call.id: position for position, call in enumerate(entry.tool_calls)}
                return


class TracedRunner(Runner):
    def __init__(
        self, tracing: Tracing, tools: Toolset, context: Any, decisions: Decisions, max_concurrency: int
    ) -> None:
        super().__init__(tools, context, decisions, max_concurrency)
        self._tracing = tracing

    async def answer(self, call: ToolCall) -> ToolResult | None:
        with self._tracing.call(call, self.tools._find(call.name)) as record:
            result = await self.settle(call)
            record(result)
        return result

    async def settle(self, call: ToolCall) -> ToolResult | None:
        return await super().answer(call)


class JournalledRunner(TracedRunner):
    def __init__(
        self,
        journal: Journal,
        tracing: Tracing,
        tools: Toolset,
        context: Any,
        decisions: Decisions,
        max_concurrency: int,
    ) -> None:
        super().__init__(tracing, tools, context, decisions, max_concurrency)
        self.run_id = journal.run.id
        self._journal = journal
        self._interrupted = dict(journal.run._started)

    async def settle(self, call: ToolCall) -> ToolResult | None:
        decision = self.decisions.get(call.id)
        if call.id not in self._interrupted or (decision and decision._kind == "answer"):
            return await super().settle(call)
        tool = for_recall(self.tools._find(call.name), call.arguments, self._interrupted[call.id])
        # It was approved before it started. It takes the usual path, since middleware may have to redact its result.
        result = None if tool is None else await self._answer(tool, call, approved=True)
        if result is None:
            return failure(call, UNKNOWN_OUTCOME)
        if isinstance(result.exception, InvalidArguments | NotSent):  # Refused now, it may have run before.
            return failure(call, UNKNOWN_OUTCOME, result.exception)
        return result

    async def starting(self, call: ToolCall) -> None:
        if call.id in self._interrupted:  # An earlier process began it, and nothing here can undo that.
            return
        decision = self.decisions.get(call.id)
        await self._journal.add_start(
            call,
            edited=decision is not None and decision._kind == "edit",
            is_sent=for_recall(self.tools._find(call.name), call.arguments) is not None,
        )

    async def finished(self, result: ToolResult) -> None:
        await self._journal.add_result(result)
