"""The root, which every dialect wants to be one plain object."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from toolcast._schema.casting.passes.boxes import box
from toolcast._schema.casting.passes.objects import an_object
from toolcast._schema.casting.piece import Piece, Where
from toolcast._schema.casting.shapes import Place, Shape

if TYPE_CHECKING:
    from toolcast._schema.casting.builder import Builder


def root(builder: Builder) -> tuple[Piece, str]:
    """The root's piece, and the text for which the dialect has no place in it."""
    place = Place((builder.schema.root,))
    found = builder.shapes.of(place)
    objects = [shape for shape in found.shapes if shape.kind in ("object", None)]
    # An old draft ignores a `type` beside `$ref`, but it still says that the arguments are an object.
    written = builder.schema.written
    says_object = isinstance(written, dict) and written.get("type") == "object"
    if not objects or (len(objects) < len(found.shapes) and not says_object):
        builder.teller.note(place.musts, "wrapped in {value}", "the root must be an object")
        return box(builder.place(place, Where(depth=1)), "value", builder.dialect), ""
    shapes = [form for shape in objects for form in _as_objects(shape)]
    shape = shapes[0] if len(shapes) == 1 else builder.merged(shapes, is_root=True)
    piece = an_object(builder, shape, Where(), is_root=True)
    told = ["Must fit exactly one of the forms"] if found.exclusive and len(shapes) > 1 else []
    piece = builder.teller.describe(piece, [*found.said, *shape.said], told)
    if builder.dialect.root_keywords is None or "description" not in piece.schema:
        return piece, ""
    builder.teller.note(place.musts, "its text joins the tool's description", "description is not taken at the root")
    schema = dict(piece.schema)
    text = schema.pop("description")
    return piece.with_schema(schema), text


def _as_objects(shape: Shape) -> list[Shape]:
    """Each member of an enum is an object that requires just its own keys, with just those values."""
    if shape.members is None:
        return [shape if shape.kind else replace(shape, kind="object")]
    forms = []
    for member in shape.members:
        properties = {name: {"const": value} for name, value in member.items()}
        node = {"properties": properties, "required": list(member), "additionalProperties": False}
        forms.append(replace(shape, nodes=(*shape.nodes, node), members=None))
    return forms
