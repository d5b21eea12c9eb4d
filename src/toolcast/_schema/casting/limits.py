"""Steps on a whole emitted schema: its definitions, and the limits on its totals."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from toolcast._schema.casting.context import Context, TooBig
from toolcast._schema.casting.descriptions import joined, phrase, unused
from toolcast._schema.casting.dialects import Dialect
from toolcast._schema.keywords import (
    DEFINITIONS,
    HOLDERS,
    Node,
    Subschema,
    descendants,
    everything,
    subschemas,
    types_of,
)
from toolcast._schema.values import clone, compact

_MENTION = re.compile(r'"\$ref":"(#[^"]*)"')
_COUNTED = HOLDERS | {"enum", "const"}
# OpenAI's further limit on a single long enum.
_LONG_ENUM_MEMBERS, _LONG_ENUM_CHARACTERS = 250, 15_000


def attach_definitions(root: Node, container: str, available: Mapping[str, Subschema]) -> None:
    """Add the definitions that the root comes to refer to, and no others."""
    used: dict[str, Subschema] = {}
    for node in (pending := list(descendants(root))):
        if "$ref" in node and (name := node["$ref"].rpartition("/")[2]) not in used:
            used[name] = clone(available[name])
            pending += descendants(used[name])
    if used:
        root[container] = used


def explain_references(root: Node, targets: Mapping[str, Subschema]) -> None:
    """A description that quotes the author's schema may name definitions. Spell each out, where it is first named."""
    explained: set[str] = set()
    for node in everything(root):
        if '"$ref"' in node.get("description", ""):
            node["description"] = with_references_explained(node["description"], targets, explained)


def with_references_explained(text: str, targets: Mapping[str, Subschema], explained: set[str]) -> str:
    for part in (parts := [text]):
        for reference in _MENTION.findall(part):
            if reference in targets and reference not in explained:
                explained.add(reference)
                target = targets[reference]
                body = {k: v for k, v in target.items() if k not in DEFINITIONS} if isinstance(target, dict) else target
                parts.append(f"{reference} is {compact(body)}.")
    return " ".join(parts)


def within_limits(root: Node, container: str, context: Context) -> Node:
    """The schema, or a looser copy of it that is within the dialect's limits. Raises `TooBig` if there is none."""
    dialect = context.dialect
    if over_limit(root, dialect):
        root = clone(root)
        if dialect.most_levels and dialect.references != "none":
            _hoist_deep_objects(root, container, dialect.most_levels)
        _spill_enums(root, context)
        if over_limit(root, dialect):
            raise TooBig
    return root


def _hoist_deep_objects(root: Node, container: str, most_levels: int) -> None:
    """Levels are counted within each definition, so a deep object starts a new one."""
    pending = [(node, 0) for node in (root, *root.get(container, {}).values()) if isinstance(node, dict)]
    while pending:
        node, levels = pending.pop()
        levels += "object" in types_of(node)
        if levels > most_levels:
            definitions = root.setdefault(container, {})
            name = unused(f"Part{len(definitions)}", definitions)
            definitions[name] = dict(node)
            node.clear()
            node["$ref"] = f"#/{container}/{name}"
            node, levels = definitions[name], 1
        pending += [(child, levels) for child in subschemas(node) if isinstance(child, dict)]


def _spill_enums(root: Node, context: Context) -> None:
    """Move the longest enums into their descriptions, until the rest are within the limits."""
    dialect = context.dialect
    enums = sorted((node for node in everything(root) if "enum" in node), key=lambda node: -len(node["enum"]))
    members = sum(len(node["enum"]) for node in enums)
    characters = sum(map(_characters, enums))
    for node in enums:
        too_many = members > (dialect.most_enum_values or math.inf)
        too_long = 2 * characters > (dialect.most_characters or math.inf) or _is_too_long(node)
        if "type" in node and (too_many or too_long):
            members, characters = members - len(node["enum"]), characters - _characters(node)
            node["description"] = joined([node.get("description", ""), phrase("enum", node.pop("enum")) + "."])
            context.loses_constraints = True
            context.note([], "a long enum said in the description", "there are too many enum members")


def over_limit(root: Node, dialect: Dialect) -> str | None:
    """The first limit on a whole schema that this one is past."""
    if not dialect.has_limits:
        return None
    properties = members = characters = 0
    pending = []
    for key in DEFINITIONS:
        for name, definition in root[key].items() if key in root else ():
            characters += len(name)
            pending.append((definition, 0))
    pending.append((root, 0))
    for node, levels in pending:
        if not isinstance(node, dict):
            continue
        if "enum" in node or "const" in node:
            if dialect.most_characters and _is_too_long(node):
                return f"an enum of over {_LONG_ENUM_MEMBERS} members has at most {_LONG_ENUM_CHARACTERS:,} characters"
            members += len(node.get("enum", ()))
            characters += _characters(node)
        if not HOLDERS.isdisjoint(node):
            levels += "object" in types_of(node)
            if levels > (dialect.most_levels or levels):
                return f"objects nest at most {dialect.most_levels} deep"
            if "properties" in node:
                properties += len(node["properties"])
                characters += len("".join(node["properties"]))
            for child in subschemas(node):
                if type(child) is dict and not _COUNTED.isdisjoint(child):
                    pending.append((child, levels))
    for count, most, what in (
        (properties, dialect.most_properties, "properties"),
        (members, dialect.most_enum_values, "enum members"),
        (characters, dialect.most_characters, "characters of names and enum members"),
    ):
        if most is not None and count > most:
            return f"a schema has at most {most:,} {what}"
    return None


def _characters(node: Node) -> int:
    return len("".join(map(str, node["enum"] if "enum" in node else [node.get("const", "")])))


def _is_too_long(node: Node) -> bool:
    return len(node.get("enum", ())) > _LONG_ENUM_MEMBERS and _characters(node) > _LONG_ENUM_CHARACTERS


def as_standard(schema: Node) -> Node:
    """A copy with Gemini's `nullable` as JSON Schema spells it."""
    standard: Node = clone(schema)
    for node in descendants(standard):
        if node.pop("nullable", False):
            node["type"] = [node["type"], "null"]
            if "enum" in node:
                node["enum"].append(None)
    return standard


def with_plain_nulls(schema: Node) -> Node:
    """A copy that takes null itself where it offers a stand-in, as decoding does, so that no repair drops it."""
    lenient: Node = clone(schema)
    for node in list(descendants(lenient)):
        for name, member in node.get("properties", {}).items():
            forms = [form.get("properties", {}).get("null", form) for form in member.get("anyOf", [member])]
            if name not in node.get("required", ()) and any(form.get("enum") == ["null"] for form in forms):
                node["properties"][name] = {"anyOf": [*member.get("anyOf", [member]), {"type": "null"}]}
    return lenient
