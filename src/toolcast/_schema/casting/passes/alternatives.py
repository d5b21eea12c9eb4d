"""Decide how the alternatives at one place go together: kept apart, merged, or backed by a catch-all."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

from toolcast._schema.casting.passes.anything import anything
from toolcast._schema.casting.passes.arrays import is_sent_as_object
from toolcast._schema.casting.passes.objects import is_map
from toolcast._schema.casting.passes.scalars import Labels
from toolcast._schema.casting.passes.text import JSON_TEXT, leave_open
from toolcast._schema.casting.passes.unions import Option, choice
from toolcast._schema.casting.piece import Piece, Where
from toolcast._schema.casting.shapes import Alternatives, Place, Shape
from toolcast._schema.keywords import Subschema
from toolcast._schema.schema import Schema
from toolcast._schema.values import compact, identity

if TYPE_CHECKING:
    from toolcast._schema.casting.builder import Builder

_MOST_KEPT_APART = 200
_MOST_HINTED = 64
_BARE = frozenset({"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"})


def alternatives(builder: Builder, place: Place, found: Alternatives, where: Where) -> Piece:
    if len(found.shapes) == 1 and found.shapes[0].kind:
        return builder.shape(found.shapes[0], where, found.said)
    teller = builder.teller
    shapes = [shape for shape in found.shapes if shape.kind]
    unconstrained = [shape for shape in found.shapes if not shape.kind]
    told = [sentence for shape in unconstrained for sentence in teller.constraints(shape, {})]
    said = [*found.said, *(node for shape in unconstrained for node in shape.said)]
    if unconstrained and not shapes:
        shapes = _hinted(builder, unconstrained)
    if not shapes:
        piece = anything(builder, place, where) if unconstrained else _nothing(builder, place)
        return teller.describe(piece, said, told)
    if len(shapes) == 1 and not unconstrained:
        return builder.shape(shapes[0], where, said)
    if builder.dialect.null == "nullable" and any(shape.kind == "null" for shape in shapes):
        teller.note(said, "null sent as nullable: true", "there is no null type")
    if found.exclusive:
        choosers = [node for node in (*place.musts, *said) if isinstance(node, dict) and "oneOf" in node]
        teller.note(choosers + said, "oneOf sent as anyOf", "it is rebuilt here")
        if _may_overlap(builder, found.shapes):
            told.append("Must fit exactly one of the alternatives")
            teller.loses_constraints = True
            where = where._replace(presence_matters=True)
    if any(shape.rules for shape in unconstrained):
        where = where._replace(presence_matters=True)
    options, incomplete = _options(builder, _with_enums_joined(shapes), where, bool(unconstrained))
    if unconstrained or incomplete:
        options.append(_catch_all(builder, place, options))
    return teller.describe(choice(builder, options), said, told)


def _options(builder: Builder, shapes: list[Shape], where: Where, has_catch_all: bool) -> tuple[list[Option], bool]:
    """Also whether they may leave out a valid value: one that has the members of several open objects."""
    options = {id(shape): _option(builder, shape, where) for shape in shapes}
    incomplete = False
    for kind in ("object", "array"):
        group = [shape for shape in shapes if shape.kind == kind and shape.members is None]
        pieces = [options[id(shape)].piece for shape in group]
        converts, narrowed = any(piece.converts for piece in pieces), any(piece.narrowed for piece in pieces)
        if len(group) > 1 and ((converts and not _can_keep_apart(builder, group)) or (narrowed and kind == "array")):
            for shape in group[1:]:
                del options[id(shape)]
            options[id(group[0])] = _option(builder, _merged(builder, group), where)
        elif len(group) > 1 and not builder.exact:
            taken_as_closed = converts and not all(builder.layout(s).closed or builder.layout(s).others for s in group)
            incomplete = incomplete or narrowed or taken_as_closed
    # Each cut container is JSON text, and text can be told from text only by what it holds.
    texts = [option for option in options.values() if option.piece.conversion is JSON_TEXT]
    if not texts:
        return list(options.values()), incomplete
    told = " Or: ".join(option.piece.schema["description"] for option in texts)
    told += " Or JSON text of any other valid value." * (incomplete or has_catch_all)
    text = Option(Piece({"type": "string", "description": told}, JSON_TEXT, 1 + len(told) // 100), None, "string")
    return [*(option for option in options.values() if option.piece.conversion is not JSON_TEXT), text], False


def _merged(builder: Builder, group: list[Shape]) -> Shape:
    """A merged shape is shared, and tells only what was said where it was first met."""
    merged = builder.merged(group)
    told = {id(node) for form in merged.forms for node in form.said}
    return replace(merged, said=tuple(node for shape in group for node in shape.said if id(node) not in told))


def _option(builder: Builder, shape: Shape, where: Where) -> Option:
    piece = builder.shape(shape, where)
    kind = "number" if shape.kind == "integer" else shape.kind
    option = Option(piece, kind, kind, partial(_fits_all, builder.schema, shape.nodes), said=shape.said)
    if isinstance(piece.conversion, Labels):
        option.wire_kind = "string"
    elif shape.members is None and kind == "object":
        if is_map(builder, builder.layout(shape)):
            option.wire_kind = "array"
        elif not builder.dialect.has_maps:
            option.outline = builder.outline(shape)
    elif shape.members is None and kind == "array" and is_sent_as_object(builder, shape):
        option.wire_kind = "object"
    return option


def _can_keep_apart(builder: Builder, group: list[Shape]) -> bool:
    if group[0].kind == "array" or builder.dialect.has_maps or len(group) > _MOST_KEPT_APART:
        return False
    outlines = [builder.outline(shape) for shape in group if not is_map(builder, builder.layout(shape))]
    return len(group) - len(outlines) < 2 and all(one.excludes(other) for one, other in combinations(outlines, 2))


def _catch_all(builder: Builder, place: Place, options: list[Option]) -> Option:
    if options[-1].kind is None:
        return options.pop()
    if builder.dialect.needs_type:
        builder.teller.note(place.musts, "other values sent as JSON text", "the alternatives admit more than they list")
    piece = leave_open(builder, "a value that no other alternative can hold")
    return Option(piece, None, "string" if piece.converts else None, partial(_fits_all, builder.schema, place.musts))


def _fits_all(schema: Schema, nodes: tuple[Subschema, ...], value: Any) -> bool:
    return all(schema.accepts(node, value) for node in nodes)


def _hinted(builder: Builder, unconstrained: list[Shape]) -> list[Shape]:
    """Where anything goes, but some condition describes the value, that is the form to offer first."""
    offered: dict[Any, Shape] = {}
    for hint in {id(hint): hint for shape in unconstrained for hint in shape.hints}.values():
        found = builder.shapes.of(Place((hint,)))
        for shape in found.shapes:
            if shape.kind and len(offered) < _MOST_HINTED:
                offered.setdefault(shape.key, replace(shape, said=(*found.said, *shape.said)))
    return list(offered.values())


def _nothing(builder: Builder, place: Place) -> Piece:
    builder.teller.note(place.musts, "replaced by a placeholder", "no value is valid here")
    written = [must for must in place.musts if isinstance(must, dict)]
    why = f": none fits {compact(written[0] if len(written) == 1 else written)}" if written else ""
    return Piece({"type": "string", "enum": ["(none)"], "description": f"No value is valid here{why}."})


def _with_enums_joined(shapes: list[Shape]) -> list[Shape]:
    """A choice of constants is enforced better, and is shorter, as one enum."""
    groups: dict[Any, list[Shape]] = {}
    for index, shape in enumerate(shapes):
        bare = all(node.keys() <= _BARE for node in (*shape.said, *shape.nodes)) and not shape.rules
        groups.setdefault(shape.kind if bare and shape.members else index, []).append(shape)
    return [group[0] if len(group) == 1 else _one_enum(group) for group in groups.values()]


def _one_enum(group: list[Shape]) -> Shape:
    members = list({identity(member): member for shape in group for member in shape.members or ()}.values())
    return Shape(group[0].kind, ({"enum": members},), members=members)


def _may_overlap(builder: Builder, shapes: list[Shape]) -> bool:
    if len(shapes) > _MOST_KEPT_APART:
        return True
    marks = [builder.tags(s) if s.kind == "object" and s.members is None else {} for s in shapes]
    for (one, its_tags), (other, their_tags) in combinations(zip(shapes, marks, strict=True), 2):
        kinds = {"number" if shape.kind == "integer" else shape.kind for shape in (one, other)}
        if len(kinds) > 1 and None not in kinds:
            continue
        if one.members and other.members and set(map(identity, one.members)).isdisjoint(map(identity, other.members)):
            continue
        if not any(its_tags[name].keys().isdisjoint(their_tags[name]) for name in its_tags.keys() & their_tags.keys()):
            return True
    return False
