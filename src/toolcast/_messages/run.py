"""A conversation that the loop has carried, and why it stopped."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Generic, Literal

from toolcast._messages.history import last_turn, read_history, unanswered
from toolcast._messages.message import Entry, Message, ToolCall, has_started
from toolcast._messages.reply import OutputT, Reply, Usage
from toolcast._messages.result import ToolResult
from toolcast._public import public

StopReason = Literal[
    "done", "pending", "running", "error", "cancelled",
    "max_steps", "max_total_tokens", "max_seconds", "max_repeats",
    "length", "refusal", "content_filter", "malformed_call", "unsupported_call", "no_answer", "invalid_output",
]  # fmt: skip


@public()
@dataclass(kw_only=True)
class Run(Generic[OutputT]):
    """`messages` is the whole conversation, fit to be passed as `messages=` again."""

    id: str = field(default_factory=lambda: f"run_{os.urandom(12).hex()}")
    messages: list[Entry]
    model: str = ""
    """The model that last answered, or else the first that was to be asked, as "provider:name"."""
    usage: Usage = field(default_factory=Usage)
    steps: int = 0
    stop_reason: StopReason = "running"
    stop_detail: str = ""
    """What the provider said about a reply that ended the run without an answer, such as why it refused."""
    output: OutputT | None = field(default=None, compare=False)
    """The validated answer of a run that was given `output=` and is "done". It is stored as `text`."""
    _is_typed: bool = field(default=False, repr=False, compare=False)
    """It was given `output=`. A type cannot be stored, so `resume` must be given it again."""

    @property
    def text(self) -> str:
        """The text of the model's last turn. It is empty if the user has spoken since."""
        turn = last_turn(history_of(self))
        return turn.text if turn else ""

    @property
    def pending(self) -> list[ToolCall]:
        """The calls that wait for a decision or a result."""
        return [call for call in unanswered(history_of(self)) if not has_started(call)]

    @property
    def interrupted(self) -> list[ToolCall]:
        """The calls that were started and have no result, so that they may or may not have taken effect."""
        return [call for call in unanswered(history_of(self)) if has_started(call)]

    def to_json(self) -> str:
        """The whole run, in a versioned format that later releases still read. It holds no key and no `context`."""
        from toolcast._messages.storage import write_run

        values = {member.name: getattr(self, member.name) for member in fields(Run) if member.name != "output"}
        return write_run(values | {"messages": read_history(history_of(self))}, self._json_cache)

    @staticmethod
    def from_json(text: str | bytes) -> Run:
        """Raises `DefinitionError` for text that is damaged, or in a later version of the format."""
        from toolcast._messages.storage import read_run

        return Run(**read_run(text))

    @cached_property
    def _json_cache(self) -> dict[Any, Any]:
        """The JSON of the messages as they were last stored."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_json_cache"}


def history_of(run: Run) -> list[Entry]:
    """`run.messages`, after reading in place anything that the caller has appended, such as a string or a dict."""
    if not set(map(type, run.messages)) <= {Message, ToolResult}:
        run.messages[:] = read_history(run.messages)
    return run.messages


def snapshot(run: Run, json_cache: dict[Any, Any]) -> Run:
    """A copy for a checkpoint. Copies that share a `json_cache` encode each message only once."""
    copy = replace(run, messages=list(history_of(run)))
    copy._json_cache = json_cache
    return copy


def why_it_ends(reply: Reply) -> StopReason | None:
    """The stop reason of a conversation that ends with this reply, or None if there is more to send to the model."""
    reason, message = reply.finish_reason, reply.message
    if reason in ("refusal", "content_filter", "unsupported_call"):
        return reason
    if message.tool_calls or reply._correction or (message._turn and message._turn.paused):
        return None
    if reason == "length":
        return reason
    return "done" if message.text.strip() or message.images else "no_answer"
