"""Rewrite other spellings of a schema node as JSON Schema 2020-12. `respell` applies the rewrites in order."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from toolcast._schema.errors import quote
from toolcast._schema.json_text import read_float
from toolcast._schema.keywords import (
    ANNOTATIONS,
    BOUNDS,
    CONSTRAINTS,
    COUNTS,
    DEFINITIONS,
    HOLD_MAP,
    HOLD_ONE,
    KIND_OF_KEYWORD,
    TYPES,
    Node,
)
from toolcast._schema.patterns import is_pattern, tightened
from toolcast._schema.values import compact, kind_of

AddNote = Callable[[str, str, str], None]
"""Records a change: the keyword, what was done, and why."""

_NUMBERS = BOUNDS | COUNTS
_USUAL: dict[str, type] = {
    **dict.fromkeys(("type", "description", "title", "format", "$schema"), str),
    **dict.fromkeys(("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"), int),
    **dict.fromkeys(("required", "enum", "anyOf", "examples"), list),
    **dict.fromkeys(("properties", "items", *DEFINITIONS), dict),
    "additionalProperties": bool,
}


class Malformed(Exception):
    """A keyword whose value has no one meaning. The reader adds the node's place."""

    def __init__(self, keyword: str, cause: str) -> None:
        self.keyword, self.cause = keyword, cause


def is_usual(node: Node) -> bool:
    """Most nodes have only keywords that are written alike in every draft, and so need no `respell`."""
    for keyword, held in node.items():
        if type(held) is not _USUAL.get(keyword) and keyword != "default":
            return False
    return node.get("type", "object") in TYPES and node.get("format") != "enum"


def respell(node: Node, draft: int, note: AddNote) -> None:
    """Rewrite one node in place. `draft` is 0 where none is declared. Raises `Malformed`."""
    if None in node.values():
        _drop_unset_fields(node)
    # In what is plainly JSON Schema, a key such as min_length is unknown, and constrains nothing.
    is_gemini = not draft and _is_gemini(node)
    if is_gemini:
        _rename_sdk_fields(node, note)
    _quote_odd_annotations(node, note)
    if draft:
        _drop_what_draft_ignores(node, draft, note)
    if "type" in node and node["type"] not in TYPES:
        _read_type_names(node, note)
    if not _NUMBERS.isdisjoint(node):
        _merge_boolean_bounds(node, note)
        _parse_quoted_bounds(node, note)
    if is_gemini or (not draft and node.get("format") == "enum"):
        _parse_numeric_enum(node, note)
    if "pattern" in node or "patternProperties" in node:
        _translate_patterns(node, note)
    _read_tuple_items(node, note)
    if "dependencies" in node:
        _split_dependencies(node, note)


def respell_properties(node: Node, note: AddNote) -> None:
    """Move to the node itself what was written among its properties."""
    _move_out_of_properties(node, note)
    _collect_required_flags(node, note)


# Drafts before 2020-12, and OpenAPI 3.0

_FIRST_DRAFT = {
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("if", "then", "else"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), 2019),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), 2020),
    **dict.fromkeys(("$recursiveRef", "contentSchema"), 2019),
}
_KIND_OF_KEYWORD = KIND_OF_KEYWORD | {"dependencies": "object"}
_AS_TEXT = "kept as text in the description, and not enforced"


