"""What a stream yields. Each has a `type`, for those who prefer that to `isinstance` or `match`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from toolcast._messages.message import ToolCall
from toolcast._messages.result import ToolResult


@dataclass(slots=True)
class TextDelta:
    type: ClassVar[Literal["text"]] = "text"
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    type: ClassVar[Literal["reasoning"]] = "reasoning"
    text: str


@dataclass(slots=True)
class CallStarted:
    type: ClassVar[Literal["call_started"]] = "call_started"
    call_id: str
    name: str


@dataclass(slots=True)
class ArgumentsDelta:
    """More of a call's JSON text as the model writes it, which is in the provider's dialect."""

    type: ClassVar[Literal["arguments_delta"]] = "arguments_delta"
    call_id: str
    text: str


Event = TextDelta | ReasoningDelta | CallStarted | ArgumentsDelta | ToolCall | ToolResult
