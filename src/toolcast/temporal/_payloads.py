"""What a caller and a worker send each other.

It travels as bytes: their size is known before sending, and Temporal's own JSON would sort an object's keys.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from toolcast._errors import InvalidArguments, ToolcastError, ToolError
from toolcast._messages.result import ToolResult
from toolcast._messages.storing import read_result, write_result
from toolcast._tools.invoking import TimedOut

# Any other exception stays at the worker, since its message may hold a secret.
_EXCEPTIONS = {"timeout": TimedOut, "arguments": InvalidArguments, "tool": ToolError, "crash": BaseException}


@dataclass(frozen=True, kw_only=True)
class Request:
    name: str
    arguments: Any
    call_id: str
    run_id: str | None
    context: Any
    options: dict[str, Any]
    approved: bool
    middleware: list[str]
    """The names of those that the caller has run."""
    max_payload_bytes: int


def middleware_name(middleware: Callable[..., Any]) -> str:
    """Without its module, which differs between a script and the same file as a worker loads it."""
    if isinstance(middleware, partial):
        return middleware_name(middleware.func)
    name: str = getattr(middleware, "__qualname__", type(middleware).__qualname__)
    if name.endswith("<lambda>"):  # Or any lambda at the caller would switch off all those at the worker.
        return f"{Path(middleware.__code__.co_filename).name}:{middleware.__code__.co_firstlineno}"
    return name


def pack_request(request: Request) -> bytes:
    return _pack(vars(request))


def unpack_request(payload: bytes) -> Request:
    sent = json.loads(payload)
    return Request(**{field.name: sent[field.name] for field in fields(Request)})


def pack_result(result: ToolResult) -> bytes:
    stored = write_result(result)
    stored["exception"] = next((name for name, kind in _EXCEPTIONS.items() if isinstance(result.exception, kind)), None)
    return _pack(stored)


def unpack_result(payload: bytes) -> ToolResult:
    stored = json.loads(payload)
    result = read_result(stored)
    if name := stored["exception"]:
        kind = ToolcastError if name == "crash" else _EXCEPTIONS[name]
        result.exception = kind(result.text.removeprefix("Error: "))
    return result


def _pack(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")
