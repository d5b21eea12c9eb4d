"""A model that says what it is told to, in a real provider's format."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import httpx2

from toolcast._errors import DefinitionError
from toolcast._gateway.access import Access
from toolcast._gateway.model import Model
from toolcast._messages.message import ToolCall
from toolcast._providers.arranging import short_id
from toolcast._providers.wire import WireCall
from toolcast._schema.values import compact
from toolcast.testing._servers import respond

if TYPE_CHECKING:
    from toolcast._tools.offer import Offer

Call = ToolCall | tuple[str, Any]
ScriptedTurn = str | Call | Sequence[str | Call]


class ScriptedModel(Model):
    """Answers each request with the next turn: text, a call, or a list of them.

    A call is a `ToolCall` or `(name, arguments)`. Arguments are written as the tool's author would, and go
    through the provider's real cast and codec, there and back. Arguments given as text are sent as they are.
    `requests` holds the body of each request so far.
    """

    def __init__(
        self,
        turns: Iterable[ScriptedTurn],
        *,
        provider: str = "openai",
        strict: bool | Literal["auto"] = "auto",
        dialect: str | None = None,
        **settings: Any,
    ) -> None:
        spec = provider if ":" in str(provider) else f"{provider}:scripted"
        super().__init__(spec, api_key="", strict=strict, dialect=dialect, **settings)
        self._access = Access(self._provider, "http://scripted.invalid", "", {})
        self._turns = deque(_parts(turn) for turn in ([turns] if isinstance(turns, str) else turns))
        self.requests: list[dict[str, Any]] = []

    def _client_for(self, offer: Offer, streamed: bool) -> httpx2.AsyncClient:
        def answer(request: httpx2.Request) -> httpx2.Response:
            self.requests.append(json.loads(request.content))
            if not self._turns:
                raise DefinitionError(f"the script has no turn for request {len(self.requests)}; add one")
            parts = self._turns.popleft()
            calls = [
                self._as_sent(offer, part, index) for index, part in enumerate(parts) if isinstance(part, ToolCall)
            ]
            return respond(self._provider, "".join(part for part in parts if isinstance(part, str)), calls, streamed)

        return httpx2.AsyncClient(transport=httpx2.MockTransport(answer), trust_env=False)

    def _as_sent(self, offer: Offer, call: ToolCall, index: int) -> WireCall:
        name, arguments = offer.show(call)
        text = call.arguments if isinstance(call.arguments, str) else compact(arguments)
        return WireCall(call.id or short_id(f"{len(self.requests)} {index}"), name, text)


def _parts(turn: Any) -> list[str | ToolCall]:
    if isinstance(turn, str | ToolCall):
        return [turn]
    if isinstance(turn, tuple) and len(turn) == 2 and isinstance(turn[0], str):
        return [ToolCall("", *turn)]
    if isinstance(turn, list | tuple):
        return [part for item in turn for part in _parts(item)]
    raise DefinitionError(f"a scripted turn is text, a ToolCall, (name, arguments) or a list of them, not {turn!r:.80}")
