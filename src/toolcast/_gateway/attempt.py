"""One HTTP exchange with a provider: send the request, read the reply whole or streamed, and explain a failure."""

from __future__ import annotations

import asyncio
import html
import re
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from functools import lru_cache
from itertools import chain
from typing import Any
from weakref import WeakSet

import httpx2

from toolcast._gateway.emitter import EventEmitter
from toolcast._gateway.model import Model, config_of
from toolcast._gateway.request import ModelRequest
from toolcast._messages.errors import ProviderError
from toolcast._providers.codec import FRAMINGS, MISSHAPEN, Assembler, Codec, error_message
from toolcast._providers.prompted import Prompted
from toolcast._providers.wire import Delta, Failure, Json, WireReply
from toolcast._schema.errors import quote
from toolcast._schema.json_text import loads
from toolcast._text import decode, escape_controls
from toolcast._tools.cast import ToolsetCast
from toolcast._transport.connections import Connections
from toolcast._transport.http import BodyTooLarge, Deadline, iter_body, send
from toolcast._transport.llamacpp import is_llamacpp, props_url, takes_tools
from toolcast._transport.retries import backoff, hinted_delay

_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^>]*>?", re.DOTALL | re.IGNORECASE)
_KEEP_ALIVE = re.compile(rb"(?:\s|:[^\n]*+\n)*+")  # Blank lines, or the comments of an event stream.
_MOST_OF_PAGE = 1_000_000
_SECONDS_TO_CLOSE = 1
_LONGEST_WAIT = 120.0
_parsed_url = lru_cache(maxsize=64)(httpx2.URL)  # Each step of a run goes to the same one.
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "mistral-correlation-id")

FAILURES: tuple[type[Exception], ...] = (Failure, httpx2.HTTPError, httpx2.InvalidURL, *MISSHAPEN)
"""What `Attempt.explain` takes."""
after_output: WeakSet[ProviderError] = WeakSet()
"""The errors that came when the caller had seen part of the reply, so that the request cannot be sent again."""
outages: WeakSet[ProviderError] = WeakSet()
"""The errors that are the fault of the service and not of the request, so that another model may be asked."""


class ToolsDropped(Exception):
    """The server takes a request with tools, and does not show them to the model."""


