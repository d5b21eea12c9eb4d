"""What the person at the terminal is told, and a model is not."""

from __future__ import annotations

import logging
from functools import cache

from toolcast._cli.servers import show_log
from toolcast._messages.result import ToolResult


@cache  # Once, however many sources a command opens.
def show_warnings() -> None:
    """All but those with a traceback, which tell of a failure that is shown with its result."""
    show_log("toolcast", logging.WARNING)
    logging.getLogger("toolcast").addFilter(lambda record: not record.exc_info)


def hidden_cause(result: ToolResult) -> str:
    """The message of the exception behind a result, if its text leaves that out."""
    cause = "" if result.exception is None else str(result.exception)
    return "" if cause in result.text else cause
