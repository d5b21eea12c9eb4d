"""A client's request, read once and written for the upstream with each cast of its tools."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from toolcast._errors import DefinitionError
from toolcast._gateway.model import ModelConfig
from toolcast._gateway.request import merged
from toolcast._gateway.settings import COMMON, take_portable
from toolcast._messages.media import Document, Image, text_in
from toolcast._providers.codec import MISSHAPEN, Codec
from toolcast._providers.history import WireHistory
from toolcast._providers.prompt_builder import expect, invalid_request, misshapen
from toolcast._providers.prompted import REPLY_FORMATS, SCHEMA_OUTPUT
from toolcast._providers.wire import Json, Prompt, Request, ResultsTurn, ToolChoice, UserTurn, WireTurn
from toolcast.proxy._across.history import ClientHistory
from toolcast.proxy._across.omissions import (
    built_in_tools,
    cache_time,
    cannot_carry,
    listed,
    refuse_essentials,
    unread_members,
)
from toolcast.proxy._across.sampling import Stops
from toolcast.proxy._across.settings import Members, Settings, take_format, without_a_place
from toolcast.proxy._across.state import resolve_references
from toolcast.proxy._across.tools import PlainTools
from toolcast.proxy._answer_schema import AnswerSchema, CastAnswer
from toolcast.proxy._client_tools import CastTools

_MARKS_ERRORS = ("anthropic", "gemini", "gemini_interactions")
_CONVERSATION = {"openai_responses": "input", "gemini": "contents"}
_REASONING = "reasoning that this model did not sign"


@contextmanager
def _as_bad_request(body: Any = None) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        raise invalid_request(str(error).removesuffix(".")) from error
    except MISSHAPEN as error:
        raise misshapen(error, body) from error


class ClientRequest:
    """Raises a `Failure` with status 400 for what cannot be carried."""

    @_as_bad_request()
    def __init__(self, client: Codec, path: str, body: Any, config: ModelConfig) -> None:
        self.wire = type(client).__module__.rpartition(".")[2]
        self.plain_tools = PlainTools()
        self.setting = ""
        """From `write` on, a digest of all that comes before the reply."""
        self._config, self._upstream_wire = config, config.profile.wire.codec.partition(":")[0]
        body = expect(dict, body, "the body")
        with _as_bad_request(body):
            if self.wire == "openai_responses":
                body = self.plain_tools.responses_body(body)
                body |= {"input": resolve_references(body["input"])} if isinstance(body.get("input"), list) else {}
            elif self.wire == "openai_chat":
                body = self.plain_tools.chat_body(body)
        prompt = client.read_request(path, body)
        members = Members(prompt.extra)
        self._own = {name: value for name, value in config.settings.items() if value is not None}
        prompt = _with_own_choice(prompt, members, self._own.pop("tool_choice", None))
        self.prompt, self.allowed = _with_choice(prompt, members)
        refuse_essentials(prompt.unsupported, members.take)
        if not (prompt.turns or prompt.system) or (self.wire == "openai_responses" and body.get("input") is None):
            raise invalid_request(f"{_CONVERSATION.get(self.wire, 'messages')} is missing or empty")
        self.answer = AnswerSchema.find(self.wire, body)
        cache, self._effort = take_portable(self._own)
        self._cache = cache if "cache" in config.settings else cache_time(body)
        self.built_in = list(built_in_tools(members.take("tools") or ()))
        self.omitted = [*self.built_in, *unread_members(body)]
        """The names of what was left out."""
        self.history = ClientHistory(
            replace(prompt, system=_joined(prompt.system, *self.plain_tools.instructions)),
            config.origin,
            marks_errors=self._upstream_wire in _MARKS_ERRORS,
        )
        self.omitted += [_REASONING] * self.history.has_lost_reasoning
        members.take("stream_options")  # The reply's writer follows it.
        if self.wire == self._upstream_wire:  # The upstream knows the other members as they are.
            members.take("toolConfig")
            if self.answer:
                take_format(members, self.wire)
            self._settings, self._extra = None, members.rest
        else:
            if members.rest.get("include") == ["reasoning.encrypted_content"]:
                members.take("include")
            members.take("cache_control")
            wants_json = take_format(members, self.wire) and not self.answer
            self._settings, self._extra = Settings(members, self.wire, wants_json=wants_json), {}
            self.omitted += members.paths()
        self._common, self.stops = self._fit_settings()

    @property
    def notes(self) -> list[str]:
        changes = dict.fromkeys(self._settings.changes if self._settings else ())
        return [*([f"left out {listed(self.omitted)}"] if self.omitted else []), *changes]

    def _fit_settings(self) -> tuple[Json, Stops]:
        """The proxy's own settings win, and go as they are. Stop sequences that cannot go are applied here."""
        own = {name: self._own.pop(name) for name in COMMON if name in self._own}
        given = {name: value for name, value in self.prompt.settings.items() if name not in own}
        if stop := own.pop("stop", None):
            given["stop"] = [stop] if isinstance(stop, str) else list(stop)
        stops = [expect(str, stop, "a stop sequence") for stop in expect(list, given.get("stop", []), "stop")]
        kept = self._settings.fit(given, self._config.name, self._upstream_wire) if self._settings else given
        return kept | own, Stops([] if "stop" in kept else stops)

    @_as_bad_request()
    def write(self, cast: CastTools) -> Request:
        config, wire, codec = self._config, self._upstream_wire, cast.provider.codec
        is_prompted = type(codec) is not type(config.profile.codec)
        origin = "prompted" if is_prompted else config.origin
        forced = self.prompt.forced_tool
        offered = self.allowed if self.allowed and not forced else cast.declarations
        digest = " ".join([cast.core.digest, *offered])
        history = WireHistory(self.history.entries, config.profile, origin, cast.core.show, digest)
        self.setting = history.setting
        lost = _count_media(self.prompt.turns) - _count_media(history.turns)
        self.omitted += [f"{kind} that the upstream would refuse" for kind in lost]
        own = dict(self._own)
        prompt = replace(
            self.prompt,
            model=config.name,
            turns=history.turns,
            tools=[cast.declarations[name] for name in offered],
            forced_tool=forced and cast.wire_name(forced),
            parallel_tool_calls=own.pop("parallel_tool_calls", self.prompt.parallel_tool_calls),
            settings=self._common,
            output=None,  # The codec has read the schema, and only its cast is sent.
            cache=self._cache,
            reasoning_effort=self._effort or (self._settings.effort if self._settings else None),
        )
        prompt, asks_for_answer = _with_answer(prompt, cast.answer) if cast.answer else (prompt, "")
        extra, instruction = self._extra, ""
        if self._settings:
            extra, instruction, omitted = self._settings.write(replace(prompt, extra=own), wire, config.profile.quirks)
            self.omitted += [*omitted, *without_a_place(prompt, wire)]
        extra = merged(extra, own)
        system = _joined(history.system, instruction, asks_for_answer)
        written = codec.write_request(replace(prompt, system=system, declared=codec.declare(prompt.tools), extra=extra))
        if is_prompted and self.prompt.tools:
            extra = _beside_the_envelope(extra, written.body, wire)
        return written._replace(body=merged(written.body, extra))