def _drop_what_draft_ignores(node: Node, draft: int, note: AddNote) -> None:
    """Keywords that have no effect in the declared draft must not gain one in 2020-12."""
    if too_new := [key for key in node if _FIRST_DRAFT.get(key, 0) > draft]:
        kinds = _kinds_concerned(node)
        for key in too_new:
            move_to_description(node, key)
            note(key, _AS_TEXT, f"the declared draft {draft} has no {key}")
        # What is left would pass for a node whose keywords all concern one type.
        if len(kinds) > len(_kinds_concerned(node)) == 1 and node.keys().isdisjoint(("type", "$ref")):
            node["type"] = ["string", "number", "boolean", "null", "array", "object"]
    if node.get("nullable") is True:  # As text it would invite a null that is then refused.
        del node["nullable"]
        note("nullable", "ignored", 'the declared JSON Schema has no nullable; add "null" to the type to allow it')
    if draft <= 7 and "$ref" in node:
        for key in [key for key in node if key != "$ref" and (key in CONSTRAINTS or key == "dependencies")]:
            why = f"in the declared draft {draft}, nothing beside $ref applies"
            if key == "type":  # It repeats the target's, or else misleads.
                del node[key]
                note(key, "ignored", why)
            else:
                move_to_description(node, key)
                note(key, _AS_TEXT, why)


def _kinds_concerned(node: Node) -> set[str]:
    return {_KIND_OF_KEYWORD[key] for key in node if key in _KIND_OF_KEYWORD}


def _merge_boolean_bounds(node: Node, note: AddNote) -> None:
    """`minimum: 0, exclusiveMinimum: true` becomes `exclusiveMinimum: 0`."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool):
            if node.pop(flag) and bound in node:
                node[flag] = node.pop(bound)
            note(flag, f"merged with {bound}", "a true or false here is draft 4's spelling")


def _read_tuple_items(node: Node, note: AddNote) -> None:
    """`items: [A, B], additionalItems: C` becomes `prefixItems: [A, B], items: C`."""
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        if listed := node.pop("items"):
            node["prefixItems"] = listed
        if rest is not None:
            node["items"] = rest
        note("items", "read as prefixItems", "a list here is the spelling of drafts before 2020-12")
    elif isinstance(rest, dict) and rest:
        node["additionalItems"] = rest
        move_to_description(node, "additionalItems")
        note("additionalItems", _AS_TEXT, "it applies only beside a list of items")


def _split_dependencies(node: Node, note: AddNote) -> None:
    dependencies = node.pop("dependencies")
    if not isinstance(dependencies, dict):
        raise Malformed("dependencies", "must map property names to lists of names or to schemas")
    split: dict[str, Node] = {}
    for name, held in dependencies.items():
        held = [held] if isinstance(held, str) else held
        split.setdefault("dependentRequired" if isinstance(held, list) else "dependentSchemas", {})[name] = held
    for keyword, by_name in split.items():
        if isinstance(node.setdefault(keyword, {}), dict):  # The reader refuses anything else.
            node[keyword] = node[keyword] | by_name
    note("dependencies", "read as dependentRequired and dependentSchemas", "2019-09 split the keyword")


def _collect_required_flags(node: Node, note: AddNote) -> None:
    flagged = [name for name, held in node["properties"].items() if type(held) is dict and held.get("required") is True]
    if flagged:
        _require(node, flagged)
        note("properties", f"{', '.join(flagged)} listed as required", "required: true is draft 3's spelling")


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


# Gemini's `Schema`, as its API writes it and as its SDK dumps it

_SDK_NAMES = {
    "any_of": "anyOf",
    "additional_properties": "additionalProperties",
    "property_ordering": "propertyOrdering",
    "ref": "$ref",
} | {f"{end}_{what.lower()}": end + what for end in ("min", "max") for what in ("Items", "Length", "Properties")}


def _is_gemini(node: Node) -> bool:
    """Each of Gemini's nodes has one type in a spelling of its own, or else is a union or a reference."""
    if "type" not in node:
        return "any_of" in node or "ref" in node
    return isinstance(node["type"], str) and node["type"] not in TYPES


def _drop_unset_fields(node: Node) -> None:
    """An SDK's dump has null for each field that was not set."""
    if "type" in node and node["type"] is None and node.keys() <= {"type", "title", "description"}:
        node["type"] = [None]  # YAML reads `type: null` so.
    is_dump = all(
        key in node and node[key] is None for key in ("default", "max_items" if "max_items" in node else "maxItems")
    )
    for key in [key for key, held in node.items() if held is None and key != "const" and (key != "default" or is_dump)]:
        del node[key]


