"""The core: tools as one provider's model sees them, and the way back from what it writes to valid arguments."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, wraps
from typing import Any, Generic, TypeVar

from toolcast._blocking import blocking
from toolcast._errors import DefinitionError, InvalidArguments
from toolcast._messages.decision import Decisions, match_decisions
from toolcast._messages.errors import ProviderError
from toolcast._messages.message import ToolCall
from toolcast._messages.names import legal_name
from toolcast._messages.reply import OutputT, Reply
from toolcast._messages.result import ToolResult
from toolcast._messages.run import StopReason, why_it_ends
from toolcast._providers.prompted import Prompted
from toolcast._providers.provider import Provider
from toolcast._providers.wire import Failure, Json, ModelTurn, Prompt, UserTurn, WireCall, WireReply, WireResult
from toolcast._public import public
from toolcast._schema.casting.dialects import Dialect
from toolcast._schema.errors import quote, suggest
from toolcast._schema.parse import read_arguments
from toolcast._schema.schema import Note
from toolcast._schema.values import clone
from toolcast._text import escape_controls
from toolcast._tools.built_in import is_for
from toolcast._tools.cast_output import CastOutput
from toolcast._tools.cast_tool import CastTool, for_the_record
from toolcast._tools.collection import ToolCollection
from toolcast._tools.entries import BuiltIn, warn
from toolcast._tools.output import Output
from toolcast._tools.strictness import Strict, choose_strict

# Where a provider omits or repeats an id, this is added to it. It depends only on the reply, so that a decision
# can name the call, and it comes off again in what goes back.
_ADDED_TO_ID = re.compile(r"tc_[0-9a-f]{16}$")


_Respond = TypeVar("_Respond", bound=Callable[..., Any])


def _reading_in_place(respond: _Respond) -> _Respond:
    """LiteLLM's streams can be read both ways, and work only in the one that they were asked in."""

    @wraps(respond)
    def begin(self: Any, reply: Any, **options: Any) -> Any:
        is_two_way = isinstance(reply, Iterator) and isinstance(reply, AsyncIterable)
        return respond(self, list(reply) if is_two_way else reply, **options)

    return begin  # type: ignore[return-value]


@public()
@dataclass(frozen=True, kw_only=True)
class Step(Generic[OutputT]):
    """What came of one reply."""

    messages: list[Any]
    """The model's turn and the results, in the provider's format. Whole only when nothing is pending."""
    results: list[ToolResult]
    pending: list[ToolCall]
    """Calls that need a decision or have no handler. Pass this step to `respond` again, with `decisions=`."""
    done: bool
    """No call waits for an answer from you, and the model is not to be asked again. `stop_reason` says why."""
    stop_reason: StopReason | None = None
    """As on a `Run`: "done" only if the model answered. None while there are results or a correction to send."""
    stop_detail: str = ""
    output: OutputT | None = None
    """The validated answer, where the cast has an `output` and `stop_reason` is "done"."""
    _reply: Reply = field(repr=False, compare=False)


