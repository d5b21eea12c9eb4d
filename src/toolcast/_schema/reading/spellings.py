"""Other people's spellings of one node, each rewritten as JSON Schema 2020-12 spells it.

Every function here takes a node that it may change, and `say`, which records what it did.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from toolcast._schema.keywords import BOUNDS, CONSTRAINTS, COUNTS, TYPES, Node
from toolcast._schema.patterns import is_pattern, tightened
from toolcast._schema.problems import quote
from toolcast._schema.values import compact

Say = Callable[[str, str, str], None]  # keyword, what was done, why

_TYPE_NAMES = {name: name for name in TYPES} | {
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "set": "array",
    "float": "number",
    "double": "number",
    "int": "integer",
    "long": "integer",
    "str": "string",
    "bool": "boolean",
    "none": "null",
    "nonetype": "null",
    "any": "any",
    "type_unspecified": "any",
}
_SDK_NAMES = {
    "any_of": "anyOf",
    "additional_properties": "additionalProperties",
    "property_ordering": "propertyOrdering",
    "ref": "$ref",
} | {f"{end}_{what.lower()}": end + what for end in ("min", "max") for what in ("Items", "Length", "Properties")}
_FIRST_DRAFT = {
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("if", "then", "else"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), 2019),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), 2020),
    "$recursiveRef": 2019,
}
_ANNOTATION_TYPES = {
    **dict.fromkeys(("description", "title", "format", "contentEncoding", "contentMediaType", "$comment"), str),
    **dict.fromkeys(("deprecated", "readOnly", "writeOnly"), bool),
    "examples": list,
}


def respell(node: Node, draft: int, say: Say) -> None:
    """Raises `ValueError(keyword, cause)` for what has no reading."""
    _unset_fields(node)
    # In what is plainly JSON Schema, a key such as min_length is unknown, and constrains nothing.
    foreign = not draft and node.get("type") not in TYPES
    if foreign:
        _gemini_names(node, say)
    _odd_annotations(node, say)
    if draft:
        _ignored_by_draft(node, draft, say)
    if "type" in node:
        _type_names(node, say)
    _boolean_bounds(node, say)
    _numbers_as_text(node, say)
    if foreign or (not draft and node.get("format") == "enum"):
        _numeric_enum(node, say)
    _loose_patterns(node, say)
    _tuple_items(node, say)
    if "dependencies" in node:
        _dependencies(node, say)
    if isinstance(node.get("properties"), dict):
        _misplaced_in_properties(node, say)
        _required_flags(node, say)


def names_a_type(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _TYPE_NAMES


def allow_null(node: Node) -> Node:
    """OpenAPI 3.0's `nullable: true`, for a node that is already read."""
    if node.keys() & {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}:
        said: Node = {key: node.pop(key) for key in ("title", "description", "default") if key in node}
        branches = node["anyOf"] if node.keys() == {"anyOf"} else [node]
        return {"anyOf": [*branches, {"type": "null"}], **said}
    if "type" in node:
        named = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = named if "null" in named else [*named, "null"]
    if "enum" in node and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
    return node


def _unset_fields(node: Node) -> None:
    """An SDK's dump has null for each field that was not set."""
    if "type" in node and node["type"] is None and node.keys() <= {"type", "title", "description"}:
        node["type"] = [None]  # YAML reads `type: null` so.
    is_dump = all(
        key in node and node[key] is None for key in ("default", "max_items" if "max_items" in node else "maxItems")
    )
    for key in [key for key, held in node.items() if held is None and key != "const" and (key != "default" or is_dump)]:
        del node[key]


def _gemini_names(node: Node, say: Say) -> None:
    for key in [key for key in node if key in _SDK_NAMES and _SDK_NAMES[key] not in node]:
        if key != "ref" or str(node[key]).startswith("#/defs/"):
            node[_SDK_NAMES[key]] = node.pop(key)
            say(key, f"read as {_SDK_NAMES[key]}", "this is Gemini's spelling")


def _move_to_description(node: Node, key: str) -> None:
    said = f"{key}: {compact(node.pop(key))}"
    node["description"] = f"{node['description']} ({said})" if node.get("description") else said


def _odd_annotations(node: Node, say: Say) -> None:
    for key, expected in _ANNOTATION_TYPES.items():
        if key in node and not isinstance(node[key], expected):
            _move_to_description(node, key)
            say(key, "kept as text in the description", f"{key} must be a {expected.__name__}")


def _ignored_by_draft(node: Node, draft: int, say: Say) -> None:
    for key in [key for key in node if _FIRST_DRAFT.get(key, 0) > draft]:
        _move_to_description(node, key)
        say(key, "kept as text in the description, and not enforced", f"the declared draft {draft} has no {key}")
    if draft <= 7 and "$ref" in node:
        for key in [key for key in node if key != "$ref" and (key in CONSTRAINTS or key == "dependencies")]:
            del node[key]
            say(key, "ignored", f"in the declared draft {draft}, nothing beside $ref applies")


