"""Any JSON value, for dialects in which every value needs a type."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from toolcast._schema.casting.passes.arrays import list_of
from toolcast._schema.casting.passes.maps import entries_of
from toolcast._schema.casting.passes.scalars import null
from toolcast._schema.casting.passes.text import leave_open
from toolcast._schema.casting.passes.unions import Option, choice
from toolcast._schema.casting.piece import Piece, Where
from toolcast._schema.casting.shapes import Place

if TYPE_CHECKING:
    from toolcast._schema.casting.builder import Builder

# Without recursion, each level doubles the size. Past these, a list or map is JSON text.
_LEVELS_WITH_REFERENCES = 2
_LEVELS_INLINED = 1


def anything(builder: Builder, place: Place, where: Where) -> Piece:
    dialect = builder.dialect
    if not dialect.needs_type:
        return Piece({})
    builder.teller.note(place.musts, "spelled out as a choice of every type", "every value needs a type")
    piece = _any_value(builder, _LEVELS_INLINED if dialect.references == "none" else _LEVELS_WITH_REFERENCES)
    # Its size is no fault of the schema's, and counts only against unrolling recursion further.
    return Piece(piece.schema, piece.conversion, piece.size if where.laps else 1)


def _any_value(builder: Builder, levels: int) -> Piece:
    piece = builder.shared(("any", levels), partial(_spell_out, builder, levels), name="Any")
    assert piece is not None
    return piece


def _spell_out(builder: Builder, levels: int) -> Piece:
    dialect = builder.dialect
    options = [Option(Piece({"type": kind}), kind, kind) for kind in ("string", "number", "boolean")]
    options.append(Option(null(dialect), "null", "string" if dialect.null == "none" else "null"))
    if levels:
        inner = _any_value(builder, levels if dialect.recursion == "any" else levels - 1)
        options += [Option(list_of(inner), "array", "array"), Option(entries_of(inner, dialect), "object", "array")]
    else:
        options.append(Option(leave_open(builder, "a list or an object"), None, "string"))
    return choice(builder, options)
