"""Ask a model for one reply, in as many attempts as that takes."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Container, Mapping, Sequence
from typing import Any

from toolcast._gateway.attempt import FAILURES, Attempt
from toolcast._gateway.emitter import EventEmitter
from toolcast._gateway.model import Model, config_of
from toolcast._gateway.request import ModelRequest
from toolcast._gateway.streams import EventQueue
from toolcast._messages.message import Entry, new_call_id
from toolcast._messages.reply import Reply, Usage
from toolcast._providers.prompted import Prompted
from toolcast._providers.text_calls.families import starts_in_thought
from toolcast._providers.wire import Json, WireReply
from toolcast._tools.cast import ToolsetCast
from toolcast._tools.replies import CallIds, TextReader, read_reply
from toolcast._transport.connections import Connections

_MOST_CONTINUATIONS = 32

logger = logging.getLogger("toolcast")


async def exchange(
    model: Model,
    cast: ToolsetCast,
    history: Sequence[Entry],
    taken_ids: Container[str],
    settings: Mapping[str, Any],
    queue: EventQueue | None,
    connections: Connections,
    max_retries: int,
) -> Reply:
    """Send again for the rest of a reply, without a member that the model no longer takes, or after a failure."""
    config = config_of(model)
    request = ModelRequest(config, cast, history, settings, stream=queue is not None)
    ids = CallIds(taken_ids, lambda position, received: new_call_id())
    # The prompted codec has already taken the reasoning out of the text.
    thinks_first = starts_in_thought(config.name, request.settings) and not isinstance(cast.provider.codec, Prompted)
    text_reader = (
        TextReader(cast.schemas, history, starts_in_thought=thinks_first) if config.recover_text_calls else None
    )
    emitter = None
    pieces: list[WireReply] = []
    content, retries = request.encode(), 0
    while True:
        if queue is not None and not pieces:  # What a failed attempt's emitter held back goes with it.
            emitter = EventEmitter(queue, cast, ids, text_reader)
        attempt = Attempt(model, connections, emitter, has_tools=bool(cast))
        try:
            with config.auth.secrets.redacting_logs():
                pieces.append(await attempt.send(request, content, pieces))
            if continuation := _continuation(pieces):
                content, retries = request.encode(continuation), 0
                continue
            reply = read_reply(
                cast,
                _joined(pieces),
                ids,
                origin=config.origin,
                setting=request.history.setting,
                text_reader=text_reader,
                allowed=request.allowed_tools,
            )
        except FAILURES as error:
            failure = attempt.explain(error)
        else:
            if emitter:
                emitter.catch_up(reply)
            return reply
        may_repeat = not (emitter and (emitter.has_input if pieces else emitter.has_output))
        stale = cast.provider.codec.stale_member(failure) if may_repeat else None
        if stale in request.body and stale not in request.settings:
            logger.warning("%r is asked again without its %s: %s", model, stale, failure.message)
            del request.body[stale]
            content = request.encode()
            continue
        delay = attempt.retry_delay(failure, retries)
        if delay is None or retries >= max_retries or not may_repeat:
            raise attempt.error(failure)  # Outside `except`, so that it carries no request with its key.
        logger.info("%r is asked again in %.1f s: %s", model, delay, attempt.error(failure))
        await asyncio.sleep(delay)
        retries += 1


def _continuation(pieces: Sequence[WireReply]) -> Json | None:
    """What asks for the rest of the reply. A token that was used before would only repeat a piece."""
    *earlier, last = (piece.continuation for piece in pieces)
    return last if last not in earlier and len(earlier) < _MOST_CONTINUATIONS else None


def _joined(pieces: Sequence[WireReply]) -> WireReply:
    if len(pieces) == 1:
        return pieces[0]
    turn = [part for piece in pieces for part in piece.turn]
    return pieces[-1]._replace(turn=turn, usage=sum((piece.usage for piece in pieces), Usage()))
