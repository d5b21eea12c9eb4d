"""Vertex AI: a project and location with Google's credentials, or an API key alone."""

from __future__ import annotations

import asyncio
import os
import threading
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote

from toolcast._errors import DefinitionError, ProviderError
from toolcast._gateway.access import Access, join_url, missing_extra

_refreshing = threading.Lock()


class VertexAccess(Access):
    option_names = ("project", "location", "credentials")

    async def prepare(self) -> None:
        if not self._by_key:
            await asyncio.to_thread(lambda: self._project)  # Finding credentials may ask a server.

    @property
    def _by_key(self) -> bool:
        """As in Google's SDK, a project or credentials win over a key that is only in the environment."""
        chosen = (
            self.options.get("project") or self.options.get("credentials") or os.environ.get("GOOGLE_CLOUD_PROJECT")
        )
        return bool(self.key) and (self.key_was_given or not chosen)

    @cached_property
    def _credentials(self) -> tuple[Any, str | None]:
        if given := self.options.get("credentials"):
            return given, getattr(given, "project_id", None)
        return _default_credentials(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))

    @cached_property
    def _project(self) -> str:
        project = self.options.get("project") or os.environ.get("GOOGLE_CLOUD_PROJECT")
        if not (project or self._by_key or self._credentials[1]):
            raise DefinitionError("vertex needs a project; set GOOGLE_CLOUD_PROJECT or pass project=")
        return str(project or ("" if self._by_key else self._credentials[1]))

    def url(self, path: str) -> str:
        location = self.options.get("location") or os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        if not location.replace("-", "").isalnum():
            raise DefinitionError(f"{location!r} is not a location, such as us-central1 or global")
        regional = f"aiplatform.{location}.rep" if location in ("us", "eu") else f"{location}-aiplatform"
        base = self.base_url or f"https://{'aiplatform' if location == 'global' else regional}.googleapis.com"
        scope = f"/projects/{quote(self._project, safe='')}/locations/{location}" if self._project else ""
        return join_url(base, f"{self.provider.path}{scope}/publishers/google{path}")

    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        return await (super().headers(url, content) if self._by_key else asyncio.to_thread(self._bearer))

    def _bearer(self) -> dict[str, str]:
        credentials = self._credentials[0]
        with _refreshing:
            if not credentials.valid:
                _refresh(credentials)
        headers: dict[str, str] = {}
        credentials.apply(headers)
        self.secrets.add(credentials.token or "")
        return headers


def _refresh(credentials: Any) -> None:
    try:
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request
    except ImportError:
        raise missing_extra("vertex") from None
    try:
        credentials.refresh(Request())
    except GoogleAuthError as error:
        raise ProviderError(f"vertex cannot refresh its Google credentials: {error}") from None


@lru_cache(maxsize=4)
def _default_credentials(key_file: str | None) -> tuple[Any, str | None]:
    try:
        import google.auth
        from google.auth.exceptions import DefaultCredentialsError
    except ImportError:
        raise missing_extra("vertex") from None
    try:
        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    except DefaultCredentialsError:
        remedy = "run `gcloud auth application-default login`, or pass credentials= or api_key="
        raise DefinitionError(f"vertex found no Google credentials; {remedy}") from None
