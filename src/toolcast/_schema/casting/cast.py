"""`cast_schema`: a schema in a dialect, with the way there and back."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from toolcast._errors import InvalidArguments
from toolcast._public import public
from toolcast._schema.casting import limits
from toolcast._schema.casting.context import Context, TooBig
from toolcast._schema.casting.conversions import UNCHANGED, Conversion
from toolcast._schema.casting.dialects import Dialect, dialect_named
from toolcast._schema.casting.emit import Emitter
from toolcast._schema.casting.layout import Layouts
from toolcast._schema.casting.nodes import OpaqueNode, RootNode, TypedNode
from toolcast._schema.casting.normalize import Normalizer
from toolcast._schema.casting.respelling import respell
from toolcast._schema.casting.rewriter import DEEPEST, Rewriter
from toolcast._schema.casting.shapes import Shapes
from toolcast._schema.casting.source import Sources
from toolcast._schema.casting.violations import mark_fitting
from toolcast._schema.errors import Problem, Problems
from toolcast._schema.explain import as_shown, explain
from toolcast._schema.keywords import DEFINITIONS, Node
from toolcast._schema.parse import checked
from toolcast._schema.reader import read_schema, snapshot
from toolcast._schema.repair import exact_integers
from toolcast._schema.schema import Note, Schema, with_decimals, wrap_standard
from toolcast._schema.values import clone, compact

_BUDGET_PER_NODE, _BUDGET_AT_LEAST = 10, 800


class Castable(Protocol):
    """What a cast needs to know of a tool's parameters. `Context` says what `exact` and `defaulted` mean."""

    @property
    def schema(self) -> Schema: ...
    @property
    def exact(self) -> bool: ...
    @property
    def defaulted(self) -> frozenset[str]: ...


@dataclass(slots=True)
class _JustASchema:
    schema: Schema
    exact: bool = False
    defaulted: frozenset[str] = frozenset()


def cast_schema(schema: Mapping[str, Any] | None, dialect: str) -> SchemaCast:
    """Write a JSON Schema, in any spelling, in a provider's dialect. Raises `DefinitionError` if it cannot be read."""
    chosen = dialect_named(dialect)
    written = snapshot(schema)
    read = read_schema({"type": "object", "properties": {}} if written in (None, {}) else written)
    return cast_parameters(_JustASchema(read), chosen)


@public()
@dataclass(eq=False, repr=False)
class SchemaCast:
    """Send `schema` to the model, and pass what the model writes to `decode`."""

    _source: Schema
    dialect: Dialect
    wire_schema: Node
    conversion: Conversion = UNCHANGED
    _notes: Sequence[Note | tuple[str, str, str]] = field(default_factory=list)
    description: str = ""
    """Text about the whole schema for which the dialect has no place. Add it to the tool's description."""
    is_lossless: bool = True
    """No constraint became words, and nothing needs JSON text."""
    has_wrappers: bool = False
    """Some member is wrapped in an object, to tell null from absent."""

    @cached_property
    def schema(self) -> dict[str, Any]:
        return clone(self.wire_schema)  # type: ignore[no-any-return]

    @cached_property
    def notes(self) -> list[Note]:
        """What was done to read and to cast the schema, and why."""
        notes = [*self._source.notes, *(note if isinstance(note, Note) else Note(*note) for note in self._notes)]
        return list(dict.fromkeys(replace(note, pointer=self._source.as_written(note.pointer)) for note in notes))

    def encode(self, value: Any) -> Any:
        """The author's arguments as the model would write them. Never raises, even for invalid ones."""
        if self.conversion is UNCHANGED:
            return value
        try:
            return self.conversion.encode(checked(value))
        except (InvalidArguments, RecursionError):
            return value

    def decode(self, arguments: Any) -> Any:
        """The model's arguments as a value that is valid under the author's schema, or `InvalidArguments`."""
        wire = checked(arguments)
        value = self.convert(wire)
        if not self._source.is_valid(value):
            raise Problems(self._explain(wire, value))
        if (old_draft := self._source.old_draft_validator) and not old_draft.is_valid(with_decimals(value)):
            value = exact_integers(self._source, value)
            if error := next(old_draft.iter_errors(with_decimals(value)), None):
                raise Problems([Problem(self.conversion.locate(tuple(error.instance_path), wire), error.message[:300])])
        return value

    def convert(self, wire: Any) -> Any:
        if self.conversion is UNCHANGED:
            return wire
        return checked(self.conversion.decode(wire))  # Unpacked text may have made it deeper.

    @cached_property
    def shown(self) -> Schema:
        if self.dialect.null == "none":
            return wrap_standard(limits.with_plain_nulls(self.wire_schema))
        return wrap_standard(
            limits.as_standard(self.wire_schema) if self.dialect.null == "nullable" else self.wire_schema
        )

    def _explain(self, wire: Any, value: Any) -> list[Problem]:
        """In the names and shapes that the model was shown."""
        if self.conversion is not UNCHANGED and not self.shown.is_valid(wire):
            return explain(self.shown, wire)
        return as_shown(explain(self._source, value), self.conversion.locate, wire)

    def __repr__(self) -> str:
        return f"<SchemaCast for {self.dialect.name}, {len(self.notes)} notes>"


