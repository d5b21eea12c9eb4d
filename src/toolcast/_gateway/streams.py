"""Hand a reply's or a run's events to the caller as they happen."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from toolcast._blocking import wait_for
from toolcast._errors import DefinitionError
from toolcast._gateway.partial_output import PartialOutput
from toolcast._messages.events import (
    ArgumentsDelta,
    CallStarted,
    OutputDelta,
    ReasoningDelta,
    StepFinished,
    StepStarted,
    TextDelta,
    ToolProgress,
)
from toolcast._messages.message import ToolCall
from toolcast._messages.reply import OutputT, Reply
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._public import public

if TYPE_CHECKING:
    import asyncio  # Slow to import, so it waits until a stream is made.

Event = (
    TextDelta
    | ReasoningDelta
    | CallStarted
    | ArgumentsDelta
    | OutputDelta
    | ToolCall
    | ToolProgress
    | ToolResult
    | StepStarted
    | StepFinished
)
T = TypeVar("T", covariant=True)

_MOST_WAITING = 512


class EventQueue:
    """The events between the task that makes them and the caller who takes them."""

    def __init__(self) -> None:
        import asyncio

        self.events: deque[Event] = deque()
        self.answers: deque[PartialOutput] = deque()
        """One for each `OutputDelta` in `events` that `is_first`."""
        self.arrived = asyncio.Event()
        self.wanted = asyncio.Event()

    def put(self, event: Event) -> None:
        if not self.events:  # The caller waits only when there are none.
            self.arrived.set()
        self.events.append(event)

    def put_progress(self, event: ToolProgress) -> None:
        """A handler cannot be made to wait, so a caller who has fallen behind gets only a call's latest report."""
        last = self.events[-1] if len(self.events) >= _MOST_WAITING else None
        if isinstance(last, ToolProgress) and last.call_id == event.call_id:
            self.events[-1] = event
        else:
            self.put(event)

    async def room(self) -> None:
        """Wait if the caller has fallen behind."""
        if len(self.events) >= _MOST_WAITING:
            await self.taken()

    async def taken(self) -> None:
        """Wait until the caller has dealt with every event so far, and asks for another."""
        self.wanted.clear()
        self.arrived.set()
        await self.wanted.wait()


class Stream(Generic[T]):
    """Entering it starts the work in a task, and leaving early cancels that task."""

    def __init__(self, work: Callable[[EventQueue | None], Coroutine[Any, Any, T]]) -> None:
        self._work = work
        self._queue = EventQueue()
        self._task: asyncio.Task[T] | None = None
        self._answer: PartialOutput | None = None
        self._is_in_answer = False

    @property
    def partial_output(self) -> Any:
        """The typed answer up to the last `OutputDelta`, as JSON values in your shapes, not validated. None before."""
        has_ended = self._task is not None and self._task.done() and not self._queue.events
        return self._answer.value(is_whole=has_ended or not self._is_in_answer) if self._answer else None

    def _take(self) -> Event:
        event = self._queue.events.popleft()
        if type(event) is OutputDelta:
            if event.is_first or self._answer is None:
                self._answer = self._queue.answers.popleft()
            self._answer.add(event.text)
            self._is_in_answer = True
        elif type(event) is StepFinished:
            self._is_in_answer = False
        return event

    async def __aenter__(self) -> Self:
        import asyncio

        if self._task is not None:
            raise DefinitionError("a stream can be entered only once")
        self._task = asyncio.create_task(self._work(self._queue))
        self._task.add_done_callback(lambda _: self._queue.arrived.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        assert self._task is not None
        self._task.cancel()
        await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.exception()  # The caller has either seen it or left before it.

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._queue.events and not await self._more():
            raise StopAsyncIteration
        return self._take()

    def __enter__(self) -> Self:
        return wait_for(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        wait_for(self.__aexit__())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if not self._queue.events and not wait_for(self._more()):
            raise StopIteration
        return self._take()

    async def _more(self) -> bool:
        """Wait for another event. False at the end of the work, whose error is raised here."""
        import asyncio

        queue = self._queue
        if self._task is None:
            raise DefinitionError(
                "enter the stream before iterating it: `async with gateway.stream_chat(...) as stream`"
            )
        if self._task.get_loop() is not asyncio.get_running_loop():  # It would wait for ever.
            raise DefinitionError("iterate a stream where it was entered: `async for` in `async with`, `for` in `with`")
        while not queue.events:
            if self._task.done():
                if not self._task.cancelled():
                    self._task.result()
                return False
            queue.arrived.clear()
            queue.wanted.set()
            await queue.arrived.wait()
        return True


def without_events(stream: Stream[T]) -> Coroutine[Any, Any, T]:
    """The stream's work, with no reply streamed."""
    return stream._work(None)


@public()
class ChatStream(Stream[Reply[OutputT]]):
    """The events of one reply, for `async with` and `async for`, or `with` and `for`."""

    @property
    def reply(self) -> Reply[OutputT]:
        if self._task is None or not self._task.done() or self._task.cancelled():
            raise DefinitionError("the reply is there only once the stream has been iterated to its end")
        return self._task.result()


@public()
class RunStream(Stream[Run[OutputT]]):
    """The events of a run, for `async with` and `async for`, or `with` and `for`."""

    def __init__(self, work: Callable[..., Coroutine[Any, Any, Run[OutputT]]], run: Run | None) -> None:
        """Where the run is yet to be read from a store, `work` gives it to its first argument."""
        super().__init__(partial(work, self._found))
        self._run = run

    def _found(self, run: Run) -> None:
        self._run = run
        self._queue.arrived.set()

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        assert self._task is not None
        if self._run is None:  # One that cannot be claimed is refused here, before a service has begun its response.
            try:
                await self._queue.arrived.wait()
            except BaseException:
                await self.__aexit__()
                raise
        if self._run is None:
            self._task.result()
        return self

    @property
    def run(self) -> Run[OutputT]:
        """The run so far. After leaving early, it can be resumed."""
        if self._run is None:
            raise DefinitionError("a stored run is read when its stream is entered; use stream.run after that")
        return self._run
