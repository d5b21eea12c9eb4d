"""Read a tool that is written as a dict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from toolcast._errors import DefinitionError
from toolcast._messages.declaration import FunctionDeclaration
from toolcast._tools.tool import Tool


def read_tool(definition: Mapping[str, Any]) -> Tool[..., Any]:
    schema = definition.get("definition", {}).get("schema") if "definition" in definition else definition
    if definition.get("type", "function") != "function" or not isinstance(schema, Mapping):
        raise DefinitionError('a ToolType is {"type": "function", "definition": {"schema": {...}}}')
    declaration = FunctionDeclaration(schema.get("name", ""), schema.get("description", ""), schema.get("parameters"))
    return Tool(declaration, definition.get("handler"))
