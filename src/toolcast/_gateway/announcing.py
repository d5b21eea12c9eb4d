"""From the pieces of one reply to the events that a stream's reader gets."""

from __future__ import annotations

import codecs
from collections import defaultdict
from typing import TYPE_CHECKING

from toolcast._messages.events import ArgumentsDelta, CallStarted, Event, ReasoningDelta, TextDelta
from toolcast._messages.reply import Reply
from toolcast._providers.wire import Delta
from toolcast._tools.offer import Offer
from toolcast._tools.replies import CallIds

if TYPE_CHECKING:
    from toolcast._gateway.streaming import Outlet


class Announcer:
    def __init__(self, outlet: Outlet, offer: Offer, ids: CallIds) -> None:
        self.has_output = False
        self._outlet = outlet
        self._offer = offer
        self._ids = ids
        self._started: set[str] = set()
        self._joiners: defaultdict[tuple[str, int], codecs.IncrementalDecoder] = defaultdict(
            lambda: codecs.getincrementaldecoder("utf-16-le")("replace")
        )

    async def announce(self, delta: Delta) -> None:
        if delta.text or delta.kind == "call":
            self.has_output = True
            if (event := self._event(delta)) and self._outlet.put(event):
                await self._outlet.taken()

    def catch_up(self, reply: Reply) -> None:
        """Hands over a reply that came whole, and the calls that were recovered from text."""
        if not self.has_output:
            for event in (ReasoningDelta(reply.message.reasoning), TextDelta(reply.text)):
                if event.text:
                    self._outlet.put(event)
        for call in reply.tool_calls:
            if call.id not in self._started:
                self._outlet.put(CallStarted(call.id, call.name))

    def _event(self, delta: Delta) -> Event | None:
        if delta.kind == "call":
            call_id = self._ids.of(delta.call, delta.call_id)
            self._started.add(call_id)
            return CallStarted(call_id, self._offer.own_name(delta.text))
        # Some servers cut between the two halves of a character, and a half cannot be printed.
        text = self._joiners[delta.kind, delta.call].decode(delta.text.encode("utf-16-le", "surrogatepass"))
        if not text:
            return None
        if delta.kind == "arguments":
            return ArgumentsDelta(self._ids.of(delta.call, delta.call_id), text)
        return TextDelta(text) if delta.kind == "text" else ReasoningDelta(text)