def _rename_sdk_fields(node: Node, note: AddNote) -> None:
    for key in [key for key in node if key in _SDK_NAMES and _SDK_NAMES[key] not in node]:
        if key != "ref" or str(node[key]).startswith("#/defs/"):
            node[_SDK_NAMES[key]] = node.pop(key)
            note(key, f"read as {_SDK_NAMES[key]}", "this is Gemini's spelling")


def _parse_quoted_bounds(node: Node, note: AddNote) -> None:
    """Gemini writes its 64-bit counts as strings."""
    for key in node.keys() & (BOUNDS | COUNTS):
        if isinstance(node[key], str):
            node[key] = _number(node[key])
            note(key, "read as a number", "it is written as text")


def _parse_numeric_enum(node: Node, note: AddNote) -> None:
    members = node.get("enum")
    if node.get("type") in ("integer", "number") and isinstance(members, list) and str in map(type, members):
        node["enum"] = [_number(member) for member in members]
        if node.get("format") == "enum":
            del node["format"]
        note("enum", "read as numbers", "Gemini writes the members of a numeric enum as text")


def _number(text: Any) -> Any:
    try:
        number = json.loads(text, parse_float=read_float, parse_constant=str)
    except (TypeError, ValueError, RecursionError):
        return text
    return number if kind_of(number) == "number" and abs(number) < 1e308 else text


# What people write by hand that is in no draft, but has one meaning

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
_ANNOTATION_TYPES = {
    **dict.fromkeys(("description", "title", "format", "contentEncoding", "contentMediaType", "$comment"), str),
    **dict.fromkeys(("deprecated", "readOnly", "writeOnly", "nullable"), bool),
    "examples": list,
}
FOREIGN_PATTERN = "it is written for another language's regular expressions"


