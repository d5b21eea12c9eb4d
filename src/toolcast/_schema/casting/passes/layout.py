"""Which members an object shape has, and what they are called on the wire."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from toolcast._schema.casting.piece import unused
from toolcast._schema.casting.shapes import Place, Shape
from toolcast._schema.keywords import Node, Subschema
from toolcast._schema.schema import member_schemas

if TYPE_CHECKING:
    from toolcast._schema.casting.builder import Builder

_OF_A_BARE_ROOT = frozenset({"type", "title", "$schema", "required"})


@dataclass(eq=False)
class Layout:
    members: dict[str, Place]
    required: set[str]
    renamed: dict[str, str]
    others: Place | None
    """Where the author provides for keys that are not listed."""
    closed: bool
    """The author refuses keys that are not listed."""

    def wire_name(self, name: str) -> str:
        return self.renamed.get(name, name)

    @property
    def others_key(self) -> str:
        return unused("other_keys", {self.wire_name(name) for name in self.members})


def lay_out(builder: Builder, shape: Shape, *, is_root: bool) -> Layout:
    hinted = builder.schema.alongside(shape.hints) if shape.hints else []
    required = dict.fromkeys([name for names in shape.values("required") for name in names])
    names = [name for listed in shape.values("properties") for name in listed]
    lists_properties = bool(names)
    names += required
    for node in (*shape.nodes, *hinted):
        names += [*node.get("properties", ()), *node.get("required", ()), *node.get("dependentSchemas", ())]
        for name, needed in node.get("dependentRequired", {}).items():
            names += [name, *needed]
    if (rule := builder.dialect.property_name) and builder.dialect.has_maps:
        # A name that is only mentioned can stay undeclared here, and so need not be changed.
        declared = {name for node in (*shape.nodes, *hinted) for name in node.get("properties", ())}
        names = [name for name in names if name in declared or re.fullmatch(rule, name)]
    members = {}
    musts_of, hints_of = _by_member(shape.nodes, names), _by_member(hinted, names) if hinted else {}
    for name, musts in musts_of.items():
        if name in required or False not in musts:
            members[name] = Place(musts, hints_of[name] if hinted else ())
    others = _others(builder, shape, hinted)
    closed = others is not None and False in others.musts
    free_form = not lists_properties and (bool(members) or not (is_root and _means_no_arguments(builder, shape)))
    if others is None and (free_form or max(shape.values("minProperties"), default=0) > len(members)):
        others = Place(())
    return Layout(members, set(required), _legal_names(builder, members), None if closed else others, closed)


def _means_no_arguments(builder: Builder, shape: Shape) -> bool:
    """People write a tool without arguments as empty `properties`, or as a root that says next to nothing."""
    written = builder.schema.written
    return bool(shape.values("properties")) or not isinstance(written, dict) or written.keys() <= _OF_A_BARE_ROOT


def _by_member(nodes: Sequence[Node], names: list[str]) -> dict[str, tuple[Subschema, ...]]:
    """What the nodes demand of each name. Most say nothing of the names that they do not list."""
    found: dict[str, tuple[Subschema, ...]] = dict.fromkeys(names, ())
    for node in nodes:
        covers_others = "additionalProperties" in node or "patternProperties" in node
        for name in found if covers_others else node.get("properties", ()):
            found[name] += tuple(member_schemas(node, name))
    return found


def _others(builder: Builder, shape: Shape, hinted: list[Node]) -> Place | None:
    hints = tuple([child for node in hinted for child in _for_others(node) if child is not False])
    musts = [
        builder.one_of(_for_others(n, builder))
        for n in shape.nodes
        if "patternProperties" in n or "additionalProperties" in n
    ]
    if not musts:  # Which keys are unevaluated depends on the branches that a value fits, so this only hints.
        hints += tuple([child for child in shape.values("unevaluatedProperties") if child is not False])
    if not musts and not hints and not shape.values("propertyNames"):
        return None
    return Place(tuple(musts), hints)


def _for_others(node: Node, builder: Builder | None = None) -> list[Subschema]:
    """What an unlisted key may hold. With a builder, that includes anything where no keyword rules it out."""
    options = [*node.get("patternProperties", {}).values()]
    if "additionalProperties" in node:
        return [*options, node["additionalProperties"]]
    if builder is None:
        return [*options, node["unevaluatedProperties"]] if "unevaluatedProperties" in node else options
    return options if builder.exact else [*options, True]


def _legal_names(builder: Builder, members: dict[str, Place]) -> dict[str, str]:
    rule = builder.dialect.property_name
    renamed: dict[str, str] = {}
    if rule:
        taken = set(members)
        counts: dict[str, int] = {}  # Names in another script all come to the same stem.
        for name in members:
            if not re.fullmatch(rule, name):
                plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
                stem = re.sub(r"\W+", "_", plain).strip("_")[:56] or "key"
                stem = f"_{stem}" if stem[0].isdigit() else stem
                counts[stem] = counts.get(stem, 0) + 1
                renamed[name] = unused(stem, taken, counts[stem])
                taken.add(renamed[name])
    return renamed
