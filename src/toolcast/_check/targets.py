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


def split_mode(spec: str) -> tuple[str, bool, str | None]:
    """Takes "openai-strict" or "gemini-openapi" apart: the provider, whether it is strict, and any other dialect."""
    name, colon, model = spec.partition(":")
    stem, _, mode = name.rpartition("-")
    if name in providers() or stem not in providers() or not (mode == "strict" or name in DIALECTS):
        return spec, False, None
    return stem + colon + model, mode == "strict", None if mode == "strict" else name


def _targets(spec: str, with_strict: bool) -> Iterator[Target]:
    plain, is_strict, dialect = split_mode(str(spec))
    provider = split_spec(plain)[0]
    if not is_strict:
        yield Target(spec, provider, DIALECTS[dialect] if dialect else provider.dialect)
    elif not provider.strictness:
        raise DefinitionError(f"{plain} has no strict mode to turn on; leave out -strict")
    if provider.strictness and (is_strict or (with_strict and not dialect)):
        name, colon, model = plain.partition(":")
        yield Target(f"{name}-strict{colon}{model}", provider, provider.strictness.dialect, provider.strictness)
