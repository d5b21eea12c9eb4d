"""A provider: a row of data over a codec."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name

from toolcast._providers.codec import Codec

# By name, so that a program loads only the codecs that it uses.
_CODECS = {"openai-chat": "openai_chat:OpenAIChat"}


@dataclass(frozen=True, kw_only=True)
class Provider:
    name: str
    wire: str
    base_url: str = ""
    base_url_variable: str | None = None
    key_variable: str | None = None
    default_model: str | None = None
    call_id: str = r".{1,40}"
    """What a call's id must match."""
    retry_statuses: frozenset[int] = frozenset({408, 409, 429, *range(500, 600)})
    transport: str | None = None
    """`module:function` that makes an in-process transport, for a provider that is not on the network."""

    @cached_property
    def codec(self) -> Codec:
        return resolve_name(f"toolcast._providers.codecs.{_CODECS[self.wire]}")(self)  # type: ignore[no-any-return]
