"""The exceptions, sorted by whose fault they are. `ProviderError` holds a run, so it is in `_messages.errors`."""

from __future__ import annotations

import re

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
    """Names the extra's packages, since toolcast is in no package index and its wheel or folder may be gone."""
    from importlib import metadata  # Slow to import.

    try:
        requirements = metadata.requires("toolcast") or []
    except metadata.PackageNotFoundError:
        return f'`pip install ".[{extra}]"` in toolcast\'s folder'
    found = (re.fullmatch(rf"(.+?)(?:;| and) extra == .{extra}.", line) for line in requirements)
    return "`pip install " + " ".join(f'"{each[1].strip()}"' for each in found if each) + "`"
