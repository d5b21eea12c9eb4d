import subprocess
import sys
from pathlib import Path

import toolcast

PUBLIC = """
    ArgumentsDelta CallStarted Decision DefinitionError FunctionDeclaration Gateway Image InvalidArguments
    JSONSchema Message Model Note ProviderError ReasoningDelta Reply Run SchemaCast Step TextDelta Tool ToolCall
    ToolContext ToolError ToolResult ToolType ToolcastError Toolset ToolsetCast Type Usage
    build_function_declaration cast_schema create_tool limits load_tools register_provider tool
"""
HEAVY = """
    asyncio httpx httpx2 httpcore2 ssl typer click rich pydantic jsonschema_rs docstring_parser yaml12
    onnx onnxruntime numpy llguidance huggingface_hub jinja2 mcp botocore google temporalio opentelemetry
"""


def test_the_public_names_change_only_on_purpose():
    assert sorted(toolcast.__all__) == sorted(PUBLIC.split())
    assert all(hasattr(toolcast, name) for name in toolcast.__all__)


def test_importing_loads_nothing_heavy():
    code = "import sys; before = set(sys.modules); import toolcast; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "toolcast" in loaded
    assert not {name.partition(".")[0] for name in loaded} & set(HEAVY.split())


def test_the_package_says_that_it_is_typed():
    assert Path(toolcast.__file__).with_name("py.typed").is_file()
