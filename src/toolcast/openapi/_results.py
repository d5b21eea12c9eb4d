"""An answer as a tool's result, with every secret struck out."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import jiter

from toolcast._errors import ToolError
from toolcast._gateway.access.secrets import Secrets
from toolcast._messages.image import Image
from toolcast._messages.result import ToolResult
from toolcast._schema.values import compact
from toolcast.openapi._payloads import essence_of
from toolcast.openapi._sending import Answer

_IMAGES = ("image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp")
_TELLING_HEADERS = ("location", "retry-after", "allow")
_HEADERS_OF_HEAD = (*_TELLING_HEADERS, "content-type", "content-length", "last-modified", "etag")


def result_of(answer: Answer, secrets: Secrets) -> Any:
    """Raises `ToolError` for a failure status."""
    response, content = answer
    media_type = essence_of(response.headers.get("content-type", ""))
    if response.is_success and content and media_type in _IMAGES:
        return Image(content, media_type)
    text = _text(answer, media_type)
    if text is None:
        value, told = content, secrets.struck_from(f"{len(content):,} bytes of {media_type or 'binary data'}")
    else:
        value, told = _read(text, secrets, as_json=media_type != "text/plain" or text.lstrip()[:1] in ("{", "["))
    if not response.is_success:
        raise ToolError(f"{_status(answer, secrets)}\n{told}".rstrip())
    if text:
        return value
    result = ToolResult("", "", f"{_status(answer, secrets)}\n{told}".rstrip())
    result.value = content or None
    return result


def _status(answer: Answer, secrets: Secrets) -> str:
    response = answer.response
    names = _HEADERS_OF_HEAD if response.request.method == "HEAD" else _TELLING_HEADERS
    lines = [f"{name}: {response.headers[name]}" for name in names if name in response.headers]
    return secrets.struck_from("\n".join([f"HTTP {response.status_code} {response.reason_phrase}".strip(), *lines]))


def _text(answer: Answer, media_type: str) -> str | None:
    """None for what is not text."""
    charset = answer.response.charset_encoding
    is_text = media_type.startswith("text/") or media_type.endswith(("json", "xml"))
    for encoding in (charset or "utf-8", "utf-8"):
        with suppress(LookupError, ValueError):
            text = answer.content.decode(encoding, "replace" if is_text else "strict")
            return None if "\0" in text else text.removeprefix("\ufeff")
    return None


def _read(text: str, secrets: Secrets, *, as_json: bool) -> tuple[Any, str]:
    """The value and its text. JSON is first written anew, since an escape could disguise a secret."""
    if as_json:
        with suppress(ValueError):
            value = jiter.from_json(text.encode(), allow_inf_nan=False)
            text = compact(value)
            struck = secrets.struck_from(text)
            return value if struck == text else jiter.from_json(struck.encode()), struck
    struck = secrets.struck_from(text)
    return struck, struck
