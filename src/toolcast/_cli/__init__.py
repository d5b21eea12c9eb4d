"""The commands, and what they print."""

from __future__ import annotations

import os
import sys

import typer

from toolcast._cli.run import run
from toolcast._cli.terminal import complain
from toolcast._cli.worker import worker
from toolcast._errors import DefinitionError, ToolcastError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run)
app.command()(worker)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"toolcast {version('toolcast')}")
        raise typer.Exit


@app.callback()
def _commands(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    """Define an LLM tool once, and it works on every model."""


def main() -> None:
    sys.path.append(os.getcwd())  # So that module:attribute finds what `python -m` would.
    try:
        app()
    except ToolcastError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, DefinitionError) else 1)
