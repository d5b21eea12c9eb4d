"""JSON values as Python holds them."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from toolcast._schema.problems import Path

_KINDS: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}
# Python refuses to print an integer of 4,300 digits, and no tool needs one near that.
_LONGEST_INTEGER_BITS = 4096


def kind_of(value: Any) -> str:
    """The JSON type of a value, with integers among the numbers."""
    return _KINDS.get(type(value), "")


def identity(value: Any) -> Any:
    """Something hashable that is equal just for equal JSON values: 1 is 1.0, and neither is true."""
    if isinstance(value, dict):
        return frozenset((key, identity(member)) for key, member in value.items())
    if isinstance(value, list):
        return ("array", *map(identity, value))
    return (value,) if isinstance(value, bool) else value


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=repr)


def clone(value: Any) -> Any:
    """A deep copy of what is already known to be JSON."""
    if type(value) is dict:
        return {key: member if type(member) is str else clone(member) for key, member in value.items()}
    return [clone(member) for member in value] if type(value) is list else value


def is_within_bounds(parsed: Iterable[Any], depth: int) -> bool:
    """Whether values fresh from a strict parser have no more depth, and no larger numbers, than are allowed."""
    for value in parsed:
        kind = type(value)
        if kind is str:
            continue
        if kind is dict or kind is list:
            if depth < 1 or not is_within_bounds(value.values() if kind is dict else value, depth - 1):
                return False
        elif (kind is int and value.bit_length() > _LONGEST_INTEGER_BITS) or (kind is float and math.isinf(value)):
            return False
    return True


class NotJson(ValueError):
    def __init__(self, cause: str, path: Path = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path


def checked_copy(value: Any, *, max_depth: int, max_bytes: int, size_limit: str) -> Any:
    """A private copy made of plain JSON types that is safe to hand to the validator, or `NotJson`.

    A container that appears many times is copied once and counted each time, so a small value that
    would expand enormously is refused at once.
    """
    size = 0
    copied: dict[tuple[int, int], tuple[Any, int, Any]] = {}

    def copy(value: Any, depth: int) -> Any:
        nonlocal size
        if type(value) is str:
            size += (len(value) if value.isascii() else _utf8_length(value)) + 3
            return value
        if type(value) is not dict and not isinstance(value, list | tuple | Mapping):
            plain = _scalar(value)
            size += 2
            return copy(plain, depth) if isinstance(plain, str) else plain
        if depth >= max_depth:
            raise NotJson(f"nested more than {max_depth} levels deep (see toolcast.limits.nesting)")
        before = size
        if earlier := copied.get((id(value), depth)):
            size += earlier[1]
            result = earlier[0]
        else:
            result = members(value, depth + 1)
            copied[id(value), depth] = (result, size - before + 2, value)
        size += 2
        if size > max_bytes:
            raise NotJson(f"larger than {max_bytes:,} bytes (see toolcast.limits.{size_limit})")
        return result

    def members(value: Any, depth: int) -> Any:
        nonlocal size
        key: Any = None
        try:
            if isinstance(value, list | tuple):
                items = []
                for key, member in enumerate(value):  # noqa: B007 (the handler below reads it)
                    items.append(copy(member, depth))
                return items
            pairs = {}
            for key, member in value.items():
                name = copy(key, depth)
                if type(name) is not str:
                    raise NotJson(f"the key {key!r} is not a string")
                pairs[name] = copy(member, depth)
            return pairs
        except NotJson as error:
            error.path = (key if isinstance(key, str | int) else repr(key), *error.path)
            raise

    return copy(value, 0)


def _utf8_length(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise NotJson("the text holds half of a Unicode surrogate pair") from None


def _scalar(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Enum):
        return _scalar(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        if value.bit_length() > _LONGEST_INTEGER_BITS:
            raise NotJson(f"the integer is longer than {_LONGEST_INTEGER_BITS} bits")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise NotJson(f"{value} is not a JSON number")
        return float(value)
    raise NotJson(f"a {type(value).__name__} is not a JSON value")
