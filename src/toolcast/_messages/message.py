"""The turns of a conversation."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

from toolcast._errors import DefinitionError, InvalidArguments
from toolcast._messages.events import BaseEvent
from toolcast._messages.media import Content, Document, Image, Part, documents_of, images_of, text_of
from toolcast._messages.result import ToolResult
from toolcast._public import public
from toolcast._schema.errors import Path, quote
from toolcast._schema.json_text import dumps
from toolcast._schema.parse import read_arguments
from toolcast._schema.values import clone

Role = Literal["system", "user", "assistant"]
VOID_CALL = {
    "refusal": "the model refused this request, so no call of its reply is run",
    "content_filter": "a content filter stopped the reply, so none of its calls is run",
    "length": "the reply was cut off (truncated) at the token limit before this call ended; send it again, shorter",
    "malformed_call": "the provider found the call malformed.",
    "withdrawn": "the provider withdrew this call",
    "ruled_out": "the request's tool_choice rules this call out",
}
"""The errors of void calls: those that were cut off, withdrawn or forbidden. No approval or edit makes one run."""
# Stored runs hold these texts, so each keeps its opening words.
_VOID_OPENINGS = tuple(error[:28] for error in VOID_CALL.values())


class Progress(NamedTuple):
    """How far a call has got. Without a `run_id`, nothing says whether it has been run."""

    run_id: str | None = None
    """The run that keeps track of the call."""
    started: bool = False
    """Its handler may have begun."""
    sent_at: int = 0
    """The Unix time at which it went to a worker, or 0."""


_UNTRACKED = Progress()


@public()
@dataclass(frozen=True, slots=True)
class ToolCall(BaseEvent):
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
    _progress: Progress = field(default=_UNTRACKED, kw_only=True, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The `type` and the fields, as JSON values."""
        arguments = clone(json_arguments(self))
        return {"type": self.type, "id": self.id, "name": self.name, "arguments": arguments, "error": self.error}

    @property
    def _is_void(self) -> bool:
        return self.error is not None and self.error.startswith(_VOID_OPENINGS)


def progress_of(call: ToolCall) -> Progress:
    return call._progress


def with_progress(call: ToolCall, progress: Progress) -> ToolCall:
    return replace(call, _progress=progress)


def has_started(call: ToolCall) -> bool:
    return call._progress.started


def is_waiting(call: ToolCall) -> bool:
    """A run keeps track of the call, and knows that it has not started."""
    return call._progress.run_id is not None and not call._progress.started


def json_arguments(call: ToolCall) -> Any:
    """The arguments as a valid JSON value. Raises `ValueError` where they have no such form."""
    try:
        dumps(call.arguments, allow_nan=False)
    except ValueError:  # JSON has no NaN, so arguments with one are given as text.
        return dumps(call.arguments)
    except TypeError:
        try:  # The caller may have written a Decimal, which is sent as a number.
            return read_arguments(call.arguments)
        except InvalidArguments as error:
            raise ValueError(f"the arguments of call {quote(call.id)} are not JSON ({error})") from None
    return call.arguments


class Turn(NamedTuple):
    """An assistant's turn as a provider sent it, with its signatures and other opaque state."""

    origin: str
    """Who may be sent `data` again, such as "anthropic"."""
    data: Any
    setting: str = ""
    """A digest of the tools, system prompt and turns under which it was made."""
    paused: bool = False
    """The provider goes on with this turn when it is sent back."""


@public()
@dataclass(frozen=True, slots=True, kw_only=True)
class Citation:
    """A source that the model gives for its answer. What the provider does not say is empty."""

    url: str = ""
    title: str = ""
    quote: str = ""
    """The words of the source."""
    span: tuple[int, int] | None = None
    """The start and end, in characters, of the part of the message's text that it supports."""

    def __post_init__(self) -> None:
        for name in ("url", "title", "quote"):  # Providers give null for these, and a run must stay fit to store.
            object.__setattr__(self, name, str(getattr(self, name) or ""))
        object.__setattr__(self, "span", self.span and tuple(map(int, self.span)))


@public()
@dataclass(frozen=True, slots=True, init=False)
class Message:
    """A system, user or assistant turn. `content` is text, or a sequence of text, `Image`s and `Document`s."""

    role: Role
    content: Content
    tool_calls: tuple[ToolCall, ...]
    reasoning: str
    citations: tuple[Citation, ...]
    # Not an argument, so that an edited copy is sent as edited.
    _turn: Turn | None = field(init=False, repr=False)
    _replaceable: bool = field(init=False, repr=False, compare=False)
    """It came from `system=`, so the next `system=` takes its place."""
    _cache_marks: tuple[tuple[int, str], ...] = field(init=False, repr=False, compare=False)
    """The position and lifetime of each part on which the caller wrote a `cache_control`. Calls count as last parts."""

    def __init__(
        self,
        role: Role,
        content: Part | Sequence[Part] = "",
        *,
        tool_calls: Sequence[ToolCall] = (),
        reasoning: str = "",
        citations: Sequence[Citation] = (),
    ) -> None:
        if role not in ("system", "user", "assistant"):
            raise DefinitionError(
                f"a Message's role is system, user or assistant, not {role!r}; a tool gives a ToolResult"
            )
        if tool_calls and role != "assistant":
            raise DefinitionError(f"only an assistant's Message has tool_calls, not a {role}'s")
        if not isinstance(content, str):
            content = tuple(content) if isinstance(content, Sequence) else (content,)
            if not all(isinstance(part, Part) for part in content):
                raise DefinitionError("a Message's content is text, or a list of text, Images and Documents")
        object.__setattr__(self, "role", role)
        object.__setattr__(self, "content", content)
        object.__setattr__(self, "tool_calls", tuple(tool_calls))
        object.__setattr__(self, "reasoning", reasoning)
        object.__setattr__(self, "citations", tuple(citations))
        object.__setattr__(self, "_turn", None)
        object.__setattr__(self, "_replaceable", False)
        object.__setattr__(self, "_cache_marks", ())

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def images(self) -> tuple[Image, ...]:
        return images_of(self.content)

    @property
    def documents(self) -> tuple[Document, ...]:
        return documents_of(self.content)


Entry = Message | ToolResult


def with_turn(message: Message, turn: Turn | None) -> Message:
    """Attach the turn as received to a message that was just made."""
    object.__setattr__(message, "_turn", turn)
    return message


def with_cache_marks(message: Message, marks: Mapping[int, str]) -> Message:
    """Attach them to a message that was just made."""
    object.__setattr__(message, "_cache_marks", tuple(marks.items()))
    return message


def cache_marks_of(message: Message) -> dict[int, str]:
    return dict(message._cache_marks)


def with_calls(message: Message, calls: Sequence[ToolCall]) -> Message:
    """A copy that keeps the turn as received, and the cache marks."""
    copy = with_turn(replace(message, tool_calls=tuple(calls)), message._turn)
    return with_cache_marks(copy, cache_marks_of(message))


def system_prompt(content: Content) -> Message:
    """The message that `system=` gives."""
    message = Message("system", content)
    object.__setattr__(message, "_replaceable", True)
    return message


def new_call_id() -> str:
    return f"call_{os.urandom(9).hex()}"
