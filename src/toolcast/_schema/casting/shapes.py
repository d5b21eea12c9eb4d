"""Reduce references and combinators to a list of plain alternatives, each of one type.

The list may admit more than the schema does, never less: the author's schema has the last word
when a call is decoded. What the list leaves out is kept as `rules`, to be told in words.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from toolcast._schema.casting.narrowing import Constants
from toolcast._schema.keywords import ABOUT_KIND, CONSTRAINTS, KIND_OF_KEYWORD, Node, Subschema, types_of
from toolcast._schema.schema import Schema
from toolcast._schema.values import compact, identity, kind_of

OF_THE_VALUE = frozenset({*KIND_OF_KEYWORD, "type", "enum", "const", "format", "contentEncoding", "contentMediaType"})
_LOGIC = frozenset({"$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependentSchemas"})
_ALL_KINDS = ("string", "number", "boolean", "null", "array", "object")
_ONLY_ABOUT_PRESENCE = frozenset({"required", "not", "dependentRequired", "minProperties", "maxProperties"})
_OVERRULING = frozenset({"const", "prefixItems", "patternProperties", "then", "else"})
_MOST_COMBINATIONS = 64
_MOST_BRANCHES = 2_000
_MOST_NESTED_UNIONS = 50
_WIDE = 16


class Place(NamedTuple):
    """One position in a value. It must fit all of `musts`, and may, in some cases, have to fit some `hints`."""

    musts: tuple[Subschema, ...]
    hints: tuple[Subschema, ...] = ()

    @property
    def key(self) -> tuple[int, ...]:
        return (*map(id, self.musts), 0, *map(id, self.hints))


@dataclass(eq=False, slots=True)
class Shape:
    kind: str | None = None
    """A JSON Schema type, or None for any value."""
    nodes: tuple[Node, ...] = ()
    """Their keywords about the value all apply."""
    hints: tuple[Subschema, ...] = ()
    rules: tuple[tuple[Node, str], ...] = ()
    """Each a node and a keyword of it that no plain shape can express."""
    said: tuple[Node, ...] = ()
    """The nodes whose annotations describe this shape."""
    members: list[Any] | None = None
    name: str | None = None
    """The reference through which it was reached."""
    forms: tuple[Shape, ...] = ()
    """The shapes that were merged into it."""

    @property
    def key(self) -> tuple[Any, ...]:
        rules = [(id(node), keyword) for node, keyword in self.rules] if self.rules else ()
        return (self.kind, *map(id, self.nodes), 0, *map(id, self.hints), *rules)

    def values(self, keyword: str) -> list[Any]:
        return [node[keyword] for node in self.nodes if keyword in node]


class Alternatives(NamedTuple):
    shapes: list[Shape]
    said: tuple[Node, ...]
    """The nodes whose annotations describe all the shapes."""
    exclusive: bool
    """A `oneOf` was taken for an `anyOf`."""


class Shapes:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._branches: dict[int, tuple[list[Shape], Subschema]] = {}
        self._places: dict[tuple[int, ...], tuple[Alternatives, Place]] = {}
        self._wide: dict[str, Alternatives | None] = {}
        self._constants: dict[int, tuple[Constants, list[Subschema]]] = {}
        self._nesting = 0
        self.may_override = False
        """Some place had rules that can overrule one another, so its shapes may not hold all that was written."""

    def of(self, place: Place) -> Alternatives:
        key = place.key
        if key not in self._places:
            wide = self.wide(place) if self.schema.targets else None
            found = wide._replace(said=(*_nodes_of(place), *wide.said)) if wide else self._alternatives(place)
            self._places[key] = (found, place)
        return self._places[key][0]

    def wide(self, place: Place) -> Alternatives | None:
        """For a place that only refers to a large union, enum or `allOf`: what all that do so alike have in common."""
        if place.hints or len(place.musts) != 1:
            return None
        node = place.musts[0]
        if isinstance(node, bool) or not OF_THE_VALUE.isdisjoint(node):
            return None
        key = _use_of_definitions({keyword: node[keyword] for keyword in node if keyword in CONSTRAINTS})
        if key and key not in self._wide:
            found = self._alternatives(place)
            width = len(found.said) + sum(1 + len(shape.members or ()) // 4 for shape in found.shapes)
            self._wide[key] = found._replace(said=found.said[1:]) if width >= _WIDE else None
        return self._wide.get(key)

    def _alternatives(self, place: Place) -> Alternatives:
        only = place.musts[0] if len(place.musts) == 1 else None
        if isinstance(only, dict) and _LOGIC.isdisjoint(only):
            self.may_override = self.may_override or bool(place.hints) or _may_overrule_itself(only)
            nodes = () if OF_THE_VALUE.isdisjoint(only) else (only,)
            return Alternatives(self._by_kind(Shape(None, nodes, place.hints)), (only,), False)
        self.may_override = self.may_override or bool(place.musts or place.hints)
        common = tuple(self.schema.alongside(place.musts, frozenset({"allOf"})))
        known = set(map(id, common))
        shapes = []
        exclusive = False
        stranded: list[Node] = []
        for branch in self._conjunction(place.musts):
            exclusive = exclusive or any("oneOf" in node for node in branch.said)
            said = tuple(node for node in branch.said if id(node) not in known)
            of_branch = self._by_kind(replace(branch, hints=_distinct(branch.hints + place.hints), said=said))
            shapes += of_branch
            if not any(shape.kind == "object" for shape in of_branch):
                stranded += [node for node in said if "properties" in node]
        if stranded:  # An object may not be closed to what a sibling branch lists, even one that no object fits.
            shapes = [replace(s, hints=_distinct((*s.hints, *stranded))) if s.kind == "object" else s for s in shapes]
        return Alternatives(shapes, common, exclusive)

    def _by_kind(self, branch: Shape) -> list[Shape]:
        """A hint about another type is dropped, or it would make two shapes of one."""
        shapes = _of_each_kind(branch)
        for shape in shapes:
            if shape.hints and shape.kind in ("object", "array"):
                about = ABOUT_KIND[shape.kind]
                shape.hints = tuple(
                    hint for hint in shape.hints if not all(map(about.isdisjoint, self.schema.alongside([hint])))
                )
        return shapes

    def _conjunction(self, musts: tuple[Subschema, ...]) -> list[Shape]:
        """Branches of no kind yet."""
        nodes = self.schema.alongside(musts, frozenset({"allOf"}))
        parts = [*musts, *(part for node in nodes for part in node.get("allOf", ()))]
        parts += [self.schema.targets[node["$ref"]] for node in nodes if "$ref" in node]
        if any(part is False or (isinstance(part, dict) and part.get("not") in ({}, True)) for part in parts):
            return []
        constraining = tuple(node for node in nodes if not OF_THE_VALUE.isdisjoint(node))
        # It bears a definition's name only if nothing outside that definition narrows it.
        name = next((node["$ref"] for node in nodes if "$ref" in node), None)
        outside = [node for node in nodes if "$ref" in node or any(node is must for must in musts)]
        named = all(OF_THE_VALUE & node.keys() <= {"type"} and len(node.get("allOf", ())) < 2 for node in outside[:1])
        branches = [Shape(None, constraining, said=tuple(nodes), name=name if named else None)]
        combinations = math.prod(len(node[key]) for node in nodes for key in ("anyOf", "oneOf") if key in node)
        for node in nodes:
            for keyword in ("not", "if", "dependentSchemas"):
                if keyword in node:
                    branches = [_with_rule(branch, node, keyword) for branch in branches]
            for keyword in ("anyOf", "oneOf"):
                if keyword in node and len(branches) > 1 and combinations > _MOST_COMBINATIONS:
                    branches = [_with_rule(branch, node, keyword) for branch in branches]
                elif keyword in node:
                    branches = self._times_union(branches, node, keyword)
        return branches

    def _times_union(self, branches: list[Shape], node: Node, keyword: str) -> list[Shape]:
        if keyword == "anyOf" and len(node) > 1 and ({} in node[keyword] or True in node[keyword]):
            return [replace(branch, hints=(*branch.hints, *node[keyword])) for branch in branches]
        options = self._options(node[keyword], branches)
        about_presence = all(
            isinstance(child, dict) and CONSTRAINTS.intersection(child) <= _ONLY_ABOUT_PRESENCE
            for child in node[keyword]
        ) and any(branch.nodes for branch in branches)
        most = _MOST_BRANCHES if len(branches) == 1 else _MOST_COMBINATIONS
        if about_presence or len(branches) * len(options) > most:
            return [_with_rule(branch, node, keyword) for branch in branches]
        product: dict[tuple[Any, ...], Shape] = {}
        for branch in branches:
            for option in options:
                both = Shape(
                    None,
                    _distinct(branch.nodes + option.nodes),
                    _distinct(branch.hints + option.hints),
                    tuple({(id(n), k): (n, k) for n, k in branch.rules + option.rules}.values()),
                    _distinct(branch.said + option.said),
                    name=option.name,
                )
                twin = product.setdefault(both.key, both)
                twin.said = _distinct(twin.said + both.said)
        return list(product.values())

    def _options(self, children: list[Subschema], branches: list[Shape]) -> list[Shape]:
        if id(children) not in self._constants:
            options = [option for child in children for option in self._branches_of(child)]
            if len(options) < _WIDE:
                return options
            self._constants[id(children)] = (Constants(options), children)
        return self._constants[id(children)][0].left_by(branches[0].nodes if len(branches) == 1 else ())

    def _branches_of(self, node: Subschema) -> list[Shape]:
        if id(node) not in self._branches:
            self._branches[id(node)] = ([Shape()], node)  # What a union that holds itself finds.
            if self._nesting < _MOST_NESTED_UNIONS:
                self._nesting += 1
                try:
                    self._branches[id(node)] = (self._conjunction((node,)), node)
                finally:
                    self._nesting -= 1
        return self._branches[id(node)][0]


def _nodes_of(place: Place) -> list[Node]:
    return [must for must in place.musts if isinstance(must, dict)]


def _use_of_definitions(node: Node) -> str:
    """A key for a reference, or a combination of references and bare types. Empty for anything else."""
    if len(node) != 1:
        return ""
    [(keyword, held)] = node.items()
    if keyword == "$ref":
        return str(held)
    parts = held if keyword in ("allOf", "anyOf", "oneOf") else ()
    if not all(isinstance(part, dict) and part.keys() in ({"$ref"}, {"type"}) for part in parts):
        return ""
    return compact(node) if any("$ref" in part for part in parts) else ""


def _may_overrule_itself(node: Node) -> bool:
    if "enum" in node and (node.get("type") != "string" or not node["enum"]):
        return True
    return not _OVERRULING.isdisjoint(node) or not all(type(member) is str for member in node.get("enum", ()))


def _distinct(nodes: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple({id(node): node for node in nodes}.values())


def _with_rule(branch: Shape, node: Node, keyword: str) -> Shape:
    held = node[keyword]
    if keyword == "if":
        hints = [node[part] for part in ("then", "else", "if") if part in node]
    elif keyword == "not":
        hints = [held] if isinstance(held, dict) and not held.keys() <= {"required", "anyOf", "type", "enum"} else []
    else:
        hints = list(held.values() if keyword == "dependentSchemas" else held)
    return replace(branch, hints=(*branch.hints, *hints), rules=(*branch.rules, (node, keyword)))


def _of_each_kind(branch: Shape) -> list[Shape]:
    """One shape for each type that the branch admits."""
    kinds: list[str] | None = None
    members: list[Any] | None = None
    for node in branch.nodes:
        if "type" in node:
            kinds = _common_kinds(kinds, types_of(node))
        if "const" in node:
            members = _common_members(members, [node["const"]])
        if "enum" in node:
            members = _common_members(members, node["enum"])
    if members is not None:
        groups: dict[str, dict[Any, Any]] = {}
        for member in members:
            kind = kind_of(member)
            if kinds is None or kind in kinds or (kind == "number" and member == int(member) and "integer" in kinds):
                groups.setdefault(kind, {}).setdefault(identity(member), member)
        return [_enumerated(branch, kind, list(group.values())) for kind, group in groups.items()]
    if kinds is None:
        # A node without a type whose keywords all belong to one may be given that type.
        implied = {KIND_OF_KEYWORD[key] for node in branch.nodes for key in node if key in KIND_OF_KEYWORD}
        if not implied:
            return [branch]
        kinds = list(implied) if len(implied) == 1 else list(_ALL_KINDS)
    nodes = branch.nodes
    if len(nodes) > 1:  # Without those that only repeat the type, each use of a definition is the same shape.
        nodes = tuple(node for node in nodes if OF_THE_VALUE.intersection(node) != {"type"}) or nodes
    return [Shape(kind, nodes, branch.hints, branch.rules, branch.said, None, branch.name) for kind in kinds]


def _enumerated(branch: Shape, kind: str, members: list[Any]) -> Shape:
    whole = kind == "number" and all(type(member) is int for member in members)
    kind = "integer" if whole else kind
    return Shape(kind, branch.nodes, branch.hints, branch.rules, branch.said, members, branch.name)


def _common_members(so_far: list[Any] | None, listed: list[Any]) -> list[Any]:
    if so_far is None:
        return listed
    allowed = set(map(identity, listed))
    return [member for member in so_far if identity(member) in allowed]


def _common_kinds(so_far: list[str] | None, named: list[str]) -> list[str]:
    if "number" in named:
        named = [kind for kind in named if kind != "integer"]
    if so_far is None:
        return named
    common = [kind for kind in so_far if kind in named]
    narrowed = {"integer", "number"} <= {*so_far, *named}
    return [*common, "integer"] if narrowed else common
