"""The grammar of one tool call or of a typed answer, in llguidance's Lark.

It fixes structure only: the tool's name, member names and JSON types. Bounds, patterns, formats and enums are left to
validation, because a grammar meets them by bending the value (2000 becomes 200) where validation reports an error.
llguidance's own JSON Schema compiler is not used: it fixes the order of members, so a model that goes back for a
skipped optional member is pushed into a different one.
"""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import unquote

from toolcast._providers.wire import WireTool
from toolcast._schema.keywords import unescape

_JSON = r"""
value: STRING | NUMBER | "true" | "false" | "null" | array | object
array: "[" (value (", " value)*)? "]"
object: "{" (STRING ": " value (", " STRING ": " value)*)? "}"
STRING: /"([^"\\\x00-\x1F]|\\["\\\/bfnrt]|\\u[0-9a-fA-F]{4})*"/
NUMBER: /-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?/
"""
# An integer may be any number: without its point, 2.5 would come out as 2 or 25.
_SCALARS = {
    "string": "STRING",
    "number": "NUMBER",
    "integer": "NUMBER",
    "boolean": '"true" | "false"',
    "null": '"null"',
}
_MAX_DEPTH = 50  # deeper parts may be any JSON


def call_grammar(tools: list[WireTool], closing_token: int) -> str:
    """What may follow `<tool_call>`, up to and including `</tool_call>`."""
    rules: list[str] = []
    calls = []
    for tool in tools:
        schema = tool.schema or {"additionalProperties": False}
        arguments = _Compiler(schema, rules).arguments()
        calls.append(f'{_quoted(tool.name)} ", \\"arguments\\": " {arguments}')
    start = f'start: "\\n{{\\"name\\": " ({" | ".join(calls)}) "}}\\n" <[{closing_token}]>'
    return _grammar(start, rules)


def answer_grammar(schema: dict[str, Any]) -> str:
    rules: list[str] = []
    return _grammar(f"start: {_Compiler(schema, rules).value()}", rules)


def _grammar(start: str, rules: list[str]) -> str:
    return "\n".join([start, *(f"rule{index}: {body}" for index, body in enumerate(rules)), _JSON])


def _quoted(name: str) -> str:
    """The Lark literal that matches `name` as a JSON string."""
    return json.dumps(json.dumps(name, ensure_ascii=False), ensure_ascii=False).replace("\x7f", r"\u007f")


def _member(schema: dict[str, Any], keyword: str, kind: type) -> Any:
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()


def _type_of(value: Any) -> str:
    kinds = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
    return kinds.get(type(value), "null")


class _Compiler:
    """Adds the rules of one schema. Whatever it does not understand may be any JSON."""

    def __init__(self, root: dict[str, Any], rules: list[str]) -> None:
        self._root, self._rules = root, rules
        self._names: dict[tuple[int, str], str] = {}

    def arguments(self) -> str:
        return self._add(self._body(self._root, 0, (id(self._root),), anything="object"))

    def value(self) -> str:
        return self._rule(self._root, 0)

    def _add(self, body: str) -> str:
        self._rules.append(body)
        return f"rule{len(self._rules) - 1}"

    def _rule(self, schema: Any, depth: int, aliases: tuple[int, ...] = (), anything: str = "value") -> str:
        """`aliases` are the schemas that led here with no container between: to meet one again is an empty loop."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or id(schema) in aliases:
            return anything
        key = id(schema), anything
        if key not in self._names:
            index = len(self._rules)
            self._names[key] = self._add("")
            self._rules[index] = self._body(schema, depth + 1, (*aliases, id(schema)), anything)
        return self._names[key]

    def _body(self, schema: dict[str, Any], depth: int, aliases: tuple[int, ...], anything: str) -> str:
        choices = _member(schema, "anyOf", list) or _member(schema, "oneOf", list)
        parts = _member(schema, "allOf", list) + ([self._resolve(schema["$ref"])] if "$ref" in schema else [])
        if "properties" not in schema and len(parts) + bool(choices) == 1:
            return " | ".join(self._rule(option, depth, aliases, anything) for option in choices or parts)
        options = []
        for kind in ["object"] if anything == "object" else self._types(schema):
            if kind == "object":
                options.append(self._object(schema, depth, composed=bool(choices or parts)))
            elif kind == "array":
                options.append(self._array(schema, depth))
            else:
                options.append(_SCALARS.get(str(kind), "value"))
        if options and schema.get("nullable") is True:
            options.append('"null"')
        return " | ".join(dict.fromkeys(options)) or anything

    def _types(self, schema: dict[str, Any]) -> list[Any]:
        if declared := schema.get("type"):
            return declared if isinstance(declared, list) else [declared]
        if "properties" in schema:
            return ["object"]
        return [
            _type_of(value) for value in ([schema["const"]] if "const" in schema else _member(schema, "enum", list))
        ]

    def _array(self, schema: dict[str, Any], depth: int) -> str:
        """Each item has the type of its place, and the list may end after any."""
        prefix = _member(schema, "prefixItems", list)
        rest = "value" if len(prefix) > _MAX_DEPTH else self._rule(schema.get("items"), depth)
        items = f'{rest} (", " {rest})*'
        for item in reversed(prefix[:_MAX_DEPTH]):
            items = self._add(f'{self._rule(item, depth)} (", " {items})?')
        return f'"[" ({items})? "]"'

    def _object(self, schema: dict[str, Any], depth: int, *, composed: bool) -> str:
        """Required members come in the schema's order, and optional ones anywhere between them."""
        properties = _member(schema, "properties", dict)
        needed = dict.fromkeys(name for name in _member(schema, "required", list) if isinstance(name, str))
        required, optional = [], []
        for name in {**properties, **needed}:
            value = self._rule(properties.get(name), depth)
            if name in needed:
                required.append(f'{_quoted(name)} ": " {value}')
            else:  # null lets a model that has begun a member leave it without inventing a value
                optional.append(f'{_quoted(name)} ": " ({value} | "null")')
        others = schema.get("additionalProperties", schema.get("unevaluatedProperties", not properties))
        if composed or schema.keys() & {"patternProperties", "if", "dependentSchemas", "dependencies"}:
            optional.append('STRING ": " value')
        elif others is not False:
            optional.append(f'STRING ": " {self._rule(others, depth)}')
        if not optional:
            return '"{" ' + ' ", " '.join(required) + ' "}"'
        extra = self._add(" | ".join(optional))
        if not required:
            return f'"{{" ({extra} (", " {extra})*)? "}}"'
        members = ' ", " '.join(f'({extra} ", ")* {member}' for member in required)
        return f'"{{" {members} (", " {extra})* "}}"'

    def _resolve(self, reference: Any) -> Any:
        if not isinstance(reference, str) or reference.split("/")[0] != "#":
            return None
        node: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = node.get(unescape(step)) if isinstance(node, dict) else None
        return node
