"""Chat completions piece by piece: assemble one from its chunks, and write one from deltas."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from toolcast._messages.reply import FinishReason
from toolcast._providers.call_pieces import CallPieces
from toolcast._providers.codec import Assembler, Codec, raise_if_error
from toolcast._providers.codecs.gemini_stream import FILTERED
from toolcast._providers.codecs.openai_citations import annotations_in
from toolcast._providers.reply_writer import ReplyPart, ReplyWriter
from toolcast._providers.wire import DONE, Delta, Failure, Json, WireReply, ended_early, id_text

_TEXTS = ("text", "summary", "data", "signature")
# A server in front of another provider may pass on that provider's own word.
_FINISH: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos"), "stop"),
    **dict.fromkeys(("tool_calls", "function_call"), "tool_calls"),
    **dict.fromkeys(("length", "model_length", "max_tokens", "max_output_tokens"), "length"),
    "model_context_window_exceeded": "length",
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened", "sensitive"), "content_filter"),
    **dict.fromkeys(map(str.lower, FILTERED), "content_filter"),
    "refusal": "refusal",
}
_GRAVEST_FIRST: tuple[FinishReason, ...] = ("refusal", "content_filter", "length", "other", "tool_calls", "stop")


def finish_of(choice: Json) -> FinishReason:
    """OpenRouter gives the provider's reason beside its own, and Gemini adds a detail after a colon."""
    reason, native = (str(choice.get(key) or "stop").lower() for key in ("finish_reason", "native_finish_reason"))
    finishes = (_FINISH.get(reason.partition(":")[0], "other"), _FINISH.get(native, "stop"))
    return min(finishes, key=_GRAVEST_FIRST.index)


def _gravity(choice: Json) -> int:
    """A failure outweighs any reason."""
    return 1 if choice["finish_reason"] == "error" else -_GRAVEST_FIRST.index(finish_of(choice))


def split_content(content: Any) -> tuple[str, str]:
    """The text and the thinking of a message's content, which Mistral and Cohere give as a list."""
    if isinstance(content, str):
        return content, ""
    text = "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return text, "".join(split_content(part.get("thinking") or "")[0] for part in content)


def image_parts(content: Any) -> list[Json]:
    return [part for part in content if part.get("type") == "image_url"] if isinstance(content, list) else []


def thinking_blocks(message: Json) -> list[Json]:
    """Claude's blocks of thinking, as LiteLLM passes them on in a message or a delta."""
    blocks = message.get("thinking_blocks")
    return [block for block in blocks if isinstance(block, dict)] if isinstance(blocks, list) else []


def kind_of(call: Json) -> str:
    """Of a call or a piece of one. Some servers leave out its type, and some fill the members of every type."""
    if any((call.get("function") or {}).values()):
        return "function"
    return str(call.get("type") or ("custom" if any((call.get("custom") or {}).values()) else "function"))


