"""Ollama, whose OLLAMA_HOST may be a bare host, a bare port or both."""

from __future__ import annotations

import re

from toolcast._gateway.access import Access, join_url


class OllamaAccess(Access):
    def url(self, path: str) -> str:
        base = self.base_url
        if "://" not in base:
            address, slash, rest = base.partition("/")
            address = f"127.0.0.1{address}" if address.startswith(":") else address
            base = f"http://{address}{'' if re.search(r':[0-9]+$', address) else ':11434'}{slash}{rest}"
        return join_url(base, self.provider.path + path)
