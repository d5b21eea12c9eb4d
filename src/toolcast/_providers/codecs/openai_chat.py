"""OpenAI's Chat Completions, and the many servers that imitate it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolcast._errors import ProviderError
from toolcast._messages.image import Image, to_data_url
from toolcast._messages.reply import FinishReason, Usage
from toolcast._providers.codec import Codec, error_message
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
)
from toolcast._schema.values import compact

_FINISH: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos", "tool_calls", "function_call"), "stop"),
    **dict.fromkeys(("length", "model_length"), "length"),
    "content_filter": "content_filter",
}


class OpenAIChat(Codec):
    def declare(self, tools: Sequence[WireTool]) -> list[Json]:
        declared = []
        for name, description, schema, strict in tools:
            function = {"name": name, "description": description, "parameters": schema}
            declared.append({"type": "function", "function": function | {"strict": True} if strict else function})
        return declared

    def write_request(self, prompt: Prompt) -> Request:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        body: Json = {"model": prompt.model, "messages": system + self.write_turns(prompt.turns), **prompt.settings}
        if prompt.tools:
            body["tools"] = self.declare(prompt.tools)
            if prompt.forced_tool:
                body["tool_choice"] = {"type": "function", "function": {"name": prompt.forced_tool}}
            elif prompt.tool_choice:
                body["tool_choice"] = prompt.tool_choice
            if prompt.parallel_tool_calls is not None:
                body["parallel_tool_calls"] = prompt.parallel_tool_calls
        return Request("/chat/completions", body)

    def write_user(self, turn: UserTurn) -> list[Json]:
        if len(turn.parts) == 1 and isinstance(turn.parts[0], str):
            return [{"role": "user", "content": turn.parts[0]}]
        return [{"role": "user", "content": [_part(part) for part in turn.parts]}]

    def write_model(self, turn: ModelTurn) -> list[Json]:
        if turn.own is None:
            calls = {"tool_calls": [_call(call) for call in turn.calls]} if turn.calls else {}
            return [{"role": "assistant", "content": turn.text or None, **calls}]
        if not turn.mended:
            return [turn.own]
        mended = [
            call | _call(turn.mended[i]) if i in turn.mended else call for i, call in enumerate(turn.own["tool_calls"])
        ]
        return [turn.own | {"tool_calls": mended}]

    def write_results(self, results: Sequence[WireResult]) -> list[Json]:
        written: list[Json] = [{"role": "tool", "tool_call_id": r.id, "content": r.text} for r in results]
        # A tool message holds only text, so images follow all the results as a user's.
        shown: list[str | Image] = []
        for result in results:
            shown += [f"The images from call {result.id}:", *result.images] if result.images else []
        return written + (self.write_user(UserTurn(shown)) if shown else [])

    def read_reply(self, body: Json) -> WireReply:
        if body.get("error"):
            raise ProviderError(error_message(body))
        choice = body["choices"][0]
        turn = {key: held for key, held in choice["message"].items() if held not in (None, [])} | {"role": "assistant"}
        return WireReply(
            turn, _FINISH.get(choice.get("finish_reason") or "stop", "other"), _usage(body.get("usage") or {})
        )

    def read_turn(self, turn: Json) -> Said:
        calls = [
            WireCall(call.get("id") or "", call["function"].get("name") or "", call["function"].get("arguments"))
            for call in turn.get("tool_calls", ())
        ]
        reasoning = turn.get("reasoning_content") or turn.get("reasoning") or ""
        return Said(turn.get("content") or turn.get("refusal") or "", reasoning, calls)


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": to_data_url(part)}}


def _call(call: WireCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": compact(call.arguments)}}


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        input_tokens=usage.get("prompt_tokens") or 0,
        output_tokens=usage.get("completion_tokens") or 0,
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
    )
