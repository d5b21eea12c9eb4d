"""What each provider takes, as data. A dialect names only how it differs from plain JSON Schema."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Literal, get_args, get_origin

from toolcast._errors import DefinitionError
from toolcast._schema.errors import suggest
from toolcast._schema.keywords import BOUNDS, Node

Violation = tuple[str, str]
"""The keyword at fault (empty for the node as a whole), and the rule."""

_BASIC = frozenset({"type", "description", "enum", "anyOf", "properties", "required", "items"})
_OF_A_ROOT = frozenset({"type", "properties", "required"})
_MADE_UP_NAMES = ("value", "other_keys", "item1", "key_2")


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class Dialect:
    """The subset of JSON Schema that a provider takes. Raises `DefinitionError` if its fields contradict each other."""

    name: str

    keywords: frozenset[str] | None = None
    """All that it takes; None for any."""
    banned: frozenset[str] = frozenset({"x-mcp-header"})
    root_keywords: frozenset[str] | None = None
    keeps_items_whole: bool = False
    """Below `items`, any keyword goes through."""
    drops_silently: bool = False
    """What does not fit is lost without an error."""

    root_combinators: bool = False
    root_needs_properties: bool = False

    needs_type: bool = False
    type_lists: bool = True
    null: Literal["type", "nullable", "none"] = "type"
    boolean_schemas: bool = True
    beside_any_of: Literal["anything", "annotations", "nothing"] = "anything"
    enums: Literal["any", "non-empty", "scalars", "strings"] = "any"

    objects: Literal["open", "closed by default", "listed", "closed"] = "open"
    """Whether an object can hold keys that it does not list: "listed" and "closed" mean never."""
    all_required: bool = False
    required_declared: bool = False
    property_name: str | None = None
    arrays_need_items: bool = False

    references: Literal["any", "alone", "none"] = "any"
    """With "alone", a `$ref` has no siblings."""
    recursion: Literal["any", "ending", "none"] = "any"

    formats: frozenset[str] | None = None
    pattern_bars: str | None = None
    """Finds what a pattern may not contain."""
    anchored_patterns: bool = False
    integer_bounds_only: bool = False
    most_min_items: int | None = None
    most_count: int | None = None

    most_levels: int | None = None
    most_properties: int | None = None
    most_enum_values: int | None = None
    most_characters: int | None = None

    rules: tuple[Callable[[Node], Violation | None], ...] = ()
    """Restrictions that no field expresses. Each looks at one subschema, and needs a rewrite that mends it."""

    def __post_init__(self) -> None:
        for field, choices in _choices().items():
            if (chosen := getattr(self, field)) not in choices:
                raise DefinitionError(
                    f"dialect {self.name!r}: {field} cannot be {chosen!r}. {suggest(str(chosen), choices)}"
                )
        if contradictions := [remedy for remedy, applies in self._contradictions().items() if applies]:
            raise DefinitionError(f"dialect {self.name!r} contradicts itself: {'; '.join(contradictions)}")

    def _contradictions(self) -> dict[str, object]:
        """What each setting needs of the others, and whether this dialect lacks that."""
        is_closed = self.objects in ("closed", "closed by default")
        return {
            f"every dialect must take {', '.join(sorted(_BASIC))}": not all(map(self.allows, _BASIC)),
            'references="none" needs recursion="none"': self.references == "none" and self.recursion != "none",
            'without the keyword $ref, set references="none"': self.references != "none" and not self.allows("$ref"),
            'references="alone" needs annotations beside anyOf': (
                self.references == "alone" and self.beside_any_of == "nothing"
            ),
            f'objects="{self.objects}" needs the keyword additionalProperties, also at the root': (
                is_closed and not self.allows("additionalProperties", at_root=True)
            ),
            f'objects="{self.objects}" needs needs_type=True': not self.has_maps and not self.needs_type,
            'all_required needs a null to stand for absent, and objects="closed" or "listed"': (
                self.all_required and (self.null == "none" or self.has_maps)
            ),
            'null="nullable" needs needs_type=True and references="none"': (
                self.null == "nullable" and (not self.needs_type or self.references != "none")
            ),
            'root_keywords needs type, properties and required, and references="none"': (
                self.root_keywords is not None and (not self.root_keywords >= _OF_A_ROOT or self.references != "none")
            ),
            'keeps_items_whole needs references="none"': self.keeps_items_whole and self.references != "none",
            f"property_name must take the names that a cast makes up, such as {', '.join(_MADE_UP_NAMES)}": (
                self.property_name and not all(re.fullmatch(self.property_name, name) for name in _MADE_UP_NAMES)
            ),
        }

    def allows(self, keyword: str, *, at_root: bool = False) -> bool:
        if keyword in self.banned or (keyword == "$ref" and self.references == "none"):
            return False
        keywords = self.root_keywords if at_root and self.root_keywords else self.keywords
        return keywords is None or keyword in keywords

    @property
    def has_limits(self) -> bool:
        return bool(self.most_levels or self.most_properties or self.most_enum_values or self.most_characters)

    @property
    def has_maps(self) -> bool:
        return self.objects in ("open", "closed by default")


@cache
def _choices() -> dict[str, tuple[str, ...]]:
    """The values that each field of a `Literal` type can have."""
    hints = {field.name: field.type for field in fields(Dialect)}
    return {name: get_args(hint) for name, hint in hints.items() if get_origin(hint) is Literal}


_SIZES = frozenset({"minLength", "maxLength", "minItems", "maxItems"})
_STRICT = _BASIC | {"title", "const", "$ref", "additionalProperties", "pattern", "format"}
_STRICT_FORMATS = frozenset({"date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_LOOKAROUND = r"\(\?<?[=!]|(?<!\\)(\\\\)*\\[1-9k]"

_MCP = Dialect(name="mcp", banned=frozenset(), root_combinators=True)
_OPENAI = Dialect(name="openai", root_needs_properties=True, arrays_need_items=True)
_OPENAI_STRICT = replace(
    _OPENAI,
    name="openai-strict",
    keywords=_STRICT | _SIZES | BOUNDS,
    needs_type=True,
    boolean_schemas=False,
    objects="closed",
    all_required=True,
    references="alone",
    formats=_STRICT_FORMATS,
    pattern_bars=_LOOKAROUND,
    most_levels=10,
    most_properties=5_000,
    most_enum_values=1_000,
    most_characters=120_000,
)
_ANTHROPIC = Dialect(name="anthropic", property_name=r"[A-Za-z0-9_.-]{1,64}")
_ANTHROPIC_STRICT = replace(
    _ANTHROPIC,
    name="anthropic-strict",
    keywords=_STRICT | {"default", "minItems", "$schema"},
    needs_type=True,
    boolean_schemas=False,
    beside_any_of="annotations",
    enums="scalars",
    objects="closed",
    recursion="none",
    formats=_STRICT_FORMATS | {"uri"},
    pattern_bars=_LOOKAROUND + r"|\\[bB]|\{(\d*,)?\d{4,}",
    most_min_items=1,
)
_GEMINI = Dialect(name="gemini", root_combinators=True, required_declared=True, recursion="ending")
_GEMINI_OPENAPI = Dialect(
    name="gemini-openapi",
    keywords=_BASIC
    | _SIZES
    | {"minimum", "maximum", "minProperties", "maxProperties", "pattern", "format"}
    | {"title", "default", "example", "propertyOrdering"},
    needs_type=True,
    type_lists=False,
    null="nullable",
    boolean_schemas=False,
    beside_any_of="nothing",
    enums="strings",
    objects="listed",
    required_declared=True,
    property_name=r"[A-Za-z_][A-Za-z0-9_]{0,63}",
    arrays_need_items=True,
    references="none",
    recursion="none",
    formats=frozenset({"date-time"}),
)
_XAI = Dialect(
    name="xai",
    banned=frozenset({"x-mcp-header", "minContains", "maxContains"}),
    boolean_schemas=False,
    enums="non-empty",
    objects="closed by default",
    recursion="none",
    anchored_patterns=True,
)
_OLLAMA = Dialect(
    name="ollama",
    keywords=_BASIC,
    root_keywords=_OF_A_ROOT,
    keeps_items_whole=True,
    drops_silently=True,
    boolean_schemas=False,
    references="none",
    recursion="none",
)
_LLAMACPP = Dialect(
    name="llamacpp",
    keywords=_STRICT - {"$ref"} | _SIZES | BOUNDS - {"multipleOf"} | {"default", "examples"},
    drops_silently=True,
    boolean_schemas=False,
    beside_any_of="annotations",
    enums="non-empty",
    objects="closed by default",
    required_declared=True,
    references="none",
    recursion="none",
    formats=frozenset({"date-time", "date", "time", "uuid"}),
    # Its grammar compiler knows no escapes for classes, lazy or special groups, or inner anchors.
    pattern_bars=r"\(\?|\\[A-Za-z0-9]|[*+?}]\?|[^\[]\^|\$.|\{(\d*,)?\d{4,}",
    anchored_patterns=True,
    integer_bounds_only=True,
    most_count=1_000,
)
_PORTABLE = replace(
    _GEMINI_OPENAPI,
    name="portable",
    keywords=_BASIC,
    root_keywords=_OF_A_ROOT,
    root_needs_properties=True,
    null="none",
)

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        *(_OPENAI, _OPENAI_STRICT, _ANTHROPIC, _ANTHROPIC_STRICT, _GEMINI, _GEMINI_OPENAPI),
        *(_XAI, _OLLAMA, _LLAMACPP, _MCP, _PORTABLE),
    )
}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise DefinitionError(f"{name!r} is not a dialect. {suggest(str(name), DIALECTS)}")
    return DIALECTS[name]
