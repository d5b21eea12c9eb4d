"""Facts about the objects in a generated schema that JSON Schema has no keyword for, or that need not be declared.

The schema writer leaves a mark on an object. Once a tool's schema is put together, `take_marks` turns the marks into
JSON pointers, so no model ever sees one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolcast._schema.keywords import step

CLOSED = "\0closed"
"""The object's class does not ask to allow or ignore unknown keys."""
DEFAULTED = "\0defaulted"
"""The object's class cannot tell an absent field from its default."""
HIDDEN_DEFAULT = "\0hidden default"
"""The property has a default that is not shown: a secret, a factory's, or one that has no JSON form."""

_UNWRITTEN = {CLOSED: "additionalProperties", HIDDEN_DEFAULT: "default"}


def may_have_marks(schema_text: str) -> bool:
    return "\\u0000" in schema_text


def take_marks(schema: dict[str, Any]) -> tuple[frozenset[str], frozenset[str]]:
    """Remove the marks, and give the pointers to the keywords that they stand for and to the defaulted objects."""
    nodes = list(_marked(schema, ""))
    unwritten = frozenset(
        pointer + step(key) for pointer, node in nodes for mark, key in _UNWRITTEN.items() if node.pop(mark, False)
    )
    return unwritten, frozenset(pointer for pointer, node in nodes if node.pop(DEFAULTED, False))


def _marked(node: Any, pointer: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if type(node) is dict and (CLOSED in node or DEFAULTED in node or HIDDEN_DEFAULT in node):
        yield pointer, node
    for key, child in node.items() if type(node) is dict else enumerate(node):
        if type(child) in (dict, list):
            yield from _marked(child, pointer + step(key))
