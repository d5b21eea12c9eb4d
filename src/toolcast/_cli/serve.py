"""`toolcast serve`: any sources' tools over MCP."""

from __future__ import annotations

import logging
import os
from contextlib import nullcontext
from dataclasses import replace

import click

from toolcast._cli.sources import SOURCE_EPILOG, check_options, end_cleanly_when_terminated, source_options
from toolcast._cli.terminal import show_log
from toolcast._loading.open_sources import OpenSources
from toolcast._loading.options import SourceOptions
from toolcast._schema.casting.dialects import dialect_named
from toolcast.mcp import serve_sync
from toolcast.mcp._sdk import require_sdk
from toolcast.mcp._serve import TOKEN_VARIABLE, check_address, standard_streams


@click.command(epilog=SOURCE_EPILOG)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--dialect", default="mcp", metavar="NAME", help="Cast to this dialect; portable suits any model.")
@click.option("--http", type=click.IntRange(0, 65535), metavar="PORT", help="Serve HTTP at /mcp rather than stdio.")
@click.option("--host", default="127.0.0.1", help=f"The address for --http. Beyond loopback, set {TOKEN_VARIABLE}.")
@click.option("--name", help="The name that hosts show for the server.")
@click.option("--searchable", is_flag=True, help="Offer only search_tools and call_tool, which reach all the rest.")
@source_options()
def serve(
    sources: tuple[str, ...],
    dialect: str,
    http: int | None,
    host: str,
    name: str | None,
    searchable: bool,
    options: SourceOptions,
) -> None:
    """Serve the tools of each SOURCE over MCP."""
    require_sdk()
    dialect_named(dialect)
    token = None if http is None else os.environ.get(TOKEN_VARIABLE)
    if http is not None:
        check_address(host, http, token)
    elif host != "127.0.0.1":
        raise click.BadParameter("it goes with --http PORT", param_hint="--host")
    env = options.env
    if TOKEN_VARIABLE in env:
        raise click.BadParameter(f"{TOKEN_VARIABLE} guards this server, and is never passed on", param_hint="--env")
    if http is None:  # The host chose this environment, and meant it for the server behind the relay.
        env = {variable: value for variable, value in os.environ.items() if variable != TOKEN_VARIABLE}
    show_log("toolcast", logging.INFO)
    end_cleanly_when_terminated()
    with standard_streams() if http is None else nullcontext():
        tools = OpenSources(sources, replace(options, env=env))
        check_options(options, tools)
        if http is not None:
            with tools:  # No host is there yet to be told that a server does not start.
                pass
        serve_sync(tools.parts, dialect=dialect, http=http, host=host, token=token, name=name, searchable=searchable)
