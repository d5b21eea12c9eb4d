"""Spell a value in a URL, header, cookie or form, so that it stays one value there."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from toolcast._schema.values import compact

Escape = Callable[[str], str]

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
NOT_IN_HEADERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def escaped(text: str) -> str:
    return quote(text, safe="")


def escaped_for_cookie(text: str) -> str:
    """Many servers do not decode a cookie, so only what would end one is escaped."""
    return quote(text, safe="!#$%&'()*+/:<=>?@[]^`{|}")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else compact(value)


@dataclass(frozen=True)
class Style:
    """OpenAPI's `style` and `explode`. `json` stands for a value that is sent as JSON text."""

    name: str = "form"
    explode: bool = True

    def pairs(self, name: str, value: Any, escape: Escape) -> Iterator[tuple[str, str]]:
        """For a query, cookie or form. The values come escaped, and the names do not."""
        if value is None:
            return
        if self.name == "json":
            yield name, escape(compact(value))
        elif self.name == "deepObject" and isinstance(value, dict | list):
            for key, member in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self.pairs(f"{name}[{key}]", member, escape)
        elif self.explode and isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else ((name, member) for member in value)
            for key, member in members:
                for item in member if isinstance(member, list) and isinstance(value, dict) else [member]:
                    if item is not None:
                        yield key, escape(as_text(item))
        else:
            yield name, self._delimiter(escape).join(_parts(value, escape))

    def text(self, name: str, value: Any, escape: Escape) -> str:
        """For a path or header."""
        if self.name == "json":
            return escape(compact(value))
        opening = {"label": ".", "matrix": ";"}.get(self.name, "")
        label = f"{escape(name)}=" if self.name == "matrix" else ""
        if not self.explode:
            return opening + label + self._delimiter(escape).join(_parts(value, escape))
        if isinstance(value, dict):
            members = [f"{escape(key)}={escape(as_text(member))}" for key, member in value.items()]
        else:
            members = [label + part for part in _parts(value, escape)]
        return opening + (opening or ",").join(members)

    def _delimiter(self, escape: Escape) -> str:
        return escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","


def _parts(value: Any, escape: Escape) -> list[str]:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    return [escape(as_text(part)) for part in (value if isinstance(value, list) else [value])]
