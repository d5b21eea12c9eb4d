"""Which of a dialect's rules a schema breaks. The rules are read off the dialect's fields."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any

from toolcast._schema.casting.dialects import Dialect, Violation
from toolcast._schema.casting.source import Source, Sources
from toolcast._schema.keywords import BOUNDS, CONSTRAINTS, COUNTS, DEFINITIONS, HOLDERS, Node, children, types_of
from toolcast._schema.schema import Schema

_NEVER_AT_FAULT = frozenset({"type", "description", "properties", "required", "items", "anyOf", *DEFINITIONS})
"""Every dialect takes these. What they hold is checked with the node as a whole."""
_ROOT_COMBINATORS = ("anyOf", "oneOf", "allOf", "enum", "const", "not", "$ref")
_HOLD_OBJECTS = HOLDERS - {"additionalProperties"}
_fits = attrgetter("fits")
_MUST_END = "recursion must pass through an optional property, an array that may be empty, or a choice of null"


def root_violations(root: Node, dialect: Dialect) -> Iterator[Violation]:
    if root.get("type") != "object":
        yield "type", 'the root must have "type": "object"'
    if dialect.root_needs_properties and "properties" not in root:
        yield "", "the root must have properties"
    for keyword in root:
        if keyword in _ROOT_COMBINATORS and not dialect.root_combinators:
            yield keyword, f"{keyword} is not allowed at the root"
        elif dialect.root_keywords and keyword not in dialect.root_keywords:
            yield keyword, f"{keyword} is not taken at the root"


def node_violations(node: Node, dialect: Dialect, *, is_root: bool = False) -> Iterator[Violation]:
    named = types_of(node)
    for keyword in node:
        if keyword not in _NEVER_AT_FAULT and (rule := keyword_violation(keyword, node[keyword], named, dialect)):
            yield keyword, rule
    lacks_type = dialect.needs_type and "type" not in node and "anyOf" not in node and "$ref" not in node
    if lacks_type and "enum" not in node and "const" not in node:
        yield "", "every value needs a type"
    if not dialect.type_lists and (lacks_type or isinstance(node.get("type"), list)):
        yield "type", "type must be a single name"
    if dialect.null != "type" and "null" in named:
        yield "type", "there is no null type"
    if "array" in named and dialect.arrays_need_items and "items" not in node:
        yield "", "an array needs items"
    if "object" in named or not HOLDERS.isdisjoint(node) or "required" in node or "$ref" in node:
        yield from _object_violations(node, named, dialect, is_root)
        yield from _holder_violations(node, dialect)
    for check in dialect.rules:
        if violation := check(node):
            yield violation


def keyword_violation(keyword: str, held: Any, named: list[str], dialect: Dialect) -> str | None:
    """The rule that a keyword with this value breaks, on a node of the types `named`."""
    if not dialect.allows(keyword):
        return f"{keyword} is not supported"
    if keyword in ("enum", "const"):
        return _enum_violation(held if keyword == "enum" else [held], named, dialect)
    if keyword == "format" and dialect.formats is not None and held not in dialect.formats:
        return f"the format {held} is not supported"
    if keyword == "pattern":
        return _pattern_violation(held, dialect)
    if keyword in BOUNDS and dialect.integer_bounds_only and (named != ["integer"] or type(held) is not int):
        return "bounds work only on integers"
    if keyword == "minItems" and dialect.most_min_items is not None and held > dialect.most_min_items:
        return f"minItems is at most {dialect.most_min_items}"
    if keyword in COUNTS and dialect.most_count is not None and held > dialect.most_count:
        return f"{keyword} is at most {dialect.most_count:,}"
    return None


def is_anchored(pattern: str) -> bool:
    """Whether searching for the pattern is the same as matching the whole string."""
    bare = re.sub(r"\\.|\[(\\.|[^\]\\])*\]", "x", pattern)
    while (outer := re.sub(r"\([^()]*\)", "x", bare)) != bare:
        bare = outer
    return all(choice.startswith("^") and choice.endswith("$") for choice in bare.split("|"))


@lru_cache(maxsize=1024)
def _pattern_violation(pattern: str, dialect: Dialect) -> str | None:
    if dialect.pattern_bars and (found := re.search(dialect.pattern_bars, pattern)):
        return f"a pattern cannot contain {found[0]}"
    if dialect.anchored_patterns and not is_anchored(pattern):
        return "a pattern must be anchored at both ends"
    return None


def _enum_violation(members: list[Any], named: list[str], dialect: Dialect) -> str | None:
    if dialect.enums == "any":
        return None
    if not members:
        return "an enum cannot be empty"
    if dialect.enums == "strings" and (named != ["string"] or not all(type(m) is str and m for m in members)):
        return "an enum holds only non-empty strings"
    if dialect.enums == "scalars" and any(isinstance(member, dict | list) for member in members):
        return "an enum holds only scalars"
    return None


def _object_violations(node: Node, named: list[str], dialect: Dialect, is_root: bool) -> Iterator[Violation]:
    listed = node.get("properties", {})
    if dialect.required_declared and not listed.keys() >= set(node.get("required", ())):
        yield "required", "required can name only declared properties"
    if dialect.property_name:
        for name in listed:
            if not re.fullmatch(dialect.property_name, name):
                yield "properties", f"the property name {name!r} must match {dialect.property_name}"
    if "object" not in named:
        if dialect.objects == "listed" and "properties" in node:
            yield "properties", "only an object can have properties"
        return
    if dialect.objects == "closed" and node.get("additionalProperties") is not False:
        yield "additionalProperties", "every object needs additionalProperties: false"
    if dialect.all_required and ("properties" not in node or listed.keys() != set(node.get("required", ()))):
        yield "required", "every object needs properties, all of them required"
    if not listed and not is_root:
        if dialect.objects == "listed":
            yield "", "an object must list its properties"
        elif dialect.objects == "closed by default" and "additionalProperties" not in node:
            yield "", "an object is closed unless it has additionalProperties"


def _holder_violations(node: Node, dialect: Dialect) -> Iterator[Violation]:
    if not dialect.boolean_schemas:
        for keyword, child in children(node, _HOLD_OBJECTS):
            if type(child) is bool:
                yield keyword, "true and false are not taken as schemas"
    if "$ref" in node and dialect.references == "alone" and len(node) > 1:
        yield "$ref", "$ref can have nothing beside it"
    if "anyOf" in node and len(node) > 1:
        if dialect.beside_any_of == "nothing":
            yield "anyOf", "anyOf can have nothing beside it"
        elif dialect.beside_any_of == "annotations" and len(CONSTRAINTS.intersection(node)) > 1:
            yield "anyOf", "anyOf can have only annotations beside it"


def find_violations(schema: Schema, dialect: Dialect) -> Iterator[tuple[Node, Violation]]:
    """Every rule that the schema breaks, with the node that breaks it. Limits on the whole are in `limits.py`."""
    sources = Sources(schema)
    unchecked = _unchecked(sources, dialect)
    for violation in root_violations(schema.root, dialect):
        yield schema.root, violation
    for source in sources.all:
        if source not in unchecked:
            for violation in node_violations(source.written, dialect, is_root=source is sources.root):
                yield source.written, violation
        elif "$ref" in source:
            yield source.written, ("$ref", "$ref is not supported")
    for source in _refused_recursion(sources, dialect):
        if "$ref" in source:
            yield source.written, ("$ref", "recursion is not supported" if dialect.recursion == "none" else _MUST_END)


def mark_fitting(sources: Sources, dialect: Dialect) -> bool:
    """Set `fits` on each source that breaks no rule, nor holds or refers to one that does. True if all of them fit."""
    unchecked, root = _unchecked(sources, dialect), sources.root
    plain_types, plain_keywords, taken_keywords = _shortcuts(dialect)
    for source in reversed(sources.all):
        written = source.written
        if written.get("type") in plain_types and plain_keywords.issuperset(written):
            source.fits = True
        elif source in unchecked:
            source.fits = "$ref" not in source and all(map(_fits, source.children))
        elif (taken_keywords is None or taken_keywords.issuperset(written)) and all(map(_fits, source.children)):
            refers_to_boolean = type(source.target) is bool and not dialect.boolean_schemas
            source.fits = not (refers_to_boolean or any(node_violations(written, dialect, is_root=source is root)))
    root.fits = root.fits and not any(root_violations(root.written, dialect))
    if sources.schema.targets:
        users = _users({source: _below(source) for source in sources.all})
        pending = [source for source in sources.all if not source.fits] + _refused_recursion(sources, dialect)
        while pending:
            source = pending.pop()
            source.fits = False
            pending += users.pop(source, ())
    return root.fits and all(isinstance(part, bool) or part.fits for part in sources.definitions.values())


@lru_cache(maxsize=64)
def _shortcuts(dialect: Dialect) -> tuple[tuple[str, ...], frozenset[str], frozenset[str] | None]:
    """What spares most nodes a closer look.

    One that has one of the types, and only keywords of the first set, fits. One with a keyword outside the second
    does not.
    """
    types = ("string", "number", "integer", "boolean", *(["null"] if dialect.null == "type" else []))
    plain = frozenset(() if dialect.rules else filter(dialect.allows, ("type", "description", "title", "default")))
    return types, plain, None if dialect.keywords is None else dialect.keywords | _NEVER_AT_FAULT


def _unchecked(sources: Sources, dialect: Dialect) -> set[Source]:
    """The sources that the provider passes on without a look."""
    found: set[Source] = set()
    for source in sources.all if dialect.keeps_items_whole else ():
        if source in found:
            found.update(source.children)
        elif isinstance(source.get("items"), Source):
            found.add(source["items"])
    return found


def _below(source: Source) -> list[Source]:
    return [*source.children, source.target] if isinstance(source.target, Source) else list(source.children)


def _users(below: dict[Source, list[Source]]) -> dict[Source, list[Source]]:
    users = defaultdict(list)
    for source, parts in below.items():
        for part in parts:
            users[part].append(source)
    return users


def _refused_recursion(sources: Sources, dialect: Dialect) -> list[Source]:
    """The sources that lead into a cycle which the dialect refuses: those left when all that end are peeled off."""
    if dialect.recursion == "any" or not sources.schema.targets:
        return []
    below = {}
    for source in sources.all:
        exits = set(_exits(source)) if dialect.recursion == "ending" else ()
        below[source] = [part for part in _below(source) if part not in exits]
    users, waiting = _users(below), {source: len(parts) for source, parts in below.items()}
    for source in (ended := [source for source, count in waiting.items() if not count]):
        for user in users[source]:
            waiting[user] -= 1
            if not waiting[user]:
                ended.append(user)
    return [source for source, count in waiting.items() if count]


def _exits(source: Source) -> Iterator[Source]:
    """The children at which a value can stop, as Gemini counts them."""
    required = source.get("required", ())
    yield from (child for name, child in source.get("properties", {}).items() if name not in required)
    if source.get("type") == "array" and "items" in source and not source.get("minItems"):
        yield source["items"]
    if any(isinstance(branch, dict) and types_of(branch) == ["null"] for branch in source.get("anyOf", ())):
        yield from source["anyOf"]