class ChatAssembler(Assembler):
    object_arguments = re.compile(rb'guments"\s*:\s*[\[{]')  # A search that starts at a rare letter is quickest.

    def __init__(self, codec: Codec) -> None:
        super().__init__(codec)
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._thinking_blocks: list[Json] = []
        self._thinking: list[str] = []
        self._extra: Json = {}
        self._calls = CallPieces(may_be_snapshots=True)
        self._other_calls: dict[Any, list[Json]] = defaultdict(list)
        self._legacy_call: list[Json] = []
        self._answered: set[str] = set()
        self._images: list[Json] = []
        self._image_parts: list[Json] = []
        self._annotations: list[Json] = []
        self._id: Any = None
        self._about: Json = {}
        self._ending: Json | None = None
        self._usage: Json | None = None
        self._ends_with_usage = self._is_done = False

    def feed(self, event: Json) -> Iterable[Delta]:
        raise_if_error(event)
        if usage := event.get("usage") or ("x_groq" in event and (event["x_groq"] or {}).get("usage")):
            self._usage = usage
        self._id = event.get("id") or self._id
        if "citations" in event or "search_results" in event:
            self._about |= {key: event[key] for key in ("citations", "search_results") if event.get(key)}
        self._is_done = "type" in event and event["type"] == DONE
        self._ends_with_usage = bool(usage) or (self._is_done and self._ends_with_usage)
        deltas: list[Delta] = []
        has_pieces = False
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            raise_if_error(choice)
            if choice.get("finish_reason"):  # Proxies close a stream with a reason of their own, which must hide none.
                self._ending = max(self._ending or choice, choice, key=_gravity)
            delta = choice.get("delta") or {}
            if len(delta) > 1 or "tool_calls" not in delta:
                if delta.get("tool_call_id") or delta.get("role") == "tool":  # Mistral ran one of its own tools.
                    self._answered |= {id_text(delta.get("tool_call_id"))} - {""}
                    self._image_parts += image_parts(delta.get("content"))
                    continue
                self._add_texts(delta, deltas)
            for piece in delta.get("tool_calls") or ():
                has_pieces = True
                if ("type" not in piece and "custom" not in piece) or kind_of(piece) == "function":
                    self._calls.add(piece, piece.get("index"), deltas)
                else:
                    self._other_calls[piece.get("index")].append(piece)
        if self._is_done or (self._ending and not has_pieces):  # Some servers give a reason with every piece.
            self._end_calls(deltas)
        return deltas

    def _end_calls(self, deltas: list[Delta]) -> None:
        self._calls.end(finish_of(self._ending or {}) not in ("stop", "tool_calls"), deltas)

    def _add_texts(self, delta: Json, deltas: list[Delta]) -> None:
        if reasoning := [key for key in ("reasoning_content", "reasoning") if isinstance(delta.get(key), str)]:
            for key in reasoning:
                self._texts[key].append(delta[key])
            deltas.append(Delta("reasoning", delta[reasoning[0]]))
        for block in thinking_blocks(delta):
            thought = self._add_thinking(block)
            if not any(delta[key] for key in reasoning):
                deltas.append(Delta("reasoning", thought))
        for key in ("content", "refusal"):
            if content := delta.get(key):
                text, thinking = split_content(content)
                self._texts[key].append(text)
                if not isinstance(content, str):
                    self._texts["thinking"].append(thinking)
                    self._texts["signature"] += [part["signature"] for part in content if part.get("signature")]
                    self._image_parts += image_parts(content)
                deltas += [Delta("reasoning", thinking), Delta("text", text)]
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        if delta.get("extra_content"):
            self._extra["extra_content"] = delta["extra_content"]
        self._annotations += annotations_in(delta)
        if delta.get("images"):
            self._images += delta["images"]
        if delta.get("function_call"):
            self._legacy_call.append(delta["function_call"])

    def _add_thinking(self, block: Json) -> str:
        """The new text in a piece of a block. The signature ends a block, and may come with all of its text again."""
        if block.get("data"):  # A redacted block comes whole.
            self._thinking_blocks.append(block)
            return ""
        text = block.get("thinking") or ""
        if not block.get("signature"):
            self._thinking.append(text)
            return text
        before, self._thinking = "".join(self._thinking), []
        text = "" if text == before else text
        self._thinking_blocks.append({"type": "thinking", "thinking": before + text, "signature": block["signature"]})
        return text

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter's pieces of one block share an index and a type. An encrypted block comes whole."""
        last = self._details[-1] if self._details else {}
        if "data" in detail or any(last.get(key) != detail.get(key) for key in ("index", "type")) or not last:
            self._details.append(last := {})
        for key, held in detail.items():
            if key in _TEXTS and isinstance(held, str):
                last.setdefault(key, []).append(held)
            elif held is not None:
                last[key] = held

    def finish(self) -> WireReply:
        # Snowflake gives no finish reason. A proxy may add [DONE] to a stream that broke, but it has no usage to add.
        if self._ending is None and not (self._is_done and self._ends_with_usage):
            raise ended_early()
        choice = (self._ending or {}) | {"message": self.message()}
        return self.codec.read_reply(self._about | {"id": self._id, "choices": [choice], "usage": self._usage})

    def message(self) -> Json:
        message: Json = {key: "".join(parts) for key, parts in self._texts.items()} | self._extra
        if message.get("thinking") or self._image_parts:
            signed = {"signature": message["signature"]} if message.get("signature") else {}
            thought = [{"type": "text", "text": message.get("thinking")}]
            thinking = [{"type": "thinking", "thinking": thought, **signed}] if message.get("thinking") else []
            said = [{"type": "text", "text": message["content"]}] if message.get("content") else []
            message["content"] = thinking + said + self._image_parts
        message["reasoning_details"] = [
            {key: "".join(held) if key in _TEXTS and isinstance(held, list) else held for key, held in detail.items()}
            for detail in self._details
        ]
        unsigned = [{"type": "thinking", "thinking": "".join(self._thinking)}] if any(self._thinking) else []
        message["thinking_blocks"] = self._thinking_blocks + unsigned
        self._end_calls([])
        message["tool_calls"] = [call for call in self._calls.whole() if call["id"] not in self._answered]
        for pieces in self._other_calls.values():
            kind = kind_of(pieces[0])
            joined = _joined([piece.get(kind) or {} for piece in pieces])
            message["tool_calls"].append({"id": pieces[0].get("id"), "type": kind, kind: joined})
        return message | {
            "function_call": _joined(self._legacy_call),
            "images": self._images,
            "annotations": self._annotations,
        }


