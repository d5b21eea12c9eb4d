"""Open a SOURCE for a command that needs all of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from toolcast._cli.servers import end_cleanly_when_terminated
from toolcast._cli.terminal import stdout_to_stderr
from toolcast._loading.opening import SOURCE_HELP, OpenSources
from toolcast._tools.importing import only_tools
from toolcast._tools.toolset import Toolset

SOURCE_EPILOG = f"A source is {SOURCE_HELP}."


@contextmanager
def whole_source(source: str) -> Iterator[Toolset]:
    """Raises the first fault, since a tool that was left out would pass for one that is not there."""
    end_cleanly_when_terminated()
    with stdout_to_stderr(), OpenSources([source], keep_faults=True) as opened:
        yield Toolset(only_tools(opened.outcomes))
