"""Put a history into turns that any provider accepts, without changing the history."""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from toolcast._errors import DefinitionError
from toolcast._messages.media import Image, Part, media_of, parts_of, text_of
from toolcast._messages.message import Entry, Message, ToolCall, cache_marks_of
from toolcast._messages.result import ToolResult
from toolcast._providers.media import MediaFitter, Omitted
from toolcast._providers.wire import ModelTurn, ResultsTurn, UserTurn, WireCall, WireResult, WireTurn

if TYPE_CHECKING:
    from toolcast._providers.provider import Provider

UNKNOWN_OUTCOME = "this call was interrupted, and its outcome is unknown. It may or may not have taken effect."

Show = Callable[[ToolCall], tuple[str, Any]]
"""A call's name and arguments as the target is shown them."""


class WireHistory:
    """The system prompt, and turns in which each call is followed by exactly one result."""

    def __init__(
        self, history: Sequence[Entry], provider: Provider, origin: str, show: Show, tools_digest: str
    ) -> None:
        self._provider = provider
        self._origin = origin
        self._show = show
        self._used_ids: set[str] = set()
        self.system, self.system_marks = _system_prompt(history)
        self.turns: list[WireTurn] = []
        self._digest = 0
        self._absorb([tools_digest, self.system])
        self._media = shown_media(history, provider)
        results = _results_by_call(history)
        called: set[str] = set()
        for entry in history:
            if isinstance(entry, ToolResult):
                if entry.call_id not in called:
                    orphan = wire_result("", entry.name or "a tool", entry, self._media)
                    self._add_user([f"An earlier call to {orphan.name} gave: {orphan.text}", *orphan.media])
            elif entry.role == "user":
                media = iter(self._media.get(id(entry), ()))
                parts = [part if isinstance(part, str) else next(media) for part in parts_of(entry.content)]
                self._add_user(parts, cache_marks_of(entry))
            elif entry.role == "assistant" and (
                entry.tool_calls or entry.text.strip() or media_of(entry.content) or self._has_own_content(entry)
            ):
                self._add_model(entry, results)
                called.update(call.id for call in entry.tool_calls)
        if not self.turns or isinstance(self.turns[0], ModelTurn):
            self.turns.insert(0, UserTurn(["(The conversation starts here.)"]))

    @property
    def setting(self) -> str:
        """A digest of the tools, the system prompt and the turns so far."""
        return f"{self._digest:08x}"

    def _absorb(self, parts: Sequence[Part]) -> None:
        for part in parts:
            held = part if isinstance(part, str) else part.url or part.data
            self._digest = zlib.crc32(held.encode(errors="replace") if isinstance(held, str) else held, self._digest)

    def _has_own_content(self, message: Message) -> bool:
        return (
            message._turn is not None and message._turn.origin == self._origin and has_content(message, self._provider)
        )

    def _add_user(self, parts: Sequence[Part], marks: Mapping[int, str] = {}) -> None:
        if kept := [at for at, part in enumerate(parts) if not isinstance(part, str) or part.strip()]:
            parts = [parts[at] for at in kept]
            self.turns.append(UserTurn(parts, {now: marks[at] for now, at in enumerate(kept) if at in marks}))
            self._absorb(parts)

    def _add_model(self, message: Message, results: dict[str, ToolResult]) -> None:
        if message._turn is None or message._turn.origin != self._origin:
            calls = [WireCall(self._fitting_id(call.id), *self._show(call)) for call in message.tool_calls]
            notes = ["(an image that the assistant made)"] * len(message.images)  # No wire takes another's.
            notes += ["(a document that the assistant made)"] * len(message.documents)
            turn = ModelTurn("\n".join(filter(None, [message.text, *notes])), calls, cache_marks=_turn_marks(message))
        else:
            turn = own_turn(message, self._provider, self._show, self._own_id)
            turn = turn._replace(moved=message._turn.setting != self.setting)
        self.turns.append(turn)
        self._absorb(["written" if turn.own is None else "received", turn.text, *(call.id for call in turn.calls)])
        if turn.calls:
            pairs = zip(message.tool_calls, turn.calls, strict=True)
            answers = [wire_result(shown.id, shown.name, results.get(call.id), self._media) for call, shown in pairs]
            self.turns.append(ResultsTurn(answers))
            for answer in answers:
                self._absorb([answer.text, *answer.media])

    def _own_id(self, received: str, stored: str) -> str:
        if not received and not self._provider.codec.needs_call_ids:
            return ""
        if not received or received in self._used_ids:
            return self._fitting_id(stored)
        self._used_ids.add(received)
        return received

    def _fitting_id(self, wanted: str) -> str:
        """An id that the target accepts: unique in a request, and the same in every request."""
        if not re.fullmatch(self._provider.call_id, wanted):
            wanted = short_id(wanted)
        while wanted in self._used_ids:
            wanted = short_id(wanted)
        self._used_ids.add(wanted)
        return wanted


