"""The parameter through which a handler learns about its call."""

from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class ToolContext(Generic[T]):
    """Annotate a parameter with this to get it filled in; the model never sees that parameter.

    `value` is what the caller passed as `context=`. `call_id` is unique in the conversation, so it
    serves as an idempotency key.
    """

    value: T
    call_id: str
