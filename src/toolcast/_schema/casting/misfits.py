"""Find the nodes that cannot go to a dialect as they stand. All others are sent untouched."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from toolcast._schema.casting.dialects import Dialect
from toolcast._schema.casting.rules import Breach, breaches, root_breaches
from toolcast._schema.keywords import Node, Subschema, descendants, everything, subschemas, types_of
from toolcast._schema.schema import Schema

_PLAIN_TYPES = ("string", "number", "integer", "boolean")
_PLAIN_KEYWORDS = frozenset({"type", "description"})


def faults(schema: Schema, dialect: Dialect) -> Iterator[tuple[Node, Breach]]:
    """Every rule that the schema breaks, with the node that breaks it. Limits on the whole are not here."""
    root = schema.root
    for breach in root_breaches(root, dialect):
        yield root, breach
    for node, whole in _nodes(schema, dialect):
        if not whole:
            for breach in breaches(node, dialect, is_root=node is root):
                yield node, breach
        elif "$ref" in node:
            yield node, ("$ref", "$ref is not supported")
    for node in _recursive(schema, dialect):
        if "$ref" in node:
            yield node, ("$ref", "recursion is not supported" if dialect.recursion == "none" else _MUST_END)


_MUST_END = "recursion must pass through an optional property, an array that may be empty, or a choice of null"


def find_misfits(schema: Schema, dialect: Dialect) -> set[int]:
    """The ids of the nodes that break a rule, and of those that hold or refer to one that does."""
    root = schema.root
    pending = _recursive(schema, dialect)
    if any(root_breaches(root, dialect)):
        pending.append(root)
    holders = []
    for node, whole in _nodes(schema, dialect):
        if node.keys() <= _PLAIN_KEYWORDS and node.get("type") in _PLAIN_TYPES:
            continue  # Most nodes are like this, and every dialect takes them.
        holders.append(node)
        target = schema.targets.get(node.get("$ref", ""))
        breaks_a_rule = "$ref" in node if whole else any(breaches(node, dialect, is_root=node is root))
        if breaks_a_rule or (isinstance(target, bool) and not dialect.boolean_schemas):
            pending.append(node)
    parents = defaultdict(list)
    for node in holders if pending else ():
        for child in _below(schema, node):
            parents[id(child)].append(node)
    misfits: set[int] = set()
    while pending:
        node = pending.pop()
        if id(node) not in misfits:
            misfits.add(id(node))
            pending += parents.get(id(node), ())
    return misfits


def _nodes(schema: Schema, dialect: Dialect) -> Iterator[tuple[Node, bool]]:
    """Each node, and whether the dialect passes it on without a look."""
    whole: set[int] = set()
    for node in everything(schema.root):
        if dialect.keeps_items_whole and "items" in node and id(node) not in whole:
            whole.update(map(id, descendants(node["items"])))
        yield node, id(node) in whole


def _below(schema: Schema, node: Node) -> list[Subschema]:
    below = subschemas(node)
    return [*below, schema.targets[node["$ref"]]] if "$ref" in node else below


def _recursive(schema: Schema, dialect: Dialect) -> list[Node]:
    """The nodes that lead into a cycle which the dialect refuses: those left when all that end are peeled off."""
    if dialect.recursion == "any" or not schema.targets:
        return []
    nodes = {id(node): node for node in everything(schema.root)}
    parents = defaultdict(list)
    waiting = {}
    for key, node in nodes.items():
        exits = set(map(id, _exits(node))) if dialect.recursion == "ending" else ()
        below = [id(child) for child in _below(schema, node) if id(child) in nodes and id(child) not in exits]
        waiting[key] = len(below)
        for child in below:
            parents[child].append(key)
    for key in (ended := [key for key, count in waiting.items() if not count]):
        for parent in parents[key]:
            waiting[parent] -= 1
            if not waiting[parent]:
                ended.append(parent)
    return [nodes[key] for key, count in waiting.items() if count]


def _exits(node: Node) -> Iterator[Subschema]:
    """The children at which a value can stop, as Gemini counts them."""
    required = node.get("required", ())
    yield from (child for name, child in node.get("properties", {}).items() if name not in required)
    if node.get("type") == "array" and "items" in node and not node.get("minItems"):
        yield node["items"]
    if any(isinstance(branch, dict) and types_of(branch) == ["null"] for branch in node.get("anyOf", ())):
        yield from node["anyOf"]
