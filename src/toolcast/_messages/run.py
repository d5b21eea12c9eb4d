"""A conversation that the loop has carried, and why it stopped."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace

from toolcast._messages.history import read_history, unanswered
from toolcast._messages.message import Entry, Message, ToolCall
from toolcast._messages.reply import Usage


@dataclass(kw_only=True)
class Run:
    """`messages` is the whole conversation, fit to be passed as `messages=` again."""

    id: str = field(default_factory=lambda: f"run_{os.urandom(12).hex()}")
    messages: list[Entry]
    model: str = ""
    """The model that was last asked, as "provider:name"."""
    usage: Usage = field(default_factory=Usage)
    steps: int = 0
    stop_reason: str = "running"
    _started: dict[str, int] = field(default_factory=dict, repr=False)
    """The open calls whose handlers may have begun: the Unix time at which each went to a worker, or else 0."""

    @property
    def text(self) -> str:
        """The text of the model's last turn."""
        said = (entry for entry in reversed(self.messages) if isinstance(entry, Message) and entry.role == "assistant")
        return next((message.text for message in said), "")

    @property
    def pending(self) -> list[ToolCall]:
        """The calls that wait for a decision or a result."""
        return [call for call in unanswered(self.messages) if call.id not in self._started]

    @property
    def interrupted(self) -> list[ToolCall]:
        """The calls that were started and have no result, so that they may or may not have taken effect."""
        return [call for call in unanswered(self.messages) if call.id in self._started]

    def to_json(self) -> str:
        """The whole run, in a versioned format that later releases still read. It holds no key and no `context`."""
        from toolcast._messages.storing import write_run

        return write_run(self._tidied())

    @staticmethod
    def from_json(text: str | bytes) -> Run:
        """Raises `DefinitionError` for text that is damaged, or in a later version of the format."""
        from toolcast._messages.storing import read_run

        return read_run(text)

    def _copy(self) -> Run:
        return replace(self, messages=list(self.messages), _started=dict(self._started))

    def _tidied(self) -> Run:
        """A copy, whose `messages` the caller may have changed in any way that `messages=` takes."""
        tidied = replace(self, messages=read_history(self.messages))
        tidied._started = {call.id: self._started[call.id] for call in tidied.interrupted}
        return tidied
