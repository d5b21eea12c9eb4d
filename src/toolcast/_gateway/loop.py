"""Ask the model, run its calls, and go round again until there is a reason to stop."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolcast._errors import DefinitionError, InvalidArguments
from toolcast._gateway.client import ModelClient
from toolcast._gateway.journal import Journal, JournalledRunner
from toolcast._gateway.model import Model, ModelConfig, config_of, spec_of
from toolcast._gateway.model_chain import ModelChain
from toolcast._gateway.prepared_history import prepared_history
from toolcast._gateway.recent_calls import RecentCalls
from toolcast._gateway.settings import MOST_CORRECTIONS, RunOptions
from toolcast._gateway.streams import EventQueue
from toolcast._gateway.tracing import Tracing
from toolcast._messages.decision import Decision
from toolcast._messages.errors import ProviderError
from toolcast._messages.events import StepFinished, StepStarted
from toolcast._messages.history import calls_left_behind, last_turn, track_calls, unanswered
from toolcast._messages.message import Entry, Message, ToolCall, has_started
from toolcast._messages.reply import Reply, correction
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run, StopReason, history_of, why_it_ends
from toolcast._providers.codec import MISSHAPEN
from toolcast._providers.history import UNKNOWN_OUTCOME
from toolcast._schema.values import compact
from toolcast._tools.output import Output
from toolcast._tools.replies import is_invalid_answer
from toolcast._tools.runner import failure
from toolcast._tools.sources import ToolSources
from toolcast._tools.toolset import Toolset

_GO_ON = "Your last reply did not finish. Go on from where it stopped."
_ANSWER_AGAIN = (
    "Your last answer is not whole, or not valid. Give the whole answer again, in the form that is asked for."
)


@dataclass(kw_only=True)
class Loop:
    """One `run` or `resume`. `go` settles the calls that are already open, and then takes steps."""

    run: Run
    client: ModelClient
    tracing: Tracing
    recent: RecentCalls
    max_concurrency: int
    models: ModelChain
    sources: ToolSources
    output: Output | None
    settings: Mapping[str, Any]
    resuming: bool
    decisions: Mapping[str, Decision]
    """For the calls that are open at the start, and never for one that the model makes later."""
    options: RunOptions

    def __post_init__(self) -> None:
        self._may_force = True
        self.run._is_typed |= self.output is not None
        # In how many turns each call has had each result, since the user last spoke. A pause does not reset it.
        earlier = _outcomes_by_turn(self.run.messages if self.resuming else ())
        self._repeats = Counter(outcome for outcomes in earlier for outcome in outcomes)
        for model in self.models.models if self.resuming else ():
            _check_turns(self.run, config_of(model))

    @property
    def _tool_choice(self) -> Any:
        return {**config_of(self.models.current).settings, **self.settings}.get("tool_choice")

    async def go(self, queue: EventQueue | None, save: Callable[[Run], object] | None) -> Run:
        """`save` is the store's checkpoint, which comes before the caller's."""
        run = self.run
        if run.stop_reason == "done" and last_turn(history_of(run)) and not unanswered(run.messages):
            self._load_output()
            return run
        if self.options.max_steps:  # Otherwise only the open calls are settled, and there will be no answer.
            self._check_output_given()
        run.output = None
        journal = Journal(run, [hook for hook in (save, self.options.checkpoint) if hook is not None], queue)
        run.model = run.model or spec_of(self.models.current)
        with self.tracing.run(run, self.models.current):
            try:
                run.stop_reason = await self._within_time_limit(journal)
            except (Exception, asyncio.CancelledError) as error:
                if run.stop_reason == "running":  # Otherwise it was refused at the start, and the stored run holds.
                    run.stop_reason = "error" if isinstance(error, Exception) else "cancelled"
                    if isinstance(error, Exception):  # Or a caller would retry from its old copy, and repeat calls.
                        vars(error)["run"] = run
                    await journal.save_before_raising(error)
                raise
            try:
                await journal.save()
            except Exception as error:
                vars(error)["run"] = run
                raise
        return run

    def _check_output_given(self) -> None:
        if self.run._is_typed and self.output is None:
            raise DefinitionError(
                f"run {self.run.id} was given output=, which a run does not keep; pass it to resume too, "
                "or start another run with run.messages for an answer in text"
            )

    def _load_output(self) -> None:
        """A finished run holds its answer as text."""
        if self.run.output is None:
            self._check_output_given()
        try:
            if self.output:
                self.run.output = self.output.load(self.run.text)
        except InvalidArguments as invalid:
            raise DefinitionError(
                f"run {self.run.id} is done, with an answer that does not fit output=: {invalid}\n"
                "Pass the output= that it was run with, or add a message that asks for another answer"
            ) from None

    async def _within_time_limit(self, journal: Journal) -> StopReason:
        try:
            async with asyncio.timeout(self.options.max_seconds) as deadline:
                return await self._settle_open_calls(journal) or await self._steps(journal)
        except TimeoutError:
            if not deadline.expired():
                raise
        for call in unanswered(history_of(self.run)):
            journal.record(_out_of_time(call))
        return "max_seconds"

    async def _settle_open_calls(self, journal: Journal) -> StopReason | None:
        """Run the open calls that are still wanted and close the others, before the model is asked."""
        run, calls = self.run, unanswered(self.run.messages)
        left = calls_left_behind(run.messages, self.decisions) if self.resuming or self.decisions else calls
        # What came of an interrupted call may yet be looked up.
        left = [call for call in left if not (self.resuming and has_started(call))]
        left_ids = {call.id for call in left}
        if calls := [call for call in calls if call.id not in left_ids]:
            tools = await self.sources.current()
            _check_tools(run, calls, self.decisions, tools)
        run.stop_reason, run.stop_detail = "running", ""
        for call in left:  # With a result, it is not run by a later resume either.
            journal.record(self.recent.left_open(call))
        if calls:
            track_calls(run.messages, calls, run.id)
            return await self._answer(journal, tools, calls, self.decisions)
        if self.resuming and self.options.max_steps and _ends_in_mid_reply(run, config_of(self.models.current)):
            self.run.messages.append(Message("user", _ANSWER_AGAIN if self.output else _GO_ON))
        return None

    async def _steps(self, journal: Journal) -> StopReason:
        """Ask the model and answer its calls. A model that cannot make a usable call or answer gets two corrections."""
        run = self.run
        asked = corrections = step = 0
        while (asked := asked + 1) <= self.options.max_steps:
            if self.options.max_total_tokens is not None and run.usage.total_tokens >= self.options.max_total_tokens:
                return "max_total_tokens"
            tools = await self.sources.current()
            history = history_of(run)
            if run.steps and _has_just_called(history):
                self._may_force = False  # A model that must always call could never answer.
            if step <= run.steps:  # A request that got no reply is made again in the same step.
                journal.announce(StepStarted(step := run.steps + 1))
            if self.options.prepare_history is not None:
                history = await prepared_history(history, self.options.prepare_history)
            try:
                reply = await self.models.ask(partial(self._ask, history, tools, journal.queue))
            except ProviderError as error:
                corrections += 1
                if not error._malformed_call or corrections > MOST_CORRECTIONS:
                    raise
                run.messages.append(Message("user", correction(error.message)))
                continue
            run.model = spec_of(self.models.current)
            await journal.add_reply(reply)
            calls, ending = reply.tool_calls, why_it_ends(reply)
            is_malformed = bool(reply._correction)
            all_void = bool(calls) and (self._tool_choice == "none" or all(call._is_void for call in calls))
            corrections = corrections + 1 if is_malformed or all_void else 0
            stop = await self._answer(journal, tools, calls, {}) if calls else None
            journal.announce(StepFinished(step, run.model, reply.usage.input_tokens, reply.usage.output_tokens))
            if ending and stop != "pending":
                run.output = reply.output if ending == "done" else None
                run.stop_detail = "" if ending == "done" else reply._report
                return ending
            if stop:
                return stop
            if corrections > MOST_CORRECTIONS and (all_void or not calls):
                if is_invalid_answer(reply):
                    run.stop_detail = reply._report
                    return "invalid_output"
                reason = reply.finish_reason
                return reason if reason in ("malformed_call", "length") else "no_answer"
            if is_malformed and not calls:
                run.messages.append(Message("user", reply._correction))
        return "max_steps"

    async def _ask(self, history: list[Entry], tools: Toolset, queue: EventQueue | None, model: Model) -> Reply:
        settings = self.settings
        if not self._may_force and self._tool_choice not in (None, "auto", "none"):
            settings = {**settings, "tool_choice": None}
        return await self.client.ask(model, history, tools, self.output, settings, queue, self.run.messages)

    async def _answer(
        self, journal: Journal, tools: Toolset, calls: list[ToolCall], decisions: Mapping[str, Decision]
    ) -> StopReason | None:
        """Answer the calls of the last turn, and say if the run must stop there."""
        runner = JournalledRunner(
            journal,
            self.tracing,
            self.recent,
            tools,
            self.options.context,
            decisions,
            self.max_concurrency,
            run_id=self.run.id,
        )
        if len(await runner.answer_all(calls)) < len(calls):
            return "pending"
        if self.options.max_repeats is not None:
            outcomes = next(_outcomes_by_turn(history_of(self.run)), set())
            self._repeats.update(outcomes)
            if any(self._repeats[outcome] >= self.options.max_repeats for outcome in outcomes):
                return "max_repeats"
        return None


def _has_just_called(history: list[Entry]) -> bool:
    """A call that `tool_choice` ruled out does not count, or the model could get round it by making one."""
    turn = last_turn(history)
    return turn is not None and not all(call._is_void for call in turn.tool_calls)


def _out_of_time(call: ToolCall) -> ToolResult:
    return failure(call, UNKNOWN_OUTCOME if has_started(call) else "the run's time was up, and this call was not run.")


def _outcomes_by_turn(messages: Sequence[Entry]) -> Iterator[set[int]]:
    """A hash of each call with its result, for the finished turns since the user last spoke, latest first.

    The whole content counts, since two screenshots have the same text.
    """
    results: dict[str, ToolResult] = {}
    for entry in reversed(messages):
        if isinstance(entry, ToolResult):
            results[entry.call_id] = entry
        elif entry.role == "user":
            return
        elif entry.tool_calls and all(call.id in results for call in entry.tool_calls):
            yield {
                hash((call.name, _in_any_order(call.arguments), results[call.id].content)) for call in entry.tool_calls
            }


def _in_any_order(arguments: Any) -> str:
    return compact(sorted(map(compact, arguments.items())) if isinstance(arguments, Mapping) else arguments)


def _check_tools(run: Run, calls: Sequence[ToolCall], decisions: Mapping[str, Decision], tools: Toolset) -> None:
    """Without its tool, a call that waited or was approved would be lost as a call to an unknown one."""
    waited = run.stop_reason == "pending"
    for call in calls:
        needs_tool = decisions[call.id].kind in ("approve", "edit") if call.id in decisions else waited
        if needs_tool and call.error is None and not has_started(call) and tools.get(call.name) is None:
            raise DefinitionError(
                f"call {call.id!r} is to {call.name!r}, which tools= lacks; pass it, or deny the call"
            )


def _check_turns(run: Run, model: ModelConfig) -> None:
    """A provider's own turn is opaque in a stored run, and only its codec can tell that it is whole."""
    for index, entry in enumerate(run.messages):
        if isinstance(entry, Message) and entry._turn and entry._turn.origin == model.origin:
            try:
                fits = len(model.profile.codec.read_turn(entry._turn.data).calls) == len(entry.tool_calls)
            except MISSHAPEN:
                fits = False
            if not fits:
                raise DefinitionError(
                    f"the stored run is damaged: at messages[{index}], the turn does not fit its calls; "
                    "restore it from a copy, or delete that turn field"
                )


def _ends_in_mid_reply(run: Run, model: ModelConfig) -> bool:
    """Several providers refuse a conversation that ends with the model's own words."""
    last = run.messages[-1] if run.messages else None
    if not isinstance(last, Message) or last.role != "assistant" or not (last.text.strip() or last.images):
        return False
    return not (last._turn and last._turn.paused and last._turn.origin == model.origin)