def _system_prompt(history: Sequence[Entry]) -> tuple[str, dict[int, str]]:
    system, marks = "", {}
    for entry in history:
        if isinstance(entry, Message) and entry.role == "system" and entry.text:
            system += "\n\n" if system else ""
            for position, ttl in cache_marks_of(entry).items():
                marks[len(system) + len(text_of(parts_of(entry.content)[: position + 1]))] = ttl
            system += entry.text
    return system, marks


def _turn_marks(message: Message) -> dict[int, str]:
    """An assistant's parts are sent as one text, which takes the last of their marks."""
    parts = len(parts_of(message.content))
    return {max(at - parts + 1, 0): ttl for at, ttl in cache_marks_of(message).items()}


def _results_by_call(history: Sequence[Entry]) -> dict[str, ToolResult]:
    """A result answers only a call before it: after a trim, an orphan may share its id with a later call."""
    following: dict[str, ToolResult] = {}
    results: dict[str, ToolResult] = {}
    for entry in reversed(history):
        if isinstance(entry, ToolResult):
            following[entry.call_id] = entry
        else:
            results |= {call.id: following[call.id] for call in entry.tool_calls if call.id in following}
    return results


def short_id(call_id: str) -> str:
    """Nine letters and digits satisfy every provider's rule."""
    return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


def has_content(message: Message, provider: Provider) -> bool:
    """The turn as received is paused, or has text that the message lacks, such as a call that could not be read."""
    turn = message._turn
    return turn is not None and (turn.paused or bool(provider.codec.read_turn(turn.data).text.strip()))


def own_turn(message: Message, provider: Provider, show: Show, id_for: Callable[[str, str], str]) -> ModelTurn:
    """A turn for the provider that made it. `id_for` takes a call's id as received and as stored."""
    assert message._turn is not None
    received = provider.codec.read_turn(message._turn.data).calls
    calls, mended = [], {}
    for position, (call, sent) in enumerate(zip(message.tool_calls, received, strict=True)):
        wire_id = id_for(sent.id, call.id)
        well_formed = isinstance(sent.arguments, provider.codec.arguments_as) and _is_object(sent.arguments)
        if wire_id == sent.id and re.fullmatch(provider.tool_name, sent.name) and well_formed:
            calls.append(sent)
        else:
            mended[position] = WireCall(wire_id, *show(call))
            calls.append(mended[position])
    return ModelTurn(message.text, calls, message._turn.data, mended)


def shown_media(history: Sequence[Entry], provider: Provider) -> dict[int, list[Part]]:
    """By the `id` of each entry that has images or documents, what the provider is sent for them.

    What the user has just attached can still be corrected, so it raises. The rest gets a note, and the talk goes on.
    """
    fitter, shown, is_new = MediaFitter(provider), {}, True
    for entry in reversed(history):
        is_new = is_new and entry.role in ("user", "system")
        if isinstance(entry.content, str) or entry.role == "assistant":
            continue
        parts: list[Part] = []
        for media in reversed(media_of(entry.content)):
            part = fitter.fit(media, in_result=entry.role == "tool")
            if isinstance(part, Omitted) and is_new and part.remedy:
                raise DefinitionError(f"for {provider.name}, the last message has {part.note}; {part.remedy}")
            parts.append(f"({part.note})" if isinstance(part, Omitted) else part)
        shown[id(entry)] = parts[::-1]
    return shown


def wire_result(call_id: str, name: str, result: ToolResult | None, shown: Mapping[int, Sequence[Part]]) -> WireResult:
    if result is None:
        return WireResult(call_id, name, f"Error: {UNKNOWN_OUTCOME}", (), True)
    parts = shown.get(id(result), ())
    media = [part for part in parts if not isinstance(part, str)]
    text = "\n".join(filter(None, [result.text, *(part for part in parts if isinstance(part, str))]))
    if not text.strip():  # Several providers refuse an empty result.
        text = f"(see the {'image' if isinstance(media[0], Image) else 'document'})" if media else json.dumps(text)
    return WireResult(call_id, name, text, media, result.is_error, result._cache_mark)


def _is_object(arguments: Any) -> bool:
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except (ValueError, RecursionError):
        return False
