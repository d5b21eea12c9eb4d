"""JSON values as Python holds them: their kinds, equality, and copies that are checked against the limits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from json.encoder import encode_basestring
from typing import Any

from toolcast._errors import DefinitionError
from toolcast._schema.errors import Path, quote
from toolcast._schema.json_text import ExactFloat, RepeatedKey, dumps, read_float

_KINDS: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    ExactFloat: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}
_CONTAINERS = (dict, list, tuple, Mapping)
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
    """The value as JSON text without spaces."""
    if type(value) is int or type(value) is bool:  # Most defaults and bounds are, and an encoder is slow to start.
        return str(value).lower()
    if type(value) is str:
        return encode_basestring(value)
    return dumps(value, default=repr)


def clone(value: Any) -> Any:
    """A deep copy of what is already known to be JSON."""
    if type(value) is dict:
        members = value.copy()
        for key, member in value.items():
            if type(member) is not str:
                members[key] = clone(member)
        return members
    if type(value) is list:
        items = []
        for item in value:
            items.append(item if type(item) is str else clone(item))
        return items
    return value


def is_within_bounds(parsed: Iterable[Any], depth: int, floats: bool) -> bool:
    """Whether values fresh from a strict parser are within the limits, and hold no float unless `floats` is set."""
    for value in parsed:
        kind = type(value)
        if kind is str:
            continue
        if kind is dict or kind is list:
            if depth < 1 or not is_within_bounds(value.values() if kind is dict else value, depth - 1, floats):
                return False
        elif kind is int:
            if value.bit_length() > _LONGEST_INTEGER_BITS:
                return False
        elif isinstance(value, float) and not (floats and math.isfinite(value)):
            return False
    return True


class NotJson(ValueError):
    """A value is not JSON, or is over a limit, at `path`."""

    def __init__(self, cause: str, path: Path = ()) -> None:
        super().__init__(cause)
        self.cause = cause
        self.path = path


def checked_copy(value: Any, *, max_depth: int, max_bytes: int, size_limit: str) -> Any:
    """A private copy made of plain JSON types that is safe to hand to the validator, or `NotJson`.

    A container that appears many times is copied once and counted each time, so a small value that
    would expand enormously is refused at once.
    """
    return _Copier(max_depth, max_bytes, size_limit).copy(value, 0)


class _Copier:
    def __init__(self, max_depth: int, max_bytes: int, size_limit: str) -> None:
        self.max_depth, self.max_bytes, self.size_limit = max_depth, max_bytes, size_limit
        self.size = 0
        self.copied: dict[tuple[int, int], tuple[Any, int, Any]] = {}

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is not dict and kind is not list and (kind in _KINDS or not isinstance(value, _CONTAINERS)):
            plain = _scalar(value)
            self.size += _utf8_length(plain) + 3 if type(plain) is str else 2
            return plain
        if depth >= self.max_depth:
            raise NotJson(f"nested more than {self.max_depth} levels deep (see toolcast.limits.nesting)")
        if kind is RepeatedKey:
            raise NotJson(f"the key {quote(value.key)} appears twice with different values; send it once")
        before, place = self.size, (id(value), depth)
        if place in self.copied:
            result, size, _ = self.copied[place]
            self.size += size
        else:
            is_map = kind is dict or (kind is not list and isinstance(value, Mapping))
            result = self.members(value, depth + 1) if is_map else self.items(value, depth + 1)
            self.copied[place] = (result, self.size - before, value)
        if self.size > self.max_bytes:
            raise NotJson(f"larger than {self.max_bytes:,} bytes (see toolcast.limits.{self.size_limit})")
        return result

    def members(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        """Most keys and members are ASCII text, which needs only counting."""
        result = {}
        size = 2
        key: Any = None
        try:
            for key, member in value.items():
                if type(key) is str and key.isascii():
                    size += len(key) + 3
                else:
                    key = self.name(key)
                if type(member) is str and member.isascii():
                    size += len(member) + 3
                    result[key] = member
                else:
                    result[key] = self.copy(member, depth)
        except NotJson as error:
            error.path = (key if isinstance(key, str | int) else repr(key), *error.path)
            raise
        self.size += size
        return result

    def items(self, value: Iterable[Any], depth: int) -> list[Any]:
        result = []
        size = 2
        try:
            for item in value:
                if type(item) is str and item.isascii():
                    size += len(item) + 3
                    result.append(item)
                else:
                    result.append(self.copy(item, depth))
        except NotJson as error:
            error.path = (len(result), *error.path)
            raise
        self.size += size
        return result

    def name(self, key: Any) -> str:
        name = self.copy(key, 0)
        if type(name) is not str:
            raise NotJson(f"the key {key!r} is not a string")
        return name


def _utf8_length(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise NotJson("the text holds half of a Unicode surrogate pair") from None


def _scalar(value: Any) -> Any:
    if value is None or type(value) is bool or (type(value) is int and value.bit_length() <= _LONGEST_INTEGER_BITS):
        return value
    if isinstance(value, Enum):
        return _scalar(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Decimal) and value.is_finite():
        digits = str(value)
        value = int(value) if digits.lstrip("-").isdigit() else read_float(digits)
    if isinstance(value, int):
        if value.bit_length() > _LONGEST_INTEGER_BITS:
            raise NotJson(f"the integer is longer than {_LONGEST_INTEGER_BITS} bits")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise NotJson(f"{float(value)} is not a JSON number")
        return value if type(value) is ExactFloat else float(value)
    raise NotJson(f"a {type(value).__name__} is not a JSON value")


VALUE_COST = 32
OBJECT_COST = 128
_FACTOR = 100
_ALWAYS_ALLOWED = 2_000_000
"""About 6,000 small schemas."""
HARMLESS_BYTES = _ALWAYS_ALLOWED // (OBJECT_COST // len("{}"))
"""A value of this size passes `check_sharing` whatever it shares, since nothing costs more per byte than `{}`."""


def check_expansion(written: int, repeated: int, subject: str) -> None:
    """Raise `DefinitionError` if the cost of what is `repeated` is out of proportion to what is `written`."""
    if repeated > _ALWAYS_ALLOWED + _FACTOR * written:
        raise DefinitionError(
            f"{subject} expand to more than {_FACTOR} times what is written; share schemas with $ref instead"
        )


def check_sharing(value: Any, subject: str) -> None:
    """The same for a Python value, in which one dict or list may stand in many places, as after `yaml.safe_load`."""
    costs: dict[int, tuple[int, Any]] = {}
    repeated = 0

    def cost_of(node: Any) -> int:
        nonlocal repeated
        if type(node) is str:
            return VALUE_COST + len(node)
        if not isinstance(node, _CONTAINERS):
            return VALUE_COST
        if id(node) in costs:
            repeated += costs[id(node)][0]
        else:
            own = OBJECT_COST + VALUE_COST * len(node) if isinstance(node, Mapping) else VALUE_COST
            members = node.values() if isinstance(node, Mapping) else node
            costs[id(node)] = (own + sum(map(cost_of, members)), node)  # The node is kept, so its id stays its own.
        return costs[id(node)][0]

    try:
        whole = cost_of(value)
    except RecursionError:
        return  # It is too deep or holds itself, and is refused for that when it is read.
    check_expansion(whole - repeated, repeated, subject)
