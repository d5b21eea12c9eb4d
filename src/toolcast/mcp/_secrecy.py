"""Keep what a server was given in confidence out of errors and logs, the SDK's included."""

from __future__ import annotations

import logging
import os
import re
from functools import cache
from itertools import pairwise

from toolcast._gateway.access.secrets import Secrets, _in_use, _strike_from_record
from toolcast.mcp._endpoints import Endpoint

_SDK_LOGGERS = (
    *("client", "mcp.client.client", "mcp.client.sse", "mcp.client.stdio", "mcp.client.streamable_http"),
    "mcp.shared.jsonrpc_dispatcher",
)


def secrets_of(endpoint: Endpoint) -> Secrets:
    """Values named like a secret, and under any name those that look like one. Paths and plain words stay legible."""
    _filter_sdk_logs()
    secrets = Secrets()
    arguments = endpoint.command[1:]
    named = [*endpoint.env.items(), *endpoint.headers.items()]
    named += [(flag, value) for flag, value in pairwise(arguments) if flag.startswith("-")]
    named += [(found[1], found[2]) for part in arguments if (found := re.fullmatch(r"([\w-]+)[=:](?!//)(.+)", part))]
    named = [(name, value) for name, value in named if not (os.path.isabs(value) and os.path.exists(value))]
    secrets.add_named(named)
    for text in (endpoint.url, *endpoint.env.values(), *endpoint.headers.values(), *arguments):
        if url := re.search(r"\w+://[^/?]*(.*)", text):
            secrets.add_from_url(url[0])
            secrets.add(*filter(_looks_secret, re.split("[/?&=#]", url[1])))
    for text in (*endpoint.env.values(), *endpoint.headers.values()):
        if "://" not in text and not os.path.exists(text.split(os.pathsep)[0]):
            secrets.add(*filter(_looks_secret, re.split(r"""[\s"',;]""", text)))
    return secrets


def _looks_secret(word: str) -> bool:
    return len(word) >= 16 or (len(word) >= 8 and not word.isalpha())


@cache
def _filter_sdk_logs() -> None:
    for name in _SDK_LOGGERS:
        logging.getLogger(name).addFilter(_strike_with_traceback)


def _strike_with_traceback(record: logging.LogRecord) -> bool:
    """A traceback cannot be edited, and may quote the URL or a clipped line of output, so only its kind is kept."""
    if _in_use.get() and record.exc_info:
        record.msg = f"{record.getMessage()} ({type(record.exc_info[1]).__name__})"
        record.args, record.exc_info = (), None
    return _strike_from_record(record)
