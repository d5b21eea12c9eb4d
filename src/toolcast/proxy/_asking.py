"""One request of a client: cast its tools, ask the upstream until the calls or the answer are valid, and answer."""

from __future__ import annotations

import traceback
from dataclasses import replace
from typing import NamedTuple

from toolcast._errors import DefinitionError
from toolcast._gateway.attempt import FAILURES, Attempt, ToolsDropped
from toolcast._gateway.fallbacks import Fallback, allowed_fallbacks, denies_tools, fallback_for
from toolcast._gateway.model import config_of
from toolcast._messages.message import Message
from toolcast._messages.reply import Reply, Usage, correction
from toolcast._providers.codec import bytes_as_base64
from toolcast._providers.framing import json_bytes
from toolcast._providers.prompt_builder import invalid_request
from toolcast._providers.prompted import Prompted
from toolcast._providers.text_calls.families import starts_in_thought
from toolcast._providers.wire import Delta, Failure, Json, ModelTurn, Request, UserTurn, WireReply
from toolcast._schema.json_text import dumps, loads
from toolcast._tools.replies import TextReader, is_invalid_answer
from toolcast._transport.connections import Connections
from toolcast.proxy._across import across_bridge
from toolcast.proxy._bridge import Bridge, Outcome
from toolcast.proxy._client_tools import CastTools, ClientTools, ToolCache
from toolcast.proxy._downstream import Downstream, passed_headers
from toolcast.proxy._incoming import Incoming
from toolcast.proxy._log import LogLine
from toolcast.proxy._relay import Relay
from toolcast.proxy._same_wire import same_wire_bridge
from toolcast.proxy._sending import (
    UpstreamError,
    blank_request,
    fetch,
    joined_headers,
    with_method,
    with_own_settings,
    without_secrets,
)
from toolcast.proxy._verdict import LOST_TURN, Verdict

MOST_CORRECTIONS = 2
_NEED_A_CODEC = {"tool_choice", "parallel_tool_calls", "cache"}

_REMEDIES = {
    Fallback.NOT_STRICT: "strict mode was refused, so the tools went without it",
    Fallback.PORTABLE: "a schema was refused, so the tools went as portable; --dialect portable avoids the first try",
    Fallback.PROMPTED: "the model has no tool calling; --tool-mode prompted avoids the first try",
    Fallback.UNCONSTRAINED: "a schema for the reply was refused, so only the prompt asked for the form of a call",
    Fallback.NO_NATIVE_OUTPUT: "the answer's schema was refused, so a tool or the prompt asked for it",
}


class _Answer(NamedTuple):
    attempt: Attempt
    verdict: Verdict
    outcome: Outcome


