"""Put a history into turns that any provider accepts, without changing the history."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from toolcast._messages.image import parts_of
from toolcast._messages.message import Entry, Message, ToolCall
from toolcast._messages.result import ToolResult
from toolcast._providers.provider import Provider
from toolcast._providers.wire import ModelTurn, ResultsTurn, UserTurn, WireCall, WireResult, WireTurn

UNKNOWN_OUTCOME = "Error: this call was interrupted, and its outcome is unknown. It may or may not have taken effect."

Show = Callable[[ToolCall], tuple[str, Any]]
"""A call's name and arguments as the target is shown them."""


def arrange(history: Sequence[Entry], provider: Provider, origin: str, show: Show) -> tuple[str, list[WireTurn]]:
    """The system prompt, and turns in which each call is followed by exactly one result."""
    results = {entry.call_id: entry for entry in reversed(history) if isinstance(entry, ToolResult)}
    called = {call.id for entry in history if isinstance(entry, Message) for call in entry.tool_calls}
    ids = _Ids(provider)
    system: list[str] = []
    turns: list[WireTurn] = []
    for entry in history:
        if isinstance(entry, ToolResult):
            if entry.call_id not in called:
                turns.append(
                    UserTurn([f"An earlier call to {entry.name or 'a tool'} gave: {entry.text}", *entry.images])
                )
        elif entry.role == "system":
            system.append(entry.text)
        elif entry.role == "user":
            if parts := [part for part in parts_of(entry.content) if not isinstance(part, str) or part.strip()]:
                turns.append(UserTurn(parts))
        elif entry.text.strip() or entry.tool_calls:
            turn = _model_turn(entry, provider, origin, show, ids)
            turns.append(turn)
            if turn.calls:
                pairs = zip(entry.tool_calls, turn.calls, strict=True)
                turns.append(ResultsTurn([wire_result(shown, results.get(call.id)) for call, shown in pairs]))
    if not turns or isinstance(turns[0], ModelTurn):
        turns.insert(0, UserTurn(["(The conversation starts here.)"]))
    return "\n\n".join(filter(None, system)), turns


def wire_result(call: WireCall, result: ToolResult | None) -> WireResult:
    if result is None:
        return WireResult(call.id, call.name, UNKNOWN_OUTCOME, (), True)
    # Several providers refuse an empty result.
    text = result.text if result.text.strip() else "(see the image)" if result.images else json.dumps(result.text)
    return WireResult(call.id, call.name, text, result.images, result.is_error)


def _model_turn(message: Message, provider: Provider, origin: str, show: Show, ids: _Ids) -> ModelTurn:
    if message._turn is None or message._turn.origin != origin:
        return ModelTurn(message.text, [WireCall(ids.fitting(call.id), *show(call)) for call in message.tool_calls])
    received = provider.codec.read_turn(message._turn.data).calls
    calls, mended = [], {}
    for position, (call, sent) in enumerate(zip(message.tool_calls, received, strict=True)):
        wire_id = ids.own(sent.id, call.id)
        if wire_id == sent.id and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", sent.name) and _is_object(sent.arguments):
            calls.append(sent)
        else:
            mended[position] = WireCall(wire_id, *show(call))
            calls.append(mended[position])
    return ModelTurn(message.text, calls, message._turn.data, mended)


def _is_object(arguments: Any) -> bool:
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except (ValueError, RecursionError):
        return False


class _Ids:
    """Gives each call an id that the target accepts: unique in a request, and the same in every request."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.used: set[str] = set()

    def own(self, received: str, stored: str) -> str:
        if not received and not self.provider.codec.needs_call_ids:
            return ""
        if not received or received in self.used:
            return self.fitting(stored)
        self.used.add(received)
        return received

    def fitting(self, wanted: str) -> str:
        while wanted in self.used or not re.fullmatch(self.provider.call_id, wanted):
            # Nine letters and digits satisfy every provider's rule.
            wanted = hashlib.sha256(wanted.encode(errors="replace")).hexdigest()[:9]
            if wanted not in self.used:
                break
        self.used.add(wanted)
        return wanted
