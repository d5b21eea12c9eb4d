"""A cast stays in proportion to its schema, however the schema is built. Sizes are counted, never time."""

import json

import pytest

from schema.instances import validator
from toolcast import DefinitionError, InvalidArguments, cast_schema, limits
from toolcast._schema.casting.dialects import DIALECTS
from toolcast._schema.casting.limits import as_standard, over_limit

pytestmark = pytest.mark.parametrize("dialect", DIALECTS)

# A small schema may grow this far while recursion is unrolled and references are inlined.
ALLOWANCE = 120_000


def size(value):
    return len(json.dumps(value))


def an_object(properties, **keywords):
    return {"type": "object", "properties": properties, **keywords}


def to(number):
    return {"$ref": f"#/$defs/D{number}"}


def chain(length, link, last):
    """Definitions of which each refers to the next."""
    definitions = {f"D{number}": link(to(number + 1)) for number in range(length)}
    return an_object({"start": to(0)}) | {"$defs": definitions | {f"D{length}": last}}


def cast_and_carry(schema, dialect, value):
    cast = cast_schema(schema, dialect)
    assert over_limit(cast.schema, DIALECTS[dialect]) is None
    wire = cast.encode(value)
    assert validator(as_standard(cast.schema)).is_valid(wire)
    assert cast.decode(wire) == value
    return cast


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "value"),
    [
        (lambda following: an_object({"left": following, "right": following}), {"left": {"right": {"left": {}}}}),
        (lambda following: {"type": "array", "prefixItems": [following, following]}, [[[], []], [[[]]]]),
        (lambda following: {"anyOf": [following, {"type": "array", "items": following}]}, [["end"]]),
        (lambda following: {"allOf": [following, following]}, "end"),
    ],
    ids=["properties", "tuples", "anyOf", "allOf"],
)
def test_forty_definitions_that_each_refer_twice_to_the_next(dialect, link, value):
    schema = chain(40, link, {"type": "string", "description": "The very end."})
    # The validator itself tries both parts of an allOf at each link, so no value can be put to that one.
    cast = cast_and_carry(schema, dialect, {}) if value == "end" else cast_and_carry(schema, dialect, {"start": value})
    assert size(cast.schema) < ALLOWANCE + 10 * size(schema)
    assert "The very end." in json.dumps(cast.schema)


def test_definitions_that_all_refer_to_one_another(dialect):
    definitions = {f"D{n}": an_object({f"p{other}": to(other) for other in range(12)}) for n in range(12)}
    schema = an_object({"start": to(0)}) | {"$defs": definitions}
    cast = cast_and_carry(schema, dialect, {"start": {"p3": {"p0": {"p3": {"p11": {}}}}}})
    assert size(cast.schema) < ALLOWANCE + 40 * size(schema)


def test_many_unions_on_one_object_are_not_multiplied_out(dialect):
    unions = [{"anyOf": [an_object({f"{side}{n}": {"type": "integer"}}) for side in "ab"]} for n in range(30)]
    schema = an_object({"choice": {"allOf": unions}})
    cast = cast_and_carry(schema, dialect, {"choice": {"a0": 1, "b29": 2}})
    assert size(cast.schema) < ALLOWANCE + 20 * size(schema)


def nested(levels, wrap_schema, wrap_value):
    schema, value = {"type": "integer", "minimum": 17}, 17
    for _ in range(levels - 1):
        schema, value = wrap_schema(schema), wrap_value(value)
    return an_object({"top": schema}), {"top": value}


NESTINGS = {
    "objects": (lambda inner: an_object({"a": inner}), lambda inner: {"a": inner}),
    "arrays": (lambda inner: {"type": "array", "items": inner}, lambda inner: [inner]),
    "maps": (lambda inner: {"type": "object", "additionalProperties": inner}, lambda inner: {"k": inner}),
    "unions": (lambda inner: {"oneOf": [inner, {"const": "stop"}]}, lambda inner: inner),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_nesting_at_the_limit(dialect, nesting):
    schema, value = nested(limits.nesting, *NESTINGS[nesting])
    cast = cast_and_carry(schema, dialect, value)
    assert size(cast.schema) < 10 * size(schema)
    assert "17" in json.dumps(cast.schema)


def test_nesting_past_the_limit_is_refused(dialect):
    schema, _ = nested(5_000, *NESTINGS["objects"])
    with pytest.raises(DefinitionError, match=r"limits\.nesting"):
        cast_schema(schema, dialect)


def test_a_value_past_the_limit_is_refused_and_still_encodes(dialect):
    cast = cast_schema(an_object({"a": {"$ref": "#"}}), dialect)
    value = {}
    for _ in range(5_000):
        value = {"a": value}
    with pytest.raises(InvalidArguments, match=r"limits\.nesting"):
        cast.decode(cast.encode(value))


def test_twice_the_properties_make_twice_the_cast(dialect):
    def wide(count):
        member = {"type": ["integer", "null"], "minimum": 3, "description": "A count."}
        return an_object({f"p{number:04}": dict(member) for number in range(count)})

    small, large = (size(cast_and_carry(wide(count), dialect, {"p0001": None}).schema) for count in (200, 400))
    assert large <= 2 * small


@pytest.mark.slow
def test_more_properties_and_enum_members_than_a_provider_takes(dialect):
    count = (DIALECTS[dialect].most_properties or 50) + 1
    members = {f"p{number}": {"type": "string"} for number in range(count)}
    colours = {"type": "string", "enum": [f"colour-{number}" for number in range(1_500)]}
    closed = {"additionalProperties": False}
    properties = {"colour": colours, "many": an_object(members), "more": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}
    schema = an_object(properties, required=list(properties), **closed)
    cast = cast_and_carry(schema, dialect, {"colour": "colour-1499", "many": {"p7": "x"}, "more": None})
    assert "colour-1499" in json.dumps(cast.schema)
