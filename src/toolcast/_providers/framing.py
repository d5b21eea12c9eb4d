"""From the bytes of a stream to its events, and back.

A long call comes as tens of thousands of events, so they are handed on a chunk's worth at a time.
httpx2's `EventSource` takes over twice as long, and refuses a stream whose content type is mislabelled.
"""

from __future__ import annotations

import struct
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import jiter
import pydantic_core

from toolcast._errors import missing_extra
from toolcast._providers.wire import DONE, OBJECT_ARGUMENTS, Failure, Json
from toolcast._schema.errors import quote
from toolcast._schema.json_text import dumps, holds_exact_float, loads
from toolcast._text import decode

_KEEP_ALIVES = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")
_PRELUDE_BYTES = 12
_STRING_HEADER = 7


class Framing(ABC):
    content_type: ClassVar[str]
    is_complete = False
    """The stream has said that nothing follows."""
    object_arguments = OBJECT_ARGUMENTS
    """Finds the events whose digits and repeated keys must be kept. That doubles the time, and most hold only text."""

    @abstractmethod
    def feed(self, chunk: bytes) -> Iterator[Json]:
        """The events that this chunk completes, without those named as keep-alives. Raises `Failure`."""

    def end(self) -> Iterator[Json]:
        return iter(())

    @staticmethod
    @abstractmethod
    def write(event: Json) -> bytes: ...


def json_bytes(value: Any, *, ensure_ascii: bool = True) -> bytes:
    """Only ASCII can spell half of a surrogate pair, so a value that holds one is ASCII either way."""
    if not holds_exact_float(value):
        with suppress(ValueError):  # It is several times as quick, and refuses such a half and deep nesting.
            return pydantic_core.to_json(value, ensure_ascii=ensure_ascii)
    return dumps(value, ensure_ascii=True).encode()


class JsonLines(Framing):
    content_type = "application/x-ndjson"

    def __init__(self) -> None:
        self._started: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[Json]:
        return map(self._event, filter(bytes.strip, self._lines(chunk)))

    def end(self) -> Iterator[Json]:
        """Servers leave their last event without its line ends."""
        return self.feed(b"\r\r")

    @staticmethod
    def write(event: Json) -> bytes:
        return json_bytes(event) + b"\n"

    def _event(self, content: bytes) -> Json:
        try:
            event = _parsed(content) if self.object_arguments.search(content) else jiter.from_json(content)
        except ValueError:  # Only the slower parser takes half of a surrogate pair, or deep nesting.
            event = _parsed(content)
        if not isinstance(event, dict):
            sent = quote(decode(content, "utf-8", "replace"))
            raise Failure(f"the stream ended early or is broken, so none of its calls is run; it sent {sent}")
        return event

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
    content_type = "text/event-stream"

    def __init__(self) -> None:
        super().__init__()
        self._name = ""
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
                    self._name = decode(value.strip(), "utf-8", "replace")
                elif field == b"error" and value.strip():  # llama.cpp's, and that of servers built on it.
                    yield _error(value)
                elif self._bare or line.startswith(b"{"):
                    self._bare.append(line)
                continue
            text, name, self._name = b"\n".join(data).strip(), self._name, ""
            data.clear()
            if text == b"[DONE]":
                self.is_complete = True
                yield {"type": DONE}
                return
            if text and not (name and name in _KEEP_ALIVES):
                event = _error(text) if name == "error" else self._event(text)
                if name and name != "message":
                    event.setdefault("type", name)
                if "type" not in event or event["type"] not in _KEEP_ALIVES:
                    yield event

    def end(self) -> Iterator[Json]:
        """Gemini breaks off a stream with its error as bare JSON, outside any event."""
        yield from super().end()
        if self._bare:
            with suppress(Failure):
                yield self._event(b"\n".join(self._bare))

    @staticmethod
    def write(event: Json) -> bytes:
        name = event.get("type")
        if name == DONE:
            return b"data: [DONE]\n\n"
        is_named = isinstance(name, str) and name.isprintable()  # A line break in it would forge an event.
        return (f"event: {name}\n".encode() if is_named else b"") + b"data: %s\n\n" % json_bytes(event)


class AwsFrames(Framing):
    """The binary frames in which Bedrock streams."""

    content_type = "application/vnd.amazon.eventstream"

    def __init__(self) -> None:
        try:
            from botocore import eventstream
        except ImportError:
            raise missing_extra("bedrock") from None
        self._eventstream = eventstream
        self._waiting = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """Each as `{type: payload}`, as boto3 gives them."""
        waiting = self._waiting
        waiting += chunk
        # botocore copies its whole buffer for each frame and chunk, so it is given one whole frame at a time.
        while len(waiting) >= (length := max(int.from_bytes(waiting[:4]), _PRELUDE_BYTES)):
            buffer = self._eventstream.EventStreamBuffer()
            buffer.add_data(bytes(waiting[:length]))
            del waiting[:length]
            try:
                (frame,) = buffer
            except (self._eventstream.ParserError, ValueError):
                raise Failure("the stream is damaged, so none of its calls is run") from None
            headers = frame.headers
            if kind := headers.get(":event-type") or headers.get(":exception-type"):
                yield {kind: loads(frame.payload or b"{}")}
            else:
                yield {"error": {"message": headers.get(":error-message") or headers.get(":error-code")}}

    @staticmethod
    def write(event: Json) -> bytes:
        """By hand, since botocore only reads frames."""
        ((kind, payload),) = event.items()
        role = "exception" if kind.endswith("Exception") else "event"
        fields = {f":{role}-type": kind, ":message-type": role, ":content-type": "application/json"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING_HEADER, len(held)) + held.encode()
            for name, held in fields.items()
        )
        body = json_bytes(payload)
        prelude = struct.pack(">II", _PRELUDE_BYTES + len(headers) + len(body) + 4, len(headers))
        return _with_checksum(_with_checksum(prelude) + headers + body)


def _with_checksum(content: bytes) -> bytes:
    return content + struct.pack(">I", zlib.crc32(content))


def _parsed(content: bytes) -> Any:
    """None where it is not JSON."""
    try:
        try:
            return loads(content)
        except UnicodeDecodeError:
            return loads(decode(content, "utf-8", "replace"))
    except (ValueError, RecursionError):
        return None


def _error(content: bytes) -> Json:
    """An error comes nested in `error`, flat, or as plain text."""
    report = _parsed(content) or decode(content, "utf-8", "replace")
    return {"type": "error"} | (report if isinstance(report, dict) and report.get("error") else {"error": report})
