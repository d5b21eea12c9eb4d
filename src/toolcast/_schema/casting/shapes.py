"""Reduce references and combinators to a list of plain alternatives, each of one type.

The list may admit more than the schema does, never less. What it leaves out is kept as `rules`, to be said in words.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeVar

from toolcast._schema.casting.source import Part, Source, alongside, is_empty, is_optional, made_up
from toolcast._schema.keywords import ABOUT_KIND, CONSTRAINTS, KIND_OF_KEYWORD, Node, types_of
from toolcast._schema.schema import compile_validator, with_decimals
from toolcast._schema.values import compact, identity, kind_of

OF_THE_VALUE = frozenset({*KIND_OF_KEYWORD, "type", "enum", "const", "format", "contentEncoding", "contentMediaType"})
_LOGIC = frozenset({"$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependentSchemas"})
_NOT_PLAIN = _LOGIC | {"enum", "const"}
_ALL_OF = frozenset({"allOf"})
_ALL_KINDS = ("string", "number", "boolean", "null", "array", "object")
_ONLY_ABOUT_PRESENCE = frozenset({"required", "not", "dependentRequired", "minProperties", "maxProperties"})
_ABOUT_SCALARS = ABOUT_KIND["string"] | ABOUT_KIND["number"] | {"enum", "const"}
_MOST_COMBINATIONS = 64
_MOST_BRANCHES = 2_000
_MOST_NESTED_UNIONS = 50
_WIDE = 16
_Element = TypeVar("_Element")


class Position(NamedTuple):
    """One position in a value. It must fit all of `musts`, and under some conditions some of `hints`."""

    musts: tuple[Part, ...]
    hints: tuple[Part, ...] = ()


@dataclass(eq=False, slots=True)
class Shape:
    """One alternative, free of references and combinators."""

    kind: str | None = None
    """A JSON Schema type, or None for any value."""
    sources: tuple[Source, ...] = ()
    """Their keywords about the value all apply."""
    hints: tuple[Part, ...] = ()
    rules: tuple[tuple[Source, str], ...] = ()
    """Each a source and a keyword of it that no shape can express, such as `not`."""
    annotated_by: tuple[Source, ...] = ()
    values: list[Any] | None = None
    """The members of its enum."""
    name: str | None = None
    """The reference through which it was reached."""
    forms: tuple[Shape, ...] = ()
    """The shapes that were merged into it."""

    @property
    def key(self) -> tuple[Any, ...]:
        return (self.kind, self.sources, self.hints, self.rules, *(form.key for form in self.forms))

    @property
    def is_container(self) -> bool:
        return self.values is None and self.kind in ("object", "array")

    def held(self, keyword: str) -> list[Any]:
        """What each source that has the keyword holds under it."""
        return [source[keyword] for source in self.sources if keyword in source]


@dataclass(eq=False)
class Alternatives:
    shapes: list[Shape]
    annotated_by: tuple[Source, ...]
    """The sources whose annotations describe all the shapes."""
    exclusive: bool = False
    """A `oneOf` was taken for an `anyOf`."""

    @cached_property
    def kinds(self) -> set[str | None]:
        return {shape.kind for shape in self.shapes}

    @cached_property
    def constants(self) -> dict[Any, Any]:
        """The values by their identity, if only listed ones are valid."""
        if not all(shape.values for shape in self.shapes):
            return {}
        return {identity(value): value for shape in self.shapes for value in shape.values or ()}


class Shapes:
    """Finds the alternatives at each position of one schema, and remembers those that took work."""

    def __init__(self) -> None:
        self._found: dict[Position, Alternatives] = {}
        self._wide: dict[str, Alternatives | None] = {}
        self._branches: dict[Part, list[Shape]] = {}
        self._long_unions: dict[tuple[Source, str], _LongUnion] = {}
        self._nesting = 0

    def of(self, position: Position) -> Alternatives:
        if position not in self._found:
            self._found[position] = self._find(position)
        return self._found[position]

    def _find(self, position: Position) -> Alternatives:
        only = position.musts[0] if len(position.musts) == 1 else None
        if not isinstance(only, Source):
            return self._combined(position)
        if _LOGIC.isdisjoint(only):
            return Alternatives(_by_kind(_shape_of(only, position.hints)), (only,))
        if not position.hints and is_optional(only) and OF_THE_VALUE.isdisjoint(only):
            branches = [Shape(None, (part,), annotated_by=(part,)) for part in only["anyOf"] if _LOGIC.isdisjoint(part)]
            if len(branches) == 2:
                return Alternatives([shape for branch in branches for shape in _of_each_kind(branch)], (only,))
        if wide := self.wide(position):
            return replace(wide, annotated_by=(only, *wide.annotated_by))
        return self._combined(position)

    def wide(self, position: Position) -> Alternatives | None:
        """Where a position only refers to a large union, enum or `allOf`: the alternatives that all such uses share."""
        only = position.musts[0] if len(position.musts) == 1 and not position.hints else None
        if not isinstance(only, Source) or not OF_THE_VALUE.isdisjoint(only):
            return None
        key = _use_of_definitions({keyword: held for keyword, held in only.written.items() if keyword in CONSTRAINTS})
        if key and key not in self._wide:
            found = self._combined(position)
            width = len(found.annotated_by) + sum(1 + len(shape.values or ()) // 4 for shape in found.shapes)
            self._wide[key] = replace(found, annotated_by=found.annotated_by[1:]) if width >= _WIDE else None
        return self._wide.get(key)

    def _combined(self, position: Position) -> Alternatives:
        common = tuple(alongside(position.musts, _ALL_OF))
        known = set(common)
        shapes = []
        exclusive = False
        stranded: list[Source] = []
        for branch in self._conjunction(position.musts):
            exclusive = exclusive or any("oneOf" in source for source in branch.annotated_by)
            own = tuple(source for source in branch.annotated_by if source not in known)
            of_branch = _by_kind(replace(branch, hints=distinct(branch.hints + position.hints), annotated_by=own))
            shapes += of_branch
            if not any(shape.kind == "object" for shape in of_branch):
                stranded += [source for source in own if "properties" in source]
        if stranded:  # An object may not be closed to what a sibling branch lists, even one that no object fits.
            shapes = [replace(s, hints=distinct((*s.hints, *stranded))) if s.kind == "object" else s for s in shapes]
        return Alternatives(shapes, common, exclusive)

    def _conjunction(self, musts: tuple[Part, ...]) -> list[Shape]:
        """The branches that fit all of `musts`, not yet split by type."""
        sources = alongside(musts, _ALL_OF)
        parts = [*musts, *(part for source in sources for part in (source.target, *source.get("allOf", ())))]
        if any(part is False for part in parts) or any(is_empty(source.get("not")) for source in sources):
            return []
        constraining = tuple(source for source in sources if not OF_THE_VALUE.isdisjoint(source))
        branches = [Shape(None, constraining, annotated_by=tuple(sources), name=_name_of(sources))]
        combinations = math.prod(len(source[key]) for source in sources for key in ("anyOf", "oneOf") if key in source)
        for source in sources:
            for keyword in ("not", "if", "dependentSchemas"):
                if keyword in source:
                    branches = _with_rule(branches, source, keyword)
            for keyword in ("anyOf", "oneOf"):
                if keyword in source and len(branches) > 1 and combinations > _MOST_COMBINATIONS:
                    branches = _with_rule(branches, source, keyword)
                elif keyword in source:
                    branches = self._times_union(branches, source, keyword)
        return branches

    def _times_union(self, branches: list[Shape], source: Source, keyword: str) -> list[Shape]:
        """Each branch combined with each option of a union."""
        if keyword == "anyOf" and len(source) > 1 and any(map(is_empty, source[keyword])):
            return [replace(branch, hints=(*branch.hints, *source[keyword])) for branch in branches]
        options = self._options(source, keyword, branches[0].sources if len(branches) == 1 else ())
        about_presence = any(branch.sources for branch in branches) and all(
            isinstance(part, Source) and CONSTRAINTS.intersection(part) <= _ONLY_ABOUT_PRESENCE
            for part in source[keyword]
        )
        most = _MOST_BRANCHES if len(branches) == 1 else _MOST_COMBINATIONS
        if about_presence or len(branches) * len(options) > most:
            return _with_rule(branches, source, keyword)
        product: dict[tuple[Any, ...], Shape] = {}
        for branch in branches:
            for option in options:
                sources, hints = distinct(branch.sources + option.sources), distinct(branch.hints + option.hints)
                both = Shape(None, sources, hints, distinct(branch.rules + option.rules), name=option.name)
                both = product.setdefault(both.key, both)
                both.annotated_by = distinct(both.annotated_by + branch.annotated_by + option.annotated_by)
        return list(product.values())

    def _options(self, source: Source, keyword: str, beside: Sequence[Source]) -> list[Shape]:
        if (source, keyword) not in self._long_unions:
            options = [option for part in source[keyword] for option in self._branches_of(part)]
            if len(options) < _WIDE:
                return options
            self._long_unions[source, keyword] = _LongUnion(options)
        return self._long_unions[source, keyword].options_beside(beside)

    def _branches_of(self, part: Part) -> list[Shape]:
        if part not in self._branches:
            self._branches[part] = [Shape()]  # What a union that holds itself finds.
            if self._nesting < _MOST_NESTED_UNIONS:
                self._nesting += 1
                try:
                    self._branches[part] = self._conjunction((part,))
                finally:
                    self._nesting -= 1
            else:
                self._branches[part] = [Shape(rules=((made_up({"anyOf": [part]}), "anyOf"),))]
        return self._branches[part]


class _LongUnion:
    """A union of many constants, which is filtered in one step where another schema allows only a few of them."""

    def __init__(self, options: list[Shape]) -> None:
        self._options = options
        listed = {option: option.held("const") or next(iter(option.held("enum")), []) for option in options}
        self._not_constant = {option for option, values in listed.items() if not values}
        self._values = [value for values in listed.values() for value in values]
        self._owners = [option for option, values in listed.items() for _ in values]

    def options_beside(self, sources: Sequence[Source]) -> list[Shape]:
        """The options, less those whose every value the sources refuse."""
        filters = [kept for source in sources if (kept := {k: source[k] for k in _ABOUT_SCALARS.intersection(source)})]
        if not filters or not self._values:
            return self._options
        fits = compile_validator({"allOf": filters}).is_valid
        fitting = set(compress(self._owners, map(fits, with_decimals(self._values))))
        return [option for option in self._options if option in fitting or option in self._not_constant]


def plain_shape(source: Source) -> Shape | None:
    """The one shape of a source that names one type, and has no reference, combinator or enum. Most are like that."""
    kind = source.written.get("type")
    return Shape(kind, (source,)) if type(kind) is str and _NOT_PLAIN.isdisjoint(source.written) else None


def distinct(items: Iterable[_Element]) -> tuple[_Element, ...]:
    return tuple(dict.fromkeys(items))


def with_enums_joined(shapes: list[Shape]) -> list[Shape]:
    """Constants that have no annotations become one enum, which is shorter and better enforced."""
    bare = _LOGIC | {"type", "enum", "const"}
    groups: dict[Any, list[Shape]] = {}
    for shape in shapes:
        joins = shape.values and not shape.rules and all(s.keys() <= bare for s in shape.annotated_by + shape.sources)
        groups.setdefault(shape.kind if joins else shape, []).append(shape)
    return [group[0] if len(group) == 1 else _one_enum(group) for group in groups.values()]


def _one_enum(group: list[Shape]) -> Shape:
    values = list(Alternatives(group, ()).constants.values())
    return Shape(group[0].kind, (made_up({"enum": values}),), values=values)


def _shape_of(source: Source, hints: tuple[Part, ...]) -> Shape:
    return Shape(None, () if OF_THE_VALUE.isdisjoint(source) else (source,), hints)


def _name_of(sources: list[Source]) -> str | None:
    """The first reference, unless the outermost source narrows what it refers to."""
    if sources and (OF_THE_VALUE.intersection(sources[0]) - {"type"} or len(sources[0].get("allOf", ())) > 1):
        return None
    return next((source["$ref"] for source in sources if "$ref" in source), None)


def _use_of_definitions(written: Node) -> str:
    """A key for a reference, or for a combination of references and bare types. Empty for anything else."""
    if len(written) != 1:
        return ""
    [(keyword, held)] = written.items()
    if keyword == "$ref":
        return str(held)
    parts = held if keyword in ("allOf", "anyOf", "oneOf") else ()
    if not all(isinstance(part, dict) and part.keys() in ({"$ref"}, {"type"}) for part in parts):
        return ""
    return compact(written) if any("$ref" in part for part in parts) else ""


def _with_rule(branches: list[Shape], source: Source, keyword: str) -> list[Shape]:
    """The keyword will be said in words, and the properties that it mentions still offered."""
    held = source[keyword]
    if keyword == "if":
        hints = [source[part] for part in ("then", "else", "if") if part in source]
    elif keyword == "not":
        hints = [held] if isinstance(held, Source) and not held.keys() <= {"required", "anyOf", "type", "enum"} else []
    else:
        hints = list(held.values() if keyword == "dependentSchemas" else held)
    rule = (source, keyword)
    return [replace(branch, hints=(*branch.hints, *hints), rules=(*branch.rules, rule)) for branch in branches]


def _by_kind(branch: Shape) -> list[Shape]:
    """`_of_each_kind` without the hints about other types, which would make two shapes of one."""
    shapes = _of_each_kind(branch)
    for shape in shapes:
        if shape.hints and shape.kind in ("object", "array"):
            about = ABOUT_KIND[shape.kind]
            shape.hints = tuple(hint for hint in shape.hints if not all(map(about.isdisjoint, alongside([hint]))))
    return shapes


def _of_each_kind(branch: Shape) -> list[Shape]:
    """One shape for each type that the branch admits."""
    kinds: list[str] | None = None
    values: list[Any] | None = None
    for source in branch.sources:
        if "type" in source:
            kinds = _common_kinds(kinds, types_of(source))
        if "const" in source:
            values = _common_values(values, [source["const"]])
        if "enum" in source:
            values = _common_values(values, source["enum"])
    if values is not None:
        groups: dict[str, dict[Any, Any]] = {}
        for value in values:
            kind = kind_of(value)
            if kinds is None or kind in kinds or (kind == "number" and value == int(value) and "integer" in kinds):
                groups.setdefault(kind, {}).setdefault(identity(value), value)
        return [_enumerated(branch, kind, list(group.values())) for kind, group in groups.items()]
    if kinds is None:
        # A schema without a type whose keywords all belong to one may be given that type.
        implied = {KIND_OF_KEYWORD[key] for source in branch.sources for key in source if key in KIND_OF_KEYWORD}
        if not implied:
            return [branch]
        kinds = list(implied) if len(implied) == 1 else list(_ALL_KINDS)
    sources = branch.sources
    if len(sources) > 1:  # Without those that only repeat the type, each use of a definition is the same shape.
        sources = tuple(source for source in sources if OF_THE_VALUE.intersection(source) != {"type"}) or sources
    return [Shape(kind, sources, branch.hints, branch.rules, branch.annotated_by, None, branch.name) for kind in kinds]


def _enumerated(branch: Shape, kind: str, values: list[Any]) -> Shape:
    kind = "integer" if kind == "number" and all(type(value) is int for value in values) else kind
    return Shape(kind, branch.sources, branch.hints, branch.rules, branch.annotated_by, values, branch.name)


def _common_values(so_far: list[Any] | None, listed: list[Any]) -> list[Any]:
    if so_far is None:
        return listed
    allowed = set(map(identity, listed))
    return [value for value in so_far if identity(value) in allowed]


def _common_kinds(so_far: list[str] | None, named: list[str]) -> list[str]:
    if "number" in named:
        named = [kind for kind in named if kind != "integer"]
    if so_far is None:
        return named
    common = [kind for kind in so_far if kind in named]
    narrowed = {"integer", "number"} <= {*so_far, *named}
    return [*common, "integer"] if narrowed else common
