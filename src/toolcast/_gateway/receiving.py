"""Read a response within the size limit: whole, or as the events of a stream."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from toolcast._limits import limits
from toolcast._providers.wire import Failure, Json
from toolcast._schema.problems import quote


async def read_body(response: httpx2.Response) -> Any:
    """The body's JSON, or its text where it is not JSON."""
    content = b"".join([chunk async for chunk in _within_limit(response)])
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")


def read_events(response: httpx2.Response, framing: str) -> AsyncIterator[Json]:
    if framing == "aws":
        from toolcast._gateway.access.aws_frames import events

        return events(_within_limit(response))
    return _server_sent(response) if framing == "sse" else _lines(response)


async def _within_limit(response: httpx2.Response, ending: bytes = b"") -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > limits.reply_bytes:
            cause = f"the reply is larger than {limits.reply_bytes:,} bytes (see toolcast.limits.reply_bytes)"
            raise Failure(cause, permanent=True)
        yield chunk
    yield ending


async def _server_sent(response: httpx2.Response) -> AsyncIterator[Json]:
    # Servers mislabel their streams, and leave the last event without its blank line.
    content = _within_limit(response, b"\n\n")
    labelled = httpx2.Response(
        200, headers={"content-type": "text/event-stream"}, content=content, request=response.request
    )
    async for event in httpx2.EventSource(labelled, max_event_size=None):
        if event.data and event.data != "[DONE]":
            data = _event(event.data)
            if event.event != "message":
                data.setdefault("type", event.event)
            yield data


async def _lines(response: httpx2.Response) -> AsyncIterator[Json]:
    """Not `aiter_lines`, which also splits at the Unicode separators that a JSON string may hold."""
    started: list[bytes] = []
    async for chunk in _within_limit(response, b"\n"):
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
