"""From the chunks of a stream to its events.

A long call comes as tens of thousands of events, so they are handed on a chunk's worth at a time.
httpx2's `EventSource` takes over twice as long, and refuses a stream whose content type is mislabelled.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

import pydantic_core

from toolcast._providers.wire import Failure, Json
from toolcast._schema.problems import quote


class Framing(ABC):
    is_complete = False
    """The stream has said that nothing follows."""

    @abstractmethod
    def feed(self, chunk: bytes) -> Iterator[Json]:
        """The events that this chunk completes. Raises `Failure`."""

    def end(self) -> Iterator[Json]:
        return iter(())


class JsonLines(Framing):
    def __init__(self) -> None:
        self._started: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[Json]:
        return map(_event, filter(bytes.strip, self._lines(chunk)))

    def end(self) -> Iterator[Json]:
        """Servers leave their last event without its line ends."""
        return self.feed(b"\r\r")

    def _lines(self, chunk: bytes) -> list[bytes]:
        """As bytes, since text also splits at the Unicode separators that a JSON string may hold."""
        follows_return, self._after_return = self._after_return, chunk.endswith(b"\r")
        chunk = chunk.removeprefix(b"\n") if follows_return else chunk
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines:
            lines[0] = b"".join([*self._started, lines[0]])
            self._started.clear()
        self._started.append(rest)
        return lines


class ServerSentEvents(JsonLines):
    def __init__(self) -> None:
        super().__init__()
        self._name = b""
        self._data: list[bytes] = []
        self._bare: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Json]:
        data = self._data
        for line in () if self.is_complete else self._lines(chunk):
            if line:
                field, _, value = line.partition(b":")
                if field == b"data":
                    data.append(value)
                elif field == b"event":
                    self._name = value.strip()
                elif self._bare or line.startswith(b"{"):
                    self._bare.append(line)
                continue
            text, name, self._name = b"\n".join(data).strip(), self._name, b""
            data.clear()
            if text == b"[DONE]":
                self.is_complete = True
                return
            if text and name != b"ping":
                event = _event(text)
                if name and name != b"message":
                    event.setdefault("type", name.decode(errors="replace"))
                yield event

    def end(self) -> Iterator[Json]:
        """Gemini breaks off a stream with its error as bare JSON, outside any event."""
        yield from super().end()
        if self._bare:
            with suppress(Failure):
                yield _event(b"\n".join(self._bare))


def _event(content: bytes) -> Json:
    try:
        event = pydantic_core.from_json(content)
    except ValueError:
        try:  # Only the slower parser takes half of a surrogate pair, or deep nesting.
            event = json.loads(content.decode(errors="replace"))
        except (ValueError, RecursionError):
            event = None
    if not isinstance(event, dict):
        sent = quote(content.decode(errors="replace"))
        raise Failure(f"the stream ended early or is broken, so none of its calls is run; it sent {sent}")
    return event
