import copy
import random
import shlex
import sys
from datetime import date, datetime
from typing import Literal
from uuid import UUID

import pytest
from pydantic import BaseModel
from schema.instances import instances, validator
from schema.schemas import generated
from support import shared

from toolcast import DefinitionError, Toolset, diff_tools, tool
from toolcast._schema.json_text import loads

TEXT, WHOLE, NUMBER, NULL = ({"type": kind} for kind in ("string", "integer", "number", "null"))


def having(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def declared(parameters, name="act", description="Act."):
    return {"name": name, "description": description, "parameters": parameters}


def compared(old, new):
    return diff_tools([declared(old)], [declared(new)])


def tagged(tag, **properties):
    return having(["kind"], kind={"const": tag}, **properties)


def tree(**more):
    node = having(name=TEXT, children={"type": "array", "items": {"$ref": "#/$defs/node"}})
    node["properties"] |= more
    return having(root={"$ref": "#/$defs/node"}) | {"$defs": {"node": node}}


def expression(**more):
    itself = {"$ref": "#/$defs/e"}
    choice = {"oneOf": [tagged("not", of=itself), tagged("and", left=itself, right=itself), tagged("leaf", **more)]}
    return having(where=itself) | {"$defs": {"e": choice}}


def either(card):
    return having(by={"anyOf": [having(["card"], card=card), having(["token"], token=TEXT)]})


DATE = TEXT | {"format": "date"}
SHUT = {"additionalProperties": False}
BREAKING = {
    "new required": (having(a=TEXT), having(["b"], a=TEXT, b=TEXT), "b", "is now required"),
    "made required": (having(a=TEXT), having(["a"], a=TEXT), "a", "is now required"),
    "type": (having(a=NUMBER), having(a=WHOLE), "a", 'type was "number", and is now "integer"'),
    "member": (having(a={"enum": ["x", "y"]}), having(a={"enum": ["x", "z"]}), "a", 'no longer takes "y"'),
    "true is not 1": (having(a={"const": True}), having(a={"const": 1}), "a", "no longer takes true"),
    "new enum": (having(a=TEXT), having(a=TEXT | {"enum": ["x"]}), "a", "enum was unset"),
    "bound": (having(a=WHOLE | {"maximum": 9}), having(a=WHOLE | {"maximum": 8}), "a", "maximum was 9, and is now 8"),
    "dropped": (having(a=TEXT, b=TEXT), having(a=TEXT) | SHUT, "b", "is no longer taken"),
    "undeclared": (having(a=TEXT, b=TEXT), having(a=TEXT), "b", "is no longer declared"),
    "undeclared, of any type": (having(a=TEXT, b={}), having(a=TEXT), "b", "is no longer declared"),
    "undeclared, the last": (having(b=TEXT), {"type": "object"}, "b", "is no longer declared"),
    "undeclared, nested": (having(a=having(b=TEXT)), having(a=having()), "a.b", "is no longer declared"),
    "undeclared in allOf": (
        {"allOf": [having(a=TEXT), having(b=TEXT, c=TEXT)]},
        {"allOf": [having(a=TEXT), having(b=TEXT)]},
        "c",
        "is no longer declared",
    ),
    "undeclared in one branch": (
        having(a={"oneOf": [tagged("x", b=TEXT), tagged("y", b=TEXT)]}),
        having(a={"oneOf": [tagged("x", b=TEXT), tagged("y")]}),
        "a.b",
        "is no longer declared",
    ),
    "was anything": (having(a={}), having(a=TEXT), "a", "type was unset"),
    "null": (having(a={"anyOf": [TEXT, NULL]}), having(a=TEXT), "a", 'no longer takes {"type": "null"}'),
    "null in a list": (having(a={"type": ["string", "null"]}), having(a=TEXT), "a", "type was"),
    "deep": (
        having(a={"type": "array", "items": having(b={"anyOf": [having(c=NUMBER), NULL]})}),
        having(a={"type": "array", "items": having(b={"anyOf": [having(c=WHOLE), NULL]})}),
        "a[].b.c",
        "type was",
    ),
    "map": (
        having(a={"type": "object", "additionalProperties": NUMBER}),
        having(a={"type": "object", "additionalProperties": WHOLE}),
        "a.*",
        "type was",
    ),
    "open on purpose": (having(a=TEXT) | {"additionalProperties": True}, having(a=TEXT, b=TEXT), "b", "type was unset"),
    "branch": (
        having(a={"oneOf": [tagged("x"), tagged("y")]}),
        having(a={"oneOf": [tagged("x"), tagged("z")]}),
        "a",
        'no longer takes {"kind": "y"}',
    ),
    "untagged branch": (either(NUMBER), either(WHOLE), "by.card", "type was"),
    "overlap": (having(a={"anyOf": [WHOLE, NUMBER]}), having(a={"oneOf": [WHOLE, NUMBER]}), "a", "oneOf"),
    "allOf": (
        {"allOf": [having(a=TEXT), having(b=NUMBER)]},
        {"allOf": [having(a=TEXT), having(b=WHOLE)]},
        "b",
        "type was",
    ),
    "condition": (
        having(a=TEXT, b=TEXT),
        having(a=TEXT, b=TEXT) | {"if": {"required": ["a"]}, "then": {"required": ["b"]}},
        "",
        "if and then changed",
    ),
    "recursive": (tree(size=NUMBER), tree(size=WHOLE), "root.size", "type was"),
    "recursive union": (expression(value=NUMBER), expression(value=WHOLE), "where.value", "type was"),
    "named like a keyword": (having(type=NUMBER), having(type=WHOLE), "type", "type was"),
}
COMPATIBLE = {
    "new optional": (having(a=TEXT), having(a=TEXT, b=WHOLE), "b: is new, and optional"),
    "first optional": ({}, having(b=WHOLE), "b: is new, and optional"),
    "nested optional": (having(a=having(b=TEXT)), having(a=having(b=TEXT, c=TEXT)), "a.c: is new"),
    "made optional": (having(["a"], a=TEXT), having(a=TEXT), "a: is now optional"),
    "wider type": (having(a=WHOLE), having(a=NUMBER), "a: type was"),
    "new member": (having(a={"enum": ["x"]}), having(a={"enum": ["x", "y"]}), "a: takes other values as well"),
    "enum dropped": (having(a={"enum": ["x"]}), having(a=TEXT), "a: takes other values"),
    "same bound": (having(a=WHOLE | {"minimum": 1}), having(a=WHOLE | {"exclusiveMinimum": 0}), "a: minimum was 1"),
    "nullable": (having(a=TEXT), having(a={"anyOf": [TEXT, NULL]}), 'a: now takes {"type": "null"}'),
    "new branch": (
        having(a=tagged("x")),
        having(a={"oneOf": [tagged("x"), tagged("y")]}),
        'a: now takes {"kind": "y"}',
    ),
    "format dropped": (having(a=DATE), having(a=TEXT), 'a: format was "date", and is now unset'),
    "a format that is a hint": (having(a=TEXT), having(a=TEXT | {"format": "password"}), "a: format was unset"),
    "a format beside any text": (
        having(a=TEXT),
        having(a={"anyOf": [DATE, TEXT]}),
        'a: now takes {"type": "string", "f',
    ),
    "a format on a new member": (having(a=TEXT), having(a=TEXT, b=DATE), "b: is new"),
    "a format that stays": (
        having(a={"prefixItems": [DATE, WHOLE]}),
        having(a={"prefixItems": [DATE, NUMBER]}),
        "a: prefixItems changed",
    ),
    "a format that the members fit": (having(a={"enum": ["2024-01-15"]}), having(a=DATE), "a: takes other values"),
    "untagged branch": (either(WHOLE), either(NUMBER), "by.card: type was"),
    "closed": (having(a=TEXT), having(a=TEXT) | SHUT, "the parameters changed"),
    "any object": (having(a=having(b=TEXT) | SHUT), having(a={"type": "object"}), "changed"),
    "default": (having(a=WHOLE | {"default": 1}), having(a=WHOLE | {"default": 2}), "a: default was 1, and is now 2"),
    "wording": (having(a=TEXT), having(a=TEXT | {"description": "An a."}), "a: the description changed"),
    "spelling": (having(a={"type": "STRING", "nullable": True}), having(a={"anyOf": [TEXT, NULL]}), "changed"),
    "moved": (having(a=having(b=TEXT)), having(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": having(b=TEXT)}}, "changed"),
    "allOf": (
        {"allOf": [having(a=TEXT), having(b=TEXT)]},
        {"allOf": [having(a=TEXT), having(b=TEXT, c=TEXT)]},
        "c: is new",
    ),
    "moved into a branch": (having(a=TEXT, b=TEXT), having(a=TEXT) | {"anyOf": [having(b=TEXT)]}, "changed"),
    "ruled out already": (
        having(a={"type": "array", "items": {"type": "boolean"}, "uniqueItems": True}),
        having(a={"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "maxItems": 2}),
        "a: maxItems was unset",
    ),
    "recursive": (tree(), tree(size=WHOLE), "root.size: is new"),
    "recursive union": (expression(), expression(value=WHOLE), "where.value: is new"),
}


@pytest.mark.parametrize(("old", "new", "place", "message"), BREAKING.values(), ids=BREAKING)
def test_a_break_is_found_at_its_place(old, new, place, message):
    (change,) = compared(old, new).breaking
    assert (change.tool, change.kind, change.place, message in change.message) == ("act", "parameters", place, True)


@pytest.mark.parametrize(("old", "new", "told"), COMPATIBLE.values(), ids=COMPATIBLE)
def test_a_harmless_change_is_told_and_breaks_nothing(old, new, told):
    changes = compared(old, new).changes
    assert {change.effect for change in changes} == {"compatible"}
    assert any(told in str(change) for change in changes), changes


def test_what_cannot_be_proved_is_undecided():
    old, new = (having(a=TEXT | {"pattern": pattern}) for pattern in (r"^(?=a)(a|b)\1$", r"^(?!b)(a|b)\1+$"))
    found = compared(old, new)
    assert (found.breaking, [change.place for change in found.undecided]) == ([], ["a"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (str, date),
        (str | None, UUID | None),
        (list[datetime], list[date]),
        (str, date | datetime),
        (Literal["today"], date),
        (tuple[str, int], tuple[date, int]),
        (dict[str, int], dict[UUID, int]),
        (list[str] | list[int], list[date] | list[int]),
    ],
)
def test_a_narrower_format_does_not_pass_as_compatible(old, new):
    def before(when: old, count: int): ...

    def after(when: new, count: float): ...

    found = diff_tools(*(tool(each, name="act", description="Act.") for each in (before, after)))
    (change,) = found.undecided
    assert (change.place.rstrip("[]"), change.message.split()[0], found.breaking) == ("when", "format", [])


@pytest.mark.slow
def test_a_server_is_a_source_as_for_the_command(tmp_path):
    (tmp_path / "mine.py").write_text('def act(a: int):\n    "Act."\n')
    server = "stdio:" + shlex.join([sys.executable, "-m", "toolcast", "serve", str(tmp_path / "mine.py")])
    assert list(map(str, diff_tools(server, []).breaking)) == ["act: the tool was removed"]


def test_tools_are_matched_by_name():
    old = [declared({}, "stays"), declared({}, "goes"), declared({}, "a.b", "Old.")]
    new = [declared({}, "a.b", "New."), declared({}, "comes"), declared({}, "stays")]
    found = diff_tools(old, new).to_dict()
    told = [(change["tool"], change["kind"], change["effect"]) for change in found["changes"]]
    assert told == [
        ("goes", "removed", "breaking"),
        ("a.b", "description", "compatible"),
        ("comes", "added", "compatible"),
    ]
    assert (found["breaking"], found["undecided"]) == (1, 0)


def test_a_function_refuses_an_argument_that_it_lost():
    class Place(BaseModel):
        city: str

    class PlaceWithCountry(Place):
        country: str = "NO"

    def before(to: Place | None, speed: Literal["slow", "fast"] = "slow", note: str = ""): ...

    def after(to: PlaceWithCountry | None, speed: Literal["slow", "fast", "now"] = "slow"): ...

    found = diff_tools(*(tool(each, name="ship", description="Ship.") for each in (before, after)))
    assert list(map(str, found.breaking)) == ["ship: note: is no longer taken"]
    assert "ship: to.country: is new, and optional" in map(str, found.changes)


def test_a_source_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(DefinitionError, match=r"missing\.json"):
        diff_tools(tmp_path / "missing.json", [])


def test_doubling_definitions_do_not_explode():
    def chain(last):
        links = {f"d{n}": having(a={"$ref": f"#/$defs/d{n + 1}"}, b={"$ref": f"#/$defs/d{n + 1}"}) for n in range(40)}
        return {"$ref": "#/$defs/d0", "$defs": links | {"d40": last}}

    assert compared(chain(WHOLE), chain(NUMBER)).breaking == []
    assert [change.place for change in compared(chain(NUMBER), chain(WHOLE)).breaking] == [".".join("a" * 40)]


def nodes(schema):
    for name in ("properties", "$defs", "anyOf", "oneOf", "allOf", "prefixItems"):
        held = schema.get(name, ())
        for child in held.values() if isinstance(held, dict) else held:
            yield from nodes(child)
    yield from nodes(schema["items"]) if isinstance(schema.get("items"), dict) else ()
    yield schema


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (100, 200, 300))])
def test_no_edit_that_refuses_a_valid_call_passes_as_compatible(first):
    edits = [{"type": "integer"}, {"required": ["a"]}, {"maxLength": 1}, {"maxItems": 1}, {"enum": ["oak", 4]}, SHUT]
    refusing = 0
    for seed in range(first, first + 100):
        chance, old = random.Random(seed), generated(seed)
        new = copy.deepcopy(old)
        chance.choice(list(nodes(new))).update(chance.choice(edits))
        if not all(map(validator(new).is_valid, instances(old, seed)[0])):
            refusing += 1
            found = compared(old, new)
            assert found.breaking or found.undecided, seed
    assert refusing > 10


@pytest.mark.slow
def test_real_tools_take_a_new_optional_parameter_and_not_a_required_one():
    for row in shared.rows("corpus/mcp.jsonl")[::20]:
        old = row["parameters"]
        if old.get("additionalProperties", False) is False and "properties" in old:
            optional = old | {"properties": old["properties"] | {"one_more": TEXT}}
            required = optional | {"required": [*old.get("required", ()), "one_more"]}
            assert {change.effect for change in compared(old, optional).changes} == {"compatible"}, row["id"]
            assert [change.place for change in compared(old, required).breaking] == ["one_more"], row["id"]
            assert diff_tools(Toolset([declared(old)]), [declared(old)]).changes == []


def test_a_bound_that_keeps_its_digits_is_compared_like_any_other():
    low, high = (having(rate=NUMBER | {"minimum": loads(digits)}) for digits in ("0.10", "0.20"))
    assert [change.effect for change in compared(low, high).changes] == ["breaking"]
    assert [change.effect for change in compared(high, low).changes] == ["compatible"]
