"""What a declaration costs."""

from __future__ import annotations

from typing import Any, NamedTuple

from toolcast._schema.values import compact

# Providers keep their tokenizers and prompt formats to themselves. benchmarks/check.py measures this on an open one.
_BYTES_PER_TOKEN = 4.4


class Size(NamedTuple):
    bytes: int
    tokens: int


def size_of(declaration: dict[str, Any]) -> Size:
    length = len(compact(declaration).encode(errors="replace"))
    return Size(length, round(length / _BYTES_PER_TOKEN))
