import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from toolcast import Tool, Toolset, load_tools

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def declared():
    return runpy.run_path(str(EXAMPLES / "declarations.py"))


def output_of(name):
    return subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True, check=True).stdout


def test_the_declaration_of_add_has_nothing_extra(declared):
    expected = {
        "name": "add",
        "description": "Adds two numbers together",
        "parameters": {
            "type": "object",
            "properties": {
                "a": {"type": "number", "description": "First number"},
                "b": {"type": "number", "description": "Second number"},
            },
            "required": ["a", "b"],
        },
    }
    assert json.dumps(declared["add_declaration"].to_dict()) == json.dumps(expected)


@pytest.mark.parametrize(
    ("name", "good", "filled", "change", "place"),
    [
        ("weather", {"location": "Oslo"}, {"units": "celsius"}, {"units": "kelvin"}, "units"),
        ("http_request", {"url": "u", "headers": {"a": "b"}}, {"method": "GET", "timeout": 10_000}, {"url": 1}, "url"),
        ("process_items", {"items": ["a"], "operation": "reverse"}, {}, {"items": ["a", 2]}, "items[1]"),
        ("create_user", {"username": "u", "profile": {"age": 3}}, {}, {"profile": {"age": "old"}}, "profile.age"),
    ],
)
async def test_written_declarations_guard_a_handler(declared, name, good, filled, change, place):
    made = Tool(declared[name], lambda arguments: arguments)
    assert (await Toolset([made]).call(made.name, good)).value == good | filled
    assert f"\n{place}: expected" in (await Toolset([made]).call(made.name, good | change)).text


@pytest.mark.parametrize(("operation", "result"), [("add", 8), ("subtract", 4), ("multiply", 12), ("divide", 3)])
async def test_the_calculator(declared, operation, result):
    calculator = declared["calculator"]
    assert operation in calculator.get_declaration().parameters["properties"]["operation"]["enum"]
    answer = await Toolset([calculator]).call("calculator", {"operation": operation, "a": 6, "b": 2})
    assert answer.value == {"result": result}


def test_the_scripts_run():
    assert output_of("declarations.py").count('"parameters"') == 6
    assert json.loads(output_of("tool_type.py")) == {"temperature": 41, "condition": "rain"}


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("calculate", {"expression": "1234 * 5678"}, "7006652"),
        ("calculate", {"expression": "2^10 - -1"}, "1025"),
        ("calculate", {"expression": "1/0"}, "Error: Division by zero."),
        ("calculate", {"expression": "9**9**9"}, "Error: A number has more"),
        ("calculate", {"expression": "len('a')"}, "Error: Write only numbers"),
        ("days_between", {"start": "2024-02-01", "end": "2024-03-01"}, "29"),
        ("add_days", {"start": "2024-12-31", "days": 1}, "2025-01-01"),
        ("convert_units", {"value": 100, "from_unit": "celsius", "to_unit": "fahrenheit"}, "212.0"),
        ("convert_units", {"value": 1, "from_unit": "feet", "to_unit": "pounds"}, "Error: Cannot convert"),
    ],
)
async def test_the_demo_tools(name, arguments, text):
    result = await load_tools(EXAMPLES / "tools.py").call(name, arguments)
    assert result.text.startswith(text) if result.is_error else result.text == text
