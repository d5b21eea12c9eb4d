import asyncio
import socket

import pytest


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """These tests are about where requests go, so a fault must not send one to a real host."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a request was meant for {host}"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait before a retry, which is noted and not waited for."""
    noted, sleep = [], asyncio.sleep

    async def note(seconds):
        noted.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return noted
