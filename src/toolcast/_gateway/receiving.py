"""Read a response within the size limit: whole, or as the events of a stream."""

from __future__ import annotations

import asyncio
import html
import json
import re
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import httpx2

from toolcast._gateway.framing import Framing
from toolcast._limits import limits
from toolcast._providers.codec import Assembler
from toolcast._providers.wire import Failure, Json

_FRAMINGS = {"sse": "framing:ServerSentEvents", "lines": "framing:JsonLines", "aws": "access.aws_frames:AwsFrames"}
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^>]*>?", re.DOTALL | re.IGNORECASE)
_MOST_OF_PAGE = 1_000_000
_SECONDS_TO_CLOSE = 1


class Body:
    """The bytes of a response, to be read once and then closed."""

    def __init__(self, response: httpx2.Response) -> None:
        self._source = response.aiter_bytes()
        self._ahead = b""
        self._size = 0
        self._check_size(int(length) if (length := response.headers.get("content-length", "")).isdecimal() else 0)

    def __aiter__(self) -> Body:
        return self

    async def __anext__(self) -> bytes:
        if chunk := self._ahead:
            self._ahead = b""
            return chunk
        chunk = await anext(self._source)
        self._size += len(chunk)
        self._check_size(self._size)
        return chunk

    async def aclose(self) -> None:
        await self._source.aclose()

    @staticmethod
    def _check_size(size: int) -> None:
        if size > limits.reply_bytes:
            cause = f"the reply is larger than {limits.reply_bytes:,} bytes (see toolcast.limits.reply_bytes)"
            raise Failure(cause, permanent=True)

    async def is_stream(self, framing: str) -> bool:
        """A server that cannot stream sends one document. Servers mislabel both, so the first byte decides."""
        start = b""
        async for chunk in self:
            start = (start + chunk).removeprefix(BOM_UTF8).lstrip()
            if not BOM_UTF8.startswith(start):
                break
        self._ahead = start
        return not start.startswith(b"<" if framing == "lines" else (b"<", b"{", b"["))

    async def whole(self) -> Any:
        """The JSON, or the text where it is not JSON."""
        content = b"".join([chunk async for chunk in self])
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            return _page_text(content.decode("utf-8-sig", "replace"))

    async def events(self, kind: str, assembler: Assembler) -> AsyncGenerator[Iterator[Json], None]:
        """Those of each chunk together, for the caller to feed to the `assembler`."""
        framing: Framing = resolve_name(f"toolcast._gateway.{_FRAMINGS[kind]}")()
        async for chunk in self:
            yield framing.feed(chunk)
            if framing.is_complete or assembler.is_complete:
                yield framing.feed(await self._rest())
                return
        yield framing.end()

    async def _rest(self) -> bytes:
        """Reading to the very end keeps the connection for reuse, but a proxy may drop it or hold it open."""
        rest = bytearray()
        with suppress(httpx2.TransportError, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_CLOSE):
                async for chunk in self:
                    rest += chunk
        return bytes(rest)


def _page_text(text: str) -> str:
    """What a proxy's or a login's HTML page says, without its markup."""
    if not text.lstrip().startswith("<"):
        return text
    words = html.unescape(_MARKUP.sub(" ", text[:_MOST_OF_PAGE])).split()
    return f"a web page: {' '.join(words)[:300]}" if words else ""
