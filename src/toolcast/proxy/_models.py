"""The list of models, read from any upstream and written in a client's format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from toolcast._providers.codec import MISSHAPEN
from toolcast._providers.provider import Provider
from toolcast._providers.wire import Failure, Json
from toolcast.proxy._routes import Wire, wire_of

# Each asks for all of them on one page.
_LISTS = {
    "anthropic": "/models?limit=1000",
    **dict.fromkeys(("gemini", "gemini-interactions"), "/models?pageSize=1000"),
    "ollama": "/tags",
}


def list_path(provider: Provider) -> str:
    wire = wire_of(provider)
    if (wire is None and provider.name not in _LISTS) or "publishers" in provider.quirks:
        raise Failure(f"The models of {provider.name} cannot be listed. Start the proxy as {provider.name}:MODEL.", 404)
    return _LISTS.get(wire or provider.name, "/models")


def read_entries(body: Any, *, is_same_wire: bool) -> dict[str, Json]:
    """By name. What else the upstream says of a model, such as its limits, has a meaning only on its own wire."""
    try:
        entries = body if isinstance(body, list) else body["data" if "data" in body else "models"] or []
        return {(e.get("id") or e["name"]).removeprefix("models/"): e if is_same_wire else {} for e in entries}
    except MISSHAPEN:
        raise Failure("The upstream's list of models cannot be read.", 502) from None


def write_model(wire: Wire, name: str, owner: str) -> Json:
    if wire == "anthropic":
        return {"type": "model", "id": name, "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    if wire == "gemini":
        methods = ["generateContent", "countTokens"]
        return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": methods}
    return {"object": "model", "id": name, "created": 0, "owned_by": owner}


def write_list(wire: Wire, entries: Mapping[str, Json], owner: str) -> Json:
    models = [write_model(wire, name, owner) | entry for name, entry in entries.items()]
    if wire == "anthropic":
        first, last = (models[0]["id"], models[-1]["id"]) if models else (None, None)
        return {"data": models, "has_more": False, "first_id": first, "last_id": last}
    return {"models": models} if wire == "gemini" else {"object": "list", "data": models}