class Asking:
    _bridge: Bridge
    _cast: CastTools
    _request: Request

    def __init__(
        self, incoming: Incoming, downstream: Downstream, log: LogLine, connections: Connections, cache: ToolCache
    ) -> None:
        self._incoming, self._downstream, self._log = incoming, downstream, log
        self._connections, self._cache = connections, cache
        self._config = config_of(incoming.model)
        self._is_untouched = False
        """The bridge is that of the same wire."""
        self._rejected: Outcome | None = None
        """The last reply that was not good enough, until the client's stream goes on past it."""
        self._usage = Usage()
        self._attempts = self._corrections = 0

    async def answer(self) -> Reply:
        """Gives the reply, for its span."""
        try:
            attempt, verdict, outcome = await self._corrected(await self._first())
        except UpstreamError as error:
            if not (self._is_untouched and self._downstream.status is None and _is_other_document(error)):
                raise
            # Such as the receipt for a request that runs in the background.
            self._log.add("the reply passed unread", content=error.failure.message)
            await self._pass_on(error.attempt)
            return Reply(message=Message("assistant", ""), finish_reason="other", usage=self._usage)
        self._log.add_calls(verdict)
        # Another wire may have no place for the reason of a refusal but the text.
        reason = "" if self._is_untouched or outcome.text.strip() else verdict.reply.refusal or ""
        outcome = outcome._replace(text=reason or outcome.text)
        if self._incoming.is_streamed:
            told = self._bridge.release([Delta("text", reason)]) if reason else []
            await self._downstream.events(told + self._bridge.end_stream(outcome))
        else:
            body = self._bridge.body(attempt.document, outcome)
            self._take_headers(attempt)
            await self._downstream.whole(200, attempt.content if body is attempt.document else body)
        self._log.add_notes(self._bridge.notes)
        return replace(verdict.reply, usage=outcome.usage)

    async def count(self) -> None:
        incoming = self._incoming
        body = incoming.body
        inner = body.get("generateContentRequest") if incoming.wire == "gemini" else None
        path = blank_request(self._config).path
        self._open_bridge(path, inner if isinstance(inner, dict) else body, may_be_untouched=True)
        tools = await self._tools()
        request = self._bridge.request(await tools.cast(self._config, frozenset()))
        if isinstance(inner, dict):
            named = {"model": path[1:].rpartition(":")[0]}
            request = request._replace(body=body | {"generateContentRequest": request.body | named})
        path = with_method(path, incoming.path) if incoming.wire == "gemini" else incoming.path
        self._log.add("counting tokens")
        headers = joined_headers(incoming.headers, request.headers)
        await self._pass_on(await fetch(incoming.model, self._connections, path, headers, _encoded(request.body)))

    async def fail(self, error: Exception) -> Failure:
        """Tell the client, and give what it was told."""
        downstream = self._downstream
        if isinstance(error, UpstreamError):
            failure = error.failure
            # The upstream's words may quote the conversation.
            self._log.add(f"the upstream failed ({error.summary})", content=failure.message, warn=True)
        elif isinstance(error, Failure | DefinitionError):
            failure = error if isinstance(error, Failure) else Failure(str(error), 400)
            self._log.add("the request cannot be served", content=failure.message, warn=True)
        else:
            place = traceback.extract_tb(error.__traceback__)[-1]
            failure = Failure(f"The proxy failed with {type(error).__name__} in {place.name}.", 500)
            self._log.add(f"{type(error).__name__} at {place.filename}:{place.lineno}", content=str(error), warn=True)
        if isinstance(error, UpstreamError) and error.event and self._is_untouched:
            event = loads(without_secrets(self._config, json_bytes(error.event)))
            await downstream.events(self._bridge.break_off(event, failure))
        elif downstream.status is not None:
            await downstream.events(self._bridge.fail(failure))
        elif isinstance(error, UpstreamError) and error.is_refusal and self._incoming.is_same_wire:
            await self._pass_on(error.attempt)
        else:
            if isinstance(error, UpstreamError):
                self._take_headers(error.attempt)
            if failure.retry_after is not None:
                downstream.headers = {"retry-after": f"{failure.retry_after + 0.4999:.0f}", **downstream.headers}
            await downstream.whole(failure.status or 502, self._incoming.client.write_failure(failure))
        return failure

    def _open_bridge(self, path: str, body: Json, *, may_be_untouched: bool) -> None:
        incoming = self._incoming
        self._is_untouched = may_be_untouched and incoming.is_same_wire
        if not self._is_untouched:
            self._bridge = across_bridge(incoming.client, path, body, self._config, incoming.user_agent)
            return
        if version := blank_request(self._config).body.get("anthropic_version"):  # Vertex's path names the model.
            body = {key: held for key, held in body.items() if key != "model"} | {"anthropic_version": version}
        elif incoming.wire != "gemini":
            body = body | {"model": self._config.name}
        self._bridge = same_wire_bridge(incoming.wire, path, body)

    async def _tools(self) -> ClientTools:
        tools = await self._cache.get(self._bridge.tools, self._bridge.answer)
        if tools.answer_fault and not self._is_untouched:
            raise invalid_request(f"the schema of the answer cannot be read: {tools.answer_fault.removesuffix('.')}")
        if tools.answer_fault:
            self._bridge.notes.append("passed the answer's schema as it is, since it cannot be read")
        return tools

    async def _cast_for(self, tools: ClientTools, taken: frozenset[Fallback]) -> CastTools:
        """The same wire's bridge only edits. A request that needs a final tool or a prompt is written anew."""
        incoming, cast = self._incoming, await tools.cast(self._config, taken)
        needs_writing = Fallback.PROMPTED in taken or (cast.answer and not cast.answer.is_native)
        if self._is_untouched and needs_writing:
            try:
                bridge = across_bridge(incoming.client, incoming.path, incoming.body, self._config, incoming.user_agent)
            except Failure:
                if Fallback.PROMPTED in taken:
                    raise
                bridge = None
            if bridge and (Fallback.PROMPTED in taken or not bridge.drops_tools):
                self._bridge, self._is_untouched = bridge, False
            else:
                self._bridge.answer = None
                self._bridge.notes.append("passed the answer's schema as it is, since the request cannot be rewritten")
        is_same = (self._bridge.tools, self._bridge.answer) == (tools.given, tools.answer)
        return cast if is_same else await (await self._tools()).cast(self._config, taken)

    async def _first(self) -> _Answer:
        """The first reply, with the tools cast another way for each refusal that this may cure."""
        config, incoming = self._config, self._incoming
        needs_codec = _NEED_A_CODEC | (set() if incoming.wire == "openai_chat" else {"reasoning_effort"})
        is_rewritten = config.tool_mode == "prompted" or config.settings.keys() & needs_codec
        self._open_bridge(incoming.path, incoming.body, may_be_untouched=not is_rewritten)
        tools = await self._tools()
        taken, allowed = tools.fallbacks(config), allowed_fallbacks(config)
        while True:
            self._cast = await self._cast_for(tools, taken)
            self._request = self._bridge.request(self._cast)
            if self._is_untouched and config.settings:
                self._request = self._request._replace(body=with_own_settings(self._request.body, config))
            try:
                answer = await self._ask()
            except ToolsDropped:
                fallback = Fallback.PROMPTED
            except UpstreamError as error:
                output = tools.output if self._cast.answer else None
                found = fallback_for(error.error, taken, config, tools.toolset, output, tools.unreadable)
                if not error.is_refusal or found is None or found not in allowed - taken or self._corrections:
                    self._log.add_cast(self._cast)
                    raise
                fallback = found
            else:
                # An error may only have quoted this client, which must not change what others get.
                if taken != tools.fallbacks(config) and not denies_tools(dumps(incoming.body)):
                    tools.remember(config, taken)
                self._log.add_cast(self._cast)
                return answer
            self._log.add(_REMEDIES[fallback], warn=True)
            taken |= {fallback}

    async def _corrected(self, answer: _Answer) -> _Answer:
        while self._may_correct(answer.verdict):
            self._log.add_faults("asked again", answer.verdict)
            self._correct(answer.verdict.correction())
            self._rejected = answer.outcome
            try:
                answer = await self._ask()
            except UpstreamError as error:
                if self._rejected is not answer.outcome:
                    raise
                self._log.add(f"asking again failed ({error.summary})", content=error.failure.message, warn=True)
                break
        return answer

    def _may_correct(self, verdict: Verdict) -> bool:
        # A stored conversation would keep what the client never saw.
        if self._corrections >= MOST_CORRECTIONS or self._request.body.get("conversation"):
            return False
        may_replace_text = self._cast.answer and (self._bridge.holds_text or not self._incoming.is_streamed)
        has_calls_to_mend = self._bridge.tools and not is_invalid_answer(verdict.reply)
        return bool(may_replace_text or has_calls_to_mend) and verdict.needs_correction

    def _correct(self, messages: list[Json]) -> None:
        body = self._request.body
        member = next(name for name in ("messages", "contents", "input") if name in body or name == "input")
        earlier = body.get(member) or []
        if not isinstance(earlier, list):
            earlier = self._cast.provider.codec.write_user(UserTurn([earlier])) if member == "input" else [earlier]
        self._request = self._request._replace(body=body | {member: [*earlier, *bytes_as_base64(messages)]})
        self._corrections += 1

    async def _ask(self) -> _Answer:
        """Some providers judge a call themselves, and answer an invalid one with an error."""
        while True:
            try:
                return await self._attempt()
            except UpstreamError as error:
                if not error.failure.malformed_call or self._corrections >= MOST_CORRECTIONS:
                    raise
                if error.event:
                    lost = WireReply(None, "malformed_call", Usage())
                    self._rejected = Outcome(lost, "", "", (), lost.finish, self._usage, self._attempts)
                self._log.add("asked again: a call that the upstream refused", content=error.failure.message)
                told = UserTurn([correction(error.failure.message)])
                self._correct(self._cast.provider.codec.write_turns([ModelTurn(LOST_TURN, ()), told]))

    async def _attempt(self) -> _Answer:
        config, bridge, cast, is_streamed = self._config, self._bridge, self._cast, self._incoming.is_streamed
        codec, request, text_reader = cast.provider.codec, self._request, self._text_reader()
        blank = blank_request(config, streamed=is_streamed)
        path = blank.path if self._is_untouched else request.path
        headers = joined_headers(blank.headers, self._incoming.headers, request.headers)
        attempt = Attempt(self._incoming.model, self._connections, None, has_tools=bool(cast.declarations))
        relay = Relay(bridge, text_reader, self._downstream)
        try:
            async with attempt.open(path, headers, _encoded(request.body), cast.core, streamed=is_streamed) as stream:
                if stream:
                    await self._begin_stream(attempt)
                    reply = await relay.stream(stream, codec, config.profile.codec.framing)
                else:
                    reply = attempt.read_document(codec)
            if is_streamed and not stream:
                await self._begin_stream(attempt)
                await relay.replay(config.profile.codec, attempt.document, codec, config.name)
            allowed = None if bridge.allowed is None else {cast.wire_name(name) for name in bridge.allowed}
            verdict = Verdict(cast, reply, text_reader, allowed, bridge.is_foreign)
        except FAILURES as error:
            raise UpstreamError(attempt, error, relay.failed_at) from None
        if is_streamed:
            await relay.finish(reply)
        self._usage += reply.usage
        self._attempts += 1
        takes_text = self._incoming.client.arguments_as is str
        return _Answer(attempt, verdict, verdict.outcome(self._usage, self._attempts, takes_text=takes_text))

    async def _begin_stream(self, attempt: Attempt) -> None:
        self._take_headers(attempt)
        self._downstream.keep_alive()
        if self._rejected:
            rejected, self._rejected = self._rejected, None
            await self._downstream.events(self._bridge.restart(rejected))

    def _text_reader(self) -> TextReader | None:
        bridge, config = self._bridge, self._config
        if not config.recover_text_calls or (bridge.keeps_thoughts and not bridge.tools):
            return None
        # The prompted codec has already taken the reasoning out of the text.
        is_prompted = isinstance(self._cast.provider.codec, Prompted)
        thinks_first = starts_in_thought(config.name, self._request.body) and not is_prompted
        return TextReader(
            self._cast.schemas, bridge.quotable(), starts_in_thought=thinks_first, keep_thoughts=bridge.keeps_thoughts
        )

    def _take_headers(self, attempt: Attempt) -> None:
        if attempt.response is not None:
            passed = passed_headers(attempt.response.headers, is_same_wire=self._incoming.is_same_wire)
            self._downstream.headers = {name: self._config.auth.secrets.redact(held) for name, held in passed.items()}

    async def _pass_on(self, attempt: Attempt) -> None:
        assert attempt.response is not None
        self._take_headers(attempt)
        content_type = attempt.response.headers.get("content-type", "")
        await self._downstream.whole(
            attempt.response.status_code,
            without_secrets(self._config, attempt.content),
            content_type if content_type and content_type.isascii() else "application/json",
        )


def _is_other_document(error: UpstreamError) -> bool:
    response = error.attempt.response
    return response is not None and response.is_success and isinstance(error.attempt.document, dict)


def _encoded(body: Json) -> bytes:
    return json_bytes(body, ensure_ascii=False)
