"""The HTTP clients of a gateway. A client belongs to one event loop, so there is one for each."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator
from pkgutil import resolve_name

import httpx2

from toolcast._errors import DefinitionError

_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)

_Held = tuple[httpx2.AsyncClient, AsyncGenerator[None, None]]


class Connections:
    def __init__(self, given: httpx2.AsyncClient | None, timeout: float | None) -> None:
        if not isinstance(given, httpx2.AsyncClient | None):
            kind = f"{type(given).__module__}.{type(given).__name__}"
            raise DefinitionError(f"http_client takes an httpx2.AsyncClient, also for the _sync methods, not a {kind}")
        self._given = given
        self._timeout = httpx2.Timeout(timeout, connect=min(timeout or 10, 10), pool=None)
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str | None], _Held] = {}
        self._lock = threading.Lock()

    async def client(self, transport: str | None) -> httpx2.AsyncClient:
        """`transport` names the factory of an in-process one, as `module:function`."""
        if self._given is not None and transport is None:
            return self._given
        key = (asyncio.get_running_loop(), transport)
        if held := self._clients.get(key):
            return held[0]
        client = httpx2.AsyncClient(
            transport=resolve_name(transport)() if transport else None,
            timeout=self._timeout,
            limits=_LIMITS,
            trust_env=transport is None,
        )
        closer = _closed_with_its_loop(client)
        await anext(closer)
        with self._lock:
            still_open = {key: held for key, held in self._clients.items() if not key[0].is_closed()}
            self._clients = still_open | {key: (client, closer)}
        return client

    async def close(self) -> None:
        """Closes the clients made here. A client that was given stays its owner's to close."""
        with self._lock:
            clients, self._clients = self._clients, {}
        for (loop, _), (_, closer) in clients.items():
            if loop is asyncio.get_running_loop():
                await closer.aclose()
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(_close(closer), loop)


async def _closed_with_its_loop(client: httpx2.AsyncClient) -> AsyncGenerator[None, None]:
    """`asyncio.run` closes the open generators before it ends, which is the last chance to close a socket."""
    try:
        yield
    finally:
        await client.aclose()


async def _close(closer: AsyncGenerator[None, None]) -> None:
    await closer.aclose()
