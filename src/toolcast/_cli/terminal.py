"""Printing, such that text from a tool or a model stays text."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import Any, TypeVar

import click

T = TypeVar("T")

# Control characters other than newline and tab, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 400) -> str:
    return inert(text[:limit]).replace("\n", " ") + " ..." * (len(text) > limit)


def coloured(text: str, colour: str) -> str:
    """For `click.echo`, which takes the colour off again where its stream is no terminal."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain else click.style(text, fg=colour)


def report(label: str, text: str, colour: str) -> None:
    click.echo(f"{coloured(label, colour)} {inert(text)}", err=True)


def complain(text: str) -> None:
    report("error:", text, "red")


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keeps stdout for the answer, whatever a tool or its child processes print."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def progress(items: Iterable[T], count: int, label: str) -> AbstractContextManager[Iterable[T]]:
    """A bar on stderr, if that is a terminal and the items are many."""
    hidden = count < 100 or not sys.stderr.isatty()
    return click.progressbar(items, count, label=label, file=sys.stderr, hidden=hidden, update_min_steps=10)


def print_text(text: str) -> None:
    encoding = sys.stdout.encoding
    print(inert(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)  # A closed pipe shows now, where click deals with it.
