"""What the stages of one cast share: the dialect, the budget, and the record of what was done."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from toolcast._schema.casting.descriptions import PHRASES, phrase, says_nothing
from toolcast._schema.casting.dialects import Dialect
from toolcast._schema.casting.shapes import OF_THE_VALUE, Shape
from toolcast._schema.casting.source import Part, Source
from toolcast._schema.casting.violations import keyword_violation
from toolcast._schema.keywords import ABOUT_KIND, CONSTRAINTS, Node
from toolcast._schema.values import compact

_STRUCTURE = {"properties", "required", "additionalProperties", "patternProperties", "items", "prefixItems"}
_STRUCTURE |= {"dependentSchemas"}
_ABOUT_TEXT = frozenset({"format", "contentEncoding", "contentMediaType"})
_OWN_KEYWORDS = {kind: keywords - _STRUCTURE | _ABOUT_TEXT for kind, keywords in ABOUT_KIND.items()}
_OWN_KEYWORDS |= {"integer": _OWN_KEYWORDS["number"], "boolean": _ABOUT_TEXT}
_ORDER = {keyword: index for index, keyword in enumerate([*PHRASES, *sorted(OF_THE_VALUE - PHRASES.keys())])}
_STEPS_PER_NODE = 6
_EVER_DESCRIBED = frozenset({"prefixItems", "patternProperties"}).union(*_OWN_KEYWORDS.values())


def is_constrained(shape: Shape) -> bool:
    """Whether it says more of a value than its type, its enum and what its members are."""
    for source in shape.sources:
        if not _EVER_DESCRIBED.isdisjoint(source.written):
            return True
    return bool(shape.rules)


class TooBig(Exception):
    """The cast went past its budget, or past a limit of the dialect."""


@dataclass(eq=False, slots=True)
class Context:
    dialect: Dialect
    exact: bool
    """The schema comes from Python types, whose objects hold only what they list."""
    defaulted: frozenset[str]
    """Pointers to the objects whose handler cannot tell an absent member from its default."""
    budget: int
    """About how many nodes the cast may have."""
    depth_limit: int | None = None
    """Objects and arrays from this depth on are described in words."""
    deepest: int = 0
    """The greatest depth at which an object or array was met. A limit beyond that would change nothing."""
    notes: list[tuple[str, str, str]] = field(default_factory=list)
    loses_constraints: bool = False
    needs_text: bool = False
    needs_wrapper: bool = False
    _steps: int = 0

    def spend(self, steps: int) -> None:
        """Count work, which must stop long before a size is known where it is repeated for each of many branches."""
        self._steps += steps
        if self._steps > _STEPS_PER_NODE * self.budget:
            raise TooBig

    def note(self, sources: Iterable[Part], action: str, reason: str, keyword: str = "") -> None:
        """Record a change, at the first of the sources that the author wrote."""
        pointer = ""
        for source in sources:
            if type(source) is Source and source.pointer is not None:
                pointer = source.pointer
                break
        self.notes.append((f"{pointer}/{keyword}" if keyword else pointer, action, reason))

    def in_words(self, source: Source, keyword: str, reason: str = "") -> str:
        """One keyword as a sentence for a description, with a note of that."""
        written = source.written
        self.loses_constraints |= keyword in CONSTRAINTS
        self.note([source], "said in the description", reason or f"{keyword} is not supported", keyword)
        if keyword == "if":
            outcomes = (f", {part} {compact(written[part])}" for part in ("then", "else") if part in written)
            return f"If it fits {compact(written['if'])}{''.join(outcomes)}"
        return phrase(keyword, written[keyword])

    def constraints(self, shape: Shape, kept: Node, kind: str | None = None, skip: Container[str] = ()) -> list[str]:
        """Put in `kept` the shape's constraints that a node of type `kind` can carry, and give the rest in words."""
        sentences = []
        own = _OWN_KEYWORDS.get(shape.kind or "string", frozenset())
        for source in shape.sources:
            if own.isdisjoint(source):
                continue
            for keyword in sorted(own.intersection(source), key=_ORDER.__getitem__):
                held = source.written[keyword]
                if keyword in skip or (keyword in kept and kept[keyword] == held):
                    continue
                rule = keyword_violation(keyword, held, [kind or ""], self.dialect)
                # These depend on keywords beside them that a rebuilt schema lacks.
                relative = keyword.startswith("unevaluated") or "ontains" in keyword or keyword == "propertyNames"
                converted = keyword in CONSTRAINTS and kind != shape.kind
                if not (rule or relative or converted or keyword in kept or isinstance(held, dict)):
                    kept[keyword] = held
                elif says_nothing(keyword, held):
                    self.note([source], "left out", "it is not supported, and says nothing", keyword)
                else:
                    sentences.append(
                        self.in_words(source, keyword, rule or "it does not carry over to the rebuilt schema")
                    )
        for source, keyword in shape.rules:
            sentences.append(self.in_words(source, keyword, "it cannot be expressed here"))
        return sentences
