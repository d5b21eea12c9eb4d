"""What a command needs while it has MCP servers open."""

from __future__ import annotations

import logging
import signal
import sys

from toolcast._cli.terminal import report


def end_cleanly_when_terminated() -> None:
    """SIGTERM and a closed terminal unwind as Ctrl-C does, so that child processes are ended."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def show_log(name: str, level: int) -> None:
    logger = logging.getLogger(name)
    logger.setLevel(level)
    logger.addHandler(_Reporter())
    logger.propagate = False


class _Reporter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        colour = "cyan" if record.levelno < logging.WARNING else "yellow" if record.levelno < logging.ERROR else "red"
        report(f"{record.levelname.lower()}:", self.format(record), colour)
