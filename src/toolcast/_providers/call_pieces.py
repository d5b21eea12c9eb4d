"""Join the pieces of streamed calls, from servers that omit, repeat and change ids and indexes."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

from toolcast._providers.wire import Delta, Json, id_text
from toolcast._schema.json_text import RepeatedKey
from toolcast._schema.values import compact

_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


class _ArgumentText:
    """JSON text that is coming in. However often it is asked whether it has ended, each piece is read once."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length = self._read = self._depth = 0
        self._opened = self._in_string = False
        self._escape = ""

    def has_ended(self) -> bool:
        unread = "".join(self.parts[self._read :])
        self.length += len(unread)
        marks = _STRUCTURE.findall(self._escape + unread)
        self._read, self._escape = len(self.parts), "\\" if marks[-1:] == ["\\"] else ""
        for mark in marks:
            if mark == '"':
                self._in_string = not self._in_string
            elif mark in "{}" and not self._in_string:
                self._depth += 1 if mark == "{" else -1
                self._opened = True
        return self._opened and self._depth <= 0

    def can_open_object(self) -> bool:
        """Whether JSON lets a brace come next."""
        self.has_ended()
        return self._in_string or self.parts[-1].rstrip().endswith((":", "[", ","))


class _Snapshots:
    """Finds what is new in each piece of a call's arguments, where a server may send all of them so far each time.

    A piece that begins with the one before it can be either: `{"a":` and `{"a":1}` may be followed by `}`. Such pieces
    are held back until only one reading can be JSON.
    """

    def __init__(self) -> None:
        self.are_snapshots: bool | None = None
        self._as_deltas = _ArgumentText()
        self._last = ""

    def add(self, piece: str) -> str:
        if self.are_snapshots is False:
            return piece
        last, self._last = self._last, piece
        if not last:
            self._as_deltas.parts.append(piece)
            self.are_snapshots = None if _opens(piece) else False
            return piece
        if self.are_snapshots:
            self.are_snapshots = piece.startswith(last)
            return piece.removeprefix(last)
        if piece.startswith(last) and self._as_deltas.can_open_object():
            self._as_deltas.parts.append(piece)
            return ""
        self._as_deltas.parts.append(piece)
        return self._release(piece.startswith(last))

    def before(self, piece: str, is_named: bool) -> str:
        """What was held, if this piece cannot be a delta of it. It may then belong to the next call."""
        if not (self._is_holding and _opens(piece)):
            return ""
        if self._as_deltas.can_open_object() and not (is_named and _is_json(self._last)):
            return ""
        return self._release(True) if piece.startswith(self._last) else self.end(is_cut=False)

    def end(self, is_cut: bool) -> str:
        """What was held. Deltas that were cut off can look like a finished snapshot, which must not be run."""
        if not self._is_holding:
            return ""
        return self._release(not is_cut and _is_json(self._last) and not _is_json("".join(self._as_deltas.parts)))

    @property
    def _is_holding(self) -> bool:
        return self.are_snapshots is None and len(self._as_deltas.parts) > 1

    def _release(self, are_snapshots: bool) -> str:
        self.are_snapshots = are_snapshots
        first, *held = self._as_deltas.parts
        return self._last[len(first) :] if are_snapshots else "".join(held)


@dataclass
class _PartialCall:
    position: int
    id: str = ""
    name: str = ""
    arguments: _ArgumentText = field(default_factory=_ArgumentText)
    snapshots: _Snapshots = field(default_factory=_Snapshots)
    extra: Json = field(default_factory=dict)
    ambiguous: Any = None
    """Arguments that came as an object with a repeated key, which their text would hide."""
    announced: bool = False
    named_again: bool = False
    """Its name came once more, alone. Only what follows tells whether that began another call."""

    def extend(self, text: str, deltas: list[Delta]) -> None:
        if text:
            self.arguments.parts.append(text)
            deltas.append(Delta("arguments", text, self.position, self.id))


