"""Define an LLM tool once, and it works on every model."""

from toolcast._errors import DefinitionError, InvalidArguments, ProviderError, ToolcastError, ToolError
from toolcast._limits import limits
from toolcast._messages.declaration import FunctionDeclaration
from toolcast._messages.image import Image
from toolcast._messages.message import Message, ToolCall
from toolcast._messages.reply import Reply, Usage
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._messages.shapes import JSONSchema, ToolType, Type
from toolcast._tools.context import ToolContext
from toolcast._tools.defining import build_function_declaration, create_tool, tool
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Toolset
