"""A request's body as bytes. A file comes from the argument itself, never from the disk."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any, Literal
from urllib.parse import unquote, unquote_to_bytes

import httpx2

from toolcast._errors import ToolError
from toolcast._schema.values import compact
from toolcast.openapi._styles import Escape, Style, as_text, escaped

Kind = Literal["json", "form", "multipart", "text", "file"]

_DATA_URL = re.compile(r"data:(?!,)([\w.+-]+/[\w.+-]+)?((?:;[\w-]+=[^;,]*)*)(;base64)?,", re.ASCII)


@dataclass(frozen=True)
class Payload:
    kind: Kind = "json"
    media_type: str = "application/json"
    styles: Mapping[str, Style] = field(default_factory=dict)
    part_types: Mapping[str, str] = field(default_factory=dict)
    files: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()
    """All that the form declares."""
    file_types: tuple[str, ...] = ()
    """Those that a body which is a file may have, perhaps with `*`."""

    def encode(self, value: Any) -> tuple[str, bytes]:
        """The content type and the content."""
        if self.kind == "json":
            return self.media_type, compact(value).encode()
        if self.kind == "file":
            _, content, media_type = _file("body", as_text(value), None)
            is_taken = "*" in self.media_type or any(fnmatch(media_type, each) for each in self.file_types)
            return media_type if is_taken else self.media_type, content
        if self.kind == "text" or not isinstance(value, dict):
            return re.sub("(?i)(?<=charset=)[^;]*", "utf-8", self.media_type), as_text(value).encode()
        if self.kind == "form":
            pairs = (pair for name, held in value.items() for pair in self._pairs(name, held, escaped))
            return self.media_type, "&".join(f"{escaped(name)}={text}" for name, text in pairs).encode()
        if not (parts := list(self._parts(value))):
            return f"{self.media_type}; boundary=empty", b"--empty--\r\n"
        request = httpx2.Request("POST", "/", files=parts)
        return request.headers["content-type"].replace("multipart/form-data", self.media_type), request.read()

    def _pairs(self, name: str, value: Any, escape: Escape) -> Iterator[tuple[str, str]]:
        style = self.styles.get(name) or Style("json" if isinstance(value, dict) else "form")
        return style.pairs(name, value, escape, self.fields)

    def _parts(self, form: dict[str, Any]) -> Iterator[tuple[str, tuple[str | None, bytes, str | None]]]:
        for name, value in form.items():
            media_type = self.part_types.get(name)
            if name in self.styles and name not in self.files:
                for key, text in self._pairs(name, value, str):
                    yield key, (None, text.encode(), media_type)
                continue
            for item in value if isinstance(value, list) else [value]:
                if name in self.files and isinstance(item, str):
                    yield name, _file(name, item, media_type)
                elif item is not None:
                    implied = "application/json" if isinstance(item, dict | list) else None
                    yield name, (None, as_text(item).encode(), media_type or implied)


def essence_of(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _file(argument: str, given: str, media_type: str | None) -> tuple[str, bytes, str]:
    """The name, content and type of a file that is given as its text or as a data: URL."""
    content, name = given.encode(), None
    if header := _DATA_URL.match(given):
        data = given[header.end() :]
        try:
            content = base64.b64decode("".join(data.split()), validate=True) if header[3] else unquote_to_bytes(data)
        except ValueError:
            raise ToolError(f"{argument} is a data: URL whose content is not base64. Nothing was sent.") from None
        media_type, name = header[1] or media_type or "application/octet-stream", re.search(";name=([^;]+)", header[2])
    media_type = media_type or "text/plain"
    filename = unquote(name[1]) if name else argument + (mimetypes.guess_extension(media_type) or "")
    return re.split(r"[/\\]", filename)[-1].strip(".") or "file", content, media_type
