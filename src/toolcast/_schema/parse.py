"""Turn a call's arguments, as text or as a value, into JSON that is safe to validate."""

from __future__ import annotations

import json
import re
from typing import Any

from toolcast._errors import InvalidArguments
from toolcast._limits import limits
from toolcast._schema.errors import Problem, Problems, quote
from toolcast._schema.json_text import ExactFloat, needs_exact_floats, read_first, read_quickly
from toolcast._schema.values import NotJson, checked_copy, is_within_bounds

_FENCED = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL)
_UNFINISHED_WORD = re.compile(r"t|tr|tru|f|fa|fal|fals|n|nu|nul|[-.eE+]+|\\?u[0-9a-fA-F]{0,4}")
# A string, even one that is cut off, and a comma that follows no value are matched only to be stepped over.
_SLIP = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|[\[{]\s*+,|(?P<comma>,(?=\s*+[\]}]))|(?P<boolean>\b(?ai:true|false)\b)', re.DOTALL
)


def read_arguments(arguments: Any) -> Any:
    """Text is parsed, and a value is copied. Raises `InvalidArguments`."""
    return read_noting_floats(arguments)[0]


def read_noting_floats(arguments: Any) -> tuple[Any, bool]:
    """The same, and whether the value may hold a float. Most do not, and need no further search for one."""
    if not isinstance(arguments, str):
        return {} if arguments is None else checked(arguments), True
    if len(arguments) > limits.argument_bytes:
        raise InvalidArguments(f"larger than {limits.argument_bytes:,} bytes (see toolcast.limits.argument_bytes)")
    try:
        encoded = arguments.encode()
        value = read_quickly(encoded)
    except ValueError:
        return checked(_parse_leniently(arguments)), True
    if len(encoded) > limits.argument_bytes:
        return checked(_parse_leniently(arguments)), True
    if is_within_bounds((value,), limits.nesting, floats=False):
        return value, False
    if needs_exact_floats(encoded):
        value = _parse_leniently(arguments)
    # What is out of bounds is copied only for the error, which names the place.
    return value if is_within_bounds((value,), limits.nesting, floats=True) else checked(value), True


def has_whole_float(value: Any, or_exact: bool = False) -> bool:
    """Whether the value holds a float such as 3.0 or, with `or_exact`, any `ExactFloat`."""
    for member in value.values() if type(value) is dict else value if type(value) is list else (value,):
        kind = type(member)
        if kind is str:
            continue
        if kind is float or kind is ExactFloat:
            if member.is_integer() or (or_exact and kind is ExactFloat):
                return True
        elif (kind is dict or kind is list) and has_whole_float(member, or_exact):
            return True
    return False


def checked(value: Any) -> Any:
    """A copy of the value, within the limits and free of NaN, infinity and broken Unicode."""
    try:
        return checked_copy(
            value, max_depth=limits.nesting, max_bytes=limits.argument_bytes, size_limit="argument_bytes"
        )
    except NotJson as error:
        raise Problems([Problem(error.path[:12], error.cause)]) from None


def parse_exactly(text: str) -> Any:
    """The one JSON value that the whole text spells. Raises `InvalidArguments`."""
    text = text.strip()
    value, end = _first_value(text)
    if end < len(text):
        raise InvalidArguments(f"not valid JSON: unexpected text at character {end}: {quote(text[end:], 40)}")
    return checked(value)


def _parse_leniently(text: str) -> Any:
    """Parse text that may be empty, in a code fence, or after a `{}` placeholder. Raises `InvalidArguments`."""
    text = text.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    if not text:
        return {}
    value, end = _first_value(text)
    if end < len(text) and value == {}:  # Some servers stream a placeholder ahead of the real arguments.
        text = text[end:].lstrip()
        value, end = _first_value(text)
    rest = text[end:].lstrip()
    if rest.startswith("{"):
        raise InvalidArguments("several JSON objects came in one call; send each in a call of its own")
    if rest:
        raise InvalidArguments(f"not valid JSON: unexpected text at character {end}: {quote(rest, 40)}")
    return value


def _first_value(text: str) -> tuple[Any, int]:
    """The value that the text starts with and the index of its end, or an error that a model can act on."""
    try:
        return _read_past_slips(text)
    except json.JSONDecodeError as error:
        rest = text[error.pos :]
        if not rest or error.msg.startswith("Unterminated") or _UNFINISHED_WORD.fullmatch(rest):
            raise InvalidArguments(
                "the JSON text is cut off (truncated) before its end; send it again, whole"
            ) from None
        remedy = "; write each backslash in a string as \\\\" if "escape" in error.msg else ""
        near = quote(text[max(error.pos - 20, 0) : error.pos + 20])
        raise InvalidArguments(f"not valid JSON: {error.msg} at character {error.pos}, near {near}{remedy}") from None
    except RecursionError:
        raise InvalidArguments(f"nested more than {limits.nesting} levels deep (see toolcast.limits.nesting)") from None
    except ValueError:
        raise InvalidArguments("a number has too many digits to be read") from None


def _read_past_slips(text: str) -> tuple[Any, int]:
    """`read_first`, which also takes a trailing comma and `True` inside an object or array."""
    try:
        return read_first(text)
    except json.JSONDecodeError:
        if not text.startswith(("{", "[")):
            raise
    # The text keeps its length, so that an error's position holds.
    return read_first(_SLIP.sub(lambda at: " " if at["comma"] else at[0].lower() if at["boolean"] else at[0], text))