def _with_own_choice(prompt: Prompt, members: Members, choice: Any) -> Prompt:
    """The proxy's own `tool_choice` wins. As in a run, it forces no call after a result, or no answer would come."""
    if choice is None or not prompt.tools:
        return prompt
    if choice not in ("auto", "none") and prompt.turns and isinstance(prompt.turns[-1], ResultsTurn):
        return prompt
    members.take("tool_choice")
    members.take("toolConfig.functionCallingConfig.allowedFunctionNames")
    if choice in ("auto", "none", "required"):
        return replace(prompt, tool_choice=choice, forced_tool=None)
    name = choice.get("function", choice).get("name") if isinstance(choice, dict) else choice
    return replace(prompt, tool_choice="required", forced_tool=name)


def _with_choice(prompt: Prompt, members: Members) -> tuple[Prompt, Sequence[str] | None]:
    """The prompt with all of the client's choice of tools, and the names that this permits."""
    names = [tool.name for tool in prompt.tools]
    if len(set(names)) < len(names):
        raise invalid_request("two tools have the same name")
    allowed = members.take("toolConfig.functionCallingConfig.allowedFunctionNames") or None
    choice = members.rest.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        choice = members.take("tool_choice").get("allowed_tools", choice)
        allowed = [(tool.get(tool["type"]) or tool).get("name") for tool in choice["tools"]]
        mode: ToolChoice = (
            "required" if choice.get("mode") == "required" else "auto" if set(allowed) & set(names) else "none"
        )
        prompt = replace(prompt, tool_choice=mode)
    allowed = [prompt.forced_tool] if prompt.forced_tool else [] if prompt.tool_choice == "none" else allowed
    allowed = None if allowed is None else [name for name in names if name in allowed]
    if prompt.tool_choice == "required" and not (names if allowed is None else allowed):
        raise cannot_carry("this tool_choice", "only a function or a custom tool of the request can be forced")
    return prompt, allowed


def _with_answer(prompt: Prompt, answer: CastAnswer) -> tuple[Prompt, str]:
    """The prompt that asks for the answer in the way that the core chose, and an addition to its system prompt."""
    output, given = answer.output, answer.given
    if output.wire:
        prompt = replace(prompt, output=output.wire._replace(name=given.name or output.wire.name))
    if output.tools and prompt.tool_choice != "required":  # A client that demands a call wants no answer yet.
        prompt = replace(prompt, tools=[*prompt.tools, *output.tools])
        if prompt.tool_choice == "none":
            prompt = replace(prompt, tool_choice="required", forced_tool=output.tools[0].name)
    return prompt, _joined(given.description and f"About your final answer: {given.description}", output.instruction)


def _beside_the_envelope(extra: Json, body: Json, wire: str) -> Json:
    """In prompted mode a reply has a form already, into which the client's fits only on some wires."""
    member, shaped = SCHEMA_OUTPUT[wire]
    if member in REPLY_FORMATS:
        return {name: held for name, held in extra.items() if not (name == member and name in body)}
    if any(extra.get(member, {}).get(key) not in (None, {"type": "text"}) for key in shaped({})):
        raise cannot_carry("JSON mode beside tools in prompted mode", "leave out one of the two")
    return extra


def _count_media(turns: Sequence[WireTurn]) -> Counter[str]:
    """A text document is not counted, since it can always go as text."""
    parts = [part for turn in turns if isinstance(turn, UserTurn) for part in turn.parts]
    parts += [part for turn in turns if isinstance(turn, ResultsTurn) for r in turn.results for part in r.media]
    documents = sum(isinstance(part, Document) and text_in(part) is None for part in parts)
    return Counter({"an image": sum(isinstance(part, Image) for part in parts), "a document": documents})


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
