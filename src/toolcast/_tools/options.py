"""The options of a tool: their types, defaults and checks."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, Protocol, TypedDict

from toolcast._errors import DefinitionError
from toolcast._messages.message import ToolCall
from toolcast._messages.result import ToolResult
from toolcast._public import public
from toolcast._schema.errors import suggest
from toolcast._tools.context import ToolContext

_MustWait = bool | Awaitable[bool]
# The first form is a case of the second, but mypy needs it to accept a lambda.
ApprovalPredicate = Callable[[Any], _MustWait] | Callable[Concatenate[Any, ...], _MustWait]
"""Takes the validated arguments, and a `ToolContext` if it asks for one. True makes the call wait for a decision."""


@public()
class Proceed(Protocol):
    """Passes a call on to the next middleware, and at last to the handler."""

    def __call__(self, call: ToolCall, /) -> Awaitable[ToolResult]: ...


@public()
class Middleware(Protocol):
    """A function around each call. It returns what `proceed(call)` gives, or any other value as the call's result."""

    def __call__(self, call: ToolCall, context: ToolContext[Any], proceed: Proceed, /) -> object: ...


@public()
class ToolOptions(TypedDict, total=False):
    """The keyword options of `tool`, `create_tool`, `Tool` and `with_options`."""

    timeout: float | None
    retries: int
    retry_delay: float
    needs_approval: bool | ApprovalPredicate
    expose_errors: bool
    max_result_chars: int | None
    output_schema: Mapping[str, Any] | None
    annotations: Mapping[str, Any]
    middleware: Sequence[Middleware]


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """A tool's options, checked and with the defaults filled in."""

    timeout: float | None = None
    retries: int = 0
    retry_delay: float = 0.5
    needs_approval: bool | ApprovalPredicate = False
    approval_is_default: bool = False
    """`needs_approval` comes from what the tool's source says of it, and nobody has set it."""
    expose_errors: bool = False
    max_result_chars: int | None = None
    output_schema: Mapping[str, Any] | None = None
    annotations: Mapping[str, Any] = field(default_factory=dict)
    middleware: Sequence[Middleware] = ()
    _cache_mark: str = ""
    """The lifetime of a `cache_control` on the dict that the tool was read from."""

    def changed(self, tool_name: str, changes: Mapping[str, Any]) -> Options:
        for name, value in changes.items():
            if name == "_cache_mark":
                continue
            if name not in _RULES:
                known = suggest(name, _RULES)
                raise DefinitionError(f"tool {tool_name!r} has no option {name!r}. {known}")
            wanted, holds = _RULES[name]
            if not holds(value):
                raise DefinitionError(f"tool {tool_name!r}: {name} must be {wanted}, not {value!r:.80}")
        if "middleware" in changes:  # It adds up, so that a later layer cannot drop an earlier one's policy.
            changes = {**changes, "middleware": (*changes["middleware"], *self.middleware)}
        if "needs_approval" in changes:
            changes = {**changes, "approval_is_default": False}
        return replace(self, **changes) if changes else self


def _are_middleware(given: Any) -> bool:
    try:
        return isinstance(given, list | tuple) and all(inspect.signature(each).bind(1, 2, 3) for each in given)
    except (TypeError, ValueError):
        return False


_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "timeout": ("seconds above 0, or None", lambda v: v is None or (type(v) in (int, float) and v > 0)),
    "retries": ("a whole number, 0 or more", lambda v: type(v) is int and v >= 0),
    "retry_delay": ("seconds, 0 or more", lambda v: type(v) in (int, float) and v >= 0),
    "needs_approval": ("True, False or a predicate", lambda v: isinstance(v, bool) or callable(v)),
    "expose_errors": ("True or False", lambda v: isinstance(v, bool)),
    "max_result_chars": ("a whole number above 0, or None", lambda v: v is None or (type(v) is int and v > 0)),
    "output_schema": ("a JSON Schema, or None", lambda v: v is None or isinstance(v, Mapping)),
    "middleware": ("a list of functions that take (call, context, proceed)", _are_middleware),
    "annotations": ("a mapping", lambda v: isinstance(v, Mapping)),
}
DEFAULT_OPTIONS = Options()
