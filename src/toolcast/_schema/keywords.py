"""Which keywords hold subschemas and what the others constrain, and walks over a schema.

Everything that visits a schema goes through these tables, so a property that is called `title` or
`properties` is never taken for a keyword.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]
Subschema = Node | bool

HOLD_ONE = frozenset(
    {"items", "contains", "unevaluatedItems", "additionalProperties", "propertyNames", "unevaluatedProperties"}
    | {"not", "if", "then", "else"}
)
HOLD_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
HOLD_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})
HOLDERS = HOLD_ONE | HOLD_LIST | HOLD_MAP
DEFINITIONS = ("$defs", "definitions")

# These describe the same value as their node, not a part of it.
IN_PLACE = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"})

BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
COUNTS = frozenset(
    {"minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"}
)
ABOUT_KIND: dict[str, frozenset[str]] = {
    "string": frozenset({"minLength", "maxLength", "pattern"}),
    "number": BOUNDS,
    "array": frozenset(
        {"items", "prefixItems", "unevaluatedItems", "minItems", "maxItems", "uniqueItems"}
        | {"contains", "minContains", "maxContains"}
    ),
    "object": frozenset(
        {"properties", "required", "additionalProperties", "patternProperties", "unevaluatedProperties"}
        | {"propertyNames", "minProperties", "maxProperties", "dependentRequired", "dependentSchemas"}
    ),
}
KIND_OF_KEYWORD = {keyword: kind for kind, keywords in ABOUT_KIND.items() for keyword in keywords}
CONSTRAINTS = frozenset(KIND_OF_KEYWORD) | IN_PLACE | {"type", "enum", "const", "$ref"}
ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "format"}
    | {"contentEncoding", "contentMediaType", "$comment"}
)
TYPES = ("string", "number", "integer", "boolean", "null", "array", "object")


def subschemas(node: Node) -> list[Subschema]:
    """The direct subschemas, in order. Definitions are not among them."""
    found: list[Subschema] = []
    for keyword in node:
        if keyword in HOLDERS:
            held = node[keyword]
            found += held.values() if keyword in HOLD_MAP else held if keyword in HOLD_LIST else (held,)
    return found


def children(node: Node, among: frozenset[str] = HOLDERS) -> Iterator[tuple[str, Subschema]]:
    """Each direct subschema with the keyword that holds it. Definitions are not children."""
    for keyword, held in node.items():
        if keyword not in among:
            continue
        if keyword in HOLD_ONE:
            yield keyword, held
        else:
            for child in held.values() if keyword in HOLD_MAP else held:
                yield keyword, child


def descendants(node: Subschema) -> Iterator[Node]:
    """The node and all below it, without following references."""
    pending = [node]
    while pending:
        current = pending.pop()
        if isinstance(current, dict):
            yield current
            if not HOLDERS.isdisjoint(current):
                pending += reversed(subschemas(current))


def everything(root: Node) -> Iterator[Node]:
    """Every node of a schema, its definitions included."""
    yield from descendants(root)
    for keyword in DEFINITIONS:
        for definition in root.get(keyword, {}).values():
            yield from descendants(definition)


def types_of(node: Node) -> list[str]:
    """The types that the node names; empty where it names none."""
    named = node.get("type", [])
    return [named] if isinstance(named, str) else list(named)


def step(name: str | int) -> str:
    """One step of a JSON pointer, with its slash."""
    return "/" + str(name).replace("~", "~0").replace("/", "~1")


def unescape(token: str) -> str:
    """The name that one step of a JSON pointer spells."""
    return token.replace("~1", "/").replace("~0", "~")
