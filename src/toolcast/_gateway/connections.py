"""The HTTP clients of a gateway. A client belongs to one event loop, so there is one for each."""

from __future__ import annotations

import asyncio
import threading
from pkgutil import resolve_name

import httpx2


class Connections:
    def __init__(self, given: httpx2.AsyncClient | None, timeout: float | None) -> None:
        self._given = given
        self._timeout = httpx2.Timeout(timeout, connect=min(timeout or 10, 10), pool=None)
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str | None], httpx2.AsyncClient] = {}
        self._lock = threading.Lock()

    def client(self, transport: str | None) -> httpx2.AsyncClient:
        """`transport` names the factory of an in-process one, as `module:function`."""
        if self._given is not None and transport is None:
            return self._given
        key = (asyncio.get_running_loop(), transport)
        with self._lock:
            if key not in self._clients:
                self._clients = {key: client for key, client in self._clients.items() if not key[0].is_closed()}
                self._clients[key] = httpx2.AsyncClient(
                    transport=resolve_name(transport)() if transport else None,
                    timeout=self._timeout,
                    trust_env=transport is None,
                )
            return self._clients[key]

    async def close(self) -> None:
        """Closes the clients made here. A client that was given stays its owner's to close."""
        with self._lock:
            clients, self._clients = self._clients, {}
        for (loop, _), client in clients.items():
            if loop is asyncio.get_running_loop():
                await client.aclose()
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(client.aclose(), loop)