def cast_parameters(parameters: Castable, dialect: Dialect) -> SchemaCast:
    sources = Sources(parameters.schema)
    fits = mark_fitting(sources, dialect)
    if not fits and dialect.keywords is None:
        sources = Sources(respell(sources, dialect))
        fits = mark_fitting(sources, dialect)
    if fits and not limits.over_limit(sources.schema.root, dialect):
        return _unconverted(parameters.schema, sources.schema, dialect)
    return _Pipeline(parameters, sources, dialect).cast()


def _unconverted(read: Schema, sent: Schema, dialect: Dialect) -> SchemaCast:
    if sent is not read:
        return SchemaCast(read, dialect, sent.root, UNCHANGED, sent.notes)
    keeps_draft = read.declared_draft and dialect.allows("$schema", at_root=True)
    if keeps_draft and read.stricter_draft:  # Draft 4 refuses what later ones take, such as an empty `required`.
        keeps_draft = read.old_draft_validator is not None
    return SchemaCast(read, dialect, ({"$schema": read.declared_draft} if keeps_draft else {}) | read.root)


class _Pipeline:
    """The stages for one schema and dialect. What is worked out about shapes and layouts is kept between runs."""

    def __init__(self, parameters: Castable, sources: Sources, dialect: Dialect) -> None:
        self._parameters, self._sources, self._dialect = parameters, sources, dialect
        self._shapes = Shapes()
        self._layouts = Layouts(dialect, parameters.exact, sources.schema.written)

    def cast(self) -> SchemaCast:
        context = self._context(depth_limit=None)
        try:
            return self._run(context)
        except (TooBig, RecursionError):
            return self._as_deep_as_fits(min(context.deepest, DEEPEST))

    def _run(self, context: Context) -> SchemaCast:
        return self._from_nodes(Normalizer(self._sources, self._layouts, self._shapes, context).root(), context)

    def _from_nodes(self, root: TypedNode, context: Context) -> SchemaCast:
        root = Rewriter(context).rewrite(root)
        emitter = Emitter(self._sources, context)
        wire, conversion, text = emitter.root(root)
        wire = limits.within_limits(wire, emitter.container, context)
        read, respelled = self._parameters.schema, self._sources.schema
        notes: Sequence[Any] = context.notes if respelled is read else [*respelled.notes, *context.notes]
        lossless = not (context.loses_constraints or context.needs_text)
        return SchemaCast(read, self._dialect, wire, conversion, notes, text, lossless, context.needs_wrapper)

    def _as_deep_as_fits(self, deepest: int) -> SchemaCast:
        """The fallback: search for the greatest depth to which the schema can be declared, and describe the rest."""
        if self._dialect.has_limits:  # What is past a limit may be a part that breaks no other rule.
            deepest = DEEPEST
            for source in self._sources.all:
                source.fits = False
        best, fitting, failing = None, 0, deepest + 1
        while failing - fitting > 1:
            depth = (fitting + failing) // 2
            try:
                best, fitting = self._run(self._context(depth)), depth
            except (TooBig, RecursionError):
                failing = depth
        return best or self._all_in_words()

    def _all_in_words(self) -> SchemaCast:
        context = replace(self._context(0), budget=sys.maxsize, loses_constraints=True)
        context.note((), "described in words", "the schema is too large for the dialect")
        written = {keyword: held for keyword, held in self._sources.schema.root.items() if keyword not in DEFINITIONS}
        return self._from_nodes(RootNode(OpaqueNode(f"the arguments, which must fit {compact(written)}")), context)

    def _context(self, depth_limit: int | None) -> Context:
        budget = _BUDGET_AT_LEAST + _BUDGET_PER_NODE * len(self._sources.all)
        return Context(self._dialect, self._parameters.exact, self._parameters.defaulted, budget, depth_limit)
