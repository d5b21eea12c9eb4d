"""What each wire format must be able to write and read, as a client and as a server."""

from __future__ import annotations

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar, Literal

from toolcast._errors import DefinitionError
from toolcast._messages.media import Image, Part
from toolcast._providers.framing import AwsFrames, Framing, JsonLines, ServerSentEvents
from toolcast._providers.prompt_builder import PromptBuilder, invalid_request, misshapen
from toolcast._providers.reply_writer import ReplyWriter
from toolcast._providers.wire import (
    OBJECT_ARGUMENTS,
    Delta,
    Failure,
    Json,
    ModelTurn,
    Prompt,
    Request,
    ResultsTurn,
    Said,
    UserTurn,
    WireCall,
    WireReply,
    WireResult,
    WireTool,
    WireTurn,
)
from toolcast._schema.errors import quote

FRAMINGS: dict[str, type[Framing]] = {"sse": ServerSentEvents, "lines": JsonLines, "aws": AwsFrames}
_STATUS_OF_CODE = {
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded"), 429),
    **dict.fromkeys(("api_error", "server_error"), 500),
    "timeout_error": 504,
    "overloaded_error": 529,
    **{str(status): status for status in range(400, 600)},
}
_MESSAGE_KEYS = ("error", "message", "Message", "detail")
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""What a codec's readers may raise on a body of the wrong shape. Their callers report it."""


class Assembler(ABC):
    """Builds one reply from the events of a stream, in time linear in their length."""

    is_complete = False
    """The event that ends a reply has come. Not every format has one."""
    object_arguments: ClassVar[re.Pattern[bytes]] = OBJECT_ARGUMENTS
    """For the framing. A format may narrow it to its own key, which is quicker to find."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec

    @abstractmethod
    def feed(self, event: Json) -> Iterable[Delta]:
        """Takes one event's JSON. A call is announced once, before its arguments. Raises `Failure`."""

    @abstractmethod
    def finish(self) -> WireReply:
        """Raises `ended_early()` where the stream never said that it was complete."""

    def held_back(self) -> Iterable[Delta]:
        """After `finish`, the pieces that only the end of the reply could decide."""
        return ()


