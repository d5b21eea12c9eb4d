"""The work of a cast stays in proportion to a schema's width. Calls are counted, never time."""

import json
import sys

import pytest

from schema.test_growth import an_object, cast_and_carry, to
from toolcast import InvalidArguments, cast_schema


def constants(count, **said):
    return {"oneOf": [{"const": number, **said} for number in range(count)]}


def tagged(count):
    forms = ({"tag": {"const": f"t{n}"}, f"f{n}": {"type": "integer"}} for n in range(count))
    return {"oneOf": [an_object(form, required=["tag"]) for form in forms]}


def parts(count):
    return {"allOf": [an_object({f"f{n}": {"type": "integer"}}) for n in range(count)]}


def used(count, definition, use=lambda reference: reference):
    properties = {f"p{n}": use(to(0)) | {"description": f"Use {n}."} for n in range(count)}
    return an_object(properties) | {"$defs": {"D0": definition}}


def or_null(reference):
    return {"oneOf": [reference, {"type": "null"}], "default": None}


def tasks(count, pick):
    """All the names are described in one list, and each branch goes with some of them."""
    names = {"anyOf": [{"enum": [f"t{n}"], "description": f"Task {n}."} for n in range(count)]}
    branches = [an_object({"name": pick(n), f"f{n}": {"type": "integer"}}, required=["name"]) for n in range(count)]
    return an_object({"task": an_object({"name": names}, anyOf=branches)}, required=["task"])


TASK = {"task": {"name": "t2", "f2": 1}}

# Each makes a schema of some width, and has a value for it.
WIDE = {
    "uses of constants": (lambda n: used(n, constants(n)), {"p1": 3}),
    "optional uses of constants": (lambda n: used(n, constants(n), or_null), {"p1": 3}),
    "uses of a union": (lambda n: used(n, tagged(n)), {"p1": {"tag": "t2", "f2": 1}}),
    "uses of an allOf": (lambda n: used(n, parts(n)), {"p1": {"f2": 1}}),
    "optional uses of an object": (
        lambda n: used(n, an_object({f"f{m}": {"enum": [m]} for m in range(n)}), or_null),
        {"p1": {"f2": 2}},
    ),
    "constants": (lambda n: an_object({"a": constants(4 * n)}), {"a": 3}),
    "described constants": (lambda n: an_object({"a": constants(4 * n, description="One.")}), {"a": 3}),
    "a root union": (tagged, {"tag": "t2", "f2": 1}),
    "branches that pick by pattern": (lambda n: tasks(n, lambda m: {"pattern": f"^t{m}$"}), TASK),
    "branches that pick by constant": (lambda n: tasks(n, lambda m: {"const": f"t{m}"}), TASK),
    "branches that keep every name": (lambda n: tasks(n, lambda m: {"minLength": 1}), TASK),
    "an allOf": (lambda n: an_object({"a": parts(2 * n)}), {"a": {"f2": 1}}),
}


def calls_made(function, *arguments):
    count = 0

    def counter(frame, event, argument):
        nonlocal count
        count += event == "call"

    previous = sys.getprofile()
    sys.setprofile(counter)
    try:
        function(*arguments)
    finally:
        sys.setprofile(previous)
    return count


@pytest.mark.parametrize("dialect", ["openai-strict", "portable"])
@pytest.mark.parametrize(
    "shape",
    [pytest.param(name, marks=pytest.mark.slow if name not in ("constants", "an allOf") else ()) for name in WIDE],
)
def test_three_times_the_width_is_about_three_times_the_work(dialect, shape):
    make, value = WIDE[shape]
    cast_and_carry(make(20), dialect, value)
    # Up to 200 alternatives are compared in pairs.
    narrow, wide = (calls_made(cast_schema, make(width), dialect) for width in (210, 630))
    assert wide < 4 * narrow


@pytest.mark.parametrize("dialect", ["openai-strict", "anthropic-strict"])
def test_a_large_choice_is_written_once_for_all_its_uses(dialect):
    colours = {"oneOf": [{"const": f"colour-{number}"} for number in range(100)]}
    cast = cast_and_carry(used(30, colours, or_null), dialect, {"p1": "colour-99"})
    assert json.dumps(cast.schema).count("colour-99") == 1
    assert json.dumps(cast.schema["properties"]["p29"]).count('"description": "Use 29."') == 1


def test_a_branch_is_offered_only_the_constants_that_it_picks():
    cast = cast_and_carry(tasks(20, lambda n: {"pattern": f"^t{n}$"}), "openai-strict", TASK)
    branch = cast.schema["properties"]["task"]["anyOf"][2]
    assert branch["properties"]["name"].items() >= {"enum": ["t2"], "description": "Task 2."}.items()


@pytest.mark.parametrize("value", [None, 50, 31, 39])
def test_picking_from_constants_keeps_what_fits_and_what_is_no_constant(value):
    options = [{"type": ["null", "integer"], "minimum": 50}, *({"enum": [n, n + 20]} for n in range(20))]
    schema = an_object({"a": {"anyOf": options, "minimum": 31}}, required=["a"])
    cast = cast_and_carry(schema, "openai-strict", {"a": value})
    with pytest.raises(InvalidArguments):
        cast.decode({"a": 30})


def test_branches_that_share_a_long_list_by_reference_stay_declared():
    branches = [an_object({"tag": {"const": f"t{n}"}, "code": to(0)}, required=["tag", "code"]) for n in range(150)]
    schema = an_object({"a": {"oneOf": branches}}, required=["a"]) | {"$defs": {"D0": constants(400, title="One")}}
    value = {"a": {"tag": "t2", "code": 7}}
    assert cast_and_carry(schema, "openai-strict", value).encode(value) == value


@pytest.mark.slow
def test_sections_that_each_hold_all_the_others_are_cut_early():
    def sections(count):
        each = {f"D{n + 1}": {"allOf": [to(0), an_object({f"own{n}": {"type": "string"}})]} for n in range(count)}
        return an_object({"all": to(0)}) | {
            "$defs": {"D0": an_object({f"s{n}": to(n + 1) for n in range(count)})} | each
        }

    cast_and_carry(sections(60), "portable", {"all": {"s1": {"own1": "a", "s2": {"own2": "b"}}}})
    narrow, wide = (calls_made(cast_schema, sections(count), "portable") for count in (60, 180))
    assert wide < 4 * narrow