@public()
class ToolsetCast(Generic[OutputT]):
    """A toolset as one provider's model sees it, with a `CastTool` for each tool. Made by `Toolset.cast`.

    `calls`, `format` and `respond` are for a loop on the provider's own SDK. There, a reply is the SDK's object, a
    dict, a stream or the list of its chunks. Given the `messages` that were sent, they take no call from the reply's
    text that was copied from a user's message or a tool's result.

    The gateway and the MCP server use the same object through its internal names: `tools`, `provider`, `wire_tools`,
    `built_in`, `output`, `schemas`, `digest`, `wire_name`, `meant_name`, `own_name`, `knows`, `show` and `read_call`.
    """

    def __init__(
        self,
        tools: ToolCollection,
        provider: Provider,
        strict: Strict,
        dialect: Dialect | None,
        recover_text_calls: bool | None = None,
        output: Output | None = None,
        native_output: bool = True,
        built_in: Sequence[BuiltIn] = (),
    ) -> None:
        if provider.most_tools is not None and len(tools) > provider.most_tools:
            raise DefinitionError(
                f"{provider.name} takes at most {provider.most_tools} tools in a request, and this has {len(tools)}; "
                "offer fewer with Toolset.filtered(), or let the model find them with Toolset.searchable()"
            )
        if dialect is not None and strict is True:  # The caller says which subset the strict mode takes.
            provider = replace(
                provider, strictness=provider.strictness and replace(provider.strictness, dialect=dialect)
            )
        if dialect is not None and not (provider.strictness and provider.strictness.dialect is dialect):
            strict = strict is True  # "auto" must not swap the dialect that the caller chose for another.
        self.tools = tools
        self.provider = provider
        self._recover_text_calls = provider.recover_text_calls if recover_text_calls is None else recover_text_calls
        self._by_wire_name: dict[str, CastTool] = {}
        strict_casts, why_not_strict = choose_strict(list(tools), provider, strict)
        for tool in tools:
            cast = strict_casts.get(tool.name) or tool.parameters.cast(dialect or provider.dialect)
            shown = CastTool(tool, provider, cast, tool.name in strict_casts, why_not_strict.get(tool.name))
            if self._by_wire_name.setdefault(shown.name, shown) is not shown:
                raise DefinitionError(
                    f"on {provider.name}, two tools would be named {shown.name!r}; rename {tool.name!r}"
                )
        self._by_own_name = {name: shown for shown in self for name in (shown.tool.name, shown.tool.alias) if name}
        self.built_in: list[Json] = []
        """The built-in tools that are this provider's own."""
        self._left_out: list[Note] = []
        for own in built_in:
            self._add_built_in(own)
        built_in_names = (own["name"] for own in self.built_in if isinstance(own.get("name"), str))
        self.output = (
            None
            if output is None
            else CastOutput(
                output,
                provider,
                dialect,
                taken={*self._by_wire_name, *self._by_own_name, *built_in_names},
                has_tools=bool(tools or self.built_in),
                strict_casts=list(strict_casts.values()),
                native=native_output,
            )
        )
        self.wire_tools = [shown.wire for shown in self] + (self.output.tools if self.output else [])

    def _add_built_in(self, tool: BuiltIn) -> None:
        name = self.provider.name
        if not is_for(self.provider, tool) or isinstance(self.provider.codec, Prompted):
            self._left_out.append(Note("", "left out", f"{name} has no such built-in tool here", tool.kind))
            warn(f"The built-in tool {quote(tool.kind)} is not sent to {name}, which has no such tool here")
        elif self.knows(taken := str(tool.written.get("name", ""))):
            raise DefinitionError(f"on {name}, a built-in tool is named {taken!r} like one of yours; rename yours")
        elif tool.written not in self.built_in:
            self.built_in.append(dict(tool.written))

    def __getitem__(self, name: str) -> CastTool:
        """By the name that the model is shown, or else by the author's."""
        if shown := self._find(name):
            return shown
        raise KeyError(f"no tool is named {name!r}. {suggest(str(name), self._by_own_name)}")

    def __contains__(self, item: object) -> bool:
        return self._find(item) is not None if isinstance(item, str) else item in self._by_wire_name.values()

    def __iter__(self) -> Iterator[CastTool]:
        return iter(self._by_wire_name.values())

    def __len__(self) -> int:
        return len(self._by_wire_name)

    @property
    def declarations(self) -> list[Any]:
        """The provider's own `tools` value."""
        return clone([*self.provider.codec.declare(self.wire_tools), *self.built_in])  # type: ignore[no-any-return]

    @property
    def request(self) -> dict[str, Any]:
        """Keyword arguments for the provider's SDK, with any flag for the whole request and the answer's schema."""
        codec, tools, output = self.provider.codec, self.wire_tools, self.output.wire if self.output else None
        if output or self.built_in:
            prompt = Prompt(
                model="model", tools=tools, declared=codec.declare(tools), built_in=self.built_in, output=output
            )
            return clone(codec.sdk_request(prompt))  # type: ignore[no-any-return]
        return clone(codec.sdk_arguments(tools))  # type: ignore[no-any-return]

    @property
    def instruction(self) -> str:
        """What to add to your system prompt, where `request` cannot show the model its answer's schema. Often empty."""
        return self.output.instruction if self.output else ""

    @property
    def notes(self) -> list[Note]:
        """What the cast changed in all the tools, and why."""
        of_answer = self.output.shown.notes if self.output else []
        return [*(note for shown in self for note in shown.notes), *of_answer, *self._left_out]

    def calls(self, reply: Any, *, messages: Iterable[Any] = ()) -> list[ToolCall]:
        """The reply's calls, in the author's names and shapes. One with an `error` must not be run."""
        return self._read(reply, messages).tool_calls

    def format(self, results: Iterable[ToolResult]) -> list[Any]:
        """Results as the provider's SDK takes them."""
        wire = [self._wire_result(result, _ADDED_TO_ID.sub("", result.call_id)) for result in results]
        return self.provider.codec.sdk_results(wire) if wire else []

    async def respond(
        self,
        reply: Any,
        *,
        messages: Iterable[Any] = (),
        context: Any = None,
        decisions: Decisions = None,
        max_concurrency: int = 16,
    ) -> Step[OutputT]:
        """Run the reply's calls. Given an earlier `Step` instead, run only those that it left pending."""
        from toolcast._tools.invoking import call_anything
        from toolcast._tools.runner import Runner

        if isinstance(reply, AsyncIterable):
            reply = [chunk async for chunk in reply]
        elif not isinstance(stream := self.provider.codec.sdk_stream(reply), list | None):
            # It waits on the network, and the `_sync` twins of all threads share one event loop.
            reply = await call_anything(list, ((stream,), {}), on_loop=False)
        earlier = {result.call_id: result for result in reply.results} if isinstance(reply, Step) else {}
        read = reply._reply if isinstance(reply, Step) else self._read(reply, messages)
        open_calls = [call for call in read.tool_calls if call.id not in earlier]
        # Whoever holds a step has seen the unique ids.
        written_ids = {} if isinstance(reply, Step) else {c.id: _ADDED_TO_ID.sub("", c.id) for c in open_calls}
        decided = match_decisions(decisions, open_calls, earlier, written_ids)
        fresh = await Runner(self.tools, context, decided, max_concurrency).answer_all(open_calls)
        results = earlier | {result.call_id: result for result in fresh}
        stop_reason = why_it_ends(read)
        return Step(
            messages=self._messages(read, results),
            results=[results[call.id] for call in read.tool_calls if call.id in results],
            pending=[call for call in read.tool_calls if call.id not in results],
            done=stop_reason not in (None, "unsupported_call"),  # The caller may be able to answer such a call.
            stop_reason=stop_reason,
            stop_detail="" if stop_reason in (None, "done") else read._report,
            output=read.output,
            _reply=read,
        )

    respond_sync = blocking(_reading_in_place(respond))

    @cached_property
    def digest(self) -> str:
        """Changes whenever the model would be shown something else."""
        tools = [tool[:-1] for tool in self.wire_tools]  # A cache mark is not shown.
        shown = [*tools, *self.built_in, *([self.output.wire] if self.output and self.output.wire else [])]
        return hashlib.sha256(json.dumps(shown).encode()).hexdigest()

    @cached_property
    def schemas(self) -> dict[str, Json]:
        """Each tool's name and parameters as the model is shown them."""
        return {tool.name: tool.schema for tool in self.wire_tools}

    def meant_name(self, written: str) -> str:
        """The name without the spaces or markers that a server left around it, if that is a tool's."""
        from toolcast._providers.text_calls.shapes import bare_name

        return bare if written not in self and (bare := bare_name(written)) in self else written

    def wire_name(self, name: str) -> str:
        """The name that the model is shown, also for a tool in the history that is no longer offered."""
        tool = self.tools.get(name)
        return legal_name(tool.name if tool else name, self.provider.tool_name)

    def own_name(self, wire_name: str) -> str:
        return self._by_wire_name[wire_name].tool.name if self.knows(wire_name) else wire_name

    def knows(self, wire_name: str) -> bool:
        return wire_name in self._by_wire_name

    def show(self, call: ToolCall) -> tuple[str, dict[str, Any]]:
        """A call's name and arguments as this model would write them. Arguments that are no object become `{}`."""
        try:
            arguments = read_arguments(call.arguments)
        except InvalidArguments:
            arguments = {}
        else:
            arguments = self._by_own_name[call.name].encode(arguments) if call.name in self.tools else arguments
        return self.wire_name(call.name), arguments if isinstance(arguments, dict) else {}

    def read_call(self, call_id: str, sent: WireCall, error: str | None = None) -> ToolCall:
        """A call in the author's names and shapes. `error` is a reason, known beforehand, not to run it."""
        if shown := self._find(sent.name):
            return shown.read_call(call_id, sent.arguments, error)
        error = error or f"There is no tool named {quote(sent.name)}. {suggest(sent.name, self._by_wire_name)}"
        return ToolCall(call_id, sent.name, for_the_record(sent.arguments), error=error)

    def _find(self, name: str) -> CastTool | None:
        return self._by_wire_name.get(name) or self._by_own_name.get(name)

    def _messages(self, reply: Reply, results: Mapping[str, ToolResult]) -> list[Any]:
        from toolcast._providers.history import has_content, own_turn

        codec, message = self.provider.codec, reply.message
        if message._turn:
            turn = own_turn(message, self.provider, self.show, self._wire_id)
        else:  # Its calls were written as text.
            calls = [WireCall(self._wire_id("", call.id), *self.show(call)) for call in message.tool_calls]
            turn = ModelTurn(message.text, calls)
        says_something = turn.calls or turn.text.strip() or message.images or has_content(message, self.provider)
        says_something = says_something or reply.finish_reason == "unsupported_call"
        written = codec.write_model(turn) if says_something else []
        answers = [
            self._wire_result(results[call.id], shown.id)._replace(name=shown.name)
            for call, shown in zip(message.tool_calls, turn.calls, strict=True)
            if call.id in results
        ]
        if answers:
            written = [*written, *codec.write_results(answers)]
        elif reply._correction and not turn.calls:
            written = [*written, *codec.write_user(UserTurn([reply._correction]))]
        return codec.to_sdk(clone(written))

    def _wire_id(self, received: str, stored: str) -> str:
        from toolcast._providers.history import short_id

        needs_id = received or self.provider.codec.needs_call_ids
        return short_id(stored) if needs_id and received != stored else received

    def _wire_result(self, result: ToolResult, wire_id: str) -> WireResult:
        from toolcast._providers.history import shown_media, wire_result

        return wire_result(wire_id, self.wire_name(result.name), result, shown_media([result], self.provider))

    def _read(self, reply: Any, messages: Iterable[Any]) -> Reply:
        from toolcast._providers.codec import MISSHAPEN
        from toolcast._tools.replies import CallIds, TextReader, read_reply

        codec = self.provider.codec
        stream = codec.sdk_stream(reply)
        chunks = None if stream is None else list(stream)  # What the stream itself raises is the caller's to see.
        try:
            given = codec.from_sdk(reply) if chunks is None else list(map(codec.from_sdk, chunks))
            text_reader = TextReader(self.schemas, messages) if self._recover_text_calls else None
            return read_reply(self, self._assemble(given), CallIds((), _id_maker(given)), text_reader=text_reader)
        except Failure as failure:
            raise ProviderError(escape_controls(failure.message), status=failure.status) from None
        except MISSHAPEN as error:
            raise ProviderError(
                f"this {type(reply).__name__} is not a reply of {self.provider.name} ({error!r}); "
                "pass the SDK's whole response, or the list of all its stream's chunks, to the cast for that provider"
            ) from error

    def _assemble(self, given: Any) -> WireReply:
        if not isinstance(given, list):
            return self.provider.codec.read_reply(given)
        assembler = self.provider.codec.assembler()
        for event in given:
            for _ in assembler.feed(event):
                pass
        return assembler.finish()


def _id_maker(reply: Any) -> Callable[[int, str], str]:
    @cache
    def digest() -> int:
        return int.from_bytes(hashlib.sha256(json.dumps(reply, default=repr).encode()).digest()[:8])

    return lambda position, received: f"{received}tc_{digest() ^ position:016x}"
