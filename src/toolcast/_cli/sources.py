"""Open the SOURCE of a command that inspects it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from toolcast._cli.servers import end_cleanly_when_terminated
from toolcast._cli.terminal import announced, stdout_to_stderr
from toolcast._loading.opening import SOURCE_HELP, OpenSources
from toolcast._tools.importing import Outcome, only_tools
from toolcast._tools.toolset import Toolset

SOURCE_EPILOG = f"A source is {SOURCE_HELP}."


@contextmanager
def _opened(source: str) -> Iterator[list[Outcome]]:
    end_cleanly_when_terminated()
    with stdout_to_stderr(), ExitStack() as stack:
        with announced("opening", "the source"):
            opened = stack.enter_context(OpenSources([source], keep_faults=True))
        yield opened.outcomes


def entries_of(source: str) -> list[Outcome]:
    """What each entry came to. A server has ended by the time that this returns."""
    with _opened(source) as outcomes:
        return outcomes


def declared_by(source: str) -> Toolset:
    """Raises the first fault, since a tool that was left out would pass for one that is not there."""
    return Toolset(only_tools(entries_of(source)))


@contextmanager
def callable_tools(source: str) -> Iterator[Toolset]:
    """As `declared_by`, with any server still running."""
    with _opened(source) as outcomes:
        yield Toolset(only_tools(outcomes))
