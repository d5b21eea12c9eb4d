"""A tool's schema as written, its cached casts, and the repair and validation of its arguments.

A program that only defines tools never reads, repairs or explains, so those modules are imported where they are needed.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from toolcast._schema.errors import Problem, Problems, quote, suggest
from toolcast._schema.keywords import types_of, unescape
from toolcast._schema.parse import has_whole_float, read_noting_floats
from toolcast._schema.schema import Schema
from toolcast._schema.values import clone

if TYPE_CHECKING:
    from toolcast._schema.casting.cast import SchemaCast
    from toolcast._schema.casting.dialects import Dialect


class Parameters:
    """`exact` says that the schema comes from Python types, whose objects hold only what they list.

    `defaulted` points to the objects that are a function's parameters or a dataclass's fields. A handler cannot tell
    an absent member of those from its default, so a cast may merge the two.

    `closed_objects` points to keywords that hold although the schema as written leaves them out: the
    `additionalProperties` of an object whose unknown keys are refused, which a model assumes anyway, and a `default`
    that cannot be shown.
    """

    def __init__(
        self,
        written: Any,
        *,
        exact: bool = False,
        defaulted: frozenset[str] = frozenset(),
        closed_objects: frozenset[str] = frozenset(),
    ) -> None:
        self.written = written
        self.exact = exact
        self.defaulted = defaulted
        self.closed_objects = closed_objects
        self._casts: dict[Dialect, SchemaCast] = {}

    @classmethod
    def read(cls, given: Any) -> Self:
        """Copy a schema and check it now, so that a fault does not wait for the first call."""
        from toolcast._schema.reader import snapshot

        parameters = cls(snapshot(given))
        parameters.schema  # noqa: B018
        return parameters

    @cached_property
    def schema(self) -> Schema:
        from toolcast._schema.reader import read_schema

        return read_schema({"type": "object", "properties": {}} if self.written in (None, {}) else self.written)

    @cached_property
    def _enforced(self) -> Schema:
        from toolcast._schema.reader import read_schema

        return read_schema(with_unwritten(self.written, self.closed_objects)) if self.closed_objects else self.schema

    def without_caches(self) -> Parameters:
        return Parameters(self.written, exact=self.exact, defaulted=self.defaulted, closed_objects=self.closed_objects)

    def copy(self) -> dict[str, Any] | None:
        return clone(self.written)  # type: ignore[no-any-return]

    def cast(self, dialect: Dialect) -> SchemaCast:
        if dialect not in self._casts:
            from toolcast._schema.casting.cast import cast_parameters

            self._casts[dialect] = cast_parameters(self, dialect)
        return self._casts[dialect]

    def accept(self, arguments: Any, *, closed: bool) -> Any:
        """Parse, repair and validate. `closed` refuses names that are not listed. Raises `InvalidArguments`."""
        value, may_hold_floats = read_noting_floats(arguments)
        if type(value) is not dict or _WRAPPER in value:
            return self._repair_and_validate(self._unwrap(value, self.schema, closed), closed)
        return self._repair_and_validate(value, closed, may_hold_floats)

    def accept_cast(self, wire: Any, cast: SchemaCast, *, closed: bool) -> Any:
        """Undo the cast, repair and validate a parsed value. Errors use the names and shapes that the model saw."""
        from toolcast._schema.casting.conversions import UNCHANGED

        if type(wire) is not dict or _WRAPPER in wire:
            wire = self._unwrap(wire, cast.shown, closed)
        if cast.conversion is UNCHANGED:
            return self._repair_and_validate(wire, closed)
        try:
            return self._repair_and_validate(cast.convert(wire), closed)
        except Problems:
            from toolcast._schema.explain import as_shown, explain
            from toolcast._schema.repair import repair

            wire = repair(cast.shown, wire)  # What came as text can be converted only once it is unpacked.
        try:
            return self._repair_and_validate(cast.convert(wire), closed)
        except Problems as error:
            shown = cast.shown
            problems = _unknown_names(shown, wire) if closed else []
            problems += [] if shown.is_valid(wire) else explain(shown, wire)
            located = as_shown(error.problems, cast.conversion.locate, wire)
            raise Problems(list({problem.path: problem for problem in problems}.values()) or located) from None

    def _unwrap(self, value: Any, shown: Schema, closed: bool) -> Any:
        """`{"arguments": {...}}` becomes what it holds, unless that key is the tool's own."""
        from toolcast._schema.patterns import matcher
        from toolcast._schema.repair import repair

        outer = repair(_AN_OBJECT, value) if isinstance(value, str) else value
        if type(outer) is not dict or outer.keys() != {_WRAPPER}:
            return value
        parts = [part for schema in (self.schema, shown) for part in schema.alongside([schema.root])]
        listed = {name for part in parts for name in (*part.get("properties", ()), *part.get("required", ()))}
        patterns = (pattern for part in parts for pattern in part.get("patternProperties", ()))
        if _WRAPPER in listed or any(matcher(pattern)(_WRAPPER) for pattern in patterns):
            return value
        if type(inner := repair(_AN_OBJECT, outer[_WRAPPER])) is not dict:
            return value
        others = (part.get("additionalProperties") for part in self.schema.alongside([self.schema.root]))
        if any(
            types_of(other) and self.schema.accepts(other, outer[_WRAPPER]) for other in others if type(other) is dict
        ):
            return value  # The tool takes such a value under any name.
        if closed or not self._enforced.is_valid(outer):
            return inner
        if listed.isdisjoint(inner):
            return value
        # An open schema takes this as it stands, so unwrapping is a guess, and passing it on loses every argument.
        raise Problems([Problem((_WRAPPER,), "unknown argument; send what it holds at the top level, with no wrapper")])

    def _repair_and_validate(self, value: Any, closed: bool, may_hold_floats: bool = True) -> Any:
        schema = self._enforced
        if type(value) is not dict and self._takes_only_objects:
            from toolcast._schema.repair import repair

            value = repair(_AN_OBJECT, value)
            if type(value) is not dict:
                raise Problems([Problem((), f"expected an object of arguments, got {quote(value)}")])
        needs_exactness = may_hold_floats and has_whole_float(value, or_exact=True)
        if not needs_exactness and schema.validator.is_valid(value):  # As most calls are.
            if closed and (problems := _unknown_names(schema, value)):
                raise Problems(problems)
            return value
        from toolcast._schema.explain import explain
        from toolcast._schema.repair import exact_integers, repair

        valid = schema.is_valid(value)
        if not valid:
            value = repair(schema, value)
            valid = schema.is_valid(value)
        problems = _unknown_names(schema, value) if closed else []
        if problems or not valid:
            raise Problems(problems if valid else problems + explain(schema, value))
        return exact_integers(schema, value)

    @cached_property
    def _takes_only_objects(self) -> bool:
        """A root that names no type would let any value through, but its author means an object."""
        parts = self.schema.alongside([self.schema.root])
        return not any(part.keys() & {"type", "enum", "const", "items", "prefixItems"} for part in parts)


_AN_OBJECT = Schema({"type": "object"}, {})
_WRAPPER = "arguments"


def with_unwritten(written: Any, pointers: frozenset[str]) -> Any:
    """A copy of the schema with false at these pointers: it closes an object, or stands in for a default."""
    whole = clone(written)
    for pointer in pointers:
        node, (_, *tokens, keyword) = whole, pointer.split("/")
        for token in tokens:
            node = node[int(token) if isinstance(node, list) else unescape(token)]
        node.setdefault(keyword, False)
    return whole


def _unknown_names(schema: Schema, value: Any) -> list[Problem]:
    listed = schema.root.get("properties", {})
    if not isinstance(value, dict) or value.keys() <= listed.keys():
        return []
    unknown = [name for name in value if name not in listed][:10]
    return [Problem((name,), f"unknown argument. {suggest(name, listed)}") for name in unknown]
