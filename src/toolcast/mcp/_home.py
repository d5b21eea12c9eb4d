"""The loop on which every connection lives.

It has a thread of its own, so one connection serves any loop, thread or `_sync` twin, and can be closed at exit.
"""

from __future__ import annotations

from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from toolcast._blocking import _loop

R = TypeVar("R")

_LEVEL = -1  # No `_sync` twin runs there, so no handler can block it.


def send_home(coroutine: Coroutine[Any, Any, R]) -> Future[R]:
    import asyncio

    return asyncio.run_coroutine_threadsafe(coroutine, _loop(_LEVEL))


async def at_home(coroutine: Coroutine[Any, Any, R]) -> R:
    import asyncio

    return await asyncio.wrap_future(send_home(coroutine))
