"""The providers that toolcast knows."""

from __future__ import annotations

from toolcast._errors import DefinitionError
from toolcast._providers.provider import Provider
from toolcast._schema.problems import suggest

_ROWS = (
    Provider(
        name="openai-chat",
        wire="openai-chat",
        base_url="https://api.openai.com/v1",
        base_url_variable="OPENAI_BASE_URL",
        key_variable="OPENAI_API_KEY",
    ),
    Provider(
        name="local",
        wire="openai-chat",
        base_url="http://local",
        default_model="ibm-granite/granite-4.0-350m",
        retry_statuses=frozenset(),
        transport="toolcast._local:transport",
    ),
)
PROVIDERS = {row.name: row for row in _ROWS}


def split_spec(spec: str) -> tuple[Provider, str]:
    """The provider and the model's name, which may be empty, from "provider:name"."""
    if not isinstance(spec, str):
        raise DefinitionError(f'a model is named by a string such as "provider:name", not by {spec!r:.80}')
    name, _, model = spec.partition(":")
    if name not in PROVIDERS:
        raise DefinitionError(f'{name!r} is not a provider, and a model is "provider:name". {suggest(name, PROVIDERS)}')
    return PROVIDERS[name], model
