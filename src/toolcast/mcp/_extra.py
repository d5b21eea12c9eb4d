"""The SDK is optional and slow to import, so the modules that use it are imported after this check."""

from importlib.util import find_spec

from toolcast._errors import DefinitionError


def require_sdk() -> None:
    if find_spec("mcp") is None:
        raise DefinitionError('MCP needs the `mcp` extra; run `pip install ".[mcp]"` in the toolcast folder')


def own_version() -> str:
    from importlib.metadata import version

    return version("toolcast")
