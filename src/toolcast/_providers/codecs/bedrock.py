"""Amazon Bedrock's Converse API. A turn is its list of content blocks."""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any
from urllib.parse import quote, unquote

from toolcast._errors import DefinitionError
from toolcast._messages.media import TYPE_OF_SUFFIX, Document, Image, Media, Part, to_base64
from toolcast._messages.message import Citation
from toolcast._messages.reply import Usage, token_count
from toolcast._providers.codec import (
    Codec,
    alternating,
    bridged,
    bytes_as_base64,
    mend,
    object_setting,
    renamed_settings,
    system_parts,
)
from toolcast._providers.codecs.anthropic import (
    BINDING_BETA,
    DROP_STALE_THINKING,
    refusal_explanation,
    settle_stale_thinking,
    thinks_freely,
)
from toolcast._providers.codecs.bedrock_cache import with_cache_points, with_own_points, without_refused_points
from toolcast._providers.codecs.bedrock_stream import ConverseAssembler, ConverseWriter, failure_of, is_call
from toolcast._providers.effort import ROOM_TO_THINK, write_effort
from toolcast._providers.prompt_builder import PromptBuilder, expect, invalid_request, read_tool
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
    id_text,
    with_text_id,
)
from toolcast._schema.values import compact

_SETTINGS = {"max_tokens": "maxTokens", "temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}
_FORMATS = {media_type: suffix for suffix, media_type in TYPE_OF_SUFFIX.items()}
_PLAIN_BLOCKS = ("text", "toolUse", "reasoningContent", "cachePoint")


class BedrockConverse(Codec):
    reader = ConverseAssembler
    writer = ConverseWriter
    framing = "aws"

    def declare(self, tools: Sequence[WireTool]) -> list[Json]:
        declared = []
        for tool in tools:
            spec = {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.schema}}
            declared.append({"toolSpec": {key: held for key, held in (spec | {"strict": tool.strict}).items() if held}})
        return with_own_points(declared, dict(enumerate(tool.cache_mark for tool in tools)), self.quirks)

    def sdk_arguments(self, tools: Sequence[WireTool]) -> Json:
        return {"toolConfig": {"tools": self.declare(tools)}} if tools else {}

    def sdk_stream(self, given: Any) -> Iterable[Any] | None:
        return given.get("stream") if isinstance(given, dict) else super().sdk_stream(given)

    def from_sdk(self, given: Any) -> Json:
        return bytes_as_base64(dict(given))  # type: ignore[no-any-return]

    def to_sdk(self, messages: list[Json]) -> list[Any]:
        return [message | {"content": [_with_bytes(b) for b in message["content"]]} for message in self._join(messages)]

    def write_request(self, prompt: Prompt) -> Request:
        quirks, turns = self.quirks, prompt.turns
        thinking = object_setting(object_setting(prompt.extra, "additionalModelRequestFields"), "thinking")
        body = write_effort(prompt, "bedrock", quirks)
        thinking = thinking or body.get("additionalModelRequestFields", {}).get("thinking", {})
        tools = [*self.declare(prompt.tools), *prompt.built_in]
        has_tools = any("cachePoint" not in tool for tool in tools)
        if has_tools and prompt.tool_choice == "none":  # The tools are withheld, which moves every turn.
            turns = [turn._replace(moved=True) if isinstance(turn, ModelTurn) else turn for turn in turns]
        turns, has_stale = settle_stale_thinking(turns, quirks, thinking, lambda block: "reasoningContent" in block)
        messages = self.write_turns(turns)
        if has_tools and prompt.tool_choice != "none":
            body["toolConfig"] = {"tools": tools}
            if prompt.tool_choice == "required":
                if "no_forcing" in quirks:
                    raise DefinitionError(f"{prompt.model} cannot be forced to call a tool; ask for it in the prompt")
                named = {"tool": {"name": prompt.forced_tool}}
                body["toolConfig"]["toolChoice"] = named if prompt.forced_tool else {"any": {}}
        else:  # Tool blocks are refused without tools, and there is no way to offer tools but forbid their use.
            messages = [m | {"content": [new for old in m["content"] for new in _in_words(old)]} for m in messages]
        body["messages"] = self._join(messages)
        if has_stale:
            fields = body.setdefault("additionalModelRequestFields", {})
            fields |= {"thinking": DROP_STALE_THINKING, "anthropic_beta": [BINDING_BETA]}
        if prompt.system:
            system = system_parts(prompt) if prompt.system_marks and "caches" in quirks else UserTurn([prompt.system])
            body["system"] = with_own_points(map(_block, system.parts), system.cache_marks, quirks)
        if prompt.output and not object_setting(prompt.extra, "outputConfig").get("textFormat"):
            schema = {"jsonSchema": {"name": prompt.output.name, "schema": compact(prompt.output.schema)}}
            body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": schema}}
        settings = {"maxTokens": ROOM_TO_THINK} if thinks_freely(quirks, thinking) and "claude" in prompt.model else {}
        if settings := settings | body.get("inferenceConfig", {}) | renamed_settings(prompt, _SETTINGS):
            body["inferenceConfig"] = settings
        if prompt.cache:
            body = with_cache_points(body, prompt.extra, prompt.cache, quirks)
        return Request(f"/model/{quote(prompt.model, safe='')}/converse{'-stream' * prompt.stream}", body)

    def _join(self, messages: list[Json]) -> list[Json]:
        if "results_alone" in self.quirks:
            messages = bridged(messages, lambda message: "toolResult" in message["content"][0], [{"text": "OK."}])
        names: Counter[str] = Counter()
        joined = [apart for message in alternating(messages, "content") for apart in _documents_apart(message)]
        joined = [without_refused_points(message, self.quirks) for message in joined]
        return [message | {"content": _named_once(message["content"], names)} for message in joined]

    def write_user(self, turn: UserTurn) -> list[Json]:
        blocks = with_own_points(map(_block, turn.parts), turn.cache_marks, self.quirks)
        if any("document" in block for block in blocks) and not any("text" in block for block in blocks):
            blocks.insert(0, _block("(see the document)"))  # One without text is refused.
        return [{"role": "user", "content": blocks}]

    def write_model(self, turn: ModelTurn) -> list[Json]:
        if turn.own is None:
            marks = {at: ttl for at, ttl in turn.cache_marks.items() if at or turn.text.strip()}
            blocks = with_own_points([_block(turn.text), *map(_tool_use, turn.calls)], marks, self.quirks)
        else:
            blocks = mend(turn, lambda block: is_call(block.get("toolUse")), lambda _, call: _tool_use(call))
        content = [block for block in map(_as_sent_back, blocks) if _goes_back(block)]
        return [{"role": "assistant", "content": content}] if content else []

    def write_results(self, results: Sequence[WireResult]) -> list[Json]:
        blocks, after = [], []
        for result in results:
            inside = [part for part in result.media if self._fits_in_result(part)]
            after.append(result._replace(media=[part for part in result.media if not self._fits_in_result(part)]))
            content = [_block(result.text), *map(_block, inside)]
            failed = {"status": "error"} if result.is_error and "no_status" not in self.quirks else {}
            blocks.append({"toolResult": {"toolUseId": result.id, "content": content, **failed}})
        blocks = with_own_points(blocks, dict(enumerate(result.cache_mark for result in results)), self.quirks)
        return [{"role": "user", "content": blocks}, *self.write_media_after(after)]

    def _fits_in_result(self, part: Part) -> bool:
        return not ("images_after" in self.quirks or (isinstance(part, Document) and "documents_after" in self.quirks))

    def sdk_results(self, results: Sequence[WireResult]) -> list[Any]:
        # The rest of the conversation is not at hand, so the call's id keeps a document's name apart from others.
        def named(part: Media, call_id: str) -> Media:
            if not isinstance(part, Document) or part.url:
                return part
            return Document(part.data, part.media_type, f"{call_id} {part.name or ''}")

        return super().sdk_results([r._replace(media=[named(part, r.id) for part in r.media]) for r in results])

    def read_into(self, builder: PromptBuilder, path: str) -> None:
        if not (route := re.search(r"/model/(.+)/converse(-stream)?$", path)):
            raise invalid_request("the path must end in /model/MODEL/converse or /model/MODEL/converse-stream")
        builder.model, builder.stream = unquote(route[1]), bool(route[2])
        builder.add_system(_read_blocks(builder, builder.take("system", list, [])))
        for message in builder.take("messages", list):
            self._read_message(builder, message["role"], message["content"])
        builder.take_settings(builder.section("inferenceConfig"), _SETTINGS)
        config = builder.section("toolConfig")
        builder.take_tools(config, _read_tool)
        choice = expect(dict, config.pop("toolChoice", {}), "toolChoice")
        if "tool" in choice:
            builder.force(choice["tool"]["name"])
        elif choice:
            builder.tool_choice = "required" if "any" in choice else "auto"

    def _read_message(self, builder: PromptBuilder, role: str, blocks: list[Json]) -> None:
        if role == "assistant":
            others = [kind for block in blocks for kind in block if kind not in _PLAIN_BLOCKS]
            builder.add_model(blocks, self.read_turn(blocks), others)
        elif role == "system":
            builder.add_system(_read_blocks(builder, blocks))
        elif role == "user":
            for result in (block["toolResult"] for block in blocks if "toolResult" in block):
                parts = _read_blocks(builder, result["content"])
                builder.add_result(result["toolUseId"], parts, is_error=result.get("status") == "error")
            builder.add_user(_read_blocks(builder, [block for block in blocks if "toolResult" not in block]))
        else:
            raise invalid_request(f"a message's role is user, assistant or system, not {role!r:.80}")

    def read_reply(self, body: Json) -> WireReply:
        usage = body.get("usage") or {}
        fresh, cached, written = (
            token_count(usage.get(f"{kind}Tokens")) for kind in ("input", "cacheReadInput", "cacheWriteInput")
        )
        output = usage.get("outputTokens", 0)
        counted = Usage(
            input_tokens=fresh + cached + written,
            output_tokens=output,
            cached_tokens=cached,
            cache_write_tokens=written,
        )
        finish, report = self.writer.finishes.get(body["stopReason"], "other"), ""
        if finish in ("refusal", "content_filter"):
            guardrail = (body.get("trace") or {}).get("guardrail") or {}
            report = guardrail.get("actionReason") or refusal_explanation(
                body.get("additionalModelResponseFields") or {}
            )
        blocks = [
            block | {"toolUse": with_text_id(block["toolUse"], "toolUseId")} if block.get("toolUse") else block
            for block in body["output"]["message"]["content"]
        ]
        return WireReply(blocks, finish, counted, report)

    def read_turn(self, turn: list[Json]) -> Said:
        calls = [
            WireCall(id_text(use.get("toolUseId")), use["name"], use.get("input"), finished=block is not turn[-1])
            for block in turn
            if is_call(use := block.get("toolUse", {}))
        ]
        thoughts = [block.get("reasoningContent", {}).get("reasoningText", {}) for block in turn]
        images = [image for block in turn if (image := _read_image(block))]
        text, reasoning = ("".join(map(_text, blocks)) for blocks in (turn, thoughts))
        signature = next(filter(None, (thought.get("signature") for thought in thoughts)), "")
        return Said(text, reasoning, calls, images, signature=signature, citations=_citations(turn))

    def read_failure(self, body: Any) -> Failure:
        return failure_of(body)


