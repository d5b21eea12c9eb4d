"""The one way in which a request leaves: to one host, with a bounded answer, and again only where that is safe."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import httpx2

from toolcast._errors import ToolError
from toolcast._gateway.access.secrets import Secrets
from toolcast._gateway.connections import Connections
from toolcast._gateway.retrying import hinted_delay
from toolcast._limits import limits

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "QUERY"})

_TURNED_AWAY = frozenset({429, 503})
_PASSING = _TURNED_AWAY | {408, 500, 502, 504}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_MOST_REDIRECTS = 10
_LONGEST_HINT = 20.0
_LONGEST_DELAY = 300.0

_connections = Connections(None, timeout=None)


@dataclass(frozen=True)
class Retry:
    """`turned_away_writes` lets a write be repeated after a failure which shows that it had no effect."""

    retries: int = 2
    delay: float = 0.5
    factor: float = 2
    turned_away_writes: bool = False

    def wait(self, failed: int) -> float:
        return min(self.delay * min(self.factor, 1000) ** min(failed, 50), _LONGEST_DELAY)

    def covers(self, method: str, *, had_no_effect: bool) -> bool:
        return method in SAFE_METHODS or (self.turned_away_writes and had_no_effect)


class Answer(NamedTuple):
    response: httpx2.Response
    content: bytes


async def send(request: httpx2.Request, secrets: Secrets, retry: Retry, limit: str = "reply_bytes") -> Answer:
    """An answer of any status, or `ToolError`. `limit` names the field of `limits` that bounds it."""
    with secrets.kept_from_logs():
        for _ in range(_MOST_REDIRECTS + 1):
            answer = await _persist(request, secrets, retry, limit)
            if (onward := answer.response.next_request) is None:
                return answer
            if objection := _objection(request, answer.response.status_code, onward):
                moved = f"HTTP {answer.response.status_code}: the redirect to {shown(onward.url)}"
                raise ToolError(secrets.struck_from(f"{moved} {objection}, and was not followed."))
            # The client is shared, and its jar holds what the server gave to other callers.
            onward.headers.pop("cookie", None)
            if "cookie" in request.headers:
                onward.headers["cookie"] = request.headers["cookie"]
            request = onward
    raise ToolError(f"The server redirected the request more than {_MOST_REDIRECTS} times.")


def shown(url: httpx2.URL) -> str:
    """Without the parts in which keys travel."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


def _objection(request: httpx2.Request, status: int, onward: httpx2.Request) -> str | None:
    if not _stays_home(request.url, onward.url):
        return "leads to another host"
    # A 302 may also point to the outcome of a write, but not if it only corrects the address.
    corrects = onward.url != request.url and onward.url.path.rstrip("/") == request.url.path.rstrip("/")
    has_moved = status == 301 or (status == 302 and corrects and onward.url.query == request.url.query)
    if has_moved and onward.method != request.method:
        return f"would turn this {request.method} into a GET that only seems to succeed"
    return None


def _stays_home(here: httpx2.URL, there: httpx2.URL) -> bool:
    upgraded = (here.scheme, there.scheme, here.port, there.port) == ("http", "https", None, None)
    return here.host == there.host and (upgraded or (here.scheme, here.port) == (there.scheme, there.port))


async def _persist(request: httpx2.Request, secrets: Secrets, retry: Retry, limit: str) -> Answer:
    for failed in count():
        wait, may_retry = retry.wait(failed), failed < retry.retries
        try:
            answer = await _exchange(request, limit)
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            never_sent = isinstance(error, _NEVER_SENT)
            may_retry = may_retry and isinstance(error, httpx2.TransportError)
            if not may_retry or not retry.covers(request.method, had_no_effect=never_sent):
                cause = f"{type(error).__name__}: {error}".removesuffix(": ")
                doubt = "" if never_sent or request.method in SAFE_METHODS else " It may have taken effect."
                message = f"The request to {request.url.netloc.decode()} failed ({cause}).{doubt}"
                raise ToolError(secrets.struck_from(message)) from None
        else:
            status, hint = answer.response.status_code, hinted_delay(answer.response.headers) or 0
            may_retry = may_retry and status in _PASSING and hint <= _LONGEST_HINT
            if not may_retry or not retry.covers(request.method, had_no_effect=status in _TURNED_AWAY):
                return answer
            wait = max(wait, hint)
        await asyncio.sleep(wait)
    raise AssertionError("count() has no end")


async def _exchange(request: httpx2.Request, limit: str) -> Answer:
    most = getattr(limits, limit)
    async with _connections.client(None) as client:
        response = await client.send(request, stream=True)
        client.cookies.clear()
        try:
            content = bytearray()
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > most:
                    raise ToolError(
                        f"HTTP {response.status_code}: the response is larger than {most:,} bytes "
                        f"(see toolcast.limits.{limit}); ask for less."
                    )
            return Answer(response, bytes(content))
        finally:
            await response.aclose()
