"""A client's tools as the upstream model sees them, and the cache that spares each request from reading them again."""

from __future__ import annotations

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from toolcast._errors import DefinitionError
from toolcast._gateway.fallbacks import Fallback, cast_with
from toolcast._gateway.model import ModelConfig
from toolcast._providers.wire import WireTool
from toolcast._schema.json_text import fingerprint
from toolcast._tools.cast import ToolsetCast
from toolcast._tools.client_cast import ClientCast, read_client_tools
from toolcast._tools.output import Output
from toolcast.proxy._answer_schema import AnswerSchema, CastAnswer

# In bytes of the tools' text. What is made from them takes some tens of times as many bytes.
_MOST_CACHED = 4_000_000
_LEAST_WEIGHT = 4_000
_MOST_MODELS = 16

# Not the loop's own pool, in which heavy casts would hold up the look-up of the upstream's address.
_THREADS = ThreadPoolExecutor(4, "toolcast-cast")

T = TypeVar("T")


async def _in_thread(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_THREADS.submit(work))


class CastTools(ClientCast):
    """With the schema for the answer, and what the log says of the tools."""

    def __init__(self, tools: ClientTools, cast: ToolsetCast, *, keeps_strict: bool) -> None:
        super().__init__(tools.given, cast, keeps_strict=keeps_strict)
        self.unreadable = tools.unreadable
        self.answer = CastAnswer(tools.answer, cast.output) if tools.answer and cast.output else None
        self._given = tools.given

    @cached_property
    def changed(self) -> list[str]:
        """The tools that the model is not shown as the client gave them."""
        return [tool.name for tool in self._given if self.declarations[tool.name][:4] != tool[:4]]


class ClientTools:
    """The tools of a request, and its schema for the answer. There are no handlers, and no defaults are filled in."""

    def __init__(self, given: Sequence[WireTool], answer: AnswerSchema | None) -> None:
        self.given, self.answer = given, answer
        self.output: Output | None = None
        self.answer_fault = ""
        """Why the answer's schema cannot be read."""
        try:
            self.output = Output(answer.schema) if answer else None
        except DefinitionError as error:
            self.answer_fault = str(error).removeprefix("output=: ")
        self.toolset, self.unreadable = read_client_tools(given)
        self._casts: dict[tuple[Any, ...], CastTools] = {}
        self._learnt: dict[tuple[str, ...], frozenset[Fallback]] = {}

    async def cast(self, config: ModelConfig, taken: frozenset[Fallback]) -> CastTools:
        key = (config.profile, config.strict, config.dialect, config.tool_mode, taken)
        if (cast := self._casts.get(key)) is None:
            keeps_strict = config.strict is not False and config.dialect is None and not taken
            cast = await _in_thread(
                lambda: CastTools(
                    self,
                    cast_with(taken, config, self.toolset, self.output, self.unreadable),
                    keeps_strict=keeps_strict,
                )
            )
            self._casts = dict([*self._casts.items(), (key, cast)][-_MOST_MODELS:])
        return cast

    def fallbacks(self, config: ModelConfig) -> frozenset[Fallback]:
        """Those that these very tools have needed on this model, so that no client's refusal affects another."""
        return self._learnt.get((config.name, config.auth.base_url), frozenset())

    def remember(self, config: ModelConfig, taken: frozenset[Fallback]) -> None:
        """`portable` is only a guess at the cause of a refusal, and loses constraints, so it is never kept."""
        if taken and Fallback.PORTABLE not in taken:
            self._learnt = dict([*self._learnt.items(), ((config.name, config.auth.base_url), taken)][-_MOST_MODELS:])


class ToolCache:
    """By content, the tools that were used last. New ones are read in a thread, while other streams go on."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, tuple[ClientTools, int]] = OrderedDict()
        self._weight = 0

    async def get(self, given: Sequence[WireTool], answer: AnswerSchema | None) -> ClientTools:
        text = fingerprint([*map(tuple, given), answer and tuple(answer)])
        key = hashlib.sha256(text).digest()
        if key not in self._entries:
            tools = await _in_thread(lambda: ClientTools(given, answer))
            if len(text) > _MOST_CACHED:
                return tools
            if key not in self._entries:
                self._add(key, tools, max(len(text), _LEAST_WEIGHT))
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def _add(self, key: bytes, tools: ClientTools, weight: int) -> None:
        self._entries[key] = tools, weight
        self._weight += weight
        while self._weight > _MOST_CACHED:
            self._weight -= self._entries.popitem(last=False)[1][1]