class Attempt:
    """With an `emitter`, the reply is streamed into it. The response is kept, to explain a failure."""

    def __init__(
        self, model: Model, connections: Connections, emitter: EventEmitter | None, *, has_tools: bool = False
    ) -> None:
        self._has_tools = has_tools
        self._model = model
        self._config = config_of(model)
        self._connections = connections
        self._emitter = emitter
        self.response: httpx2.Response | None = None
        self.content = b""
        """The body of a response that is no stream."""
        self.document: Any = None
        """Its JSON, or its text where it is not JSON."""
        self.timed_out = False

    async def send(self, request: ModelRequest, content: bytes, earlier: Sequence[WireReply]) -> WireReply:
        """`earlier` has the pieces of the reply so far, where the provider sends one in several."""
        cast, emitter = request.cast, self._emitter
        async with self.open(request.path, request.headers, content, cast, streamed=emitter is not None) as stream:
            if stream and emitter:
                return await self._read_stream(cast.provider.codec, stream, emitter, earlier)
        return self.read_document(cast.provider.codec)

    @asynccontextmanager
    async def open(
        self, path: str, headers: Mapping[str, str], content: bytes | None, cast: ToolsetCast | None, *, streamed: bool
    ) -> AsyncIterator[ReplyBody | None]:
        """Gives the stream, or None once the whole `document` has been read. Without `content`, it is a GET."""
        config, profile = self._config, self._config.profile
        await config.auth.prepare()
        url = config.auth.url(path)
        sent = await self._headers(headers, url, content or b"")
        own = None if cast is None else self._model._client_for(cast, streamed)
        # A model in this process has no connection to stall, and may take long to download.
        seconds = None if profile.transport else self._connections.seconds
        try:
            async with nullcontext(own) if own else self._connections.client(profile.transport) as client:
                if profile.name == "llamacpp" and not own:
                    await self._check_for_tools(client, cast, sent)
                method = "GET" if content is None else "POST"
                request = client.build_request(method, _parsed_url(url), content=content, headers=sent)
                async with (
                    asyncio.timeout(seconds) as timeout,
                    send(client, request) as response,
                    aclosing(iter_body(response)) as chunks,
                ):
                    if is_llamacpp(response):  # No other server is sent a request that it does not expect.
                        await self._check_for_tools(client, cast, sent)
                    self.response, body = response, ReplyBody(chunks, Deadline(seconds, timeout))
                    if response.is_success and streamed and await body.is_stream(profile.codec.framing):
                        yield body
                        return
                    self.content = await body.whole()
        except TimeoutError:
            self.timed_out = True
            raise Failure(f"{self._model!r} made no progress for too long (timeout); see Gateway(timeout=)") from None
        except BodyTooLarge as error:
            raise Failure(f"the reply is {error}", permanent=True) from None
        self.document = _document(self.content)
        yield None

    async def _check_for_tools(
        self, client: httpx2.AsyncClient, cast: ToolsetCast | None, headers: dict[str, str]
    ) -> None:
        """Raises `ToolsDropped` if the server, which is llama.cpp's, says that its model takes none."""
        is_native = cast is not None and not isinstance(cast.provider.codec, Prompted)
        if not (self._has_tools and is_native and self._config.tool_mode == "auto"):
            return
        known, url = self._connections.takes_tools, props_url(self._config.auth.base_url, self._config.name)
        if url not in known and (said := await takes_tools(client, url, headers)) is not None:
            known[url] = said
        if not known.get(url, True):
            raise ToolsDropped("its chat template has no place for tools")

    async def _headers(self, given: Mapping[str, str], url: str, content: bytes) -> dict[str, str]:
        """The caller's own headers replace ours, except that lists of beta features add up."""
        own = self._config.headers
        is_authorised = own.keys() & {"authorization", self._config.profile.key_header}
        headers = {**({} if is_authorised else await self._config.auth.headers(url, content)), **given}
        for name, value in own.items():
            headers[name] = f"{value},{headers[name]}" if name.endswith("-beta") and name in given else value
        return headers

    def check_status(self, codec: Codec) -> None:
        response = self.response
        assert response is not None
        if response.is_redirect:
            cause = "the server redirects the request, which is not followed; set base_url to where it has moved"
            raise Failure(cause, permanent=True)
        if not response.is_success:
            refusal = codec.read_failure(self.document) if self.document else Failure(response.reason_phrase)
            refusal.permanent = False  # The status decides.
            raise refusal

    def read_document(self, codec: Codec) -> WireReply:
        self.check_status(codec)
        try:
            return codec.read_reply(self.document)
        except Failure as failure:
            failure.permanent = failure.permanent or failure.status is None
            raise

    async def _read_stream(
        self, codec: Codec, body: ReplyBody, emitter: EventEmitter, earlier: Sequence[WireReply]
    ) -> WireReply:
        queue, deadline = emitter.queue, body.deadline
        assembler = codec.assembler()
        calls_before = sum(len(codec.read_turn(piece.turn).calls) for piece in earlier)

        def announce(events: Iterable[Json]) -> None:
            deltas: Iterable[Delta] = chain.from_iterable(map(assembler.feed, events))
            if calls_before:
                deltas = (delta._replace(call=delta.call + calls_before) for delta in deltas)
            emitter.announce(deltas)

        async with aclosing(body.events(self._config.profile.codec.framing, assembler)) as batches:
            async for batch in batches:
                waiting, silent = len(queue.events), []
                for event in batch:
                    announce([event])
                    if len(queue.events) != waiting:
                        announce(batch)  # The rest is not kept, which would keep the garbage collector busy.
                        deadline.pause()
                        await queue.room()
                        deadline.extend()
                        break
                    silent.append(event)
                else:
                    deadline.note(silent)
        reply = assembler.finish()
        emitter.announce(assembler.held_back())
        return reply

    def explain(self, error: Exception) -> Failure:
        """What was raised during or after `send`, as a failure whose message is safe to show."""
        if isinstance(error, Failure):
            failure = error
        elif isinstance(error, httpx2.HTTPError | httpx2.InvalidURL):
            failure = self._connection_failure(error)
        elif self.response is None:  # No reply is to blame for it.
            raise error
        elif not self.response.is_success:
            failure = Failure(error_message(self.document))
        else:
            what = type(error).__name__ if self.document is None else quote(self.document, 200)
            cause = f"the reply is not in the format of {self._model.provider}; check the base URL: {what}"
            failure = Failure(cause, permanent=True)
        failure.message = self._safe(failure.message)
        failure.args = ()  # Error reporters print a frame's variables.
        return failure

    def retry_delay(self, failure: Failure, retries: int) -> float | None:
        """Seconds to wait before another attempt, or None if one is useless. An error's status goes on `failure`."""
        headers: Mapping[str, str] = {}  # Some providers send a delay hint with every success.
        if self.response is not None and not self.response.is_success:
            headers, failure.status = self.response.headers, self.response.status_code
        advice = headers.get("x-should-retry")
        if advice == "false" or not self._is_temporary(failure, advised=advice == "true"):
            return None
        hinted = hinted_delay(headers) if failure.retry_after is None else failure.retry_after
        if hinted is not None:
            return hinted if hinted <= _LONGEST_WAIT else None
        return backoff(retries)

    def _is_temporary(self, failure: Failure, *, advised: bool) -> bool:
        """A failure without a status is a broken connection."""
        retryable = advised or failure.status is None or failure.status in self._config.profile.retry_statuses
        return retryable and not (failure.permanent or failure.malformed_call)

    def _connection_failure(self, error: Exception) -> Failure:
        cause = type(error).__name__ + (f": {error}" if str(error) and isinstance(error, httpx2.NetworkError) else "")
        if isinstance(error, httpx2.ReadTimeout):
            return Failure(f"{self._model!r} was silent for too long ({cause}); see the timeout of your http_client")
        if self.response is not None:
            return Failure(f"the reply ended early ({cause}), so none of its calls is run")
        transient = isinstance(error, httpx2.NetworkError | httpx2.TimeoutException | httpx2.RemoteProtocolError)
        message = f"{self._model!r} cannot be reached ({cause}); check the base URL and the server"
        return Failure(message, permanent=not transient)

    def _safe(self, text: str) -> str:
        """A server's words may repeat a key, steer a terminal, or hold half a character."""
        return escape_controls(self._config.auth.secrets.redact(text))

    def error(self, failure: Failure) -> ProviderError:
        """The failure as the caller gets it."""
        headers = self.response.headers if self.response else httpx2.Headers()
        in_body = self.document.get("request_id") if isinstance(self.document, dict) else None
        found = next((headers[name] for name in _REQUEST_ID_HEADERS if name in headers), in_body)
        request_id = self._safe(found) if isinstance(found, str) else None
        withheld = self._config.auth.withheld if failure.status in (400, 401, 403) else ""
        if withheld and (failure.status != 400 or re.search("key|auth", failure.message, re.IGNORECASE)):
            failure.message = f"{failure.message.rstrip('.')}. {withheld}"
        error = ProviderError(failure.message, status=failure.status, request_id=request_id)
        error._malformed_call = failure.malformed_call
        if self._emitter and self._emitter.has_output:
            after_output.add(error)
        if self._is_temporary(failure, advised=(failure.status or 0) >= 502):
            outages.add(error)
        return error


