"""Which model to talk to, where, and with which settings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from toolcast._errors import DefinitionError
from toolcast._providers.registry import split_spec


class Model:
    """`spec` is "provider:name".

    `settings` may hold `max_tokens`, `temperature`, `top_p`, `stop`, `seed`, `tool_choice` and
    `parallel_tool_calls`, which mean the same everywhere. Any other goes into the request's body as it is.
    """

    def __init__(
        self,
        spec: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        strict: bool | Literal["auto"] = "auto",
        headers: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        self._provider, name = split_spec(spec)
        self.name = name or self._provider.default_model or ""
        if not self.name:
            raise DefinitionError(f'{spec!r} names no model; write "{self._provider.name}:NAME"')
        if base_url is not None and self._provider.transport:
            raise DefinitionError(f'{spec!r} runs in this process; for a server at base_url, use "openai-chat:NAME"')
        self._base_url = base_url
        self._api_key = api_key
        self._strict = strict
        self._headers = dict(headers or {})
        self._settings = settings

    @property
    def provider(self) -> str:
        return self._provider.name

    def __repr__(self) -> str:
        return f"Model({f'{self.provider}:{self.name}'!r})"

    def _address(self) -> str:
        row = self._provider
        address = self._base_url or os.environ.get(row.base_url_variable or "") or row.base_url
        if urlsplit(address).scheme not in ("http", "https"):
            raise DefinitionError(f"the base URL of {self!r} must start with http:// or https://")
        return address.rstrip("/")

    def _origin(self) -> str:
        """Who may be given back the opaque state of this model's turns."""
        return f"{self.provider}@{urlsplit(self._address()).hostname}"


def as_model(model: Model | str) -> Model:
    return model if isinstance(model, Model) else Model(model)
