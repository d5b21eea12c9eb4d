"""What came of a call, and how a Python value becomes something that a model can read."""

from __future__ import annotations

import re
from collections import Counter, UserString, defaultdict, deque
from collections.abc import Mapping, Sequence, Set, ValuesView
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, ClassVar, Literal

from toolcast._limits import limits
from toolcast._messages.events import BaseEvent
from toolcast._messages.media import Content, Document, Image, Media, documents_of, images_of, text_of, to_dict
from toolcast._public import public
from toolcast._schema.json_text import ExactFloat

_FRACTION = re.compile(rb"\.\d|\de[-+\d]|Infinity")
_STRING_OR_FLOAT = re.compile(r'"(-?Infinity)"|"[^"\\]*+(?:\\.[^"\\]*+)*+"|(-?\d++[.e][-+e\d]++)')


@public()
@dataclass(slots=True, init=False)
class ToolResult(BaseEvent):
    """The answer to one call.

    `value` is what the handler returned, and `content` is all of it as text (or as text, images and documents).
    `text` is what the model gets: the text of `content`, cut to the limit.

    After a failure, `exception` is `InvalidArguments`, a `TimeoutError` or whatever the handler raised. It is None
    where nothing was raised, as for an unknown tool or a denied call.
    """

    role: ClassVar[Literal["tool"]] = "tool"
    type: ClassVar[Literal["result"]] = "result"
    call_id: str
    name: str
    value: Any = field(repr=False, compare=False)
    content: Content = field(repr=False)
    text: str
    is_error: bool
    exception: BaseException | None = field(compare=False)
    _cache_mark: str = field(repr=False, compare=False)
    """The lifetime of a `cache_control` that the caller wrote on it."""

    def __init__(
        self,
        call_id: str,
        name: str,
        value: Any,
        *,
        is_error: bool = False,
        exception: BaseException | None = None,
        max_chars: int | None = None,
    ) -> None:
        self.call_id = call_id
        self.name = name
        self.value = value
        self.content = render(value)
        self.text = cut_text(text_of(self.content), max_chars or limits.result_chars)
        self.is_error = is_error
        self.exception = exception
        self._cache_mark = ""

    @property
    def images(self) -> tuple[Image, ...]:
        return images_of(self.content)

    @property
    def documents(self) -> tuple[Document, ...]:
        return documents_of(self.content)

    def to_dict(self) -> dict[str, Any]:
        """What the model gets, as JSON values. It leaves out `value` and `exception`, which may hold more."""
        return {
            "type": self.type,
            "call_id": self.call_id,
            "name": self.name,
            "text": self.text,
            "is_error": bool(self.is_error),
            "images": list(map(to_dict, self.images)),
        } | ({"documents": list(map(to_dict, self.documents))} if self.documents else {})


def render(value: Any) -> Content:
    """Text, images and documents stay as they are, and the rest is JSON. Raises `ValueError` where that fails."""
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, Media):
        return (value,)
    if isinstance(value, list | tuple) and any(isinstance(part, Media) for part in value):
        rendered = [render(part) for part in value]
        return tuple(part for parts in rendered for part in (parts if isinstance(parts, tuple) else (parts,)))
    return _as_json(value)


def _as_json(value: Any) -> Content:
    import pydantic_core

    media: list[Media] = []
    counts: Counter[str] = Counter()

    def describe(unknown: Any) -> Any:
        if isinstance(unknown, Media):
            kind = "image" if isinstance(unknown, Image) else "document"
            media.append(unknown)
            counts[kind] += 1
            return f"[{kind} {counts[kind]}]"
        if hasattr(unknown, "tolist"):  # Arrays and their scalars.
            return unknown.tolist()
        if isinstance(unknown, Sequence | Set | ValuesView) and not isinstance(unknown, UserString):
            return list(unknown)
        return dict(unknown) if hasattr(unknown, "keys") and hasattr(unknown, "__getitem__") else str(unknown)

    try:
        encoded = pydantic_core.to_json(value, fallback=describe, inf_nan_mode="strings")
    except pydantic_core.PydanticSerializationError:
        media.clear()
        counts.clear()
        encoded = pydantic_core.to_json(value, fallback=describe, inf_nan_mode="strings", bytes_mode="base64")
    if _FRACTION.search(encoded):
        encoded = _with_written_digits(encoded, value)
    # A date, a path or an enum member reads better without the quotes.
    text: str = pydantic_core.from_json(encoded) if encoded.startswith(b'"') else encoded.decode()
    return (text, *media) if media else text


def _with_written_digits(encoded: bytes, value: Any) -> bytes:
    """The serialiser rounds each `ExactFloat` and has no hook for it, so the digits are put back into its text."""
    floats: list[float] = []
    _find_floats(value, floats, set())
    if ExactFloat not in set(map(type, floats)):
        return encoded
    alike: defaultdict[float, deque[float]] = defaultdict(deque)  # Several may round to one float.
    for number in floats:
        alike[number].append(number)

    def restore(found: re.Match[str]) -> str:
        token = found[1] or found[2]
        candidates = alike.get(float(token)) if token else None
        number = candidates.popleft() if candidates else None
        return number.digits if isinstance(number, ExactFloat) else found[0]

    return _STRING_OR_FLOAT.sub(restore, encoded.decode()).encode()


def _find_floats(value: Any, found: list[float], above: set[int]) -> None:
    """In the order in which they are written."""
    if isinstance(value, float):
        found.append(value)
        return
    if isinstance(value, dict | Mapping):
        members: Any = value.values()
    elif isinstance(value, list | tuple | deque | Set | ValuesView):
        members = value
    elif is_dataclass(value):
        members = [getattr(value, member.name, None) for member in fields(value)]
    elif hasattr(value, "__pydantic_serializer__"):
        members = [*vars(value).values(), getattr(value, "model_extra", None)]
    else:
        return
    if id(value) not in above:  # A field that is left out of the JSON may point back to its parent.
        above.add(id(value))
        for member in members:
            if type(member) is not str and type(member) is not int and member is not None:
                _find_floats(member, found, above)
        above.remove(id(value))


def cut_text(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    note = "\n[cut: {:,} of {:,} characters are missing]"
    kept = max(limit - len(note.format(len(text), len(text))), 0)
    return (text[:kept] + note.format(len(text) - kept, len(text)))[:limit]
