"""A picture in a message or a tool's result."""

from __future__ import annotations

import base64
import os
from pathlib import Path
from typing import Self

from toolcast._errors import DefinitionError
from toolcast._limits import limits


class Image:
    """The bytes of an image and their media type. It reaches a model as an image, never as text."""

    # Not a dataclass, which the result serialiser would take apart.
    __slots__ = ("data", "media_type")

    def __init__(self, data: bytes, media_type: str = "image/png") -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise DefinitionError(f"Image takes bytes, not a {type(data).__name__}; for a path, use Image.from_file")
        self.data = bytes(data)
        self.media_type = media_type

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        import mimetypes

        media_type = {".webp": "image/webp"}.get(Path(path).suffix.lower()) or mimetypes.guess_type(path)[0] or ""
        if not media_type.startswith("image/"):
            raise DefinitionError(f"{path} is not named like an image; use Image(data, media_type)")
        if os.path.getsize(path) > limits.file_bytes:
            raise DefinitionError(f"{path} is larger than {limits.file_bytes:,} bytes (see toolcast.limits.file_bytes)")
        return cls(Path(path).read_bytes(), media_type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Image) and (self.data, self.media_type) == (other.data, other.media_type)

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return f"Image(<{len(self.data):,} bytes>, {self.media_type!r})"


def to_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def to_data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{to_base64(image)}"


def from_data_url(url: str) -> Image:
    """Raises `ValueError` for anything but a base64 `data:` URL."""
    header, _, payload = url.partition(",")
    if not header.startswith("data:") or not header.endswith(";base64"):
        raise ValueError("an image must be a base64 data: URL, since toolcast fetches nothing; or pass an Image")
    return Image(base64.b64decode(payload), header.removeprefix("data:").split(";")[0])


Content = str | tuple[str | Image, ...]
"""Text alone, or text and images in order."""


def parts_of(content: Content) -> tuple[str | Image, ...]:
    return content if isinstance(content, tuple) else (content,) if content else ()


def text_of(content: Content) -> str:
    return content if isinstance(content, str) else "\n".join(part for part in content if isinstance(part, str))


def images_of(content: Content) -> tuple[Image, ...]:
    return () if isinstance(content, str) else tuple(part for part in content if isinstance(part, Image))
