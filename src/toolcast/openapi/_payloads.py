"""A request's body as bytes. A file comes from the argument itself, never from the disk."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote

import httpx2

from toolcast._errors import ToolError
from toolcast._schema.values import compact
from toolcast.openapi._styles import Style, as_text, escaped

Kind = Literal["json", "form", "multipart", "text", "file"]

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[\w-]+=[^;,]*)*);base64,", re.ASCII)


@dataclass(frozen=True)
class Payload:
    kind: Kind = "json"
    media_type: str = "application/json"
    styles: Mapping[str, Style] = field(default_factory=dict)
    part_types: Mapping[str, str] = field(default_factory=dict)
    files: frozenset[str] = frozenset()

    def encode(self, value: Any) -> tuple[str, bytes]:
        """The content type and the content."""
        if self.kind == "json":
            return self.media_type, compact(value).encode()
        if self.kind == "file":
            _, content, media_type = _file("body", as_text(value), None)
            return media_type if "*" in self.media_type else self.media_type, content
        if self.kind == "text" or not isinstance(value, dict):
            return self.media_type, as_text(value).encode()
        if self.kind == "form":
            pairs = (pair for name in value for pair in self._style(name, value).pairs(name, value[name], escaped))
            return self.media_type, "&".join(f"{escaped(name)}={text}" for name, text in pairs).encode()
        if not (parts := list(self._parts(value))):
            return f"{self.media_type}; boundary=empty", b"--empty--\r\n"
        request = httpx2.Request("POST", "/", files=parts)
        return request.headers["content-type"].replace("multipart/form-data", self.media_type), request.read()

    def _style(self, name: str, form: dict[str, Any]) -> Style:
        return self.styles.get(name) or Style("json" if isinstance(form[name], dict) else "form")

    def _parts(self, form: dict[str, Any]) -> Iterator[tuple[str, tuple[str | None, bytes, str | None]]]:
        for name, value in form.items():
            media_type = self.part_types.get(name)
            if name in self.styles and name not in self.files:
                for key, text in self.styles[name].pairs(name, value, str):
                    yield key, (None, text.encode(), media_type)
                continue
            for item in value if isinstance(value, list) else [value]:
                if name in self.files and isinstance(item, str):
                    yield name, _file(name, item, media_type)
                elif item is not None:
                    implied = "application/json" if isinstance(item, dict | list) else None
                    yield name, (None, as_text(item).encode(), media_type or implied)


def _file(argument: str, given: str, media_type: str | None) -> tuple[str, bytes, str]:
    """The name, content and type of a file that is given as its text or as a data: URL."""
    content, name = given.encode(), None
    if header := _DATA_URL.match(given):
        try:
            content = base64.b64decode("".join(given[header.end() :].split()), validate=True)
        except ValueError:
            raise ToolError(f"{argument} is a data: URL whose content is not base64. Nothing was sent.") from None
        media_type, name = header[1] or media_type or "application/octet-stream", re.search(";name=([^;]+)", header[2])
    media_type = media_type or "text/plain"
    filename = unquote(name[1]) if name else argument + (mimetypes.guess_extension(media_type) or "")
    return re.split(r"[/\\]", filename)[-1].strip(".") or "file", content, media_type
