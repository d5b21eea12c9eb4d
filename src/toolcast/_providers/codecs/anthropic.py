"""Anthropic's Messages API, and what Claude's thinking asks of a request, here and on Bedrock.

A turn is its list of content blocks. Where the reply named a container, a block of our own at the front keeps it.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from toolcast._errors import DefinitionError
from toolcast._messages.media import PDF, Document, Image, Part, text_in, to_base64
from toolcast._messages.message import Citation
from toolcast._messages.reply import Usage, token_count
from toolcast._providers.codec import (
    Codec,
    alternating,
    cache_control,
    marked_blocks,
    mend,
    object_setting,
    raise_if_error,
    renamed_settings,
    system_parts,
)
from toolcast._providers.codecs.anthropic_cache import with_cache_control
from toolcast._providers.codecs.anthropic_stream import MessagesAssembler, MessagesWriter
from toolcast._providers.effort import ROOM_TO_THINK, write_effort
from toolcast._providers.prompt_builder import PromptBuilder, document_at, expect, image_at, invalid_request, read_tool
from toolcast._providers.wire import (
    Failure,
    Json,
    ModelTurn,
    Prompt,
    Request,
    Said,
    ToolChoice,
    UserTurn,
    WireCall,
    WireOutput,
    WireReply,
    WireResult,
    WireTool,
    WireTurn,
    ended_early,
    id_text,
    with_text_id,
)

_SETTINGS = {"max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "stop": "stop_sequences"}
_CHOICES: dict[str, ToolChoice] = {"auto": "auto", "none": "none", "any": "required"}
_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_LOST_IN_FALLBACK = (*_THINKING, *_SERVER_CALLS, "connector_text", "tool_use")
_PLAIN_BLOCKS = ("text", "tool_use", *_THINKING)
_CONTAINER_REFUSED = r"container.{0,80}(not found|expired|can only be provided)"
# The built-in tools that the API knows only with a beta header.
_TOOL_BETAS = {
    **dict.fromkeys(("computer_20241022", "bash_20241022", "text_editor_20241022"), "computer-use-2024-10-22"),
    "computer_20250124": "computer-use-2025-01-24",
    "computer_20251124": "computer-use-2025-11-24",
    "code_execution_20250522": "code-execution-2025-05-22",
    "advisor_20260301": "advisor-tool-2026-03-01",
    "mcp_toolset": "mcp-client-2025-11-20",
}
_VERTEX_VERSION = "2026-10-21"
_VERTEX_NAME = r"(?s)^(projects/[^/]+/locations/[^/]+/)?(?:publishers/anthropic/models/|anthropic/)?(.*)"
DROP_STALE_THINKING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
BINDING_BETA = "thinking-binding-controls-2026-08-01"


class AnthropicMessages(Codec):
    reader = MessagesAssembler
    writer = MessagesWriter

    def declare(self, tools: Sequence[WireTool]) -> list[Json]:
        return [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            | ({"strict": True} if tool.strict else {})
            | cache_control(tool.cache_mark)
            for tool in tools
        ]

    def from_sdk(self, given: Any) -> Json:
        # Where a stream broke off, the SDK's helper still gives a "final", parsed message, with the arguments so far.
        if type(given).__name__.startswith("Parsed") and getattr(given, "stop_reason", "") is None:
            raise ended_early()
        return super().from_sdk(given)

    def to_sdk(self, messages: list[Json]) -> list[Any]:
        return _without_stray_results(messages)

    def write_request(self, prompt: Prompt) -> Request:
        quirks, effort = self.quirks, write_effort(prompt, "anthropic", self.quirks)
        thinking = object_setting(prompt.extra, "thinking") or effort.get("thinking", {})
        limit = (4096 if "short_replies" in quirks else 8192) + (thinking.get("budget_tokens") or 0)
        body: Json = {"model": prompt.model, "max_tokens": ROOM_TO_THINK if thinks_freely(quirks, thinking) else limit}
        body |= renamed_settings(prompt, _SETTINGS) | effort
        turns, has_stale = settle_stale_thinking(prompt.turns, quirks, thinking, lambda b: b["type"] in _THINKING)
        body["messages"] = alternating(_without_stray_results(self.write_turns(turns)), "content")
        if container := _last_container(prompt):
            # The caller's own setting is merged over this: an id replaces it, and skills are added to it.
            body["container"] = {"id": container} if isinstance(prompt.extra.get("container"), dict) else container
        if prompt.system:
            body["system"] = marked_blocks(system_parts(prompt), _block) if prompt.system_marks else prompt.system
        if prompt.stream:
            body["stream"] = True
        # Merged with a schema that was given by hand, it would be neither.
        if prompt.output and not (
            object_setting(prompt.extra, "output_config").get("format") or prompt.extra.get("output_format")
        ):
            schema = {"type": "json_schema", "schema": prompt.output.schema}
            body["output_config"] = body.get("output_config", {}) | {"format": schema}
        if prompt.tools or prompt.built_in:
            body["tools"] = [*prompt.declared, *prompt.built_in]
            if prompt.tool_choice or prompt.parallel_tool_calls is False:
                body["tool_choice"] = self._tool_choice(prompt)
        betas = [_TOOL_BETAS[tool["type"]] for tool in prompt.built_in if tool.get("type") in _TOOL_BETAS]
        if has_stale:
            body["thinking"] = DROP_STALE_THINKING
            betas.append(BINDING_BETA)
        if prompt.cache:
            body = with_cache_control(body, prompt.extra, prompt.cache)
        headers = {"anthropic-beta": ",".join(dict.fromkeys(betas))} if betas else {}
        if "on_vertex" in quirks:
            return _on_vertex(body, headers)
        return Request("/messages", body, {"anthropic-version": "2023-06-01", **headers})

    def _tool_choice(self, prompt: Prompt) -> Json:
        if prompt.tool_choice == "none":
            return {"type": "none"}
        if prompt.tool_choice == "required" and "no_forcing" in self.quirks:
            raise DefinitionError(f"{prompt.model} cannot be forced to call a tool; ask for the call in the prompt")
        choice: Json = {"type": "any" if prompt.tool_choice == "required" else "auto"}
        choice |= {"type": "tool", "name": prompt.forced_tool} if prompt.forced_tool else {}
        return choice | {"disable_parallel_tool_use": True} if prompt.parallel_tool_calls is False else choice

    def write_user(self, turn: UserTurn) -> list[Json]:
        return [{"role": "user", "content": marked_blocks(turn, _block)}]

    def write_model(self, turn: ModelTurn) -> list[Json]:
        if turn.own is None:
            blocks = [_block(turn.text), *map(_tool_use, turn.calls)]
            blocks = [block | cache_control(turn.cache_marks.get(at)) for at, block in enumerate(blocks)]
        else:
            blocks = mend(turn, lambda block: block["type"] == "tool_use", lambda block, call: block | _tool_use(call))
            if blocks and blocks[-1]["type"] == "thinking" and not blocks[-1].get("signature"):
                blocks.pop()  # The reply stopped before its signature.
        kept = [block for block in _without_withdrawn(blocks) if block["type"] != "container"]
        return [{"role": "assistant", "content": [b for b in kept if b["type"] != "text" or b["text"].strip()]}]

    def write_results(self, results: Sequence[WireResult]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.id}
            | {"content": [_block(result.text), *map(_block, result.media)] if result.media else result.text}
            | ({"is_error": True} if result.is_error else {})
            | cache_control(result.cache_mark)
            for result in results
        ]
        return [{"role": "user", "content": blocks}]

    def read_request(self, path: str, body: Any) -> Prompt:
        """The reply's format also stays in `extra`, as on the other wires."""
        prompt = super().read_request(path, body)
        config = prompt.extra.get("output_config")
        form = (isinstance(config, dict) and config.get("format")) or prompt.extra.get("output_format")
        if isinstance(form, dict) and isinstance(form.get("schema"), dict):
            return replace(prompt, output=WireOutput("reply", form["schema"], strict=True))
        return prompt

    def read_into(self, builder: PromptBuilder, path: str) -> None:
        builder.model, builder.stream = builder.take("model", str), builder.take("stream", bool, False)
        builder.add_system(builder.parts(builder.rest.pop("system", None), _read_block))
        for message in builder.take("messages", list):
            content = message["content"]
            self._read_message(builder, message["role"], [_block(content)] if isinstance(content, str) else content)
        builder.take_tools(builder.rest, _read_tool)
        builder.take_settings(builder.rest, _SETTINGS)
        if choice := builder.take("tool_choice", dict, {}):
            if choice["type"] in _CHOICES:
                builder.tool_choice = _CHOICES[choice["type"]]
            else:
                builder.force(choice.get("name"))
            if "disable_parallel_tool_use" in choice:
                builder.parallel_tool_calls = not choice["disable_parallel_tool_use"]

    def _read_message(self, builder: PromptBuilder, role: str, blocks: list[Json]) -> None:
        if role == "assistant":
            others = [block["type"] for block in blocks if block["type"] not in _PLAIN_BLOCKS]
            builder.add_model(blocks, self.read_turn(blocks), others)
        elif role == "system":
            builder.add_system(builder.parts(blocks, _read_block))
        elif role == "user":
            for block in blocks:
                if block["type"] == "tool_result":
                    parts = builder.parts(block.get("content"), _read_block)
                    builder.add_result(block["tool_use_id"], parts, is_error=bool(block.get("is_error")))
            builder.add_user(builder.parts([block for block in blocks if block["type"] != "tool_result"], _read_block))
        else:
            raise invalid_request(f"a message's role is user, assistant or system, not {role!r:.80}")

    def read_reply(self, body: Json) -> WireReply:
        raise_if_error(body)
        reason = body.get("stop_reason") or "end_turn"
        finish = self.writer.finishes.get(reason, "other")
        blocks = [{k: held for k, held in with_text_id(block).items() if held is not None} for block in body["content"]]
        blocks += [{"type": block["type"], "incomplete": True} for block in body.get("incomplete_content") or ()]
        if finish in ("refusal", "length") and blocks and blocks[-1]["type"] in _SERVER_CALLS:
            blocks[-1]["incomplete"] = True  # It will never have its result.
        # Beside a call that stands, a withdrawn one keeps the place at which a stream announced it, and gets an error.
        if reason != "tool_use" and all(block["type"] != "tool_use" for block in _without_withdrawn(blocks)):
            blocks = [block for block in blocks if block["type"] != "tool_use"]
        report = refusal_explanation(body) if finish == "refusal" else ""
        if reason == "schema_enforcement_failed":  # Anthropic says to discard all of it.
            blocks, report = [], "The reply did not fit the schema of its answer or its tool, and was discarded."
        if container := (body.get("container") or {}).get("id"):
            blocks.insert(0, {"type": "container", "id": container})
        usage, is_paused = _usage(body.get("usage") or {}), reason in ("pause_turn", "compaction")
        return WireReply(blocks, finish, usage, report, is_paused, id=id_text(body.get("id")))

    def read_turn(self, turn: list[Json]) -> Said:
        gone = _withdrawn(turn)
        calls = [
            WireCall(id_text(block.get("id")), block["name"], block.get("input"), block is not turn[-1], index in gone)
            for index, block in enumerate(turn)
            if block["type"] == "tool_use"
        ]
        whole = [block for block in turn if not block.get("incomplete")]
        text = "".join(block["text"] for block in whole if block["type"] == "text")
        reasoning = "".join(block["thinking"] for block in whole if block["type"] == "thinking")
        signature = next(filter(None, (block.get("signature") for block in whole)), "")
        return Said(text, reasoning, calls, signature=signature, citations=_citations(whole))

    def stale_member(self, failure: Failure) -> str | None:
        return "container" if re.search(_CONTAINER_REFUSED, failure.message, re.IGNORECASE) else None


