"""Assemble a Gemini stream, each event of which is a partial reply."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from toolcast._providers.codec import Assembler, raise_if_error
from toolcast._providers.wire import Delta, Json, WireReply, ended_early
from toolcast._schema.values import compact

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\[['"](.*?)['"]\]""")
_UNFINISHED = "FINISH_REASON_UNSPECIFIED"


class _Pieces(list[str]):
    """A string that is still coming in."""


class GeminiAssembler(Assembler):
    def __init__(self, read_reply: Callable[[Json], WireReply]) -> None:
        self._read_reply = read_reply
        self._parts: list[Json] = []
        self._reply: Json = {}
        self._candidate: Json = {}
        self._calls = 0
        self._open_call: Json | None = None

    def feed(self, event: Json) -> Iterable[Delta]:
        raise_if_error(event)
        self._reply |= {key: event[key] for key in ("usageMetadata", "promptFeedback") if event.get(key)}
        deltas: list[Delta] = []
        for candidate in event.get("candidates") or ():
            if not candidate.get("index"):
                if (candidate.get("finishReason") or _UNFINISHED) != _UNFINISHED:
                    self._candidate = candidate
                for part in (candidate.get("content") or {}).get("parts") or ():
                    deltas += self._add_call(part) if "functionCall" in part else self._add_other(part)
        return deltas

    def _add_other(self, part: Json) -> list[Delta]:
        if "text" not in part:
            self._parts.append(part)
            return []
        last = self._parts[-1] if self._parts else {}
        # A part with a signature must go back as it came, so it is joined with no other.
        if last.keys() == part.keys() and "thoughtSignature" not in part and last.get("thought") == part.get("thought"):
            last["text"].append(part["text"])
        elif part["text"] or "thoughtSignature" in part:
            self._parts.append(part | {"text": _Pieces([part["text"]])})
        return [Delta("reasoning" if part.get("thought") else "text", part["text"])]

    def _add_call(self, part: Json) -> list[Delta]:
        """A call comes whole, or on Vertex as values by path for as long as it says `willContinue`."""
        piece = part["functionCall"]
        deltas = []
        if piece.get("name") and not (self._open_call and self._continues(piece, self._open_call["functionCall"])):
            if self._open_call:
                raise ended_early()
            call = {key: held for key, held in piece.items() if key not in ("partialArgs", "willContinue")}
            self._parts.append(part | {"functionCall": call})
            self._open_call = self._parts[-1]
            self._calls += 1
            deltas.append(Delta("call", call["name"], self._calls - 1, call.get("id", "")))
        if self._open_call is None:
            return deltas
        call = self._open_call["functionCall"]
        self._open_call |= {key: held for key, held in part.items() if key != "functionCall"}
        for partial in piece.get("partialArgs") or ():
            _set(call.setdefault("args", {}), partial)
        if not piece.get("willContinue"):
            self._open_call = None
            deltas.append(
                Delta("arguments", compact(_joined(call.get("args", {}))), self._calls - 1, call.get("id", ""))
            )
        return deltas

    @staticmethod
    def _continues(piece: Json, call: Json) -> bool:
        return all(piece.get(key) in (None, call.get(key)) for key in ("name", "id"))

    def finish(self) -> WireReply:
        ended = "finishReason" in self._candidate or self._reply.get("promptFeedback", {}).get("blockReason")
        # A call counts as cut off only where it is the last part.
        parts = sorted(self._parts, key=lambda part: part is self._open_call)
        reply = self._read_reply(
            self._reply | {"candidates": [self._candidate | {"content": {"parts": _joined(parts)}}]}
        )
        if not ended or (self._open_call and reply.finish in ("stop", "other")):
            raise ended_early()
        return reply


def _set(arguments: Json, partial: Json) -> None:
    steps = [int(index) if index else name or quoted for name, index, quoted in _STEP.findall(partial["jsonPath"])]
    holder: Any = arguments
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        empty: Any = None if following is None else [] if isinstance(following, int) else {}
        if isinstance(step, int) and step == len(holder):
            holder.append(empty)
        elif isinstance(step, str):
            holder.setdefault(step, empty)
        if following is not None:
            holder = holder[step]
        elif "stringValue" in partial:
            holder[step] = holder[step] or _Pieces()
            holder[step].append(partial["stringValue"])
        elif partial.keys() & {"numberValue", "boolValue"}:
            holder[step] = partial.get("numberValue", partial.get("boolValue"))


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _joined(member) for key, member in value.items()}
    return [_joined(item) for item in value] if isinstance(value, list) else value
