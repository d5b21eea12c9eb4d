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

_PLAIN_WORDS = re.compile(r"\w([^,\n]*\w)?")


def outline_tool(tool: WireTool) -> Iterator[str]:
    rest = {keyword: held for keyword, held in tool.schema.items() if keyword != "type"}
    properties, required = rest.pop("properties", {}), rest.pop("required", ())
    needed, optional = ([name for name in properties if (name in required) is wanted] for wanted in (True, False))
    yield from outline(tool.name, rest, description=tool.description)
    for heading, names in (("Arguments:", needed), ("Optional, only if the user gives them:", optional)):
        yield from [heading] if names else []
        for name in names:
            yield from outline(f"- {name}", properties[name], indent="  ")
    arguments = ", ".join(f"{dumps(name)}: ..." for name in needed)
    yield f'Shortest call: {{"name": {dumps(tool.name)}, "arguments": {{{arguments}}}}}'


def outline(title: str, schema: Any, *, need: str = "", description: str = "", indent: str = "") -> Iterator[str]:
    rest = dict(schema) if isinstance(schema, dict) else {"schema": schema}
    properties, required = rest.pop("properties", {}), rest.pop("required", ())
    kind = rest.pop("type") if isinstance(rest.get("type"), str) else ""
    items = rest.pop("items", None)
    if (
        kind == "array"
        and title
        and isinstance(items, dict)
        and items.keys() == {"type"}
        and isinstance(items["type"], str)
    ):
        kind, items = f"array of {items['type']}s", None
    facts = ", ".join(filter(None, [kind, need])) if title else ""
    said = [description, rest.pop("description", "")]
    if members := rest.pop("enum", None):
        said.append(f"One of: {', '.join(_spelt(member, kind) for member in members)}.")
    if (default := rest.pop("default", None)) is not None:
        said.append(f"Default: {_spelt(default, kind)}.")
    if rest.get("additionalProperties") is False:  # A model assumes so.
        del rest["additionalProperties"]
    text = joined([*said, dumps(rest, separators=(", ", ": ")) if rest else ""])
    yield title + (f" ({facts})" if facts else "") + (f": {text}" if text else "")
    if items:
        yield from outline(f"{indent}- each item", items, indent=indent + "  ")
    for name, member in properties.items():
        need = "required" if name in required else "optional"
        yield from outline(f"{indent}- {name}", member, need=need, indent=indent + "  ")


def _spelt(value: Any, kind: str) -> str:
    """As JSON, unless it is text that nothing else could be taken for."""
    return value if kind == "string" and isinstance(value, str) and _PLAIN_WORDS.fullmatch(value) else dumps(value)
