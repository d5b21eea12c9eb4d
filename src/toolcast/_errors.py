"""The exceptions, sorted by whose fault they are. `ProviderError` holds a run, so it is in `_messages.errors`."""

from __future__ import annotations

from toolcast._public import public


@public()
class ToolcastError(Exception):
    """Base of every error that toolcast raises."""


@public()
class DefinitionError(ToolcastError):
    """The author's fault: a tool, schema, message or setting cannot be used as written."""


@public()
class InvalidArguments(ToolcastError):
    """The model's fault: a call's arguments cannot be read, or do not fit the schema."""


@public()
class ToolError(ToolcastError):
    """Raise this in a handler to give the model a message that it can act on."""


def missing_extra(name: str) -> DefinitionError:
    return DefinitionError(f"{name} needs its extra; run {install_command(name)}")


def install_command(extra: str) -> str:
    """By its name alone, toolcast would be looked for in a package index, where it is not."""
    return f'`pip install "toolcast[{extra}] @ URL"` with the file: or git+ URL of your toolcast'
