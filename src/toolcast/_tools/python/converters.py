"""A schema and a conversion from JSON for each annotation, built once and cached."""

from __future__ import annotations

import json
import marshal
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, get_args, get_origin

from toolcast._schema.errors import Problem, Problems
from toolcast._schema.json_text import plain_copy
from toolcast._tools.python.marks import may_have_marks, take_marks
from toolcast._tools.python.type_hints import Scope


@dataclass(frozen=True)
class Converter:
    """One annotation's schema, and the function that builds its Python value from JSON."""

    to_python: Callable[[Any], Any]
    """Takes valid JSON; raises `Problems` with paths that start at that value."""
    frozen_schema: bytes
    """Marshalled, because each parameter needs its own copy and this is the quickest way to one."""
    renamed: Callable[[str], dict[str, Any]] | None = None
    """The schema again, with a suffix on each name in `$defs`."""
    description: str | None = None
    alias: str | None = None
    pydantic_field: Any = None
    has_marks: bool = False
    """Whether the schema has to go through `take_marks`."""

    def schema(self, definitions: dict[str, Any]) -> dict[str, Any]:
        """A fresh schema, with its `$defs` moved to `definitions` under names that mean nothing else there."""
        schema: dict[str, Any] = marshal.loads(self.frozen_schema)
        number = 1
        while self.renamed and any(definitions.get(name, own) != own for name, own in schema.get("$defs", {}).items()):
            number += 1
            schema = self.renamed(f"_{number}")
        definitions.update(schema.pop("$defs", ()))
        return schema


def _to_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        raise Problems([Problem((), "expected a number below 1e308 in size; got a larger one")]) from None


# These need no pydantic, which takes longer to import than all the rest.
_PLAIN: dict[Any, Converter] = {
    str: Converter(str, marshal.dumps({"type": "string"})),
    int: Converter(int, marshal.dumps({"type": "integer"})),
    float: Converter(_to_float, marshal.dumps({"type": "number"})),
    bool: Converter(bool, marshal.dumps({"type": "boolean"})),
    object: Converter(plain_copy, marshal.dumps({})),
    Any: Converter(plain_copy, marshal.dumps({})),
}


def converter_for(annotation: Any, scope: Scope) -> Converter:
    """The converter for a resolved annotation. Raises `UnusableType`."""
    if isinstance(annotation, type) and annotation in _PLAIN:
        return _PLAIN[annotation]
    try:
        slot = _cache_slot(_fingerprint(annotation))
    except TypeError:  # Some metadata cannot be hashed.
        slot = []
    if not slot:
        slot.append(_pydantic_converter(annotation, scope))
    return slot[0]


def result_schema(annotation: Any, scope: Scope) -> dict[str, Any] | None:
    """The schema of a return annotation once serialised, if it says anything. Raises `UnusableType`."""
    if annotation is type(None):
        return None
    from toolcast._tools.python import json_schema

    with json_schema.as_unusable_type():
        return json_schema.write_schema(json_schema.adapter_for(annotation, scope), "serialization") or None


def _pydantic_converter(annotation: Any, scope: Scope) -> Converter:
    from toolcast._tools.python import json_schema, validators

    with json_schema.as_unusable_type():
        value_type, field = json_schema.split_field(annotation)
        adapter = json_schema.adapter_for(value_type, scope)
        schema = json_schema.write_schema(adapter, "validation")
        if field and field.deprecated:
            schema["deprecated"] = True
        schema = json.loads(text := json.dumps(schema, allow_nan=False))
        frozen = marshal.dumps(schema)
        return Converter(
            to_python=validators.ValueBuilder(adapter).build,
            frozen_schema=frozen,
            renamed=partial(json_schema.write_schema, adapter, "validation"),
            description=_description(field) if field else None,
            alias=_alias(field) if field else None,
            pydantic_field=field,
            has_marks=may_have_marks(text) and any(take_marks(schema)),
        )


def _description(field: Any) -> str | None:
    texts = (getattr(item, "documentation", item) for item in reversed(field.metadata))
    return field.description or next((text for text in texts if isinstance(text, str)), None)


def _alias(field: Any) -> str | None:
    choices = getattr(field.validation_alias, "choices", [field.validation_alias])
    return next((choice for choice in choices if isinstance(choice, str)), None)


def is_pydantic_field(value: Any) -> bool:
    """Whether the value is a `Field(...)`. This does not import pydantic."""
    return isinstance(value, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


@lru_cache(maxsize=1024)
def _cache_slot(fingerprint: Hashable) -> list[Converter]:
    """A place for one converter. Building it takes a scope too, which the cache must not keep alive."""
    return []


def _fingerprint(value: Any) -> tuple[Any, ...]:
    """A cache key. Annotations will not do: their equality ignores order, and no two `Field()`s are equal."""
    if isinstance(value, (type, str)):
        return type(value), value
    if origin := get_origin(value):
        # `tuple[()]` and a bare `Tuple` have the same origin and arguments.
        return origin, hasattr(value, "__args__"), *map(_fingerprint, get_args(value))
    if type(value) in (list, tuple):
        return type(value), *map(_fingerprint, value)
    if type(value) is dict:
        return dict, *map(_fingerprint, value.items())
    if is_pydantic_field(value):
        given = [(name, _fingerprint(item)) for name, item in value.asdict()["attributes"].items() if item is not None]
        return type(value), *given, *map(_fingerprint, value.metadata)
    return type(value), value, repr(value)
