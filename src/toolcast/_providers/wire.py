"""The plain values that codecs write from and read into. Tool names and schemas in them are as on the wire."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from toolcast._messages.media import Image, Media, Part
from toolcast._messages.message import Citation
from toolcast._messages.reply import FinishReason, Usage

Json = dict[str, Any]
ToolChoice = Literal["auto", "none", "required"]
CacheTime = Literal["5m", "1h"]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

NO_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
"""What Gemini takes in place of a signature on another model's call: base64 of skip_thought_signature_validator."""

DONE = "[DONE]"
"""The `type` of the event that stands for the line with which OpenAI's chat and its imitators end a stream."""
OBJECT_ARGUMENTS = re.compile(rb'"(?:arguments|args|input|partialArgs)"\s*:\s*[\[{]')
"""Finds, in an event of any wire, arguments that come as a JSON value and not as text."""


class WireTool(NamedTuple):
    name: str
    description: str
    schema: Json
    strict: bool
    """Where strictness is one flag for the whole request, this is the same for every tool."""
    dialect: str
    """Empty for a client's tool, unless the format shows which it is."""
    cache_mark: str = ""
    """The lifetime of a mark that the caller wrote on it."""


class WireOutput(NamedTuple):
    """The schema to which the provider is to hold the answer."""

    name: str
    schema: Json
    strict: bool


class WireCall(NamedTuple):
    id: str
    """Empty where the provider gives none."""
    name: str
    arguments: Any
    """From a provider, JSON text or a value, as it came. To a provider, always a JSON object."""
    finished: bool = False
    """The reply shows that the model went on past this call, so it is whole even if the reply is not."""
    withdrawn: bool = False
    """The provider took the call back, so it is not run."""


class WireResult(NamedTuple):
    id: str
    name: str
    text: str
    media: Sequence[Media]
    """To a provider, only the images and documents that its profile says it takes, as in a user's turn."""
    is_error: bool
    cache_mark: str = ""


class UserTurn(NamedTuple):
    parts: Sequence[Part]
    cache_marks: Mapping[int, str] = {}
    """By position, the lifetime of each mark that the caller wrote."""


class ModelTurn(NamedTuple):
    text: str
    calls: Sequence[WireCall]
    own: Any = None
    """The turn as received, where it came from the provider that it is going to. Never change it in place."""
    mended: Mapping[int, WireCall] = {}
    """By position among the calls of `own`, those that must be replaced for the provider to accept it."""
    moved: bool = False
    """The tools, the system prompt or an earlier turn are no longer those under which `own` was made."""
    reasoning: str = ""
    signature: str = ""
    """These two are read from a request. They are written only as part of `own`: no provider takes another's."""
    cache_marks: Mapping[int, str] = {}
    """As in a user's turn, where `text` has position 0 and the calls follow it."""


class ResultsTurn(NamedTuple):
    results: Sequence[WireResult]
    """One for each call of the turn before, in call order."""


WireTurn = UserTurn | ModelTurn | ResultsTurn


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """All that a request asks for."""

    model: str
    system: str = ""
    system_marks: Mapping[int, str] = field(default_factory=dict)
    """By the character after which the caller wrote a cache mark, its lifetime."""
    turns: Sequence[WireTurn] = ()
    """To be written, it starts with a user's turn, no turn is empty, and results come straight after their calls.
    As read, it is what the client sent."""
    tools: Sequence[WireTool] = ()
    declared: list[Json] = field(default_factory=list)
    """What the codec's `declare` gave for all of `tools`."""
    tool_choice: ToolChoice | None = None
    forced_tool: str | None = None
    """The one tool that must be called; `tool_choice` is then "required"."""
    parallel_tool_calls: bool | None = None
    built_in: Sequence[Json] = ()
    """The provider's own tools, such as web search, as they are written on this wire."""
    output: WireOutput | None = None
    cache: CacheTime | None = None
    """For how long the tools, the system prompt and the history are to be cached, where that needs marks."""
    reasoning_effort: ReasoningEffort | None = None
    """As the caller asked. `effort.write_effort` fits it to the model."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Any of max_tokens, temperature, top_p, stop (a list) and seed, for the codec to rename."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The other members of the body. They are merged into it after it is written, so a codec only needs to look."""
    stream: bool = False
    unsupported: Sequence[str] = ()
    """The kinds of content in a request that was read for which these values have no place, such as `input_audio`."""


class Request(NamedTuple):
    path: str
    """Appended to the base URL."""
    body: Json
    headers: Mapping[str, str] = {}


class Said(NamedTuple):
    """What a model's turn holds."""

    text: str
    reasoning: str
    calls: Sequence[WireCall]
    images: Sequence[Image] = ()
    """Those that the model generated."""
    unsupported: Sequence[str] = ()
    """The kind and name of each call that waits for a result which no function can give."""
    signature: str = ""
    """The first opaque token with which the provider signed or encrypted its reasoning."""
    is_unwrapped: bool = False
    """Its calls or its answer were taken out of the JSON that prompted mode asks for."""
    citations: Sequence[Citation] = ()
    """Their spans are in `text`."""
    answer: str | None = None
    """Where part of `text` is marked as commentary, the rest."""


class WireReply(NamedTuple):
    turn: Any
    """The assistant's turn as JSON, in the form in which it goes back."""
    finish: FinishReason
    usage: Usage
    report: str = ""
    """What the provider says of a refusal, or of a call that is malformed or of a kind that cannot be answered."""
    paused: bool = False
    """The provider stopped in the middle of its own work, and goes on when the turn is sent back."""
    continuation: Json | None = None
    """With these members added, the same request gives the rest of this reply. `turn` is then a list, to be joined."""
    id: str = ""
    """The provider's own."""


class Delta(NamedTuple):
    """A piece of a streamed reply."""

    kind: Literal["text", "reasoning", "signature", "call", "arguments"]
    """A signature is only for writers: base64 that the client sends back with the reasoning before it."""
    text: str
    """For a call that starts, its tool's name."""
    call: int = 0
    """The call's position among the reply's calls."""
    call_id: str = ""


@dataclass(eq=False)
class Failure(Exception):
    """What a provider reports, with an error status or inside a reply or stream."""

    message: str
    status: int | None = None
    """The HTTP status that it has or stands for, by which a retry is decided."""
    retry_after: float | None = None
    malformed_call: bool = False
    """The model wrote a call that the provider could not accept; the request itself was fine."""
    permanent: bool = False
    """A retry is useless, whatever the status."""


def id_text(given: Any) -> str:
    """Some servers number their calls, and take only text back."""
    return "" if given is None else str(given)


def with_text_id(call: Json, key: str = "id") -> Json:
    return call if call.get(key) is None else call | {key: id_text(call[key])}


def ended_early() -> Failure:
    return Failure("the stream ended before the reply was complete, so none of its calls is run")