def _joined(pieces: list[Json]) -> Json:
    """An object whose members came as pieces of text."""
    keys = dict.fromkeys(key for piece in pieces for key in piece)
    return {key: "".join(str(piece.get(key) or "") for piece in pieces) for key in keys}


class ChatWriter(ReplyWriter):
    finishes = _FINISH
    never_written = ("refusal",)

    def start(self) -> list[Json]:
        return [self._chunk({"role": "assistant"})]

    def opened(self, part: ReplyPart) -> list[Json]:
        return [self._chunk({"tool_calls": [{"index": part.call} | _call(part)]})] if part.kind == "call" else []

    def grown(self, part: ReplyPart, piece: str) -> list[Json]:
        if part.kind == "call":
            more = {"custom": {"input": piece}} if part.tool_kind == "custom" else {"function": {"arguments": piece}}
            return [self._chunk({"tool_calls": [{"index": part.call} | more]})]
        return [self._chunk({"content" if part.kind == "text" else "reasoning_content": piece})]

    def closed(self, part: ReplyPart) -> list[Json]:
        return (
            [self._chunk({"reasoning_details": [{"index": part.index} | _encrypted(part)]})] if part.signature else []
        )

    def ended(self) -> list[Json]:
        last, options = self._chunk({}, self.reason), self.prompt.extra.get("stream_options")
        # A chunk without choices breaks a client that has not asked for one.
        if isinstance(options, dict) and options.get("include_usage"):
            return [last, last | {"choices": [], "usage": self._usage()}, {"type": DONE}]
        return [last | {"usage": self._usage()}, {"type": DONE}]

    def body(self) -> Json:
        calls = [_call(part) for part in self.parts_of("call")]
        optional = {
            "reasoning_content": self.text_of("reasoning"),
            "reasoning_details": [_encrypted(part) for part in self.parts if part.signature],
            "tool_calls": calls,
        }
        message: Json = {"role": "assistant", "content": self.text_of("text") or (None if calls else "")}
        message |= {key: held for key, held in optional.items() if held}
        return self._completion("chat.completion", {"message": message}, self.reason) | {"usage": self._usage()}

    @staticmethod
    def error_body(failure: Failure) -> Json:
        status = failure.status or 500
        kind = "rate_limit_error" if status == 429 else "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": failure.message, "type": kind, "param": None, "code": None}}

    def _chunk(self, delta: Json, reason: str | None = None) -> Json:
        return self._completion("chat.completion.chunk", {"delta": delta}, reason)

    def _completion(self, kind: str, said: Json, reason: str | None) -> Json:
        choice = {"index": 0, **said, "finish_reason": reason}
        return {"id": self.id, "object": kind, "created": self.created, "model": self.prompt.model, "choices": [choice]}

    def _usage(self) -> Json:
        return {
            "prompt_tokens": self.usage.input_tokens,
            "completion_tokens": self.usage.output_tokens,
            "total_tokens": self.usage.total_tokens,
            "prompt_tokens_details": {
                "cached_tokens": self.usage.cached_tokens,
                "cache_write_tokens": self.usage.cache_write_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": self.usage.reasoning_tokens},
        }


def function_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _call(part: ReplyPart) -> Json:
    if part.tool_kind == "custom":
        return {"id": part.id, "type": "custom", "custom": {"name": part.name, "input": part.text}}
    return function_call(part.id, part.name, part.text)


def _encrypted(part: ReplyPart) -> Json:
    """OpenAI's own format has no place for a signature, so it goes where OpenRouter puts one."""
    return {"type": "reasoning.encrypted", "data": part.signature}
