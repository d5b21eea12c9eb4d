"""Regular expressions as JSON Schema means them, by the validator's own engine."""

import re
from collections.abc import Callable
from functools import lru_cache

_ESCAPE = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\[pPux]\{[^}]*\}|\\."
_OUTSIDE = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\{{\d+(?:,\d*)?\}}|.", re.DOTALL)
_INSIDE = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_SHORTHAND_CLASS = re.compile(r"\\[dDsSwWpP]")
_LOOSE = {r"\A": "^", r"\Z": "$", r"\z": "$", "[^]": r"[\s\S]", "[]": r"[^\s\S]", "{": r"\{", "}": r"\}", "]": r"\]"}


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Tells whether a text matches. Raises `ValueError` for a pattern that is not one."""
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator({"pattern": pattern}, offline=True).is_valid


def is_pattern(pattern: object) -> bool:
    try:
        matcher(pattern)
    except (TypeError, ValueError):
        return False
    return True


def tightened(pattern: str) -> str:
    """The same pattern without the liberties that JavaScript, Python and Java allow and the engine does not."""
    return "".join(
        _LOOSE.get(token) or (_character_class(token) if token[0] == "[" and token != "[" else _character(token))
        for token in _OUTSIDE.findall(pattern)
    )


def _character_class(written: str) -> str:
    tokens = _INSIDE.findall(written[1:-1])
    for index, token in enumerate(tokens):
        # A class such as \w cannot be one end of a range, so a hyphen beside it means itself.
        if token == "-" and any(map(_SHORTHAND_CLASS.match, tokens[max(index - 1, 0) : index + 2])):
            tokens[index] = r"\-"
    return f"[{''.join(map(_character, tokens))}]"


def _character(token: str) -> str:
    if len(token) == 12 and token.count(r"\u") == 2:  # A surrogate pair.
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    needlessly_escaped = len(token) == 2 and (not token[1].isascii() or token[1] in "_ !\"#%',:;<=>@`")
    return token[1] if needlessly_escaped else token
