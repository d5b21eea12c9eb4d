"""Read a response within the size limit: whole, or as the events of a stream."""

from __future__ import annotations

import json
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import httpx2

from toolcast._limits import limits
from toolcast._providers.wire import Failure, Json
from toolcast._schema.problems import quote


class Body:
    """The bytes of a response, to be read once and then closed."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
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
            return content.decode(errors="replace")

    def events(self, framing: str) -> AsyncGenerator[Json, None]:
        if framing == "aws":
            from toolcast._gateway.access.aws_frames import events

            return events(self)
        return self._server_sent() if framing == "sse" else self._lines()

    async def _ending_with(self, ending: bytes) -> AsyncGenerator[bytes, None]:
        """Servers leave their last event without its line ends."""
        async for chunk in self:
            yield chunk
        yield ending

    async def _server_sent(self) -> AsyncGenerator[Json, None]:
        headers, content = {"content-type": "text/event-stream"}, self._ending_with(b"\n\n")
        labelled = httpx2.Response(200, headers=headers, content=content, request=self._response.request)
        done = False
        try:
            async for event in httpx2.EventSource(labelled, max_event_size=None):
                if event.data.strip() == "[DONE]":
                    done = True  # Reading on to the end keeps the connection for the next request.
                elif event.data.strip() and event.event != "ping":
                    data = _event(event.data)
                    if event.event != "message":
                        data.setdefault("type", event.event)
                    yield data
        except httpx2.TransportError:
            if not done:
                raise

    async def _lines(self) -> AsyncGenerator[Json, None]:
        """Not `aiter_lines`, which also splits at the Unicode separators that a JSON string may hold."""
        started: list[bytes] = []
        async with aclosing(self._ending_with(b"\n")) as chunks:
            async for chunk in chunks:
                *ended, rest = chunk.split(b"\n")
                for end in ended:
                    line = b"".join([*started, end])
                    started.clear()
                    if line.strip():
                        yield _event(line.decode(errors="replace"))
                started.append(rest)


def _event(text: str) -> Json:
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise Failure(f"the stream ended early or is broken, so none of its calls is run; it sent {quote(text)}")
    return event
