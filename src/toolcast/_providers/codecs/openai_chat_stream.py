"""Assemble a streamed chat completion, whose look-alikes omit, repeat and change ids and indexes."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from toolcast._providers.codec import Assembler, reported_failure
from toolcast._providers.wire import Delta, Json, WireReply, ended_early
from toolcast._schema.values import compact

_TEXTS = ("text", "summary", "data", "signature")


def split_content(content: Any) -> tuple[str, str]:
    """The text and the thinking of a message's content, which Mistral and Cohere give as a list."""
    if isinstance(content, str):
        return content, ""
    text = "".join(part.get("text") or "" for part in content)
    return text, "".join(split_content(part.get("thinking") or "")[0] for part in content)


@dataclass
class _Call:
    position: int
    id: str = ""
    name: str = ""
    parts: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    announced: bool = False

    def is_whole(self) -> bool:
        if not self.parts or not self.parts[-1].rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self.parts), strict=False)
        except ValueError:
            return False
        return True


class CallPieces:
    """The calls of one reply, from their pieces."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def add(self, piece: Json, index: Any, deltas: list[Delta]) -> None:
        function = piece.get("function") or {}
        call_id, name, arguments = piece.get("id"), function.get("name"), function.get("arguments")
        if arguments is not None and type(arguments) is not str:
            arguments = compact(arguments)
        call = self._by_index.get(index)
        if call is None or call_id or name:
            call = self._find(call, index, call_id or "", name or "", arguments or "")
        if piece.get("extra_content"):
            call.extra["extra_content"] = piece["extra_content"]
        if not call.announced and (call.name or arguments):
            call.announced = True
            deltas.append(Delta("call", call.name, call.position, call.id))
        if arguments:
            call.parts.append(arguments)
            deltas.append(Delta("arguments", arguments, call.position, call.id))

    def _find(self, at_index: _Call | None, index: Any, call_id: str, name: str, arguments: str) -> _Call:
        known = self._by_id.get(call_id)
        call = known if known and not (at_index and at_index.id == call_id) else at_index
        if call is None and self.calls and (index is None or not (call_id or name) or (arguments and not name)):
            call = self.calls[-1]
        if call is not None and name and call.name:
            # A name comes with a new call, but some servers repeat it with every piece.
            other_id = bool(call_id) and call_id != call.id
            elsewhere = index is not None and at_index is None and not call.parts
            begins_again = (arguments.lstrip().startswith("{") or not arguments) and call.is_whole()
            fresh = begins_again and (other_id or bool(arguments) or not call_id or at_index is None)
            if name != call.name or fresh or elsewhere or (other_id and not call.parts and not arguments.strip()):
                call = None
            elif other_id and not call.parts:
                call = None if arguments.rstrip().endswith("}") else call
        if call is None:
            call = _Call(len(self.calls))
            self.calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        self._by_index[index] = call
        if call_id:
            self._by_id[call_id] = call
        return call

    def whole(self) -> list[Json]:
        return [
            {"id": c.id, "function": {"name": c.name, "arguments": "".join(c.parts)}, **c.extra} for c in self.calls
        ]


class ChatAssembler(Assembler):
    def __init__(self, read_reply: Callable[[Json], WireReply]) -> None:
        self._read_reply = read_reply
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._extra: Json = {}
        self._calls = CallPieces()
        self._finish: str | None = None
        self._usage: Json | None = None

    def feed(self, event: Json) -> Iterable[Delta]:
        if event.get("error"):
            raise reported_failure(event)
        if usage := event.get("usage") or ("x_groq" in event and (event["x_groq"] or {}).get("usage")):
            self._usage = usage
        deltas: list[Delta] = []
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            self._finish = choice.get("finish_reason") or self._finish
            delta = choice.get("delta") or {}
            if len(delta) > 1 or "tool_calls" not in delta:
                self._add_texts(delta, deltas)
            for piece in delta.get("tool_calls") or ():
                self._calls.add(piece, piece.get("index"), deltas)
        return deltas

    def _add_texts(self, delta: Json, deltas: list[Delta]) -> None:
        if reasoning := [key for key in ("reasoning_content", "reasoning") if isinstance(delta.get(key), str)]:
            for key in reasoning:
                self._texts[key].append(delta[key])
            deltas.append(Delta("reasoning", delta[reasoning[0]]))
        for key in ("content", "refusal"):
            if content := delta.get(key):
                text, thinking = split_content(content)
                self._texts[key].append(text)
                if not isinstance(content, str):
                    self._texts["thinking"].append(thinking)
                    self._texts["signature"] += [part["signature"] for part in content if part.get("signature")]
                deltas += [Delta("reasoning", thinking), Delta("text", text)]
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        if delta.get("extra_content"):
            self._extra["extra_content"] = delta["extra_content"]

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
        if self._finish is None:
            raise ended_early()
        message: Json = {key: "".join(parts) for key, parts in self._texts.items()} | self._extra
        if message.get("thinking"):
            signed = {"signature": message["signature"]} if message["signature"] else {}
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": message["thinking"]}], **signed}
            said = [{"type": "text", "text": message["content"]}] if message["content"] else []
            message["content"] = [thinking, *said]
        message["reasoning_details"] = [
            {key: "".join(held) if key in _TEXTS and isinstance(held, list) else held for key, held in detail.items()}
            for detail in self._details
        ]
        message["tool_calls"] = self._calls.whole()
        return self._read_reply(
            {"choices": [{"message": message, "finish_reason": self._finish}], "usage": self._usage}
        )
