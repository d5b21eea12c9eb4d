"""The public methods for talking to models."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ParamSpec, Self

from toolcast._blocking import blocking
from toolcast._errors import DefinitionError, install_command
from toolcast._gateway.model import Model
from toolcast._gateway.model_chain import ModelChain
from toolcast._gateway.settings import PrepareHistory, RunOptions
from toolcast._gateway.streams import ChatStream, EventQueue, RunStream, Stream, without_events
from toolcast._gateway.tracing import Tracing
from toolcast._messages.decision import Decision, Decisions, read_decisions
from toolcast._messages.history import (
    Messages,
    calls_left_behind,
    read_decided,
    read_history,
    track_calls,
    unanswered,
    with_system,
)
from toolcast._messages.message import Entry, Message, is_waiting
from toolcast._messages.reply import Reply
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._public import public
from toolcast._tools.sources import Tools, ToolSources

if TYPE_CHECKING:
    import httpx2
    from opentelemetry.trace import TracerProvider
    from typing_extensions import TypeForm, TypeVar

    from toolcast._gateway.client import ModelClient
    from toolcast._gateway.recent_calls import RecentCalls
    from toolcast._store.store import RunStore
    from toolcast._tools.output import Output

    T = TypeVar("T", default=Any)
else:  # Only a checker needs the default, and the import is slow.
    from typing import TypeVar

    T = TypeVar("T")

P = ParamSpec("P")
R = TypeVar("R")

# mypy reads `A | B` as a type only where the parameter is a plain TypeForm, and not a union with None.
_TEXT: Any = None


def _unstreamed(method: Callable[P, Stream[R]], name: str, returns: type) -> Callable[P, Coroutine[Any, Any, R]]:
    """The method that takes the same arguments as a streaming one, and only gives the outcome."""

    async def twin(*args: P.args, **kwargs: P.kwargs) -> R:
        return await without_events(method(*args, **kwargs))

    twin.__name__, twin.__qualname__, twin.__doc__ = name, f"Gateway.{name}", method.__doc__
    twin.__annotations__ = method.__annotations__ | {"return": returns.__name__}
    vars(twin)["__signature__"] = inspect.signature(method).replace(return_annotation=returns.__name__)
    return twin


@public()
class Gateway:
    """Talks to models and runs their calls. Safe to share between requests, tasks and threads.

    `stream_chat`, `stream_run` and `stream_resume` give the events of `complete_chat`, `run` and `resume`.
    Wherever a method takes `**settings`, they are those of `Model`, and override the model's own.
    """

    def __init__(
        self,
        *,
        store: RunStore | None = None,
        http_client: httpx2.AsyncClient | None = None,
        max_retries: int = 2,
        timeout: float | None = 600,
        max_concurrency: int = 16,
        trace: bool | TracerProvider | None = False,
        trace_content: bool = False,
    ) -> None:
        """`store` keeps each run as it goes. `trace` is an OpenTelemetry provider, or `True` for the global one."""
        if store is not None:
            from toolcast._store.store import RunStore

            if not isinstance(store, RunStore):
                raise DefinitionError(
                    f"store= takes a RunStore, not a {type(store).__name__}; use RunStore(path_or_url)"
                )
        self._store = store
        if max_retries < 0 or max_concurrency < 1:
            raise DefinitionError("max_retries must be 0 or more, and max_concurrency 1 or more")
        self._http_client = http_client
        self._max_retries = max_retries
        self._timeout = timeout
        self._max_concurrency = max_concurrency
        self._tracing = read_tracing(trace, trace_content)

    @cached_property
    def _client(self) -> ModelClient:
        from toolcast._gateway.client import ModelClient
        from toolcast._transport.connections import Connections

        return ModelClient(Connections(self._http_client, self._timeout), self._max_retries, self._tracing)

    @property
    def _recent(self) -> RecentCalls:
        from toolcast._gateway.recent_calls import RecentCalls

        # Unlike `cached_property`, this gives threads that come at once the same one.
        recent: RecentCalls = vars(self).get("_recent_calls") or vars(self).setdefault("_recent_calls", RecentCalls())
        return recent

    def stream_chat(
        self,
        *,
        model: Model | str | Sequence[Model | str],
        messages: Messages,
        tools: Tools = None,
        output: TypeForm[T] = _TEXT,
        system: str | None = None,
        **settings: Any,
    ) -> ChatStream[T]:
        """Ask the model for one reply. No tool is run."""
        models, history = ModelChain(model, settings), _first_history(system, read_history(messages))
        wanted = _read_output(output)

        async def work(queue: EventQueue | None) -> Reply:
            from toolcast._gateway.chat import chat

            known, toolset = self._recent.with_known_outcomes(history), await ToolSources(tools).current()
            return await chat(self._client, models, known, toolset, wanted, settings, queue)

        return ChatStream(work)

    async def get_tool_responses(
        self, *, messages: Messages, tools: Tools, context: Any = None, decisions: Decisions = None
    ) -> list[ToolResult]:
        """Run the unanswered calls of the last assistant turn, and give their results in call order."""
        from toolcast._gateway.claims import refuse_waiting_calls
        from toolcast._gateway.journal import Journal, JournalledRunner

        history, decided = read_decided(messages, decisions)
        if self._store is not None:
            refuse_waiting_calls(history)
        for call in calls_left_behind(history, decided):
            if is_waiting(call):
                decided |= read_decisions({call.id: self._recent.left_open(call)})
        journal, toolset = Journal(Run(messages=history), (), None), await ToolSources(tools).current()
        runner = JournalledRunner(
            journal, self._tracing, self._recent, toolset, context, decided, self._max_concurrency, run_id=None
        )
        return await runner.answer_all(unanswered(history))

    def stream_run(
        self,
        *,
        model: Model | str | Sequence[Model | str],
        messages: Messages,
        tools: Tools = None,
        output: TypeForm[T] = _TEXT,
        system: str | None = None,
        context: Any = None,
        decisions: Decisions = None,
        checkpoint: Callable[[Run], object] | None = None,
        prepare_history: PrepareHistory | None = None,
        max_steps: int = 20,
        max_total_tokens: int | None = None,
        max_seconds: float | None = None,
        max_repeats: int | None = 10,
        **settings: Any,
    ) -> RunStream[T]:
        """Ask the model and run its calls, until it answers, a call waits for a decision, or a limit is reached."""
        options = RunOptions(
            context, checkpoint, prepare_history, max_steps, max_total_tokens, max_seconds, max_repeats
        )
        history, decided = read_decided(messages, decisions)
        run = Run(messages=_first_history(system, history))
        return self._stream(
            run, lambda _: decided, model, tools, _read_output(output), options, settings, resuming=False
        )

    def stream_resume(
        self,
        run: Run | str,
        *,
        model: Model | str | Sequence[Model | str],
        tools: Tools = None,
        output: TypeForm[T] = _TEXT,
        context: Any = None,
        decisions: Decisions = None,
        checkpoint: Callable[[Run], object] | None = None,
        prepare_history: PrepareHistory | None = None,
        max_steps: int = 20,
        max_total_tokens: int | None = None,
        max_seconds: float | None = None,
        max_repeats: int | None = 10,
        **settings: Any,
    ) -> RunStream[T]:
        """Go on with a copy of a run, from its open calls. With a store, its id is enough."""
        options = RunOptions(
            context, checkpoint, prepare_history, max_steps, max_total_tokens, max_seconds, max_repeats
        )
        if not isinstance(run, Run) and not (isinstance(run, str) and self._store is not None):
            raise DefinitionError(
                f"resume takes a Run, not a {type(run).__name__}; read a stored one with Run.from_json, "
                "or give its id to a Gateway(store=)"
            )
        if "messages" in settings:
            raise DefinitionError("resume takes no messages=; to add a turn, append it to run.messages and resume that")
        if "system" in settings:
            raise DefinitionError("resume takes no system=; a run keeps its prompt, so start another with run.messages")
        copy = run if isinstance(run, str) else replace(run, messages=list(run.messages))

        def reopen(run: Run) -> Mapping[str, Decision]:
            run.messages, decided = read_decided(run.messages, decisions)
            track_calls(run.messages, unanswered(run.messages), run.id)
            return decided

        return self._stream(copy, reopen, model, tools, _read_output(output), options, settings, resuming=True)

    def _stream(
        self,
        given: Run | str,
        decide: Callable[[Run], Mapping[str, Decision]],
        model: Model | str | Sequence[Model | str],
        tools: Tools,
        output: Output | None,
        options: RunOptions,
        settings: Mapping[str, Any],
        *,
        resuming: bool,
    ) -> RunStream:
        """The path of every run. All that can be checked is checked before it is claimed or an open call runs."""
        from toolcast._gateway.claims import claimed
        from toolcast._gateway.loop import Loop

        models, sources = ModelChain(model, settings), ToolSources(tools)
        options.check(resuming=resuming)

        def loop_for(run: Run) -> Loop:
            decided = decide(run)
            run.messages = self._recent.with_known_outcomes(run.messages, skip=unanswered(run.messages))
            return Loop(
                run=run,
                client=self._client,
                tracing=self._tracing,
                recent=self._recent,
                max_concurrency=self._max_concurrency,
                models=models,
                sources=sources,
                output=output,
                settings=settings,
                resuming=resuming,
                decisions=decided,
                options=options,
            )

        # Decisions apply to a stored run as it is once it has been claimed, and not to the caller's copy.
        loop = None if isinstance(given, str) or (resuming and self._store is not None) else loop_for(given)

        async def work(found: Callable[[Run], None], queue: EventQueue | None) -> Run:
            async with claimed(self._store, given, resuming=resuming) as (run, save):
                ready = loop or loop_for(run)
                found(run)
                return await ready.go(queue, save)

        return RunStream(work, loop.run if loop else None)

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.connections.close()

    complete_chat = _unstreamed(stream_chat, "complete_chat", Reply)
    run = _unstreamed(stream_run, "run", Run)
    resume = _unstreamed(stream_resume, "resume", Run)
    complete_chat_sync = blocking(complete_chat)
    get_tool_responses_sync = blocking(get_tool_responses)
    run_sync = blocking(run)
    resume_sync = blocking(resume)
    close_sync = blocking(close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_sync()


def read_tracing(provider: bool | TracerProvider | None, with_content: bool) -> Tracing:
    if not provider:
        if with_content:
            raise DefinitionError("trace_content=True puts content on spans, and there are none; pass trace= too")
        return Tracing()
    try:
        from toolcast._gateway.spans import Spans
    except ModuleNotFoundError:
        raise DefinitionError(f"trace= needs the `otel` extra; run {install_command('otel')}") from None
    return Spans(None if isinstance(provider, bool) else provider, with_content=with_content)


def _read_output(given: Any) -> Output | None:
    from toolcast._tools.output import Output

    return Output.of(given)


def _first_history(system: str | None, history: list[Entry]) -> list[Entry]:
    history = with_system(history, system)
    if all(
        isinstance(entry, Message) and not (entry.text.strip() or entry.images or entry.documents or entry.tool_calls)
        for entry in history
    ):
        raise DefinitionError("messages= is empty or blank, so there is nothing to ask; give it text or an image")
    return history
