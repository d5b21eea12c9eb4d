"""The author's subschemas as objects that know their pointers, and can be keys and members of sets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from toolcast._schema.keywords import CONSTRAINTS, DEFINITIONS, HOLD_MAP, HOLD_ONE, HOLDERS, IN_PLACE, Node
from toolcast._schema.schema import Schema, member_schemas

_MAY_APPLY = IN_PLACE - {"not"}
_TREE_KEYWORDS = frozenset({"properties", "items", "additionalProperties"})
_DEEPEST_SIMPLE = 12


class Source(dict[str, Any]):
    """The keywords of one subschema, whose own subschemas are sources too. It is equal only to itself."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    __slots__ = ("children", "fits", "pointer", "reference", "target", "written")

    written: Node
    """The same as plain JSON, to send or to quote."""
    pointer: str | None
    """Where the author wrote it. None for one that the cast made up."""
    children: Sequence[Source]
    target: Part | None
    """What its `$ref` points to."""
    reference: str | None
    """The `$ref` that points to it."""
    fits: bool
    """The dialect takes it as it is, with all that it holds and refers to."""


def _new_source(keywords: dict[str, Any], written: Node, pointer: str | None) -> Source:
    source = Source(keywords)
    source.written, source.pointer, source.children = written, pointer, ()
    source.target, source.reference, source.fits = None, None, False
    return source


Part = Source | bool


class Sources:
    """All the sources of one schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.all: list[Source] = []
        """Each comes before its children."""
        self.is_simple = not schema.targets
        """The schema is a shallow tree of objects, arrays and optional values. No part applies in two places."""
        self.root = self._read(schema.root, 0)
        self.definitions: dict[str, Part] = {}
        if schema.targets:
            self._link()

    def _read(self, written: Node, depth: int) -> Source:
        source = _new_source(written, written, self.schema.origins.get(id(written)))
        self.all.append(source)
        if HOLDERS.isdisjoint(written):
            return source
        source.children = children = []
        for keyword in written:
            if keyword not in HOLDERS:
                continue
            held = written[keyword]
            if keyword not in HOLD_ONE:
                parts = source[keyword] = held.copy()
                for key, part in held.items() if keyword in HOLD_MAP else enumerate(held):
                    if type(part) is dict:
                        parts[key] = child = self._read(part, depth + 1)
                        children.append(child)
            elif type(held) is dict:
                source[keyword] = child = self._read(held, depth + 1)
                children.append(child)
            if depth >= _DEEPEST_SIMPLE or not (keyword in _TREE_KEYWORDS or is_optional(source)):
                self.is_simple = False
        if type(written.get("additionalProperties")) is dict:  # It also applies to names that are only required.
            self.is_simple &= "required" not in written and "dependentRequired" not in written
        return source

    def _link(self) -> None:
        targets: dict[str, Part] = {"#": self.root}
        for container in DEFINITIONS:
            for name, written in self.schema.root.get(container, {}).items():
                part = written if isinstance(written, bool) else self._read(written, 0)
                self.definitions[name] = targets[f"#/{container}/{name}"] = part
        for source in self.all:
            if "$ref" in source:
                source.target = targets[source["$ref"]]
                if isinstance(source.target, Source):
                    source.target.reference = source["$ref"]


def made_up(keywords: dict[str, Any]) -> Source:
    """A source that the author did not write, such as the merger of two that they did."""
    written = {key: _as_written(key, held) if key in HOLDERS else held for key, held in keywords.items()}
    return _new_source(keywords, written, None)


def _plain(part: Any) -> Any:
    return part.written if isinstance(part, Source) else part


def _as_written(keyword: str, held: Any) -> Any:
    if keyword in HOLD_ONE:
        return _plain(held)
    return {name: _plain(part) for name, part in held.items()} if keyword in HOLD_MAP else list(map(_plain, held))


def is_optional(source: Source) -> bool:
    """Whether it says only "this type or null", as generators write an optional parameter."""
    branches = source.get("anyOf", ())
    if len(branches) != 2 or len(CONSTRAINTS.intersection(source)) > 1:
        return False
    some, null = branches
    return isinstance(some, dict) and "type" in some and isinstance(null, dict) and null.get("type") == "null"


def is_empty(part: Part | None) -> bool:
    """Whether it is `true` or `{}`."""
    return part is True or (isinstance(part, Source) and not part)


def parts_of(source: Source, keywords: frozenset[str]) -> list[Part]:
    """The subschemas under some keywords, in the author's order."""
    found: list[Part] = []
    for keyword, held in source.items():
        if keyword in keywords:
            found += (held,) if keyword in HOLD_ONE else held.values() if keyword in HOLD_MAP else held
    return found


def parts_for(sources: Iterable[Source], member: str | int) -> tuple[Part, ...]:
    """What the sources demand of one member of an object or array."""
    return tuple(part for source in sources for part in member_schemas(source, member))  # type: ignore[misc]


def alongside(parts: Iterable[Part], through: frozenset[str] = _MAY_APPLY) -> list[Source]:
    """The sources, and all that their references and combinators may bring to the same value."""
    found: dict[Source, None] = {}
    pending: list[Part | None] = [*reversed(list(parts))]
    while pending:
        source = pending.pop()
        if isinstance(source, Source) and source not in found:
            found[source] = None
            pending += [*reversed(parts_of(source, through)), source.target]
    return list(found)