class CallPieces:
    """The calls of one reply, from pieces in the shape of OpenAI's chat."""

    def __init__(self, *, may_be_snapshots: bool = False) -> None:
        """Where the arguments may come as growing snapshots, call `end` after the last piece."""
        self._may_be_snapshots = may_be_snapshots
        self._unended: dict[int, _PartialCall] = {}
        self._calls: list[_PartialCall] = []
        self._by_index: dict[Any, _PartialCall] = {}
        self._by_id: dict[str, _PartialCall] = {}

    def add(self, piece: Json, index: Any, deltas: list[Delta]) -> None:
        function = piece.get("function") or {}
        name, arguments, call = function.get("name"), function.get("arguments"), self._by_index.get(index)
        is_bare = not name and piece.get("id") is None and "extra_content" not in piece
        is_settled = call and call.snapshots.are_snapshots is False and not call.named_again
        if is_bare and call and is_settled and type(arguments) is str and arguments not in ("", "{}"):
            call.arguments.parts.append(arguments)  # As nearly every piece is.
            deltas.append(Delta("arguments", arguments, call.position, call.id))
            return
        call_id = id_text(piece.get("id"))
        ambiguous = None
        if arguments is not None and type(arguments) is not str:
            ambiguous = arguments if _repeats_key(arguments) else None
            arguments = compact(arguments)
        if not (arguments or name or call_id or piece.get("extra_content")):
            return  # Some servers send an empty piece with their text.
        if call and arguments:
            call.extend(call.snapshots.before(arguments, bool(name)), deltas)
        if call is None or call_id or name or call.named_again:
            if call and call_id == call.id and name == call.name and _is_repeat(call, arguments):
                arguments = ""
            call = self._find(call, index, call_id, name or "", arguments or "")
        elif arguments == "{}" and call.arguments.has_ended():
            arguments = ""  # Some proxies close every call with the arguments of one that has none.
        call.ambiguous = call.ambiguous or ambiguous
        if piece.get("extra_content"):
            call.extra["extra_content"] = piece["extra_content"]
        if not call.announced and (call.name or arguments):
            call.announced = True
            deltas.append(Delta("call", call.name, call.position, call.id))
        if arguments and self._may_be_snapshots:
            self._unended[call.position] = call
            arguments = call.snapshots.add(arguments)
        call.extend(arguments or "", deltas)

    def end(self, is_cut: bool, deltas: list[Delta]) -> None:
        for call in self._unended.values():
            call.extend(call.snapshots.end(is_cut), deltas)
        self._unended.clear()

    def _find(self, at_index: _PartialCall | None, index: Any, call_id: str, name: str, arguments: str) -> _PartialCall:
        known = self._by_id.get(call_id)
        call = known if known and not (at_index and at_index.id == call_id) else at_index
        if call is None and self._calls and (index is None or not (call_id or name) or (arguments and not name)):
            call = self._calls[-1]
        moved = index is not None and at_index is None
        if call is None:
            call = self._begin()
        elif name and name != call.name and call.id and not (call_id or call.arguments.parts):
            call.name += name  # The name itself comes in pieces.
        elif _begins_another(call, moved, call_id, name, arguments.strip()):
            call = self._begin(call.id, call.name) if call.named_again and not (name or moved) else self._begin()
        else:
            call.named_again = not arguments.strip() and (call.named_again or name == call.name)
        call.id, call.name = call.id or call_id, call.name or name
        self._by_index[index] = self._by_index[None] = call  # A piece without an index goes on with the latest.
        if call_id:
            self._by_id[call_id] = call
        return call

    def _begin(self, call_id: str = "", name: str = "") -> _PartialCall:
        self._calls.append(_PartialCall(len(self._calls), call_id, name))
        return self._calls[-1]

    def whole(self) -> list[Json]:
        calls = []
        for call in self._calls:
            function = {"name": call.name, "arguments": call.ambiguous or "".join(call.arguments.parts)}
            calls.append({"id": call.id, "function": function, **call.extra})
        return calls


def _opens(text: str) -> bool:
    return text.lstrip().startswith("{")


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _repeats_key(value: Any) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return type(value) is RepeatedKey or any(map(_repeats_key, members))


def _is_repeat(call: _PartialCall, arguments: str | None) -> bool:
    """Some servers end a call by sending all of it again."""
    if not (call.id and arguments and call.arguments.has_ended()):
        return False
    return len(arguments) == call.arguments.length and arguments == "".join(call.arguments.parts)


def _begins_another(call: _PartialCall, moved: bool, call_id: str, name: str, arguments: str) -> bool:
    """A name comes with a new call, but some servers repeat it with every piece."""
    opens, other_id = arguments.startswith("{"), call_id not in ("", call.id)
    if not (name and call.name):
        return opens and (moved or call.named_again) and call.arguments.has_ended()
    if name != call.name or (not arguments and (other_id or moved)):
        return True
    follows_call_without_arguments = other_id and not call.arguments.parts and arguments.endswith("}")
    return opens and (moved or follows_call_without_arguments or call.arguments.has_ended())
