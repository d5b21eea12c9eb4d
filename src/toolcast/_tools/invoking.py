"""Run one handler: off the event loop if it blocks, under its timeout, and again if it may be retried."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import logging
import random
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from toolcast._errors import ToolError
from toolcast._schema.values import kind_of
from toolcast._tools.handlers import Arguments

if TYPE_CHECKING:
    from toolcast._tools.tool import Tool

_LONGEST_DELAY = 30.0

logger = logging.getLogger("toolcast")


class TimedOut(ToolError, TimeoutError):
    pass


def attempt(tool: Tool[..., Any], arguments: Arguments) -> Awaitable[Any]:
    seconds = tool._options.timeout
    return (
        call_anything(tool._handler, arguments, on_loop=tool._is_async) if seconds is None else _timed(tool, arguments)
    )


async def attempt_with_retries(tool: Tool[..., Any], bind: Callable[[], Arguments], arguments: Arguments) -> Any:
    """`bind` makes fresh arguments for a retry, since a handler may have changed the last ones."""
    options = tool._options
    for failed in range(options.retries):
        try:
            return await attempt(tool, arguments)
        except Exception as error:
            if not _is_worth_retrying(tool, error):
                raise
            logger.warning("Tool %s failed on attempt %d, and will be retried", tool.name, failed + 1, exc_info=error)
        await asyncio.sleep(min(options.retry_delay * 2 ** min(failed, 20), _LONGEST_DELAY) * random.uniform(0.75, 1))
        arguments = bind()
    return await attempt(tool, arguments)


def _is_worth_retrying(tool: Tool[..., Any], error: Exception) -> bool:
    if is_being_cancelled():  # The handler's clean-up failed, which must not undo the cancellation.
        return False
    if isinstance(error, TimedOut):
        return tool._is_async  # A thread is still at work, and a retry would run beside it.
    return not isinstance(error, ToolError)  # That is an answer for the model, not a failure.


def is_being_cancelled() -> bool:
    """Tells our own cancellation from a `CancelledError` that a handler merely let out."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def _timed(tool: Tool[..., Any], arguments: Arguments) -> Any:
    seconds = tool._options.timeout
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await call_anything(tool._handler, arguments, on_loop=tool._is_async)
    except TimeoutError:
        if not deadline.expired():
            raise
        raise TimedOut(
            f"{tool.name} timed out after {seconds:g} s. The work may still finish or have taken effect."
        ) from None


async def call_anything(fn: Callable[..., Any], arguments: Arguments, *, on_loop: bool) -> Any:
    """The value of a function of any kind. What an iterator yields is gathered into a list."""
    args, kwargs = arguments
    value = fn(*args, **kwargs) if on_loop else await _in_thread(fn, arguments)
    if type(value) is CoroutineType or inspect.isawaitable(value):
        value = await value
    if kind_of(value):  # Asking an abstract class takes longer than many a handler.
        return value
    if inspect.isasyncgen(value):
        return [item async for item in value]
    return await _in_thread(list, ((value,), {})) if isinstance(value, Iterator) else value


async def _in_thread(fn: Callable[..., Any], arguments: Arguments) -> Any:
    """A daemon thread of its own, since a handler that hangs in a shared pool would hold up others, and the exit."""
    outcome: Future[tuple[Any, BaseException | None]] = Future()

    def work() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            value = fn(*arguments[0], **arguments[1])
            outcome.set_result((list(value) if isinstance(value, Iterator) else value, None))
        except BaseException as error:  # A future cannot hold every exception, StopIteration for one.
            outcome.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="toolcast-handler", daemon=True).start()
    value, error = await asyncio.wrap_future(outcome)
    if error is not None:
        raise error
    return value