def _block(part: Part) -> Json:
    if isinstance(part, str):
        return {"text": part}
    source = {"s3Location": {"uri": part.url}} if part.url else {"bytes": to_base64(part)}
    if isinstance(part, Image):
        return {"image": {"format": part.media_type.removeprefix("image/"), "source": source}}
    name = " ".join(re.findall(r"[A-Za-z0-9()\[\]-]+", (part.name or "")[:180])) or "document"
    return {"document": {"format": _FORMATS[part.media_type], "name": name, "source": source}}


def _documents_apart(message: Json) -> list[Json]:
    """A message with results may hold a document only inside one of them."""
    results = list(takewhile(lambda block: "toolResult" in block or "cachePoint" in block, message["content"]))
    others = message["content"][len(results) :]
    if not (results and any("document" in block for block in others)):
        return [message]
    bridge = {"role": "assistant", "content": [{"text": "OK."}]}
    return [message | {"content": results}, bridge, message | {"content": others}]


def _named_once(blocks: list[Json], names: Counter[str]) -> list[Json]:
    """No two documents of a request may share a name. `names` counts those so far."""
    named = []
    for block in blocks:
        if document := block.get("document"):
            name = document["name"]
            while names[name]:
                names[name] += 1
                name = f"{name} ({names[name]})"
            names[name] = 1
            named.append({"document": document | {"name": name}})
        elif result := block.get("toolResult"):
            named.append({"toolResult": result | {"content": _named_once(result["content"], names)}})
        else:
            named.append(block)
    return named


