import json
import re
from pathlib import Path

import pytest

from toolcast import check_tools
from toolcast._check.findings import RULES


def advice(*tools, **options):
    findings = check_tools(list(tools), providers=["anthropic"], **options).findings
    return [finding for finding in findings if finding.severity == "advice"]


def taking(properties, description="Act.", name="act", **beside):
    schema = {"type": "object", "properties": properties, "required": list(properties), **beside}
    return {"name": name, "description": description, "parameters": schema}


def text(description="Some text.", **beside):
    return {"type": "string", "description": description, **beside}


def found(*tools, **options):
    return [(finding.rule, finding.pointer) for finding in advice(*tools, **options)]


@pytest.mark.parametrize("description", [None, "", " \n"])
def test_a_tool_needs_a_description(description):
    assert found(taking({}, description)) == [("missing-description", None)]


def test_a_parameter_needs_a_description_somewhere():
    properties = {"a": {"type": "string"}, "b": {"$ref": "#/$defs/B"}, "c": {"type": "string"}, "d": text("")}
    [finding] = advice(taking(properties, "Act.\n\nArgs:\n  c (str): Where.", **{"$defs": {"B": text()}}))
    assert (finding.rule, finding.message) == ("undescribed-parameter", "describe a, d")


@pytest.mark.parametrize(
    ("description", "choices"),
    [
        ("One of: open, closed, all.", ["open", "closed", "all"]),
        ("Temperature units: celsius or fahrenheit", ["celsius", "fahrenheit"]),
        ("Either 'on' or 'off'.", ["on", "off"]),
        ("Must be red, green or blue", ["red", "green", "blue"]),
        ("Sort order (asc or desc)", ["asc", "desc"]),
        ('Valid values are "a b" (the default), "c".', ["a b", "c"]),
        ("The size: small|medium|large", ["small", "medium", "large"]),
        ("small|large", ["small", "large"]),
        ("The unit to use, celsius or fahrenheit", ["celsius", "fahrenheit"]),
        ("Chart type (bar, line, pie)", ["bar", "line", "pie"]),
        ("Valid sizes: 'S', 'M', default is 'S'", ["S", "M"]),
        ("Sort by price, rating or distance.", ["price", "rating", "distance"]),
        ("Valid values:\n- `low`: a little\n- `high` (the default)\n\nIt costs more.", ["low", "high"]),
    ],
)
def test_choices_in_prose_should_be_an_enum(description, choices):
    [finding] = advice(taking({"a": text(description)}))
    assert (finding.rule, finding.pointer) == ("prose-enum", "/properties/a/description")
    assert json.loads(finding.message.partition('"enum": ')[2]) == choices
    assert found(taking({"a": {"type": "array", "items": {"type": "string"}, "description": description}}))
    assert not found(taking({"a": text(description, enum=choices)}))


@pytest.mark.parametrize(
    "description",
    [
        "A language, e.g. one of 'en', 'fr'.",
        "One of: red, green, etc.",
        "Comma-separated fields. Options: id, title, body",
        "Repository owner (username or organization)",
        "Can be either uppercase or lowercase.",
        "Either name or ID.",
        "A date, in the format: YYYY-MM-DD or YYYYMMDD",
        "Coordinates (latitude, longitude)",
        "It must be short, plain and in English.",
        "Title or summary.",
        "The address (street, city, country)",
        "A cursor. Results are sorted by date, title.",
        "An image as base64. Supported formats: PNG, JPEG, WebP",
        "Options:\n- a: the first\n- b: the second\n- a path to a file",
    ],
)
def test_examples_and_kinds_of_value_are_no_choices(description):
    assert not found(taking({"a": text(description)}))


def test_required_names_only_what_is_declared():
    assert found(taking({"a": text()}, required=["a", "b"])) == [("undeclared-required", "/required")]
    assert not found(taking({"a": text()}, anyOf=[{"required": ["a"]}]))
    assert not found(taking({"a": text()}, required=["a", "b"], allOf=[{"properties": {"b": text()}}]))


def test_what_is_called_required_is_listed_so():
    assert found(taking({"a": text("The city (required)")}, required=[])) == [("prose-required", "/properties/a")]
    assert not found(taking({"a": text("Required if b is set.")}, required=[]))


@pytest.mark.parametrize(
    ("member", "breaks"),
    [
        (text(default=None), True),
        (text(enum=["x"], default="y"), True),
        ({"$ref": "#/$defs/B", "default": 1}, True),
        ({"$ref": "#/$defs/B", "default": "x"}, False),
        (text(default=None, nullable=True), False),
        (text(format="email", default=""), False),
    ],
)
def test_a_default_fits_its_own_schema(member, breaks):
    declaration = taking({"a": member}, required=[], **{"$defs": {"B": text()}})
    assert found(declaration) == [("invalid-default", "/properties/a/default")] * breaks


def test_an_optional_parameter_says_what_its_absence_means():
    properties = {"a": text(), "b": text(default="x"), "c": text("Today if omitted."), "d": text(), "e": text()}
    [finding] = advice(taking(properties, required=["d"]))
    assert finding.rule == "missing-default"
    assert finding.message.endswith("for a, e")


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        (("get_user", "Get a user by id."), ("load_person", "Retrieves the user by ID"), True),
        (("get_user", "One account."), ("fetchUser", "Look somebody up."), True),
        (
            ("find_docs", "Search all stored docs by keyword"),
            ("search_docs2", "Search all stored docs by keyword now"),
            True,
        ),
        (
            ("start_vm", "Start the virtual machine with this id now."),
            ("stop_vm", "Stop the virtual machine with this id now."),
            False,
        ),
        (
            ("round", "Round a number to the nearest whole one"),
            ("floor", "Round a number down to the nearest whole one"),
            False,
        ),
        (("a_to_b", "Convert miles to kilometres."), ("b_to_a", "Convert kilometres to miles."), False),
        (("one", ""), ("two", ""), False),
    ],
)
def test_tools_that_are_hard_to_tell_apart(first, second, alike):
    tools = [taking({"a": text()}, description, name) for name, description in (first, second)]
    findings = advice(*tools, ignore=["missing-description"])
    assert [(finding.tool, first[0] in finding.message) for finding in findings] == [(second[0], True)] * alike


def test_a_rule_is_switched_off_for_all_tools_or_for_one():
    tools = taking({}, "", "one"), taking({}, "", "two")
    assert [finding.tool for finding in advice(*tools, ignore=["missing-description:one"])] == ["two"]
    assert advice(*tools, ignore=["missing-description"]) == []


def test_the_manual_lists_every_rule_with_its_severity():
    manual = (Path(__file__).parents[2] / "docs/check.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `([a-z-]+)` \| (error|warning|advice) \|", manual, re.MULTILINE)
    assert listed == [(name, rule.severity) for name, rule in RULES.items()]
