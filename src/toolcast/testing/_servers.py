"""The provider's side of each wire format: a reply, whole and as a stream."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import httpx2

from toolcast._providers.provider import Provider
from toolcast._providers.wire import Json, WireCall

Spoken = tuple[Json, list[Json]]
"""The whole body, and the events of the same reply."""

_INPUT_TOKENS, _OUTPUT_TOKENS = 10, 5


def respond(provider: Provider, text: str, calls: Sequence[WireCall], streamed: bool) -> httpx2.Response:
    whole, events = _SPEAKERS[provider.wire.partition(":")[0]](text, calls)
    if not streamed:
        return httpx2.Response(200, json=whole)
    content_type, frame = _FRAMINGS[provider.codec.framing]
    return httpx2.Response(200, headers={"content-type": content_type}, content=b"".join(map(frame, events)))


def _value(call: WireCall) -> Any:
    try:
        return json.loads(call.arguments)
    except ValueError:
        return call.arguments


def _function(call: WireCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _openai_chat(text: str, calls: Sequence[WireCall]) -> Spoken:
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": _INPUT_TOKENS, "completion_tokens": _OUTPUT_TOKENS}
    said = {"role": "assistant", "content": text or None}
    deltas = [said, *({"tool_calls": [_function(call) | {"index": i}]} for i, call in enumerate(calls))]
    whole = {"choices": [end | {"message": said | {"tool_calls": list(map(_function, calls))}}], "usage": usage}
    events: list[Json] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return whole, [*events, {"choices": [end | {"delta": {}}], "usage": usage}]


def _openai_responses(text: str, calls: Sequence[WireCall]) -> Spoken:
    message = {"type": "message", "id": "msg", "role": "assistant", "status": "completed"}
    items: list[Json] = [message | {"content": [{"type": "output_text", "text": text, "annotations": []}]}] * bool(text)
    items += [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]
    usage = {"input_tokens": _INPUT_TOKENS, "output_tokens": _OUTPUT_TOKENS}
    whole = {"status": "completed", "output": items, "usage": usage}
    events: list[Json] = []
    for index, item in enumerate(items):
        kind = "function_call_arguments" if "arguments" in item else "output_text"
        events += [
            {"type": "response.output_item.added", "output_index": index, "item": item},
            {"type": f"response.{kind}.delta", "output_index": index, "delta": item.get("arguments", text)},
            {"type": "response.output_item.done", "output_index": index, "item": item},
        ]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def _anthropic(text: str, calls: Sequence[WireCall]) -> Spoken:
    pieces: list[tuple[Json, Json, Json]] = [
        ({"type": "text"}, {"text": ""}, {"type": "text_delta", "text": text})
    ] * bool(text)
    pieces += [
        (
            {"type": "tool_use", "id": c.id, "name": c.name},
            {"input": {}},
            {"type": "input_json_delta", "partial_json": c.arguments},
        )
        for c in calls
    ]
    contents = [{"text": text}] * bool(text) + [{"input": _value(call)} for call in calls]
    end = {"stop_reason": "tool_use" if calls else "end_turn"}
    start = {
        "type": "message",
        "role": "assistant",
        "content": [],
        "usage": {"input_tokens": _INPUT_TOKENS, "output_tokens": _OUTPUT_TOKENS},
    }
    events: list[Json] = [{"type": "message_start", "message": start}]
    for index, (block, empty, delta) in enumerate(pieces):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": _OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]
    return start | end | {
        "content": [piece[0] | content for piece, content in zip(pieces, contents, strict=True)]
    }, events


def _bedrock(text: str, calls: Sequence[WireCall]) -> Spoken:
    end = {"stopReason": "tool_use" if calls else "end_turn"}
    usage = {"usage": {"inputTokens": _INPUT_TOKENS, "outputTokens": _OUTPUT_TOKENS}}
    blocks: list[Json] = [{"text": text}] * bool(text)
    events: list[Json] = [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": block}} for block in blocks]
    for call in calls:
        use, at = {"toolUseId": call.id, "name": call.name}, {"contentBlockIndex": len(blocks)}
        blocks.append({"toolUse": use | {"input": _value(call)}})
        events.append({"contentBlockStart": {**at, "start": {"toolUse": use}}})
        events.append({"contentBlockDelta": {**at, "delta": {"toolUse": {"input": call.arguments}}}})
    whole = {"output": {"message": {"role": "assistant", "content": blocks}}, **end, **usage}
    return whole, [*events, {"messageStop": end}, {"metadata": usage}]


def _gemini(text: str, calls: Sequence[WireCall]) -> Spoken:
    parts: list[Json] = [{"text": text}] * bool(text)
    parts += [{"functionCall": {"id": call.id, "name": call.name, "args": _value(call)}} for call in calls]
    usage = {"promptTokenCount": _INPUT_TOKENS, "candidatesTokenCount": _OUTPUT_TOKENS}
    whole = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }
    return whole, [whole]


def _cohere(text: str, calls: Sequence[WireCall]) -> Spoken:
    usage = {"tokens": {"input_tokens": _INPUT_TOKENS, "output_tokens": _OUTPUT_TOKENS}}
    end = {"finish_reason": "TOOL_CALL" if calls else "COMPLETE", "usage": usage}
    content = [{"type": "text", "text": text}] * bool(text)
    events: list[Json] = [
        {"type": "content-delta", "index": 0, "delta": {"message": {"content": part}}} for part in content
    ]
    for index, call in enumerate(calls):
        events.append(
            {"type": "tool-call-start", "index": index, "delta": {"message": {"tool_calls": _function(call)}}}
        )
    message = {"role": "assistant", "content": content, "tool_calls": list(map(_function, calls))}
    return {"id": "reply", "message": message, **end}, [*events, {"type": "message-end", "delta": end}]


def _ollama(text: str, calls: Sequence[WireCall]) -> Spoken:
    made = [{"id": call.id, "function": {"name": call.name, "arguments": _value(call)}} for call in calls]
    counts = {"prompt_eval_count": _INPUT_TOKENS, "eval_count": _OUTPUT_TOKENS}
    whole = {"message": {"role": "assistant", "content": text, "tool_calls": made}, "done": True, **counts}
    return whole, [whole]


def _server_sent(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _aws_frame(event: Json) -> bytes:
    ((kind, payload),) = event.items()
    fields = {b":event-type": kind.encode(), b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(held)) + held for name, held in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


_SPEAKERS: dict[str, Callable[[str, Sequence[WireCall]], Spoken]] = {
    "openai_chat": _openai_chat,
    "openai_responses": _openai_responses,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
    "cohere": _cohere,
    "ollama": _ollama,
}
_FRAMINGS: dict[str, tuple[str, Callable[[Json], bytes]]] = {
    "sse": ("text/event-stream", _server_sent),
    "lines": ("application/x-ndjson", lambda event: json.dumps(event).encode() + b"\n"),
    "aws": ("application/vnd.amazon.eventstream", _aws_frame),
}