def _text(block: Json) -> str:
    return "".join(part.get("text", "") for part in block.get("citationsContent", {}).get("content", [block]))


def _citations(turn: list[Json]) -> list[Citation]:
    """Nova's come in a block without text, so what they support is not known."""
    found, end = [], 0
    for block in turn:
        start, end = end, end + len(_text(block))
        for cited in block.get("citationsContent", {}).get("citations", ()):
            url = cited.get("location", {}).get("web", {}).get("url") or cited.get("source") or ""
            quoted, span = "".join(map(_text, cited.get("sourceContent", ()))), (start, end) if end > start else None
            found.append(Citation(url=url, title=cited.get("title") or "", quote=quoted, span=span))
    return found


def _as_sent_back(block: Json) -> Json:
    """Only a user's message may hold an image, and a citation's document may no longer be in the request."""
    return _block("(an image)") if "image" in block else _block(_text(block)) if "citationsContent" in block else block


def _read_image(block: Json) -> Image | None:
    data = block.get("image", {}).get("source", {}).get("bytes")
    return Image(base64.b64decode(data), f"image/{block['image']['format']}") if data else None


def _read_blocks(builder: PromptBuilder, blocks: list[Json]) -> list[Part]:
    return builder.parts([block for block in blocks if "cachePoint" not in block], _read_block)


