"""Assemble a streamed chat completion."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from toolcast._providers.call_pieces import CallPieces
from toolcast._providers.codec import Assembler, raise_if_error
from toolcast._providers.wire import Delta, Json, WireReply, ended_early

_TEXTS = ("text", "summary", "data", "signature")


def split_content(content: Any) -> tuple[str, str]:
    """The text and the thinking of a message's content, which Mistral and Cohere give as a list."""
    if isinstance(content, str):
        return content, ""
    text = "".join(part.get("text") or "" for part in content)
    return text, "".join(split_content(part.get("thinking") or "")[0] for part in content)


class ChatAssembler(Assembler):
    def __init__(self, read_reply: Callable[[Json], WireReply]) -> None:
        self._read_reply = read_reply
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._extra: Json = {}
        self._calls = CallPieces()
        self._ending: Json | None = None
        self._usage: Json | None = None

    def feed(self, event: Json) -> Iterable[Delta]:
        raise_if_error(event)
        if usage := event.get("usage") or ("x_groq" in event and (event["x_groq"] or {}).get("usage")):
            self._usage = usage
        deltas: list[Delta] = []
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            raise_if_error(choice)
            # Proxies close every stream with a "stop" of their own, which must not hide a cut.
            if (reason := choice.get("finish_reason")) and not (self._ending and reason == "stop"):
                self._ending = choice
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
        if self._ending is None:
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
        return self._read_reply({"choices": [self._ending | {"message": message}], "usage": self._usage})
