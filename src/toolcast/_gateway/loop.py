"""Ask the model, run its calls, and go round again until there is a reason to stop."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from toolcast._errors import DefinitionError, ProviderError
from toolcast._gateway.journal import Checkpoint, Journal, JournalledRunner
from toolcast._gateway.model import Model
from toolcast._gateway.tracing import Tracing
from toolcast._messages.decision import Decisions, read_decisions
from toolcast._messages.history import unanswered
from toolcast._messages.message import Message, ToolCall
from toolcast._messages.reply import Reply, correction
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._providers.arranging import UNKNOWN_OUTCOME
from toolcast._schema.values import compact
from toolcast._tools.running import failure
from toolcast._tools.sources import ToolSources
from toolcast._tools.toolset import Toolset

if TYPE_CHECKING:
    from toolcast._gateway.exchange import Asker
    from toolcast._gateway.streaming import Outlet

_MOST_CORRECTIONS = 2


@dataclass(kw_only=True)
class Loop:
    run: Run
    asker: Asker
    tracing: Tracing
    max_concurrency: int
    model: Model
    sources: ToolSources
    settings: Mapping[str, Any]
    resuming: bool
    context: Any = None
    decisions: Decisions = None
    checkpoint: Checkpoint | None = None
    max_steps: int = 20
    max_total_tokens: int | None = None
    max_seconds: float | None = None
    max_repeats: int | None = 10
    _seen: Counter[int] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        for name in ("max_steps", "max_total_tokens", "max_seconds", "max_repeats"):
            limit = getattr(self, name)
            only_settles = name == "max_steps" and limit == 0 and self.resuming  # It runs the open calls, and stops.
            if (limit is not None or name == "max_steps") and not (
                only_settles or (type(limit) in (int, float) and limit > 0)
            ):
                raise DefinitionError(f"{name} must be a number above 0, not {limit!r}")
        self.decisions = read_decisions(self.decisions)
        known = {call.id for entry in self.run.messages if isinstance(entry, Message) for call in entry.tool_calls}
        if self.resuming and (strangers := self.decisions.keys() - known):
            pending = [call.id for call in self.run.pending]
            raise DefinitionError(f"the run has no call {min(strangers)!r} to decide on; pending are {pending}")

    async def go(self, outlet: Outlet | None = None) -> Run:
        run = self.run
        if self.resuming and run.stop_reason == "done":
            return run
        journal = Journal(run, self.checkpoint, outlet)
        run.stop_reason = "running"
        run.model = f"{self.model.provider}:{self.model.name}"
        with self.tracing.run(run, self.model):
            try:
                async with asyncio.timeout(self.max_seconds) as deadline:
                    run.stop_reason = await self._steps(journal)
            except asyncio.CancelledError:
                run.stop_reason = "cancelled"
                raise
            except Exception as error:
                if not (isinstance(error, TimeoutError) and deadline.expired()):
                    run.stop_reason = "error"
                    if isinstance(error, ProviderError):
                        error.run = run
                        await journal.save()
                    raise
                run.stop_reason = "max_seconds"
                journal.close_open_calls(self._out_of_time)
            finally:
                journal.put_results_in_order()
            await journal.save()
        return run

    async def _steps(self, journal: Journal) -> str:
        run = self.run
        open_calls = unanswered(run.messages)
        takes_them_up = open_calls and (self.resuming or any(call.id in (self.decisions or ()) for call in open_calls))
        if takes_them_up and (stop := await self._answer(journal, await self.sources.current(), open_calls)):
            return stop
        settings, corrections = self.settings, 0
        for _ in range(int(self.max_steps)):
            if self.max_total_tokens is not None and run.usage.total_tokens >= self.max_total_tokens:
                return "max_total_tokens"
            tools = await self.sources.current()
            if run.messages and isinstance(run.messages[-1], ToolResult) and run.steps:
                settings = self._unforced()
            try:
                reply = await self._ask(tools, settings, journal.outlet)
            except ProviderError as error:
                corrections += 1
                if not error._malformed_call or corrections > _MOST_CORRECTIONS:
                    raise
                run.messages.append(Message("user", correction(error.message)))
                continue
            await journal.add_reply(reply)
            corrections = corrections + 1 if reply.finish_reason == "malformed_call" else 0
            if reply.tool_calls:
                if stop := await self._answer(journal, tools, reply.tool_calls):
                    return stop
            elif reply.finish_reason == "malformed_call" and corrections <= _MOST_CORRECTIONS:
                run.messages.append(Message("user", reply._correction))
            elif not (reply.message._turn and reply.message._turn.paused):
                return "done" if reply.finish_reason in ("stop", "other") else reply.finish_reason
        return "max_steps"

    async def _ask(self, tools: Toolset, settings: Mapping[str, Any], outlet: Outlet | None) -> Reply:
        with self.tracing.request(self.model, self.run.messages) as record:
            reply = await self.asker.ask(self.model, self.run.messages, tools, settings, outlet)
            record(reply)
        return reply

    def _unforced(self) -> Mapping[str, Any]:
        """A model that must call a tool at every step could never answer."""
        choice = {**self.model._settings, **self.settings}.get("tool_choice")
        return self.settings if choice in (None, "auto", "none") else {**self.settings, "tool_choice": None}

    async def _answer(self, journal: Journal, tools: Toolset, calls: list[ToolCall]) -> str | None:
        runner = JournalledRunner(journal, self.tracing, tools, self.context, self.decisions, self.max_concurrency)
        results = await runner.answer_all(calls)
        journal.put_results_in_order()
        if len(results) < len(calls):
            return "pending"
        outcomes = {
            hash((call.name, compact(call.arguments), result.text)) for call, result in zip(calls, results, strict=True)
        }
        self._seen.update(outcomes)
        repeats = self.max_repeats is not None and any(self._seen[outcome] >= self.max_repeats for outcome in outcomes)
        return "max_repeats" if repeats else None

    def _out_of_time(self, call: ToolCall, started: bool) -> ToolResult:
        return failure(call, UNKNOWN_OUTCOME if started else "the run's time was up, and this call was not run.")