def _read_block(block: Json) -> Part | None:
    if data := (document := block.get("document", {})).get("source", {}).get("bytes"):
        return Document(base64.b64decode(data), TYPE_OF_SUFFIX.get(document.get("format")), document["name"])
    return compact(block["json"]) if "json" in block else _read_image(block) or block.get("text")


def _read_tool(entry: Json) -> WireTool | None:
    return read_tool(entry["toolSpec"], entry["toolSpec"]["inputSchema"]["json"]) if "toolSpec" in entry else None


def _goes_back(block: Json) -> bool:
    """Blank text is refused, and so is reasoning without a signature."""
    if "reasoningContent" in block:
        reasoning = block["reasoningContent"]
        return bool(reasoning.get("redactedContent") or reasoning.get("reasoningText", {}).get("signature"))
    return bool(block.get("text", ".").strip())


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
    for kind in ("image", "document"):
        if data := block.get(kind, {}).get("source", {}).get("bytes"):
            return {kind: block[kind] | {"source": {"bytes": base64.b64decode(data)}}}
    if result := block.get("toolResult"):
        return {"toolResult": result | {"content": [_with_bytes(part) for part in result["content"]]}}
    if redacted := block.get("reasoningContent", {}).get("redactedContent"):
        return {"reasoningContent": {"redactedContent": base64.b64decode(redacted)}}
    return block