def names_a_type(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _TYPE_NAMES


def _read_type_names(node: Node, note: AddNote) -> None:
    """`type: "dict"` and `type: "OBJECT"` become `type: "object"`."""
    written = node["type"]
    names = written if isinstance(written, list) else [written]
    if not names or not all(name is None or names_a_type(name) for name in names):
        raise Malformed("type", f"is {quote(written, 80)}, which is no type; use one of {', '.join(TYPES)}")
    read = list(dict.fromkeys(_TYPE_NAMES[str(name).lower()] for name in names))
    if read == names and "any" not in read:
        return
    if "any" in read:
        del node["type"]
    else:
        node["type"] = read if len(read) > 1 else read[0]
    note("type", f"read as {' or '.join(read)}", f"{compact(written)} is not JSON Schema's spelling")


def _quote_odd_annotations(node: Node, note: AddNote) -> None:
    for key, expected in _ANNOTATION_TYPES.items():
        if key in node and not isinstance(node[key], expected):
            move_to_description(node, key)
            note(key, "kept as text in the description", f"{key} must be a {expected.__name__}")


def _translate_patterns(node: Node, note: AddNote) -> None:
    def read(keyword: str, pattern: Any) -> str:
        if is_pattern(pattern):
            return str(pattern)
        if not isinstance(pattern, str) or not is_pattern(meant := tightened(pattern)):
            cause = f"has {quote(pattern)}, which is not a regular expression that JSON Schema knows"
            raise Malformed(keyword, f"{cause}; correct or remove it")
        note(keyword, f"read as {meant}", FOREIGN_PATTERN)
        return meant

    if "pattern" in node:
        node["pattern"] = read("pattern", node["pattern"])
    if isinstance(by_pattern := node.get("patternProperties"), dict):
        merged = node["patternProperties"] = {}
        for key, held in by_pattern.items():
            key = read("patternProperties", key)
            merged[key] = {"allOf": [merged[key], held]} if key in merged else held


def _move_out_of_properties(node: Node, note: AddNote) -> None:
    """Lift a whole object schema, or a `required` list, that was written inside `properties`."""
    inner = node["properties"]
    if inner.get("type") == "object" and isinstance(inner.get("properties"), dict):
        node.update({key: held for key, held in inner.items() if key != "$schema"})
        note("properties", "read as the schema itself", "it holds a whole object schema, not a map of properties")
    elif isinstance(inner.get("required"), list):
        node["properties"] = {name: held for name, held in inner.items() if name != "required"}
        _require(node, inner["required"])
        note("properties/required", "moved out of properties", "a list of names is not a property's schema")


def _require(node: Node, names: list[Any]) -> None:
    listed = node.get("required", [])
    if isinstance(listed, list | bool):  # The reader refuses anything else.
        node["required"] = [*listed, *names] if isinstance(listed, list) else names


# A root that is only a map of properties

_KEYWORDS = CONSTRAINTS | ANNOTATIONS | {*DEFINITIONS, "defs", "id", "dependencies", "additionalItems", "nullable"}
_MAY_HOLD_A_SCHEMA = HOLD_ONE | {"default", "const", "example", "additionalItems"}
_HOLD_SCHEMAS_BY_NAME = HOLD_MAP | {*DEFINITIONS, "defs", "dependencies", "dependentRequired"}
_SIGNS_OF_A_SCHEMA = frozenset({"type", "description", "$ref", "enum", "const", "anyOf", "oneOf", "allOf"})
# What may be said of the whole object, next to its properties.
_BESIDE: dict[str, list[type]] = {
    "required": [list],
    "additionalProperties": [bool, dict],
    "description": [str],
    "title": [str],
}


def bare_properties(root: Node) -> Node | None:
    """The schema meant by a bare map of properties; None for any other root.

    Raises `Malformed` for a root that is neither.
    """
    if isinstance(root.get("$ref"), str):
        return None
    members = {name: held for name, held in root.items() if not _is_about_the_whole(name, held)}
    unknown = [name for name in members if name not in _KEYWORDS]
    not_properties = [name for name, held in members.items() if not _may_be_a_property(name, held)]
    evidence = [
        name
        for name, held in members.items()
        if name not in _MAY_HOLD_A_SCHEMA and (_describes_a_value(held) or (name in unknown and names_a_type(held)))
    ]
    if evidence and not not_properties:
        return {"type": "object", "properties": members} | {key: root[key] for key in root if key not in members}
    if not_properties and root.keys().isdisjoint(_KEYWORDS | {"$schema", "$id"}):
        example = compact({"type": "object", "properties": {not_properties[0]: {"type": "string"}}})
        raise Malformed(not_properties[0], f"is neither a keyword nor a property's schema; write it like {example}")
    return None


def _is_about_the_whole(name: str, held: Any) -> bool:
    holds_definitions = name in ("definitions", "components") and not _describes_a_value(held)
    return name.startswith(("$", "x-")) or type(held) in _BESIDE.get(name, ()) or holds_definitions


def _may_be_a_property(name: str, held: Any) -> bool:
    if name in _HOLD_SCHEMAS_BY_NAME:
        return _describes_a_value(held)
    return isinstance(held, dict) or (name != "type" and names_a_type(held))


def _describes_a_value(held: Any) -> bool:
    """True for a schema, and false for a map of schemas whose names happen to be keywords."""
    return isinstance(held, dict) and any(
        not isinstance(held[key], dict | bool) for key in held.keys() & _SIGNS_OF_A_SCHEMA
    )


def move_to_description(node: Node, key: str) -> None:
    """Remove a keyword, and keep it for the model as text at the end of the description."""
    said = f"{key}: {compact(node.pop(key))}"
    node["description"] = f"{node['description']} ({said})" if node.get("description") else said
