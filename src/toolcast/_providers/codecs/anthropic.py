"""Anthropic's Messages API. A turn is its list of content blocks.

Quirks:
    bound_thinking  a thinking block is refused once anything before it has changed
    no_forcing      a forced tool choice is refused
    short_replies   the output limit is 4,096 tokens
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolcast._errors import DefinitionError
from toolcast._messages.image import Image, to_base64
from toolcast._messages.reply import FinishReason, Usage, token_count
from toolcast._providers.codec import Assembler, Codec, alternating, mend, object_setting, raise_if_error
from toolcast._providers.codecs.anthropic_stream import MessagesAssembler
from toolcast._providers.wire import (
    Json,
    ModelTurn,
    Prompt,
    Request,
    Said,
    UserTurn,
    WireCall,
    WireReply,
    WireResult,
    WireTool,
    ended_early,
)

_FINISH: dict[str, FinishReason] = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    "tool_use": "tool_calls",
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "server_timeout"), "length"),
    "refusal": "content_filter",
    "schema_enforcement_failed": "malformed_call",
}
_SETTINGS = {"max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "stop": "stop_sequences"}
DROP_STALE_THINKING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
BINDING_BETA = "thinking-binding-controls-2026-08-01"


class AnthropicMessages(Codec):
    def declare(self, tools: Sequence[WireTool]) -> list[Json]:
        return [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            | ({"strict": True} if tool.strict else {})
            for tool in tools
        ]

    def from_sdk(self, given: Any) -> Json:
        # Where a stream broke off, the SDK's helper still gives a "final", parsed message, with the arguments so far.
        if type(given).__name__.startswith("Parsed") and getattr(given, "stop_reason", "") is None:
            raise ended_early()
        return super().from_sdk(given)

    def write_request(self, prompt: Prompt) -> Request:
        thinking = object_setting(prompt.extra, "thinking")
        limit = (4096 if "short_replies" in self.provider.quirks else 8192) + (thinking.get("budget_tokens") or 0)
        body: Json = {"model": prompt.model, "max_tokens": limit}
        body |= {_SETTINGS[key]: held for key, held in prompt.settings.items() if key in _SETTINGS}
        body["messages"] = alternating(self.write_turns(prompt.turns), "content")
        headers = {"anthropic-version": "2023-06-01"}
        if prompt.system:
            body["system"] = prompt.system
        if prompt.stream:
            body["stream"] = True
        if prompt.tools:
            body["tools"] = prompt.declared
            if prompt.tool_choice or prompt.parallel_tool_calls is False:
                body["tool_choice"] = self._tool_choice(prompt)
        if self._has_stale_thinking(prompt) and thinking.get("type") != "disabled":
            body["thinking"] = DROP_STALE_THINKING
            headers["anthropic-beta"] = BINDING_BETA
        return Request("/messages", body, headers)

    def _tool_choice(self, prompt: Prompt) -> Json:
        if prompt.tool_choice == "none":
            return {"type": "none"}
        if prompt.tool_choice == "required" and "no_forcing" in self.provider.quirks:
            raise DefinitionError(f"{prompt.model} cannot be forced to call a tool; ask for the call in the prompt")
        choice: Json = {"type": "any" if prompt.tool_choice == "required" else "auto"}
        choice |= {"type": "tool", "name": prompt.forced_tool} if prompt.forced_tool else {}
        return choice | {"disable_parallel_tool_use": True} if prompt.parallel_tool_calls is False else choice

    def _has_stale_thinking(self, prompt: Prompt) -> bool:
        moved = (turn.own for turn in prompt.turns if isinstance(turn, ModelTurn) and turn.moved)
        thinks = any(block["type"] in ("thinking", "redacted_thinking") for own in moved for block in own)
        return thinks and "bound_thinking" in self.provider.quirks

    def write_user(self, turn: UserTurn) -> list[Json]:
        return [{"role": "user", "content": [_block(part) for part in turn.parts]}]

    def write_model(self, turn: ModelTurn) -> list[Json]:
        if turn.own is None:
            blocks = [_block(turn.text), *map(_tool_use, turn.calls)]
        else:
            blocks = mend(turn, lambda block: block["type"] == "tool_use", lambda block, call: block | _tool_use(call))
        return [{"role": "assistant", "content": [b for b in blocks if b["type"] != "text" or b["text"].strip()]}]

    def write_results(self, results: Sequence[WireResult]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.id}
            | {"content": [_block(result.text), *map(_block, result.images)] if result.images else result.text}
            | ({"is_error": True} if result.is_error else {})
            for result in results
        ]
        return [{"role": "user", "content": blocks}]

    def read_reply(self, body: Json) -> WireReply:
        raise_if_error(body)
        usage = body.get("usage") or {}
        fresh, cached, written = (
            token_count(usage.get(f"{k}input_tokens")) for k in ("", "cache_read_", "cache_creation_")
        )
        counted = Usage(
            input_tokens=fresh + cached + written,
            output_tokens=usage.get("output_tokens", 0),
            cached_tokens=cached,
            reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
        )
        blocks = [{key: held for key, held in block.items() if held is not None} for block in body["content"]]
        reason = body.get("stop_reason") or "end_turn"
        return WireReply(blocks, _FINISH.get(reason, "other"), counted, paused=reason in ("pause_turn", "compaction"))

    def read_turn(self, turn: list[Json]) -> Said:
        calls = [
            WireCall(block.get("id", ""), block["name"], block.get("input"), finished=block is not turn[-1])
            for block in turn
            if block["type"] == "tool_use"
        ]
        text = "".join(block["text"] for block in turn if block["type"] == "text")
        return Said(text, "".join(block["thinking"] for block in turn if block["type"] == "thinking"), calls)

    def assembler(self) -> Assembler:
        return MessagesAssembler(self.read_reply)


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": to_base64(part)}}


def _tool_use(call: WireCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
