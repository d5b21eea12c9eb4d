"""The turns of a conversation."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from toolcast._errors import DefinitionError
from toolcast._messages.image import Content, Image, images_of, text_of
from toolcast._messages.result import ToolResult
from toolcast._schema.problems import Path

Role = Literal["system", "user", "assistant"]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool, in the author's names and shapes.

    `arguments` is a JSON value, or the text as it came where that could not be read. A call with an
    `error` is answered with that error and never run.
    """

    type: ClassVar[Literal["call"]] = "call"
    id: str
    name: str
    arguments: Any = field(default_factory=dict)
    error: str | None = field(default=None, kw_only=True)
    _shown_path: Callable[[Path], Path] | None = field(default=None, kw_only=True, repr=False, compare=False)


class Turn(NamedTuple):
    """An assistant's turn as a provider sent it, with its signatures and other opaque state."""

    origin: str
    data: Any
    setting: str = ""
    """A digest of the tools, system prompt and turns under which it was made."""
    paused: bool = False
    """The provider goes on with this turn when it is sent back."""


@dataclass(frozen=True, slots=True, init=False)
class Message:
    """A system, user or assistant turn. `content` is text, or a sequence of text and `Image`s."""

    role: Role
    content: Content
    tool_calls: tuple[ToolCall, ...]
    reasoning: str
    # Not an argument, so that an edited copy is sent as edited.
    _turn: Turn | None = field(init=False, repr=False)

    def __init__(
        self,
        role: Role,
        content: str | Image | Sequence[str | Image] = "",
        *,
        tool_calls: Sequence[ToolCall] = (),
        reasoning: str = "",
    ) -> None:
        if role not in ("system", "user", "assistant"):
            raise DefinitionError(
                f"a Message's role is system, user or assistant, not {role!r}; a tool gives a ToolResult"
            )
        if tool_calls and role != "assistant":
            raise DefinitionError(f"only an assistant's Message has tool_calls, not a {role}'s")
        if not isinstance(content, str):
            content = tuple(content) if isinstance(content, Sequence) else (content,)
            if not all(isinstance(part, str | Image) for part in content):
                raise DefinitionError("a Message's content is text, or a list of text and Images")
        object.__setattr__(self, "role", role)
        object.__setattr__(self, "content", content)
        object.__setattr__(self, "tool_calls", tuple(tool_calls))
        object.__setattr__(self, "reasoning", reasoning)
        object.__setattr__(self, "_turn", None)

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def images(self) -> tuple[Image, ...]:
        return images_of(self.content)


Entry = Message | ToolResult


def with_turn(message: Message, turn: Turn | None) -> Message:
    """Attach the turn as received to a message that was just made."""
    object.__setattr__(message, "_turn", turn)
    return message


def new_call_id() -> str:
    return f"call_{os.urandom(9).hex()}"
