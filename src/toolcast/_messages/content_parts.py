"""Read the parts of a message's content that a caller wrote as a provider's dicts."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from toolcast._messages.media import Document, Image, Part

_FILES = ("image", "image_url", "input_image", "document", "document_url", "file", "input_file")


def read_cache_mark(holder: Any) -> str:
    """The lifetime of a dict's `cache_control`, or "" if it has none."""
    mark = holder.get("cache_control") if isinstance(holder, Mapping) else None
    return str(mark.get("ttl") or "5m") if isinstance(mark, Mapping) else ""


def read_cache_marks(message: Mapping[str, Any], content: Any) -> dict[int, str]:
    """By position among the message's parts and then its calls. A mark on the message itself is one on the last."""
    parts = content if isinstance(content, list | tuple) else [content] if content else []
    marks = [read_cache_mark(part) for part in (*parts, *(message.get("tool_calls") or ()))]
    if marks:
        marks[-1] = marks[-1] or read_cache_mark(message)
    return {at: ttl for at, ttl in enumerate(marks) if ttl}


def read_part(part: Any) -> Part:
    """Takes the forms of OpenAI's two APIs, Anthropic, Mistral and Gemini's Interactions. Raises `ValueError`."""
    if isinstance(part, Part):
        return part
    if hasattr(part, "model_dump"):
        part = part.model_dump(exclude_none=True)
    if not (isinstance(part, Mapping) and "type" in part):
        raise TypeError('each part of content needs a "type"; give other data as JSON text, or in a ToolResult')
    kind = part["type"]
    if kind in ("text", "input_text", "output_text"):
        if not isinstance(part["text"], str):
            raise ValueError(f"a part's text cannot be {part['text']!r:.40}")
        return part["text"]
    if kind not in _FILES:
        raise ValueError(f"a content part of type {kind!r} is not supported; use text, an Image or a Document")
    # The formats differ in whether they nest the same few facts, and in their names for them.
    nested = part.get("source", part.get(kind))
    facts = {**part, **nested} if isinstance(nested, Mapping) else part

    def first(*names: str) -> Any:
        return next((facts[name] for name in names if facts.get(name) and isinstance(facts[name], str)), None)

    url, data = first("url", "uri", "image_url", "file_url", "document_url"), first("data", "file_data")
    media_type, name = first("media_type", "mime_type"), first("filename", "title", "document_name")
    if data and facts["type"] == "text":
        return Document(data.encode(), "text/plain", name)
    if url or (data and data.startswith("data:")):
        url = url or data
        return Image.from_url(url, media_type) if "image" in kind else Document.from_url(url, media_type, name)
    if not data:
        raise ValueError(f"the {kind} part has neither data nor a URL; a file's id would work on one provider only")
    try:
        held = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise ValueError(f"the data of the {kind} part is not base64") from None
    return Image(held, media_type) if "image" in kind else Document(held, media_type, name)