class Codec(ABC):
    """One wire format, for one provider, whose name is only for messages. The package's docstring has an overview."""

    reader: ClassVar[type[Assembler]]
    writer: ClassVar[type[ReplyWriter]]
    needs_call_ids: ClassVar[bool] = True
    arguments_as: ClassVar[type] = dict
    """`str` where a call's arguments travel as JSON text."""
    framing: ClassVar[Literal["sse", "lines", "aws"]] = "sse"

    def __init__(self, provider: str, quirks: frozenset[str] = frozenset()) -> None:
        self.provider = provider
        self.quirks = quirks

    @abstractmethod
    def declare(self, tools: Sequence[WireTool]) -> list[Json]:
        """The provider's own `tools` value."""

    def sdk_arguments(self, tools: Sequence[WireTool]) -> Json:
        """Keyword arguments that offer the tools through the provider's official SDK."""
        return {"tools": self.declare(tools)} if tools else {}

    def sdk_request(self, prompt: Prompt) -> Json:
        """The same, with the prompt's built-in tools and the answer's schema: all that these add to a request."""
        bare = self.write_request(Prompt(model=prompt.model)).body
        return {name: value for name, value in self.write_request(prompt).body.items() if value != bare.get(name)}

    def sdk_stream(self, given: Any) -> Iterable[Any] | None:
        """The chunks of what the official SDK returned, or None where that is a whole reply."""
        is_whole = isinstance(given, Mapping | str | bytes) or hasattr(given, "model_dump")
        return given if isinstance(given, Iterable) and not is_whole else None

    def from_sdk(self, given: Any) -> Json:
        """The wire's JSON for a reply or stream chunk of the official SDK, or for a dict of either."""
        if hasattr(given, "model_dump"):
            return given.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)  # type: ignore[no-any-return]
        return dict(given)

    def to_sdk(self, messages: list[Json]) -> list[Any]:
        """Written turns as the official SDK takes them."""
        return messages

    def sdk_results(self, results: Sequence[WireResult]) -> list[Any]:
        """Results alone, as the official SDK takes them."""
        return self.to_sdk(self.write_results(results))

    @abstractmethod
    def write_request(self, prompt: Prompt) -> Request: ...

    @abstractmethod
    def write_user(self, turn: UserTurn) -> list[Json]: ...

    @abstractmethod
    def write_model(self, turn: ModelTurn) -> list[Json]: ...

    @abstractmethod
    def write_results(self, results: Sequence[WireResult]) -> list[Json]: ...

    def write_media_after(self, results: Sequence[WireResult]) -> list[Json]:
        """Where a result holds only text, its images and documents follow all the results as a user's."""
        shown: list[Part] = []
        for result in (result for result in results if result.media):
            kind = "images" if all(isinstance(part, Image) for part in result.media) else "files"
            shown += [f"The {kind} from {result.name} {result.id}".strip() + ":", *result.media]
        return self.write_user(UserTurn(shown)) if shown else []

    def write_turns(self, turns: Sequence[WireTurn]) -> list[Json]:
        written: list[Json] = []
        for turn in turns:
            if isinstance(turn, ResultsTurn):
                written += self.write_results(turn.results)
            else:
                written += self.write_user(turn) if isinstance(turn, UserTurn) else self.write_model(turn)
        return written

    @abstractmethod
    def read_reply(self, body: Json) -> WireReply:
        """Raises `Failure` for a body that reports a failure."""

    @abstractmethod
    def read_turn(self, turn: Any) -> Said:
        """What a `WireReply.turn` says."""

    def assembler(self) -> Assembler:
        return self.reader(self)

    def stale_member(self, failure: Failure) -> str | None:
        """Where a failure is due to a member of the body that was carried over from an earlier reply, its name."""
        return None

    def read_failure(self, body: Any) -> Failure:
        """`body` is the JSON of an error, or its text where it is not JSON."""
        body = body[0] if isinstance(body, list) and body else body
        error = body.get("error") if isinstance(body, dict) else None
        return reported_failure(body) if isinstance(error, dict) else Failure(error_message(body))

    def read_request(self, path: str, body: Any) -> Prompt:
        """The reverse of `write_request`. Raises a `Failure` with status 400 for a body that is not in this format.

        Hints on messages, parts and tools, such as cache marks, are not read. A model's turn has them in `own`.
        """
        builder = PromptBuilder(body)
        try:
            self.read_into(builder, path)
            return builder.build(self.declare(builder.tools))
        except MISSHAPEN as error:
            raise misshapen(error, body) from error
        except DefinitionError as error:  # Such as a file's media type that is none.
            raise invalid_request(str(error)) from error

    @abstractmethod
    def read_into(self, builder: PromptBuilder, path: str) -> None:
        """Takes what the format has plain values for out of `builder.rest`."""

    def reply_writer(self, prompt: Prompt, reply_id: str, created: int = 0) -> ReplyWriter:
        """For one reply to the prompt, plain or streamed. `created` is in seconds since 1970."""
        return self.writer(prompt, reply_id, created)

    def write_failure(self, failure: Failure) -> Json:
        """The body that goes with an error status."""
        return self.writer.error_body(failure)


def error_message(body: Any) -> str:
    """Providers nest their message in `error`, or give it flat, or give a list of either."""
    while isinstance(body, list | dict) and body:
        found = body[:1] if isinstance(body, list) else [body[key] for key in _MESSAGE_KEYS if body.get(key)]
        if not found:
            break
        # Beside a flat message, `error` holds only the status in words.
        body = ": ".join(dict.fromkeys(found)) if all(isinstance(text, str) for text in found) else found[0]
    return body.strip()[:2000] if isinstance(body, str) else quote(body, 2000)


def raise_if_error(body: Json) -> None:
    """For a reply or an event. An error is nested or flat, and a proxy writes its own whatever the format."""
    if body.get("error"):
        raise reported_failure(body)
    if body.get("type") == "error" or body.get("object") == "error":
        raise reported_failure({"error": body})


