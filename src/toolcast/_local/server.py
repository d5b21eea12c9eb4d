"""The HTTP face of the embedded model: OpenAI chat completions, whole or streamed."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from toolcast._local.job import Finished, Job
from toolcast._local.request import ChatRequest, Refusal


class LocalTransport(httpx2.AsyncBaseTransport):
    """Holds no state, so any number of clients and event loops may share it."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            if request.method != "POST" or not request.url.path.endswith("/chat/completions"):
                raise Refusal("The embedded model answers only POST /chat/completions.", 404)
            chat = ChatRequest.read(await request.aread())
            head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": chat.model}
            job = Job(chat)
            if not chat.stream:
                return httpx2.Response(200, json={**head, "object": "chat.completion", **await _collect(job)})
            # A refusal comes before the first delta, in time to set the status.
            stream = _EventStream(job, await job.next(), {**head, "object": "chat.completion.chunk"})
            return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=stream)
        except Refusal as refusal:
            return httpx2.Response(refusal.status, json=_error(refusal))


def _error(refusal: Refusal) -> dict[str, Any]:
    kind = "invalid_request_error" if refusal.status < 500 else "server_error"
    return {"error": {"message": str(refusal), "type": kind}}


async def _collect(job: Job) -> dict[str, Any]:
    text = ""
    calls: list[dict[str, Any]] = []
    while not isinstance(event := await job.next(), Finished):
        text += event.get("content", "")
        for call in event.get("tool_calls", ()):
            index = call.pop("index")
            if "id" in call:
                calls.append(call)
            else:
                calls[index]["function"]["arguments"] += call["function"]["arguments"]
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if calls:
        message.update(content=text or None, tool_calls=calls)
    return {"choices": [{"index": 0, "message": message, "finish_reason": event.reason}], "usage": event.usage}


class _EventStream(httpx2.AsyncByteStream):
    def __init__(self, job: Job, first: dict[str, Any] | Finished, head: dict[str, Any]) -> None:
        self._job, self._first, self._head = job, first, head

    async def __aiter__(self) -> AsyncIterator[bytes]:
        event = self._first
        try:
            while not isinstance(event, Finished):
                yield self._chunk(choices=[{"index": 0, "delta": event, "finish_reason": None}])
                event = await self._job.next()
        except Refusal as refusal:
            yield self._chunk(**_error(refusal))
            return
        yield self._chunk(choices=[{"index": 0, "delta": {}, "finish_reason": event.reason}])
        yield self._chunk(choices=[], usage=event.usage)
        yield b"data: [DONE]\n\n"

    async def aclose(self) -> None:
        self._job.cancel()

    def _chunk(self, **fields: Any) -> bytes:
        return f"data: {json.dumps({**self._head, **fields})}\n\n".encode()
