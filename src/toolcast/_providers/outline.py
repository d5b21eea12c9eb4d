"""Schemas and tools as nested lists for a prompt. They are shorter than JSON, and small models follow them better.

Such a model copies what it has seen. So a default stands without the quotes that it would have in a call, and a tool
ends with its shortest call, without which the model makes up a value for every optional argument.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from toolcast._providers.wire import WireTool
from toolcast._schema.casting.descriptions import joined
from toolcast._schema.json_text import dumps

_PLAIN_WORDS = re.compile(r'\w([^,"\\]*\w)?')
_PLAIN_NAME = re.compile(r'[^\s:("\\]+( [^\s:("\\]+)*')


def may_be_uncast(tool: WireTool) -> bool:
    """A client's schema that cannot be read keeps the client's dialect. It may hold anything, and gets no repair."""
    return tool.dialect in ("", "gemini-openapi")


def outline_tool(tool: WireTool) -> Iterator[str]:
    if may_be_uncast(tool):
        yield from outline(tool.name, {"parameters": tool.schema}, description=tool.description)
        return
    rest = {keyword: held for keyword, held in tool.schema.items() if keyword != "type"}
    properties, required = _pop_members(rest)
    needed, optional = ([name for name in properties if (name in required) is wanted] for wanted in (True, False))
    yield from outline(tool.name, rest, description=tool.description)
    for heading, names in (("Arguments:", needed), ("Optional, only if the user gives them:", optional)):
        yield from [heading] if names else []
        for name in names:
            yield from outline(f"- {_name(name)}", properties[name], indent="  ")
    arguments = ", ".join(f"{dumps(name)}: ..." for name in needed)
    yield f'Shortest call: {{"name": {dumps(tool.name)}, "arguments": {{{arguments}}}}}'


def outline(title: str, schema: Any, *, need: str = "", description: str = "", indent: str = "") -> Iterator[str]:
    rest = dict(schema) if isinstance(schema, dict) else {} if schema else {"description": "No value is valid here."}
    properties, required = _pop_members(rest)
    kind = rest.pop("type") if isinstance(rest.get("type"), str) else ""
    items, prefix = rest.pop("items", None), rest.pop("prefixItems", ())
    if title and kind == "array" and not prefix and (of := _only_type(items)):
        kind, items = f"array of {of}s", None
    elif title and kind == "object" and not properties and (of := _only_type(rest.get("additionalProperties"))):
        kind = f"map from names to {of}s"
        del rest["additionalProperties"]
    facts = ", ".join(filter(None, [kind, need])) if title else ""
    said = [description, rest.pop("description", "")]
    if members := rest.pop("enum", None):
        said.append(f"One of: {', '.join(_spelt(member, kind) for member in members)}.")
    if (default := rest.pop("default", None)) is not None:
        said.append(f"Default: {_spelt(default, kind)}.")
    if rest.get("additionalProperties") is False:  # A model assumes so.
        del rest["additionalProperties"]
    text = joined([*said, dumps(rest, separators=(", ", ": ")) if rest else ""])
    # Unless it is indented, a list in a description passes for more members.
    text = f"\n{indent}  ".join(text.splitlines()) if indent else text
    yield title + (f" ({facts})" if facts else "") + (f": {text}" if title and text else text)
    inner = {f"item {number}": item for number, item in enumerate(prefix, 1)}
    inner |= {} if items in (None, True, {}) else {"each further item" if prefix else "each item": items}
    for name, part in inner.items():
        yield from outline(f"{indent}- {name}", part, indent=indent + "  ")
    for name, member in properties.items():
        need = "required" if name in required else "optional"
        yield from outline(f"{indent}- {_name(name)}", member, need=need, indent=indent + "  ")


def _only_type(schema: Any) -> str:
    """The one type that a schema names, if it says nothing else."""
    is_bare = isinstance(schema, dict) and schema.keys() == {"type"} and isinstance(schema["type"], str)
    return schema["type"] if is_bare else ""


def _pop_members(schema: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The properties, with any that are only required, and the names of the required ones."""
    properties, required = schema.pop("properties", {}), schema.pop("required", [])
    return properties | {name: True for name in required if name not in properties}, required


def _name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else dumps(name)


def _spelt(value: Any, kind: str) -> str:
    """As JSON, unless it is text that nothing else could be taken for."""
    is_text = kind == "string" and isinstance(value, str)
    return value if is_text and value.isprintable() and _PLAIN_WORDS.fullmatch(value) else dumps(value)
