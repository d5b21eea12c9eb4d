"""Spell a value in a URL, header, cookie or form, so that it stays one value there."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from toolcast._errors import ToolError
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
    items: Style | None = None
    """Of the lists inside a list, which only Swagger can spell."""

    @classmethod
    def unstated(cls, value: Any) -> Style:
        """For a query that no document describes."""
        return cls("deepObject" if isinstance(value, dict) else "form")

    def pairs(self, name: str, value: Any, escape: Escape, beside: Container[str] = ()) -> Iterator[tuple[str, str]]:
        """For a query, cookie or form. The values come escaped, and the names do not.

        The keys of an exploded object become names, so they must not be those of the parameters `beside` it.
        """
        for key, text in self._pairs(name, value, escape):
            if key != name and key in beside:
                raise ToolError(f"{name} must not hold {key}, which is a parameter of its own. Nothing was sent.")
            yield key, text

    def _pairs(self, name: str, value: Any, escape: Escape) -> Iterator[tuple[str, str]]:
        if value is None:
            return
        if self.name == "json":
            yield name, escape(compact(value))
        elif self.name == "deepObject" and isinstance(value, dict | list):
            for key, member in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._pairs(f"{name}[{key}]", member, escape)
        elif self.explode and isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else ((name, member) for member in value)
            for key, member in members:
                for item in member if isinstance(member, list) and isinstance(value, dict) else [member]:
                    if item is not None:
                        yield key, self._member(item, escape)
        else:
            yield name, self._joined(value, escape)

    def text(self, name: str, value: Any, escape: Escape) -> str:
        """For a path or header."""
        if self.name == "json":
            return escape(compact(value))
        if self.explode and value and isinstance(value, dict):
            members = [f"{escape(key)}={self._member(member, escape)}" for key, member in value.items()]
        else:
            is_spread = self.explode and value and isinstance(value, list)
            members = [self._member(each, escape) for each in value] if is_spread else [self._joined(value, escape)]
            if self.name == "matrix":
                members = [f"{escape(name)}={member}" if member else escape(name) for member in members]
        opening = {"label": ".", "matrix": ";"}.get(self.name, "")
        return opening + (opening or ",").join(members)

    def _joined(self, value: Any, escape: Escape) -> str:
        if isinstance(value, dict):
            value = [part for pair in value.items() for part in pair]
        delimiter = escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","
        return delimiter.join(self._member(each, escape) for each in (value if isinstance(value, list) else [value]))

    def _member(self, value: Any, escape: Escape) -> str:
        return self.items._joined(value, escape) if self.items and isinstance(value, list) else escape(as_text(value))