def _on_vertex(body: Json, headers: Mapping[str, str]) -> Request:
    """The model is named in the path, and the version in the body."""
    body = body | {"anthropic_version": _VERTEX_VERSION}
    place, name = re.findall(_VERTEX_NAME, body.pop("model"))[0]
    method = "streamRawPredict" if body.get("stream") else "rawPredict"
    path = f"/{quote(place)}publishers/anthropic/models/{quote(name, safe='@')}:{method}"
    return Request(path, body, headers)


def thinks_freely(quirks: Container[str], thinking: Mapping[str, Any]) -> bool:
    kind = thinking.get("type")
    return kind == "adaptive" or ("thinks" in quirks and kind not in ("disabled", "enabled"))


def settle_stale_thinking(
    turns: Sequence[WireTurn], quirks: Container[str], thinking: Mapping[str, Any], is_thinking: Callable[[Json], bool]
) -> tuple[Sequence[WireTurn], bool]:
    """The turns to send, and whether to ask the provider to drop the thinking that is no longer bound."""
    if "bound_thinking" not in quirks or thinking.get("type") == "disabled":
        return turns, False
    stale = {
        index: turn._replace(own=[block for block in turn.own if not is_thinking(block)])
        for index, turn in enumerate(turns)
        if isinstance(turn, ModelTurn) and turn.moved and any(map(is_thinking, turn.own or ()))
    }
    if thinking.get("type") == "between_tools":  # It takes no `block_binding`, so the blocks are dropped here.
        return [stale.get(index, turn) for index, turn in enumerate(turns)], False
    return turns, bool(stale)


