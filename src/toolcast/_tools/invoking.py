"""Run one handler: off the event loop if it blocks, under its timeout, and again if it may be retried."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextvars import ContextVar
from functools import partial
from types import CoroutineType, MethodType
from typing import Any

from toolcast._errors import ToolError
from toolcast._public import shown_as_base
from toolcast._schema.values import clone, kind_of
from toolcast._threads import HandlerThread, count_abandoned, stop_watching, watch_for_ctrl_c
from toolcast._tools.handlers import Arguments
from toolcast._tools.tool import Tool

_LONGEST_DELAY = 30.0
_MOST_ABANDONED = 32

logger = logging.getLogger("toolcast")

# Tasks that put off their cancellation to record a result, and must start nothing more.
_interrupted: set[asyncio.Task[Any]] = set()
_in_async_handler = ContextVar("toolcast_in_async_handler", default=False)


@shown_as_base
class TimedOut(ToolError, TimeoutError):
    pass


@shown_as_base
class NotStarted(ToolError):
    pass


def attempt(tool: Tool[..., Any], arguments: Arguments) -> Awaitable[Any]:
    if tool.options.timeout is None:
        return call_anything(tool.handler, arguments, on_loop=tool.is_async, tool=tool)
    return _timed(tool, arguments)


async def attempt_with_retries(
    tool: Tool[..., Any], bind: Callable[[Any], Arguments], value: Any, arguments: Arguments
) -> Any:
    """A retry gets fresh arguments, bound from `value`, since a handler may have changed the last ones."""
    options = tool.options
    failures: list[Exception] = []
    while True:
        try:
            return await attempt(tool, arguments)
        except Exception as error:
            if failures and isinstance(error, NotStarted):  # An earlier attempt did run.
                raise failures[-1] from None
            if len(failures) == options.retries or not _is_worth_retrying(tool, error):
                raise
            failures.append(error)
            logger.warning(
                "Tool %s failed on attempt %d, and will be retried", tool.name, len(failures), exc_info=error
            )
        from toolcast._transport.retries import backoff  # Late, since it loads more than a local call needs.

        await asyncio.sleep(backoff(len(failures) - 1, options.retry_delay, _LONGEST_DELAY))
        arguments = bind(clone(value))


def _is_worth_retrying(tool: Tool[..., Any], error: Exception) -> bool:
    if is_being_cancelled():  # The handler's clean-up failed, which must not undo the cancellation.
        return False
    if isinstance(error, TimedOut):
        return tool.is_async  # A thread is still at work, and a retry would run beside it.
    return not isinstance(error, ToolError)  # That is an answer for the model, not a failure.


def is_being_cancelled() -> bool:
    """Tells our own cancellation from a `CancelledError` that a handler merely let out."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def _timed(tool: Tool[..., Any], arguments: Arguments) -> Any:
    seconds = tool.options.timeout
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await call_anything(tool.handler, arguments, on_loop=tool.is_async, tool=tool)
    except TimeoutError:
        if not deadline.expired():
            raise
        raise TimedOut(
            f"{tool.name} timed out after {seconds:g} s. The work may still finish or have taken effect."
        ) from None


async def call_anything(
    fn: Callable[..., Any], arguments: Arguments, *, on_loop: bool, tool: Tool[..., Any] | None = None
) -> Any:
    """The value of a function of any kind. What an iterator yields is gathered into a list.

    With `tool`, a thread counts towards that tool's bound, and Ctrl-C waits for it.
    """
    args, kwargs = arguments
    if _interrupted and asyncio.current_task() in _interrupted:
        raise asyncio.CancelledError
    if on_loop:
        value = fn(*args, **kwargs)
    else:
        value = await _outcome_of(_start(fn, arguments, tool, untouched=True))
    if type(value) is CoroutineType or (not kind_of(value) and inspect.isawaitable(value)):
        outer = _in_async_handler.get()
        _in_async_handler.set(True)
        try:
            value = await value
        finally:
            _in_async_handler.set(outer)
    if kind_of(value):  # Asking an abstract class takes longer than many a handler.
        return value
    if inspect.isasyncgen(value):
        return [item async for item in value]
    if isinstance(value, Iterator):
        return await _outcome_of(_start(list, ((value,), {}), tool, untouched=False))
    return value


def _start(fn: Callable[..., Any], arguments: Arguments, tool: Tool[..., Any] | None, untouched: bool) -> HandlerThread:
    """`untouched` says that none of the call has run yet."""

    def work() -> Any:
        value = fn(*arguments[0], **arguments[1])
        return list(value) if not kind_of(value) and isinstance(value, Iterator) else value

    if tool is None:
        thread = HandlerThread()
        thread.start(work)
        return thread
    thread = HandlerThread(_identity(tool), tool.name, tool.options.timeout)
    if (stuck := count_abandoned(thread.owner)) >= _MOST_ABANDONED:
        cause = f"{stuck} earlier calls to it timed out or were cancelled, and are still running"
    else:
        try:
            thread.start(work)
            return thread
        except RuntimeError:
            cause = "the system could not start another thread"
    logger.warning("Tool %s got no thread: %s", tool.name, cause)
    if untouched:
        raise NotStarted(f"{tool.name} was not run, because {cause}. Try again later.")
    raise ToolError(f"{tool.name} ran, but its result could not be read, because {cause}.")


def _identity(tool: Tool[..., Any]) -> Hashable:
    """The same for a tool's renamed copies, and for each tool that is made anew from one function.

    The description tells apart tools that share one dispatching handler. A handler itself need not be hashable.
    """
    handler = tool.handler
    parts = (handler.__func__, handler.__self__) if isinstance(handler, MethodType) else (handler,)
    return *map(id, parts), tool.description


async def _outcome_of(thread: HandlerThread) -> Any:
    loop = asyncio.get_running_loop()
    # Changing a signal's handler costs more than a quick call does.
    watching = loop.call_later(0.001, watch_for_ctrl_c, thread)
    try:
        await _next_release(thread, loop)
        while thread.outcome is None:  # An interrupt gave up on it, but nobody has cancelled this call.
            await _next_release(thread, loop)
    except asyncio.CancelledError:
        thread.abandon()
        # After Ctrl-C the result is still wanted, but an async handler that made this call must stop here.
        if not thread.is_finishing or _in_async_handler.get():
            raise
        released = _next_release(thread, loop)
        if not thread.is_released:
            await asyncio.wait([released], timeout=thread.seconds_left)
        if thread.outcome is None:
            raise
        if task := asyncio.current_task():
            _interrupted.add(task)
            task.add_done_callback(_interrupted.discard)
    finally:
        watching.cancel()
        stop_watching(thread)
    value, error = thread.outcome
    if error is not None:
        raise error
    return value


def _next_release(thread: HandlerThread, loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
    released: asyncio.Future[None] = loop.create_future()

    def wake() -> None:
        if not released.done():
            released.set_result(None)

    thread.on_release = partial(loop.call_soon_threadsafe, wake)
    if thread.outcome is not None:  # It may have ended too soon to see that.
        loop.call_soon(wake)
    return released
