"""Where a provider is, and how a request proves who sends it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from toolcast._errors import DefinitionError
from toolcast._gateway.access.secrets import Secrets

if TYPE_CHECKING:
    from toolcast._providers.provider import Provider


class Access:
    """A base URL and a key, each as given or else from the environment. The clouds extend this."""

    option_names: ClassVar[tuple[str, ...]] = ()
    """Keyword arguments of `Model` that are meant for this class rather than for the request's body."""

    def __init__(
        self, provider: Provider, base_url: str | None, api_key: str | None, options: Mapping[str, Any]
    ) -> None:
        if not isinstance(api_key, str | None):
            raise DefinitionError(f"api_key takes text, not a {type(api_key).__name__}")
        self.provider = provider
        self.options = options
        self.base_url = str(base_url or os.environ.get(provider.base_url_variable or "") or provider.base_url).strip()
        from_environment = (os.environ[name] for name in provider.key_variables if os.environ.get(name))
        self.key = (next(from_environment, "") if api_key is None else api_key).strip()
        self.key_was_given = api_key is not None
        self.secrets = Secrets()
        self.secrets.add(self.key)
        self.secrets.add_from_url(self.base_url)
        if not (self.key.isascii() and self.key.isprintable()):
            raise DefinitionError(f"the key for {provider.name} holds a line break or a character that is not ASCII")

    async def prepare(self) -> None:
        """Find out, without blocking the event loop, whatever `url` needs."""

    def url(self, path: str) -> str:
        """The whole URL for a codec's path."""
        return join_url(self.base_url, self.provider.path + path)

    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        """What authorises one POST. It is asked again for each attempt, and must not block the event loop."""
        provider = self.provider
        if self.key:
            return {provider.key_header: f"Bearer {self.key}" if provider.key_header == "authorization" else self.key}
        if (
            provider.key_variables
            and self.base_url.rstrip("/") == provider.base_url
            and self.base_url.startswith("https:")
        ):
            raise DefinitionError(f"{provider.name} needs a key; set {provider.key_variables[0]} or pass api_key=")
        return {}


def missing_extra(name: str) -> DefinitionError:
    return DefinitionError(f'{name} needs its extra; run `pip install ".[{name}]"` in the toolcast folder')


def join_url(base: str, path: str) -> str:
    """Either may have a query."""
    try:
        parts = urlsplit(base)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:  # It is not quoted, since it may hold a password.
        raise DefinitionError("the base URL must look like https://HOST[:PORT][/PATH]; check base_url=")
    path, _, query = path.partition("?")
    return parts._replace(
        path=parts.path.rstrip("/") + path, query="&".join(filter(None, (parts.query, query)))
    ).geturl()
