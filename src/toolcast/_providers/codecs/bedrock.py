"""Amazon Bedrock's Converse API. A turn is its list of content blocks.

Quirks:
    no_status        a result cannot be marked as failed
    images_after     a result cannot hold an image
    results_alone    nothing may share a message with results
    no_forcing       a forced tool choice is refused
    bound_thinking   a reasoning block is refused once anything before it has changed
"""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from toolcast._errors import DefinitionError
from toolcast._messages.image import Image, to_base64
from toolcast._messages.reply import FinishReason, Usage, token_count
from toolcast._providers.codec import Assembler, Codec, alternating, bytes_as_base64, mend, object_setting
from toolcast._providers.codecs.anthropic import BINDING_BETA, DROP_STALE_THINKING
from toolcast._providers.codecs.bedrock_stream import ConverseAssembler, failure_of, is_call
from toolcast._providers.wire import (
    Failure,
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
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    "tool_use": "tool_calls",
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("guardrail_intervened", "content_filtered"), "content_filter"),
    **dict.fromkeys(("malformed_tool_use", "malformed_model_output"), "malformed_call"),
}
_SETTINGS = {"max_tokens": "maxTokens", "temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}


class BedrockConverse(Codec):
    framing = "aws"

    def declare(self, tools: Sequence[WireTool]) -> list[Json]:
        declared = []
        for tool in tools:
            spec = {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.schema}}
            declared.append({"toolSpec": {key: held for key, held in (spec | {"strict": tool.strict}).items() if held}})
        return declared

    def sdk_arguments(self, tools: Sequence[WireTool]) -> Json:
        return {"toolConfig": {"tools": self.declare(tools)}} if tools else {}

    def sdk_stream(self, given: Any) -> Iterable[Any] | None:
        return given.get("stream") if isinstance(given, dict) else super().sdk_stream(given)

    def from_sdk(self, given: Any) -> Json:
        return bytes_as_base64(dict(given))  # type: ignore[no-any-return]

    def to_sdk(self, messages: list[Json]) -> list[Any]:
        return [message | {"content": [_with_bytes(b) for b in message["content"]]} for message in self._join(messages)]

    def write_request(self, prompt: Prompt) -> Request:
        messages = self.write_turns(prompt.turns)
        body: Json = {}
        if prompt.tools and prompt.tool_choice != "none":
            body = self.sdk_arguments(prompt.tools)
            if prompt.tool_choice == "required":
                if "no_forcing" in self.provider.quirks:
                    raise DefinitionError(f"{prompt.model} cannot be forced to call a tool; ask for it in the prompt")
                named = {"tool": {"name": prompt.forced_tool}}
                body["toolConfig"]["toolChoice"] = named if prompt.forced_tool else {"any": {}}
        else:  # Tool blocks are refused without tools, and there is no way to offer tools but forbid their use.
            messages = [m | {"content": [new for old in m["content"] for new in _in_words(old)]} for m in messages]
        body["messages"] = self._join(messages)
        thinking = object_setting(object_setting(prompt.extra, "additionalModelRequestFields"), "thinking")
        if self._has_stale_thinking(prompt) and thinking.get("type") != "disabled":
            body["additionalModelRequestFields"] = {"thinking": DROP_STALE_THINKING, "anthropic_beta": [BINDING_BETA]}
        if prompt.system:
            body["system"] = [{"text": prompt.system}]
        if settings := {_SETTINGS[key]: held for key, held in prompt.settings.items() if key in _SETTINGS}:
            body["inferenceConfig"] = settings
        return Request(f"/model/{quote(prompt.model, safe='')}/converse{'-stream' * prompt.stream}", body)

    def _has_stale_thinking(self, prompt: Prompt) -> bool:
        withheld = bool(prompt.tools) and prompt.tool_choice == "none"
        moved = (turn.own or () for turn in prompt.turns if isinstance(turn, ModelTurn) and (turn.moved or withheld))
        return "bound_thinking" in self.provider.quirks and any("reasoningContent" in b for own in moved for b in own)

    def _join(self, messages: list[Json]) -> list[Json]:
        bridged: list[Json] = []
        for message in messages:
            follows_results = bridged and message["role"] == "user" and "toolResult" in bridged[-1]["content"][0]
            if follows_results and "results_alone" in self.provider.quirks:
                bridged.append({"role": "assistant", "content": [{"text": "OK."}]})
            bridged.append(message)
        return alternating(bridged, "content")

    def write_user(self, turn: UserTurn) -> list[Json]:
        return [{"role": "user", "content": [_block(part) for part in turn.parts]}]

    def write_model(self, turn: ModelTurn) -> list[Json]:
        if turn.own is None:
            blocks = [_block(turn.text), *map(_tool_use, turn.calls)]
        else:
            blocks = mend(turn, lambda block: is_call(block.get("toolUse")), lambda _, call: _tool_use(call))
        return [{"role": "assistant", "content": [block for block in blocks if block.get("text", ".").strip()]}]

    def write_results(self, results: Sequence[WireResult]) -> list[Json]:
        images_after = "images_after" in self.provider.quirks
        blocks = []
        for result in results:
            content = [_block(result.text), *map(_block, () if images_after else result.images)]
            failed = {"status": "error"} if result.is_error and "no_status" not in self.provider.quirks else {}
            blocks.append({"toolResult": {"toolUseId": result.id, "content": content, **failed}})
        return [{"role": "user", "content": blocks}, *(self.write_images_after(results) if images_after else ())]

    def read_reply(self, body: Json) -> WireReply:
        usage = body.get("usage") or {}
        cached = token_count(usage.get("cacheReadInputTokens"))
        counted = Usage(
            input_tokens=token_count(usage.get("inputTokens"))
            + cached
            + token_count(usage.get("cacheWriteInputTokens")),
            output_tokens=usage.get("outputTokens", 0),
            cached_tokens=cached,
        )
        return WireReply(body["output"]["message"]["content"], _FINISH.get(body["stopReason"], "other"), counted)

    def read_turn(self, turn: list[Json]) -> Said:
        calls = [
            WireCall(use.get("toolUseId", ""), use["name"], use.get("input"), finished=block is not turn[-1])
            for block in turn
            if is_call(use := block.get("toolUse", {}))
        ]
        thoughts = (block.get("reasoningContent", {}).get("reasoningText", {}).get("text", "") for block in turn)
        cited = (part for block in turn for part in block.get("citationsContent", {}).get("content", [block]))
        return Said("".join(part.get("text", "") for part in cited), "".join(thoughts), calls)

    def assembler(self) -> Assembler:
        return ConverseAssembler(self.read_reply)

    def read_failure(self, body: Any) -> Failure:
        return failure_of(body)


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"text": part}
    return {"image": {"format": part.media_type.removeprefix("image/"), "source": {"bytes": to_base64(part)}}}


def _tool_use(call: WireCall) -> Json:
    return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}


def _in_words(block: Json) -> list[Json]:
    if use := block.get("toolUse"):
        return [{"text": f"[Call {use['toolUseId']}: {use['name']} {compact(use.get('input'))}]"}]
    if result := block.get("toolResult"):
        return [{"text": f"[Result of call {result['toolUseId']}]"}, *(b for b in result["content"] if "json" not in b)]
    return [block]


def _with_bytes(block: Json) -> Json:
    """boto3 takes bytes where the wire has base64."""
    if image := block.get("image"):
        return {"image": image | {"source": {"bytes": base64.b64decode(image["source"]["bytes"])}}}
    if result := block.get("toolResult"):
        return {"toolResult": result | {"content": [_with_bytes(part) for part in result["content"]]}}
    if redacted := block.get("reasoningContent", {}).get("redactedContent"):
        return {"reasoningContent": {"redactedContent": base64.b64decode(redacted)}}
    return block
