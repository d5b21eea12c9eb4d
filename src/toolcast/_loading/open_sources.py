"""Open sources of any kind, MCP servers included, and close them afterwards."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from toolcast._blocking import wait_for
from toolcast._documents.files import Document
from toolcast._errors import DefinitionError
from toolcast._loading.options import SourceOptions
from toolcast._loading.sources import load_each
from toolcast._tools.from_dict import Outcome, only_tools
from toolcast._tools.sources import ToolSources
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Toolset
from toolcast.mcp._config import OPEN_CONFIGS, is_config, split_command
from toolcast.mcp._connection import Connection, connect
from toolcast.mcp._endpoints import is_url

SOURCE_HELP = (
    "a file of tools, module:attribute, an OpenAPI document's file or URL, a host's config of MCP servers, "
    "an MCP server's URL, or 'stdio:COMMAND ARGUMENT...'"
)

SourceKind = Literal["command", "url", "api"]
"""The sources that take options: an MCP server's command or URL, and an OpenAPI document."""

_COMMAND = "stdio:"
_DOCUMENT = "openapi:"
_DOCUMENT_URL = re.compile(r"[^?#]*//[^?#]*/[^?#]*\.(json|ya?ml)([?#].*)?", re.IGNORECASE)


class OpenSources:
    """The tools of several sources, usable as `tools=`. `with` or `async with` starts and ends their servers.

    A source that cannot be used raises `DefinitionError`; a server or tool that fails beside others is logged and
    left out. With `keep_faults`, neither happens, and every fault is in `outcomes`. Nothing is started
    until it is entered, but `kinds` is known before that.
    """

    def __init__(
        self, sources: Iterable[str], options: SourceOptions | None = None, *, keep_faults: bool = False
    ) -> None:
        self.kinds: list[SourceKind] = []
        self.unused_options: list[dict[str, DefinitionError]] = []
        """For each OpenAPI document, the error of each option that it has no use for."""
        self._options = options or SourceOptions()
        self._keep_faults = keep_faults
        # Files are loaded now, since one that calls `asyncio.run` could not be imported inside a loop.
        self._parts = [self._read(source) for source in sources]
        self._connections = [part for part in self._parts if isinstance(part, Connection)]
        self._live: ToolSources | None = None

    @property
    def outcomes(self) -> list[Outcome]:
        """The tool or error of each entry, source by source."""
        return [
            outcome
            for part in self._parts
            for outcome in ([*part.tools, *part.faults] if isinstance(part, Connection) else part)
        ]

    @property
    def tools(self) -> Toolset:
        """The tools as they are now. Raises `DefinitionError` if two have one name."""
        return Toolset(_tools_among(self.outcomes))

    @property
    def parts(self) -> list[Connection | Toolset]:
        """Each source by itself."""
        return [part if isinstance(part, Connection) else Toolset(_tools_among(part)) for part in self._parts]

    def raise_if_unread(self) -> None:
        """Raise the kept fault of a source that gave nothing else."""
        for part in self._parts:
            if isinstance(part, list) and len(part) == 1 and isinstance(part[0], DefinitionError):
                raise part[0]

    async def current_tools(self) -> Toolset:
        if self._live is None:
            self._live = ToolSources(self.parts)
        return await self._live.current()

    async def __aenter__(self) -> Self:
        import asyncio

        try:
            # All run to their end, so that none is still starting when the others are closed.
            for opened in await asyncio.gather(*(each.open() for each in self._connections), return_exceptions=True):
                if isinstance(opened, BaseException):
                    raise opened
            if not self._keep_faults:
                await self.current_tools()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.gather(*(connection.close() for connection in self._connections))

    def __enter__(self) -> Self:
        return wait_for(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        wait_for(self.__aexit__())

    def _read(self, source: str) -> Connection | list[Outcome]:
        try:
            if connection := self._connection_to(source):
                connection.reports_faults = not self._keep_faults
                return connection
            outcomes = self._load(source)
            return list(outcomes if self._keep_faults else only_tools(outcomes))
        except DefinitionError as error:
            if not self._keep_faults:
                raise
            return [error]

    def _connection_to(self, source: str) -> Connection | None:
        if source.startswith(_COMMAND):
            self.kinds.append("command")
            # The list of open configs is how a relay notices that it would start itself.
            inherited = {OPEN_CONFIGS: os.environ[OPEN_CONFIGS]} if OPEN_CONFIGS in os.environ else {}
            return connect(split_command(source.removeprefix(_COMMAND)), env={**inherited, **self._options.env})
        if is_url(source) and not _DOCUMENT_URL.fullmatch(source):
            self.kinds.append("url")
            return connect(source, headers=self._options.headers)
        return connect(source) if is_config(Path(os.path.expanduser(source))) else None

    def _load(self, source: str) -> Iterable[Outcome]:
        if is_url(url := source.removeprefix(_DOCUMENT)):
            return self._read_api(url)
        if " " in source and shutil.which(source.partition(" ")[0]) and not os.path.exists(source.partition(":")[0]):
            # It is not quoted, since a command line may hold a key.
            raise DefinitionError(
                f"a source is no file that exists; a server's command is written '{_COMMAND}COMMAND ARGUMENT...'"
            )
        return load_each(source, self._read_api)

    def _read_api(self, source: str | Path, parsed: Document | None = None) -> Iterable[Outcome]:
        self.kinds.append("api")
        outcomes, unused = self._options.read_api(source, parsed)
        self.unused_options.append(unused)
        return outcomes


def read_source(source: str) -> list[Outcome]:
    """The tool or error of each entry of a source. A server has ended by the time that this returns."""
    with OpenSources([source], keep_faults=True) as opened:
        return opened.outcomes


def _tools_among(outcomes: list[Outcome]) -> list[Tool[..., object]]:
    return [outcome for outcome in outcomes if isinstance(outcome, Tool)]
