"""Decides which of Python's defaults a schema may show, and in what form."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from enum import Enum
from typing import Any

_JSON_TYPES: dict[type, tuple[str, ...]] = {
    type(None): ("null",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
    list: ("array",),
    dict: ("object",),
}


def show_default(schema: dict[str, Any], value: Any) -> None:
    """Set `default`, unless the value is secret, has no JSON form or does not fit the type, as in `x: int = None`."""
    try:
        encoded = _encode(value) if is_showable(value) else ...
    except (ValueError, TypeError, RecursionError):
        return
    if encoded is not ... and _admits(schema, encoded) and not is_secret(schema):
        schema["default"] = encoded


def is_secret(schema: Any) -> bool:
    """Whether the schema is that of `SecretStr` or the like, whose default may well be written as plain text."""
    if not isinstance(schema, dict):
        return False
    parts = [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]
    return bool(schema.get("writeOnly")) or any(map(is_secret, parts))


def is_showable(value: Any) -> bool:
    if value is None or isinstance(value, (str, bytes, int)):
        return True
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, Enum):
        return is_showable(value.value)
    if isinstance(value, Mapping):
        return all(map(is_showable, value.items()))
    if isinstance(value, Sequence | Set):
        return all(map(is_showable, value))
    if dataclasses.is_dataclass(value):
        return all(is_showable(getattr(value, field.name, None)) for field in dataclasses.fields(value))
    if hasattr(value, "__pydantic_fields_set__"):
        return is_showable(vars(value))
    # Serialising an iterator would use it up.
    return not (isinstance(value, Iterator) or hasattr(value, "get_secret_value"))


def _encode(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    from pydantic_core import to_jsonable_python

    encoded = to_jsonable_python(value, by_alias=True)
    # A set's order differs between processes, and prompt caches need the same text each time.
    return sorted(encoded, key=json.dumps) if isinstance(value, Set) else encoded


def _admits(schema: dict[str, Any], value: Any) -> bool:
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return any(_admits(branch, value) for branch in branches)
    if "enum" in schema:
        return value in schema["enum"]
    if "$ref" in schema:
        return value is not None
    return not isinstance(schema.get("type"), str) or schema["type"] in _JSON_TYPES[type(value)]
