"""What the author adds to every request, and which of it is secret."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote

import httpx2

from toolcast._errors import DefinitionError
from toolcast._gateway.access.secrets import Secrets
from toolcast._schema.problems import quote
from toolcast.openapi._styles import HEADER_NAME, NOT_IN_HEADERS

_SECRET_NAME = re.compile("auth(?!ors?$)|key(?!word)|token|secret|passw|pwd|session|credential|jwt|appid|^sig", re.I)
_HARMLESS_NAME = re.compile(
    "^(accept|content|cache)|(id|version|agent|account|tenant|organization|project|region|locale|prefer|origin)$", re.I
)
_OPAQUE = re.compile(r"(?=.*\d)[\w.+=~-]{16,}")


@dataclass(repr=False)
class Fixed:
    """Values that the model neither sees nor can replace. Header names are in lower case."""

    headers: dict[str, str] = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)
    query: list[tuple[str, str]] = field(default_factory=list)
    path: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)

    def put(self, place: str, name: str, value: str) -> None:
        if place == "header":
            self.headers.setdefault(name.lower(), value)
        elif place == "query":
            self.query = [*(pair for pair in self.query if pair[0] != name), (name, value)]
        else:
            {"cookie": self.cookies, "path": self.path, "body": self.body}[place].setdefault(name, value)


def read_headers(given: Any) -> Fixed:
    if not isinstance(given, Mapping | None):
        raise DefinitionError(f"headers must map names to text, and cannot be a {type(given).__name__}")
    fixed = Fixed()
    for name, value in (given or {}).items():
        if not isinstance(name, str) or not HEADER_NAME.fullmatch(name):
            shown = quote(re.split(r"[:\s]", str(name))[0], 40)
            raise DefinitionError(f"the header name that starts with {shown} must have no spaces or colons")
        if name.lower() in ("content-length", "transfer-encoding"):
            raise DefinitionError(f"the header {name} is worked out for each request; leave it out")
        fixed.headers[name.lower()] = one_line(str(value) if type(value) is int else value, f"the header {name}")
    for cookie in fixed.headers.pop("cookie", "").split(";"):
        name, _, value = cookie.strip().partition("=")
        if name:
            fixed.cookies[name] = value
    return fixed


def one_line(value: Any, what: str) -> str:
    """A key that was read from a file ends in a line break, which is no part of it."""
    if not isinstance(value, str):
        raise DefinitionError(f"{what} must be text, not {'None' if value is None else type(value).__name__}")
    if NOT_IN_HEADERS.search(value.strip()):
        raise DefinitionError(f"{what} holds a line break or control code; give it as one line")
    return value.strip()


def secrets_of(fixed: Fixed, *urls: httpx2.URL | None, known: Iterable[str] = ()) -> Secrets:
    """`known` are secret for certain. So is a header, unless it is a version or the like, which results keep."""
    named = [*fixed.headers.items(), *fixed.query, *fixed.body.items()]
    known = [*known, *(value for name, value in fixed.headers.items() if not _HARMLESS_NAME.search(name))]
    secrets = Secrets()
    for url in filter(None, urls):
        named += parse_qsl(url.query.decode())
        secrets.add_from_url(str(url.copy_with(query=None)))
    values = [*known, *fixed.cookies.values(), *(value for name, value in named if _looks_secret(name, value))]
    for value in values:
        scheme, _, token = value.rpartition(" ")
        secrets.add(value if " " in scheme else "", token, unquote(token), json.dumps(token)[1:-1])
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                secrets.add(password if len(password) > 1 else user)  # A key is often sent as the user's name.
    return secrets


def _looks_secret(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return bool(_SECRET_NAME.search(name) or (_OPAQUE.fullmatch(value) and not _HARMLESS_NAME.search(name)))
