"""Ask the model, run its calls, and go round again until there is a reason to stop."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from toolcast._errors import DefinitionError, ProviderError
from toolcast._gateway.journal import Checkpoint, Journal, JournalledRunner
from toolcast._gateway.model import Model
from toolcast._gateway.repeats import Repeats
from toolcast._gateway.resuming import check_decisions, check_tools, check_turns, ends_in_mid_reply
from toolcast._gateway.tracing import Tracing
from toolcast._messages.decision import Decisions, read_decisions
from toolcast._messages.history import unanswered
from toolcast._messages.message import Message, ToolCall
from toolcast._messages.reply import Reply, correction
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._providers.arranging import UNKNOWN_OUTCOME
from toolcast._tools.running import failure
from toolcast._tools.sources import ToolSources
from toolcast._tools.toolset import Toolset

if TYPE_CHECKING:
    from toolcast._gateway.exchange import Asker
    from toolcast._gateway.streaming import Outlet

_MOST_CORRECTIONS = 2
_GO_ON = "Your last reply did not finish. Go on from where it stopped."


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

    def __post_init__(self) -> None:
        for name in ("max_steps", "max_total_tokens", "max_seconds", "max_repeats"):
            limit = getattr(self, name)
            only_settles = name == "max_steps" and limit == 0 and self.resuming  # It runs the open calls, and stops.
            if (limit is not None or name == "max_steps") and not (
                only_settles or (type(limit) in (int, float) and limit > 0)
            ):
                raise DefinitionError(f"{name} must be a number above 0, not {limit!r}")
        if self.max_repeats is not None and self.max_repeats < 2:
            raise DefinitionError("max_repeats counts a call's first time too, so it must be 2 or more, or None")
        if self.checkpoint is not None and not callable(self.checkpoint):
            raise DefinitionError(f"checkpoint must be a function that takes the run, not {self.checkpoint!r:.80}")
        self._decided = read_decisions(self.decisions)
        self._repeats = Repeats(self.run.messages if self.resuming else ())
        if self.resuming:
            check_decisions(self.run, self._decided)
            check_turns(self.run, self.model)

    async def go(self, outlet: Outlet | None = None) -> Run:
        run = self.run
        if run.stop_reason == "done" and run.messages[-1:] and run.messages[-1].role == "assistant":
            return run
        journal = Journal(run, self.checkpoint, outlet)
        run.model = f"{self.model.provider}:{self.model.name}"
        with self.tracing.run(run, self.model):
            try:
                async with asyncio.timeout(self.max_seconds) as deadline:
                    run.stop_reason = await self._take_up(journal) or await self._steps(journal)
            except (Exception, asyncio.CancelledError) as error:
                if not (isinstance(error, TimeoutError) and deadline.expired()):
                    if run.stop_reason != "running":  # It was never taken up, so the stored run still holds.
                        raise
                    run.stop_reason = "error" if isinstance(error, Exception) else "cancelled"
                    if isinstance(error, Exception):  # Or a caller would retry from its old copy, and repeat calls.
                        vars(error)["run"] = run
                    await journal.save_before_raising(error)
                    raise
                run.stop_reason = "max_seconds"
                journal.close_open_calls(self._out_of_time)
            try:
                await journal.save()
            except Exception as error:
                vars(error)["run"] = run
                raise
        return run

    async def _take_up(self, journal: Journal) -> str | None:
        """Settle what the conversation left open, before the model is asked."""
        open_calls = unanswered(self.run.messages)
        if open_calls and (self.resuming or any(call.id in self._decided for call in open_calls)):
            tools = await self.sources.current()
            check_tools(self.run, self._decided, tools)
            self.run.stop_reason = "running"
            return await self._answer(journal, tools, open_calls)
        self.run.stop_reason = "running"
        # Nothing says whether these were run, so a later resume must not run them either.
        journal.close_open_calls(lambda call, _: failure(call, UNKNOWN_OUTCOME))
        if self.resuming and self.max_steps and ends_in_mid_reply(self.run, self.model):
            self.run.messages.append(Message("user", _GO_ON))
        return None

    async def _steps(self, journal: Journal) -> str:
        run = self.run
        settings, asked, corrections = self.settings, 0, 0
        while (asked := asked + 1) <= self.max_steps:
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
                return _why_it_ended(reply)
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
        runner = JournalledRunner(journal, self.tracing, tools, self.context, self._decided, self.max_concurrency)
        if len(await runner.answer_all(calls)) < len(calls):
            return "pending"
        if self.max_repeats is not None and self._repeats.count_last_turn(self.run.messages) >= self.max_repeats:
            return "max_repeats"
        return None

    def _out_of_time(self, call: ToolCall, started: bool) -> ToolResult:
        return failure(call, UNKNOWN_OUTCOME if started else "the run's time was up, and this call was not run.")


def _why_it_ended(reply: Reply) -> str:
    """For a reply without calls. A model may choose to say nothing, but silence for any other reason is no answer."""
    if reply.finish_reason in ("other", "tool_calls"):
        return "done" if reply.text.strip() else "no_answer"
    return "done" if reply.finish_reason == "stop" else reply.finish_reason