class ReplyBody:
    """The bytes of a response, to be read once: whole, or as the events of a stream."""

    def __init__(self, chunks: AsyncIterator[bytes], deadline: Deadline) -> None:
        self.deadline = deadline
        self._chunks = chunks
        self._ahead = b""

    def __aiter__(self) -> ReplyBody:
        return self

    async def __anext__(self) -> bytes:
        chunk, self._ahead = self._ahead, b""
        return chunk or await anext(self._chunks)

    async def is_stream(self, framing: str) -> bool:
        """A server that cannot stream sends one document. Servers mislabel both, so the first byte decides."""
        start = b""
        async for chunk in self:
            start = (start + chunk).removeprefix(BOM_UTF8).lstrip()
            if not BOM_UTF8.startswith(start):
                break
        self._ahead = start
        return not start.startswith(b"<" if framing == "lines" else (b"<", b"{", b"["))

    async def whole(self) -> bytes:
        chunks = []
        async for chunk in self:
            chunks.append(chunk)
            if not _KEEP_ALIVE.fullmatch(chunk):
                self.deadline.extend()
        return b"".join(chunks)

    async def events(self, kind: str, assembler: Assembler) -> AsyncGenerator[Iterator[Json], None]:
        """The events in each chunk, up to the end of the reply. The caller feeds them to the `assembler`."""
        framing = FRAMINGS[kind]()
        framing.object_arguments = assembler.object_arguments
        async for chunk in self:
            yield framing.feed(chunk)
            if framing.is_complete or assembler.is_complete:
                self.deadline.pause()
                yield framing.feed(await self._rest())
                return
        yield framing.end()

    async def _rest(self) -> bytes:
        """Reading to the very end keeps the connection for reuse, but a proxy may drop it or hold it open."""
        rest = bytearray()
        with suppress(httpx2.TransportError, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_CLOSE):
                async for chunk in self:
                    rest += chunk
        return bytes(rest)


def _document(content: bytes) -> Any:
    try:
        return loads(content)
    except (ValueError, RecursionError):
        return _page_text(decode(content, errors="replace"))


def _page_text(text: str) -> str:
    """What a proxy's or a login's HTML page says, without its markup."""
    if not text.lstrip().startswith("<"):
        return text
    words = html.unescape(_MARKUP.sub(" ", text[:_MOST_OF_PAGE])).split()
    return f"a web page: {' '.join(words)[:300]}" if words else ""
