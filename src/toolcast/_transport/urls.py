"""Join URLs and compare their origins, which decides where credentials may go."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from toolcast._errors import DefinitionError

_DEFAULT_PORTS = {"http": 80, "https": 443}


class UrlOrigin(NamedTuple):
    scheme: str
    host: str
    port: int


def origin_of(url: str) -> UrlOrigin | None:
    """None for anything but a usable HTTP or HTTPS address."""
    try:
        parts = urlsplit(url)
        default = _DEFAULT_PORTS[parts.scheme]
        port = default if parts.port is None else parts.port
    except (ValueError, KeyError):
        return None
    # Parsers disagree on where a host with a backslash ends.
    return (
        UrlOrigin(parts.scheme, parts.hostname, port) if parts.hostname and port and "\\" not in parts.netloc else None
    )


def is_same_origin(first: str, second: str, *, or_upgrade: bool = False) -> bool:
    """With `or_upgrade`, `second` may also be HTTPS on the host that `first` reaches by HTTP, at the default ports."""
    here, there = origin_of(first), origin_of(second)
    if here is None or there is None:
        return False
    is_upgrade = here == ("http", here.host, 80) and there == ("https", here.host, 443)
    return here == there or (or_upgrade and is_upgrade)


@lru_cache(maxsize=64)
def join_url(base: str, path: str) -> str:
    """Append a path to a base URL. Either may have a query."""
    if origin_of(base) is None:  # It is not quoted, since it may hold a password.
        raise DefinitionError("the base URL must look like https://HOST[:PORT][/PATH]; check base_url=")
    parts = urlsplit(base)
    path, _, query = path.partition("?")
    return parts._replace(
        path=parts.path.rstrip("/") + path, query="&".join(filter(None, (parts.query, query)))
    ).geturl()
