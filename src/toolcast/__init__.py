"""Define an LLM tool once, and it works on every model."""

from toolcast._errors import DefinitionError, InvalidArguments, ProviderError, ToolcastError, ToolError
from toolcast._gateway.gateway import Gateway
from toolcast._gateway.model import Model
from toolcast._limits import limits
from toolcast._loading.sources import load_tools
from toolcast._messages.decision import Decision
from toolcast._messages.declaration import FunctionDeclaration
from toolcast._messages.events import ArgumentsDelta, CallStarted, ReasoningDelta, TextDelta
from toolcast._messages.image import Image
from toolcast._messages.message import Message, ToolCall
from toolcast._messages.reply import Reply, Usage
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._messages.shapes import JSONSchema, ToolType, Type
from toolcast._providers.registry import register_provider
from toolcast._schema.casting.cast import SchemaCast, cast_schema
from toolcast._schema.notes import Note
from toolcast._tools.cast import Step, ToolsetCast
from toolcast._tools.context import ToolContext
from toolcast._tools.defining import build_function_declaration, create_tool, tool
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Toolset

__all__ = [
    "ArgumentsDelta",
    "CallStarted",
    "Decision",
    "DefinitionError",
    "FunctionDeclaration",
    "Gateway",
    "Image",
    "InvalidArguments",
    "JSONSchema",
    "Message",
    "Model",
    "Note",
    "ProviderError",
    "ReasoningDelta",
    "Reply",
    "Run",
    "SchemaCast",
    "Step",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "ToolType",
    "ToolcastError",
    "Toolset",
    "ToolsetCast",
    "Type",
    "Usage",
    "build_function_declaration",
    "cast_schema",
    "create_tool",
    "limits",
    "load_tools",
    "register_provider",
    "tool",
]
