"""The `_sync` twins: the same coroutines, driven on a loop of their own.

That loop lives in another thread, so a twin also works where the caller's loop is running, as in a
notebook. It outlives each call, so connections stay open between calls.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    import asyncio

P = ParamSpec("P")
R = TypeVar("R")

# A twin called from an async handler would wait on its own loop, so each such level has another.
# The level is in the context, which follows a call into the threads of its sync handlers.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_level = ContextVar("toolcast_sync_level", default=0)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loops.clear)


def blocking(method: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, R]:
    @functools.wraps(method, assigned=("__module__", "__doc__"))
    def twin(*args: P.args, **kwargs: P.kwargs) -> R:
        return wait_for(method(*args, **kwargs))

    twin.__name__ = f"{method.__name__}_sync"
    twin.__qualname__ = f"{method.__qualname__}_sync"
    return twin


def wait_for(coroutine: Coroutine[Any, Any, R]) -> R:
    import asyncio

    ended = threading.Event()
    level = _level.get()

    async def watched() -> R:
        _level.set(level + 1)
        try:
            return await coroutine
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _loop(level))
    try:
        return future.result()
    except BaseException:
        if future.cancel():  # The wait was interrupted, by Ctrl-C or by a signal's handler that exits.
            ended.wait(timeout=5)  # Handlers get to run their own clean-up.
        raise


def _loop(level: int) -> asyncio.AbstractEventLoop:
    import asyncio

    def serve(loop: asyncio.AbstractEventLoop) -> None:
        while True:
            try:
                loop.run_forever()
            except (KeyboardInterrupt, SystemExit):
                continue  # A task raised it, and the caller who waits on that task gets it.

    if level not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(level, loop) is loop:  # No lock, which a fork could copy while it is held.
            threading.Thread(target=serve, args=(loop,), name="toolcast-sync", daemon=True).start()
        else:
            loop.close()
    return _loops[level]
