"""What tools are checked against: a provider, in one of its modes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolcast._errors import DefinitionError
from toolcast._providers.provider import Provider, Strictness
from toolcast._providers.registry import providers, split_spec
from toolcast._schema.casting.dialects import DIALECTS, Dialect


class Target(NamedTuple):
    name: str
    provider: Provider
    dialect: Dialect
    strictness: Strictness | None = None


def read_targets(specs: Iterable[str] | None, strict: bool) -> list[Target]:
    named = list(providers()) if specs is None else [specs] if isinstance(specs, str) else list(specs)
    if not named:
        raise DefinitionError("providers= is empty; name at least one, or leave it out to check against all")
    return list({target.name: target for spec in named for target in _targets(spec, strict)}.values())


def _targets(spec: str, strict: bool) -> Iterator[Target]:
    name, colon, model = str(spec).partition(":")
    stem, _, mode = name.rpartition("-")
    if name in providers() or stem not in providers() or not (mode == "strict" or name in DIALECTS):
        provider = split_spec(spec)[0]
        yield Target(spec, provider, provider.dialect)
        if strict and provider.strictness:
            yield from _targets(f"{name}-strict{colon}{model}", strict)
        return
    provider = split_spec(f"{stem}:{model}")[0]
    if mode != "strict":
        yield Target(spec, provider, DIALECTS[name])
    elif provider.strictness:
        yield Target(spec, provider, provider.strictness.dialect, provider.strictness)
    else:
        raise DefinitionError(f"{stem}{colon}{model} has no strict mode to turn on; leave out -strict")