def _type_names(node: Node, say: Say) -> None:
    written = node["type"]
    names = written if isinstance(written, list) else [written]
    if not names or not all(name is None or names_a_type(name) for name in names):
        raise ValueError("type", f"is {compact(written)[:80]}, which is no type; use one of {', '.join(TYPES)}")
    read = list(dict.fromkeys(_TYPE_NAMES[str(name).lower()] for name in names))
    if read == names and "any" not in read:
        return
    if "any" in read:
        del node["type"]
    else:
        node["type"] = read if len(read) > 1 else read[0]
    say("type", f"read as {' or '.join(read)}", f"{compact(written)} is not JSON Schema's spelling")


def _boolean_bounds(node: Node, say: Say) -> None:
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool):
            if node.pop(flag) and bound in node:
                node[flag] = node.pop(bound)
            say(flag, f"merged with {bound}", "a true or false here is draft 4's spelling")


def _numbers_as_text(node: Node, say: Say) -> None:
    """Gemini writes its 64-bit counts as strings."""
    for key in node.keys() & (BOUNDS | COUNTS):
        if isinstance(node[key], str):
            node[key] = _number(node[key])
            say(key, "read as a number", "it is written as text")


def _numeric_enum(node: Node, say: Say) -> None:
    members = node.get("enum")
    if node.get("type") in ("integer", "number") and isinstance(members, list) and str in map(type, members):
        node["enum"] = [_number(member) for member in members]
        if node.get("format") == "enum":
            del node["format"]
        say("enum", "read as numbers", "Gemini writes the members of a numeric enum as text")


def _loose_patterns(node: Node, say: Say) -> None:
    def read(keyword: str, pattern: Any) -> str:
        if is_pattern(pattern):
            return str(pattern)
        if not isinstance(pattern, str) or not is_pattern(meant := tightened(pattern)):
            cause = f"has {quote(pattern)}, which is not a regular expression that JSON Schema knows"
            raise ValueError(keyword, f"{cause}; correct or remove it")
        say(keyword, f"read as {meant}", "it is written for another language's regular expressions")
        return meant

    if "pattern" in node:
        node["pattern"] = read("pattern", node["pattern"])
    if isinstance(by_pattern := node.get("patternProperties"), dict):
        node["patternProperties"] = {read("patternProperties", key): held for key, held in by_pattern.items()}


def _number(text: Any) -> Any:
    try:
        number = json.loads(text, parse_constant=str)
    except (TypeError, ValueError, RecursionError):
        return text
    return number if type(number) in (int, float) and abs(number) < 1e308 else text


def _tuple_items(node: Node, say: Say) -> None:
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        if listed := node.pop("items"):
            node["prefixItems"] = listed
        if rest is not None:
            node["items"] = rest
        say("items", "read as prefixItems", "a list here is the spelling of drafts before 2020-12")


def _dependencies(node: Node, say: Say) -> None:
    dependencies = node.pop("dependencies")
    if not isinstance(dependencies, dict):
        raise ValueError("dependencies", "must map property names to lists of names or to schemas")
    for name, held in dependencies.items():
        held = [held] if isinstance(held, str) else held
        keyword = "dependentRequired" if isinstance(held, list) else "dependentSchemas"
        if isinstance(node.setdefault(keyword, {}), dict):  # The reader refuses anything else.
            node[keyword] = {**node[keyword], name: held}
    say("dependencies", "read as dependentRequired and dependentSchemas", "2019-09 split the keyword")


def _misplaced_in_properties(node: Node, say: Say) -> None:
    inner = node["properties"]
    if inner.get("type") == "object" and isinstance(inner.get("properties"), dict):
        node.update({key: held for key, held in inner.items() if key != "$schema"})
        say("properties", "read as the schema itself", "it holds a whole object schema, not a map of properties")
    elif isinstance(inner.get("required"), list):
        node["properties"] = {name: held for name, held in inner.items() if name != "required"}
        _require(node, inner["required"])
        say("properties/required", "moved out of properties", "a list of names is not a property's schema")


def _require(node: Node, names: list[Any]) -> None:
    listed = node.get("required", [])
    if isinstance(listed, list | bool):  # The reader refuses anything else.
        node["required"] = [*listed, *names] if isinstance(listed, list) else names


def _required_flags(node: Node, say: Say) -> None:
    flagged = [name for name, held in node["properties"].items() if type(held) is dict and held.get("required") is True]
    if flagged:
        _require(node, flagged)
        say("properties", f"{', '.join(flagged)} listed as required", "required: true is draft 3's spelling")
