"""Turn the deltas of a provider's stream into events, with the author's tool names and unique call ids."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from toolcast._gateway.partial_output import PartialOutput
from toolcast._gateway.streams import Event, EventQueue
from toolcast._messages.events import ArgumentsDelta, CallStarted, OutputDelta, ReasoningDelta, TextDelta
from toolcast._messages.reply import Reply
from toolcast._messages.run import why_it_ends
from toolcast._providers.text_calls.scanner import Scanner
from toolcast._providers.wire import Delta
from toolcast._schema.json_text import loads
from toolcast._tools.cast import ToolsetCast
from toolcast._tools.replies import CallIds, TextReader, whole_characters


class EventEmitter:
    def __init__(self, queue: EventQueue, cast: ToolsetCast, ids: CallIds, text_reader: TextReader | None) -> None:
        self.has_input = False
        """Part of the reply has been streamed, though it may all be held back."""
        self.has_output = False
        """The caller has seen part of the reply, so the request cannot be sent again."""
        self.queue = queue
        self._cast = cast
        self._ids = ids
        self._text_reader = text_reader
        self._scanner: Scanner | None = None
        self._has_reasoning = False
        self._started: dict[int, str] = {}
        self._answers: set[int | None] = set()
        """Where a typed answer has begun: at the position of a call to the final tool, or as None in the text."""
        self._may_answer_in_text = cast.output is not None
        self._final_calls: set[int] = set()
        self._halves: dict[tuple[str, int], str] = {}

    def announce(self, deltas: Iterable[Delta]) -> None:
        for kind, text, position, received_id in deltas:
            if kind == "call":
                self._begin_call(self._cast.meant_name(text), position, received_id)
                continue
            if not text:
                continue
            self.has_input = True
            if (self._halves or not text.isascii()) and not (text := self._printable((kind, position), text)):
                continue
            if kind == "arguments" and position not in self._final_calls:
                self.has_output = True
                self.queue.put(ArgumentsDelta(self._started.get(position) or self._ids.of(position, received_id), text))
            elif kind == "arguments":
                self._answer(text, position)
            elif kind != "text":
                self._has_reasoning = True
                self._put(ReasoningDelta(text))
            elif self._text_reader and not self._is_constrained_answer(text):
                self._scanner = self._scanner or self._text_reader.scanner(has_reasoning=self._has_reasoning)
                self._show(self._scanner.feed(text))
            else:
                self._say(text)

    def _begin_call(self, name: str, position: int, received_id: str) -> None:
        if self._cast.output and self._cast.output.is_final(name):
            self._final_calls.add(position)
        else:
            self.has_input = True
            self._started[position] = self._ids.of(position, received_id)
            self._put(CallStarted(self._started[position], self._cast.own_name(name)))

    def _put(self, event: Event) -> None:
        self.has_output = True
        self.queue.put(event)

    def _show(self, deltas: Iterable[Delta]) -> None:
        for kind, run in groupby(deltas, lambda delta: delta.kind):
            if text := "".join(delta.text for delta in run):
                if kind == "text":
                    self._say(text)
                else:
                    self._put(ReasoningDelta(text))

    def _is_constrained_answer(self, text: str) -> bool:
        """The scanner would hold such JSON back, in case it is a call."""
        output = self._cast.output
        is_constrained = output is not None and output.wire is not None and self._scanner is None
        return is_constrained and (None in self._answers or text.lstrip().startswith("{"))

    def _say(self, text: str) -> None:
        """Where a typed answer is wanted, text that opens as JSON is that answer, and any other is commentary."""
        if self._may_answer_in_text and (None in self._answers or text.lstrip().startswith(("{", "`"))):
            self._answer(text, None)
        elif text.strip() or not self._may_answer_in_text:
            self._may_answer_in_text = False
            self._put(TextDelta(text))

    def _answer(self, text: str, position: int | None) -> None:
        assert self._cast.output is not None
        if is_first := position not in self._answers:
            self._answers.add(position)
            self.queue.answers.append(PartialOutput(self._cast.output.partial))
        self._put(OutputDelta(text, is_first))

    def catch_up(self, reply: Reply) -> None:
        """Emit what was not streamed: a reply that came whole, a note added to it, or calls found in its text."""
        if self._scanner:
            self._show(self._scanner.finish(cut_off=reply.finish_reason == "length"))
        is_answer = self._cast.output is not None and why_it_ends(reply) == "done"
        if not self.has_input:
            for event in (ReasoningDelta(reply.message.reasoning), TextDelta("" if is_answer else reply.text)):
                if event.text:
                    self._put(event)
        elif reply._note:
            self._put(TextDelta(reply._note))
        if is_answer and not self._answers:
            self.queue.answers.append(PartialOutput(loads))
            self._put(OutputDelta(reply.text, is_first=True))
        started = set(self._started.values())
        for call in reply.tool_calls:
            if call.id not in started:
                self._put(CallStarted(call.id, call.name))

    def _printable(self, part: tuple[str, int], text: str) -> str:
        """Hold back the first half of a surrogate pair until its second half arrives."""
        text = self._halves.pop(part, "") + text
        if "\ud800" <= text[-1:] < "\udc00":
            text, self._halves[part] = text[:-1], text[-1]
        return whole_characters(text)
