"""Open the SOURCE of a command."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from toolcast._cli.asides import show_warnings
from toolcast._cli.servers import end_cleanly_when_terminated
from toolcast._cli.terminal import announced, stdout_to_stderr
from toolcast._loading.opening import SOURCE_HELP, OpenSources
from toolcast._tools.importing import Outcome, only_tools
from toolcast._tools.toolset import Toolset

SOURCE_EPILOG = f"A source is {SOURCE_HELP}."


@contextmanager
def opened(source: str, *, keep_faults: bool = False) -> Iterator[OpenSources]:
    """With any server running, and with stdout kept from whatever the tools print."""
    show_warnings()
    end_cleanly_when_terminated()
    with stdout_to_stderr(), ExitStack() as stack:
        with announced("opening", "the source"):
            sources = stack.enter_context(OpenSources([source], keep_faults=keep_faults))
        yield sources


def entries_of(source: str) -> list[Outcome]:
    """What each entry came to. A server has ended by the time that this returns."""
    with opened(source, keep_faults=True) as sources:
        return sources.outcomes


def declared_by(source: str) -> Toolset:
    """Raises a server's fault too, since a tool that was left out would pass for one that is not there."""
    return Toolset(only_tools(entries_of(source)))
