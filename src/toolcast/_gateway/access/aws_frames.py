"""The binary frames in which Bedrock streams."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator

from toolcast._gateway.access import missing_extra
from toolcast._providers.wire import Failure, Json


async def events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[Json, None]:
    """Each as `{type: payload}`, as boto3 gives them."""
    try:
        from botocore.eventstream import EventStreamBuffer, ParserError
    except ImportError:
        raise missing_extra("bedrock") from None
    waiting = bytearray()
    async for chunk in chunks:
        waiting += chunk
        # botocore copies its whole buffer for each frame and chunk, so it is given one whole frame at a time.
        while len(waiting) >= 12 and len(waiting) >= (length := max(int.from_bytes(waiting[:4]), 12)):
            buffer = EventStreamBuffer()
            buffer.add_data(bytes(waiting[:length]))
            del waiting[:length]
            try:
                (frame,) = buffer
            except (ParserError, ValueError):
                raise Failure("the stream is damaged, so none of its calls is run") from None
            headers = frame.headers
            if kind := headers.get(":event-type") or headers.get(":exception-type"):
                yield {kind: json.loads(frame.payload or b"{}")}
            else:
                yield {"error": {"message": headers.get(":error-message") or headers.get(":error-code")}}