def refusal_explanation(message: Json) -> str:
    details = message.get("stop_details") or {}
    category = f"The request was refused ({details['category']})." if details.get("category") else ""
    return str(details.get("explanation") or category)


def _usage(usage: Json) -> Usage:
    """The top-level counts leave out compaction, advisors and a model that declined, which `iterations` has."""
    parts = usage.get("iterations") or []
    if not any(part.get("type") in ("message", "fallback_message") for part in parts):
        parts = [*parts, usage]
    fresh, cached, written, output = (
        sum(token_count(part.get(f"{kind}_tokens")) for part in parts)
        for kind in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    return Usage(
        input_tokens=fresh + cached + written,
        output_tokens=output,
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
    )


def _citations(blocks: list[Json]) -> list[Citation]:
    """Each supports the whole of its text block."""
    found, end = [], 0
    for block in (block for block in blocks if block["type"] == "text"):
        start, end = end, end + len(block["text"])
        for cited in block.get("citations") or ():
            url, title = cited.get("url") or cited.get("source"), cited.get("title") or cited.get("document_title")
            found.append(
                Citation(url=url or "", title=title or "", quote=cited.get("cited_text") or "", span=(start, end))
            )
    return found


def _last_container(prompt: Prompt) -> str | None:
    firsts = (turn.own[0] for turn in reversed(prompt.turns) if isinstance(turn, ModelTurn) and turn.own)
    return next((block["id"] for block in firsts if block["type"] == "container"), None)


def _block(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.url:
        source = {"type": "url", "url": part.url}
    elif isinstance(part, Document) and (text := text_in(part)) is not None:
        source = {"type": "text", "media_type": "text/plain", "data": text}
    else:
        source = {"type": "base64", "media_type": part.media_type, "data": to_base64(part)}
    if isinstance(part, Image):
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": part.name[:500]} if part.name else {})


def _read_block(block: Json) -> Part | None:
    if block["type"] == "image" and block["source"]["type"] == "base64":
        return Image(base64.b64decode(block["source"]["data"]), block["source"]["media_type"])
    if block["type"] == "image" and block["source"]["type"] == "url":
        return image_at(block["source"]["url"])
    if block["type"] == "document":
        return _read_document(block["source"], expect(str, block.get("title") or "", "a document's title"))
    if block["type"] == "tool_reference":  # What a client's own search for tools has found.
        return f"You can now call the tool {block['tool_name']}."
    return block["text"] if block["type"] == "text" else None


def _read_document(source: Json, title: str) -> Document | None:
    """None for a file that only Anthropic holds, and for one that is made of images."""
    if (kind := source.get("type")) == "url":
        return document_at(source["url"], PDF, title)
    if kind == "base64":
        return Document(base64.b64decode(source["data"]), expect(str, source.get("media_type"), "media_type"), title)
    text = source["data"] if kind == "text" else source.get("content")
    if isinstance(text, list) and all(block["type"] == "text" for block in text):
        text = "\n".join(block["text"] for block in text)
    return Document(text.encode(errors="replace"), "text/plain", title) if isinstance(text, str) else None


def _read_tool(entry: Json) -> WireTool | None:
    return read_tool(entry, entry.get("input_schema")) if entry.get("type") in (None, "custom") else None


def _tool_use(call: WireCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _withdrawn(blocks: list[Json]) -> set[int]:
    """The positions of the blocks that Claude took back. No such call is run, and no such block is sent again.

    A block is withdrawn when it is marked `incomplete`, or when a `fallback` block after it hands the turn to another
    model. Only text and the finished work of the provider's own tools outlast a fallback.
    """
    found = {index for index, block in enumerate(blocks) if block.get("incomplete")}
    fallback = max((index for index, block in enumerate(blocks) if block["type"] == "fallback"), default=0)
    answered = {block["tool_use_id"] for block in blocks if "tool_use_id" in block}
    return found | {
        index
        for index, block in enumerate(blocks[:fallback])
        if block["type"] in _LOST_IN_FALLBACK and block.get("id") not in answered
    }


def _without_withdrawn(blocks: list[Json]) -> list[Json]:
    gone = _withdrawn(blocks)
    return [block for index, block in enumerate(blocks) if index not in gone]


def _without_stray_results(messages: list[Json]) -> list[Json]:
    """A withdrawn call is left out of its turn, so its result may not be sent as one either."""
    kept: list[Json] = []
    called: set[str] | None = None
    for message in messages:
        blocks = message["content"]
        if message["role"] == "assistant":
            called = {block.get("id") for block in blocks if block["type"] == "tool_use"}
        elif called is not None and blocks[0]["type"] == "tool_result":
            # Where none is left, the model still needs something to answer.
            blocks = [block for block in blocks if block["tool_use_id"] in called] or _in_words(blocks)
        if blocks:
            kept.append(message | {"content": blocks})
    return kept


def _in_words(results: list[Json]) -> list[Json]:
    blocks: list[Json] = []
    for result in results:
        content = result["content"]
        first, *images = [{"text": content}] if isinstance(content, str) else content
        blocks += [{"type": "text", "text": f"An earlier call gave: {first['text']}"}, *images]
    return blocks
