"""One request to a model and its reply, plain or streamed, with retries."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import httpx2

from toolcast._errors import ProviderError
from toolcast._gateway.connections import Connections
from toolcast._gateway.model import Model
from toolcast._gateway.prompting import encode_body, write_request
from toolcast._gateway.receiving import read_body, read_events
from toolcast._gateway.retrying import retry_delay
from toolcast._messages.events import ArgumentsDelta, CallStarted, Event, ReasoningDelta, TextDelta
from toolcast._messages.history import call_ids
from toolcast._messages.message import Entry, new_call_id
from toolcast._messages.reply import Reply
from toolcast._providers.arranging import Arrangement
from toolcast._providers.codec import MISSHAPEN
from toolcast._providers.wire import Delta, Failure, Request, WireReply
from toolcast._schema.problems import quote
from toolcast._tools.offer import Offer
from toolcast._tools.replies import CallIds, read_reply
from toolcast._tools.toolset import Toolset

if TYPE_CHECKING:
    from toolcast._gateway.streaming import Outlet

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "mistral-correlation-id")
_MOST_REMEMBERED = 1024


class Asker:
    """What a gateway keeps between requests."""

    def __init__(self, connections: Connections, max_retries: int) -> None:
        self.connections = connections
        self.max_retries = max_retries
        self._too_complex: dict[tuple[str, str, str], None] = {}

    async def ask(
        self, model: Model, history: Sequence[Entry], tools: Toolset, settings: Mapping[str, Any], outlet: Outlet | None
    ) -> Reply:
        """With an `outlet`, the reply is streamed into it."""
        offer = tools._offer(model._provider, model._strict, model._dialect)
        mode = model._provider.strictness
        if mode and mode.too_complex and any(tool.strict for tool in offer.wire_tools):
            key = (model.provider, model.name, offer.digest)
            if key not in self._too_complex:
                try:
                    return await _Exchange(self, model, offer, outlet).send(history, settings)
                except ProviderError as error:
                    if error.status != 400 or not re.search(mode.too_complex, error.message, re.IGNORECASE):
                        raise
                self._too_complex = dict.fromkeys([*self._too_complex, key][-_MOST_REMEMBERED:])
            offer = tools._offer(model._provider, False, None)
        return await _Exchange(self, model, offer, outlet).send(history, settings)


@dataclass
class _Exchange:
    asker: Asker
    model: Model
    offer: Offer
    outlet: Outlet | None
    has_output: bool = False
    response: httpx2.Response | None = None
    body: Any = field(default=None, repr=False)

    async def send(self, history: Sequence[Entry], settings: Mapping[str, Any]) -> Reply:
        model, offer = self.model, self.offer
        origin = model._origin
        arranged = Arrangement(history, model._provider, origin, offer.show, offer.digest)
        request = write_request(model, offer, arranged, settings, stream=self.outlet is not None)
        content = encode_body(request.body)
        ids = CallIds(call_ids(history), lambda position, received: new_call_id())
        attempt = 0
        while True:
            try:
                reply = await self._attempt(request, content, ids)
                recover = model._recover_text_calls
                read = read_reply(
                    offer, reply, ids, origin=origin, setting=arranged.setting, recover_text_calls=recover
                )
                self._catch_up(read)
                return read
            except Failure as reported:
                failure = reported
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                failure = self._broken(error)
            except MISSHAPEN as error:
                if self.response is None:
                    raise
                what = (
                    quote(model._without_secrets(str(self.body)), 200)
                    if self.body is not None
                    else type(error).__name__
                )
                failure = Failure(
                    f"the reply is not in the format of {model.provider}; check the base URL: {what}", permanent=True
                )
            failed = self.response is not None and not self.response.is_success
            delay = retry_delay(
                failure, self.response.headers if self.response and failed else {}, model._provider, attempt
            )
            if delay is None or self.has_output or attempt >= self.asker.max_retries:
                raise self._error(failure)  # Outside the handlers, so that it carries no request with its key.
            await asyncio.sleep(delay)
            attempt += 1

    async def _attempt(self, request: Request, content: bytes, ids: CallIds) -> WireReply:
        model, codec = self.model, self.model._provider.codec
        self.response = self.body = None
        await model._access.prepare()
        url = model._access.url(request.path)
        authorised = {} if "authorization" in model._headers else await model._access.headers(url, content)
        client = model._client_for(self.offer, self.outlet is not None)
        client = client or self.asker.connections.client(model._provider.transport)
        headers = {**authorised, **request.headers}
        # A redirect is never followed, since the key would go with it.
        async with client.stream("POST", url, content=content, headers=headers, follow_redirects=False) as response:
            self.response = response
            # A server that cannot stream answers with one JSON body.
            whole = codec.framing != "lines" and response.headers.get("content-type", "").startswith("application/json")
            if response.is_success and self.outlet is not None and not whole:
                return await self._stream(response, self.outlet, ids)
            self.body = await read_body(response)
        if response.is_success:
            try:
                return codec.read_reply(self.body)
            except Failure as failure:
                failure.permanent = failure.permanent or failure.status is None
                raise
        if response.is_redirect:
            cause = "the server redirects the request, which is not followed; set base_url to where it has moved"
            raise Failure(cause, response.status_code, permanent=True)
        refusal = codec.read_failure(self.body)
        refusal.status, refusal.permanent = response.status_code, False
        refusal.message = refusal.message or response.reason_phrase
        raise refusal

    async def _stream(self, response: httpx2.Response, outlet: Outlet, ids: CallIds) -> WireReply:
        codec = self.model._provider.codec
        assembler = codec.assembler()
        async with aclosing(read_events(response, codec.framing)) as events:  # type: ignore[type-var]
            async for event in events:
                for delta in assembler.feed(event):
                    if delta.text or delta.kind == "call":
                        self.has_output = True
                        if outlet.put(self._event(delta, ids)):
                            await outlet.taken()
        return assembler.finish()

    def _catch_up(self, reply: Reply) -> None:
        """A reply that came whole is still handed to a stream's reader."""
        if self.outlet is not None and not self.has_output:
            texts: list[Event] = [ReasoningDelta(reply.message.reasoning), TextDelta(reply.text)]
            for event in [
                *(e for e in texts if getattr(e, "text", "")),
                *(CallStarted(c.id, c.name) for c in reply.tool_calls),
            ]:
                self.outlet.put(event)

    def _event(self, delta: Delta, ids: CallIds) -> Event:
        if delta.kind == "arguments":
            return ArgumentsDelta(ids.of(delta.call, delta.call_id), delta.text)
        if delta.kind == "call":
            return CallStarted(ids.of(delta.call, delta.call_id), self.offer.own_name(delta.text))
        return TextDelta(delta.text) if delta.kind == "text" else ReasoningDelta(delta.text)

    def _broken(self, error: Exception) -> Failure:
        cause = type(error).__name__ + (f": {error}" if str(error) and isinstance(error, httpx2.NetworkError) else "")
        if self.response is not None:
            return Failure(f"the reply ended early ({cause}), so none of its calls is run")
        transient = isinstance(error, httpx2.NetworkError | httpx2.TimeoutException | httpx2.RemoteProtocolError)
        message = f"{self.model!r} cannot be reached ({cause}); check the base URL and the server"
        return Failure(message, permanent=not transient)

    def _error(self, failure: Failure) -> ProviderError:
        headers = self.response.headers if self.response else httpx2.Headers()
        in_body = self.body.get("request_id") if isinstance(self.body, dict) else None
        request_id = next((headers[name] for name in _REQUEST_ID_HEADERS if name in headers), in_body)
        error = ProviderError(
            self.model._without_secrets(failure.message), status=failure.status, request_id=request_id
        )
        error._malformed_call = failure.malformed_call
        return error
