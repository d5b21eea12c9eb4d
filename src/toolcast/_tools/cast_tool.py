"""One tool as a provider's model sees it, and the way back from what it writes to valid arguments."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from toolcast._errors import InvalidArguments
from toolcast._messages.message import ToolCall
from toolcast._messages.names import legal_name
from toolcast._providers.provider import Provider
from toolcast._providers.wire import WireTool
from toolcast._public import public
from toolcast._schema.casting.cast import SchemaCast
from toolcast._schema.casting.descriptions import joined
from toolcast._schema.errors import Path
from toolcast._schema.parse import read_arguments
from toolcast._schema.schema import Note
from toolcast._schema.values import clone
from toolcast._tools.tool import Tool


@public()
class CastTool:
    """One tool as a model sees it: `name`, `description`, `schema` and `strict`. Get it as `cast[name]`.

    Every call that a model writes goes through `decode`. `tool`, `wire`, `locate` and `read_call` are internal.
    """

    def __init__(
        self, tool: Tool[..., Any], provider: Provider, cast: SchemaCast, strict: bool, why_not_strict: str | None
    ) -> None:
        self.tool = tool
        self.name = legal_name(tool.name, provider.tool_name)
        self.strict = strict
        self._provider, self._cast, self._why_not_strict = provider, cast, why_not_strict
        whole = joined([tool.description, cast.description])
        self.description, self._overflow = _split(whole, provider.most_description)
        schema = cast.wire_schema
        if self._overflow:
            schema = schema | {"description": joined([self._overflow, schema.get("description", "")])}
        self.wire = WireTool(self.name, self.description, schema, strict, cast.dialect.name, tool.options._cache_mark)

    @property
    def schema(self) -> dict[str, Any]:
        """A copy of the parameters in the provider's dialect."""
        return clone(self.wire.schema)  # type: ignore[no-any-return]

    @property
    def notes(self) -> list[Note]:
        """What the cast changed in this tool, and why."""
        notes = []
        if self.name != self.tool.name:
            notes.append(Note("", f"renamed to {self.name}", f"a tool's name must match {self._provider.tool_name}"))
        if self._why_not_strict:
            notes.append(Note("", "not sent as strict", self._why_not_strict))
        if self._overflow:
            rule = f"a tool's description may have {self._provider.most_description:,} characters"
            notes.append(Note("", "the end of the description moved into the schema", rule))
        return [replace(note, tool=self.tool.name) for note in (*notes, *self._cast.notes)]

    def decode(self, raw: Any) -> Any:
        """What the model wrote, as JSON text or a value, as arguments that are valid under the author's schema.

        It parses, undoes the cast, repairs what has one possible meaning (`"3"` for an integer) and validates. It runs
        nothing. `InvalidArguments` says what is wrong in the model's own terms, so it can be sent back.
        """
        return self.tool.parameters.accept_cast(read_arguments(raw), self._cast, closed=self.tool.binding.closed)

    def encode(self, value: Any) -> Any:
        """The author's arguments as the model would write them. Never raises, even for invalid ones."""
        return self._cast.encode(value)

    def read_call(self, call_id: str, raw: Any, error: str | None) -> ToolCall:
        """The result of `decode` as a call. Invalid arguments give a call with an `error`."""
        try:
            arguments = _as_stored(self.decode(raw))
        except InvalidArguments as invalid:
            recorded = for_the_record(raw, self._cast.convert)
            return ToolCall(call_id, self.tool.name, recorded, error=error or str(invalid))
        return ToolCall(call_id, self.tool.name, arguments, error=error, _shown_path=_Transient(self.locate, raw))

    def locate(self, raw: Any, path: Path) -> Path:
        """Where the model wrote the value that is at `path` in the decoded arguments."""
        return self._cast.conversion.locate(path, read_arguments(raw))

    def __repr__(self) -> str:
        return f"<CastTool {self.name} for {self._provider.name}>"


def _split(description: str, most: int | None) -> tuple[str, str]:
    """The part of a description that is within a provider's limit, cut at a space, and the rest."""
    if most is None or len(description) <= most:
        return description, ""
    end = description.rfind(" ", most // 2, most) + 1 or most
    return description[:end], description[end:]


def for_the_record(raw: Any, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    """The arguments of a call that will not run, parsed and in the author's shapes as far as that is possible."""
    with suppress(InvalidArguments):
        parsed = read_arguments(raw)
        raw = _as_stored(parsed)
        return _as_stored(convert(parsed))
    return raw


def _as_stored(value: Any) -> Any:
    """In a `ToolCall`, a string is always JSON text."""
    return json.dumps(value) if isinstance(value, str) else value


class _Transient(partial[Path]):
    """A function that becomes None when it is pickled or deeply copied. It only helps to word an error."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()