def reported_failure(body: Json) -> Failure:
    """For the `error` of a body or an event. Inside a reply, only its own code tells whether a retry may help."""
    error = body["error"] if isinstance(body["error"], dict) else {}
    message = error_message(body)
    if upstream := (error.get("metadata") or {}).get("raw"):  # OpenRouter's own message says only that one failed.
        message += f": {error_message(upstream)}"
    if generation := error.get("failed_generation"):
        message += f" It was: {str(generation)[:2000]}"
    codes = [error.get(key) for key in ("status_code", "code", "type")]
    statuses = (_STATUS_OF_CODE.get(code) if isinstance(code, str) else code for code in codes)
    status = next((status for status in statuses if isinstance(status, int) and 400 <= status < 600), None)
    return Failure(message, status, _delay_in(error), "tool_use_failed" in codes, permanent=status is None)


def _delay_in(error: Json) -> float | None:
    """Google's delay hint is in the body, on its OpenAI-compatible endpoint too."""
    details = error["details"] if isinstance(error.get("details"), list) else ()
    hints = (str(detail.get("retryDelay")) for detail in details if isinstance(detail, dict))
    return next((float(hint[:-1]) for hint in hints if re.fullmatch(r"\d+(\.\d+)?s", hint)), None)


def offered(prompt: Prompt) -> Sequence[WireTool]:
    """Where a tool cannot be chosen by name, only it is offered."""
    return [tool for tool in prompt.tools if prompt.forced_tool in (None, tool.name)]


def system_parts(prompt: Prompt) -> UserTurn:
    """The system prompt, split at the caller's cache marks."""
    parts: list[str] = []
    marks: dict[int, str] = {}
    start = 0
    for end in sorted({*prompt.system_marks, len(prompt.system)}):
        if prompt.system[start:end].strip():
            marks |= {len(parts): prompt.system_marks[end]} if end in prompt.system_marks else {}
            parts.append(prompt.system[start:end])
            start = end
    return UserTurn(parts, marks)


def cache_control(ttl: str | None) -> Json:
    """The member that marks a block for this long, if at all."""
    return {"cache_control": {"type": "ephemeral"} | ({} if ttl == "5m" else {"ttl": ttl})} if ttl else {}


def marked_blocks(turn: UserTurn, write: Callable[[Part], Json]) -> list[Json]:
    """The turn's parts, each with the `cache_control` that the caller wrote on it."""
    return [write(part) | cache_control(turn.cache_marks.get(at)) for at, part in enumerate(turn.parts)]


def object_setting(settings: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """A setting of the caller's that a codec must look into."""
    given = settings.get(name) or {}
    if not isinstance(given, Mapping):
        raise DefinitionError(f"{name} goes to the provider as written, so it must be a dict, not {given!r:.80}")
    return given


def mend(turn: ModelTurn, is_call: Callable[[Json], bool], rewrite: Callable[[Json, WireCall], Json]) -> list[Json]:
    """The blocks of a provider's own turn, with each call that needs it rewritten."""
    blocks = list(turn.own)
    positions = [index for index, block in enumerate(blocks) if is_call(block)] if turn.mended else []
    for position, call in turn.mended.items():
        blocks[positions[position]] = rewrite(blocks[positions[position]], call)
    return blocks


def alternating(messages: list[Json], key: str) -> list[Json]:
    """Neighbouring messages of one role as one. `key` holds a message's blocks."""
    return [
        {"role": role, key: [block for message in group for block in message[key]]}
        for role, group in groupby(messages, lambda message: message["role"])
    ]


def bytes_as_base64(value: Any) -> Any:
    """SDKs give bytes and enums where the wire has text."""
    if isinstance(value, dict):
        return {key: bytes_as_base64(member) for key, member in value.items()}
    if isinstance(value, list):
        return [bytes_as_base64(item) for item in value]
    return base64.b64encode(value).decode() if isinstance(value, bytes) else getattr(value, "value", value)


def renamed_settings(prompt: Prompt, names: Mapping[str, str]) -> Json:
    """The prompt's settings under the format's names. One that the format has no name for is left out."""
    return {names[key]: held for key, held in prompt.settings.items() if key in names}


def bridged(messages: list[Json], holds_results: Callable[[Json], bool], content: Any) -> list[Json]:
    """With an assistant's message of that content wherever a user's would follow results, which some models refuse."""
    written: list[Json] = []
    for message in messages:
        if message["role"] == "user" and written and holds_results(written[-1]):
            written.append({"role": "assistant", "content": content})
        written.append(message)
    return written
