import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import toolcast

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def tools():
    return toolcast.load_tools(str(ROOT / "examples/tools.py"))


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("calculate", {"expression": "-(1 + 2) * 2^3 / 4"}, "-6.0"),
        ("days_between", {"start": "2024-01-15", "end": "2024-03-01"}, "46"),
        ("add_days", {"start": "2024-03-01", "days": -1}, "2024-02-29"),
        ("convert_units", {"value": 212, "from_unit": "fahrenheit", "to_unit": "celsius"}, "100.0"),
    ],
)
async def test_answers(tools, name, arguments, expected):
    assert str((await tools.call(name, arguments)).value) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [("9**9**9", "digits"), ("1/0", "zero"), ("abs(1)", "only numbers"), ("(-1)**.5", "real"), ("1" * 501, "longer")],
)
async def test_the_calculator_explains_a_refusal(tools, expression, message):
    result = await tools.call("calculate", {"expression": expression})
    assert result.is_error
    assert message in result.text


@pytest.mark.model
def test_the_demo_answers_through_both_tools():
    [question] = re.findall(r"^QUESTION := (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    command = [Path(sysconfig.get_path("scripts"), "toolcast"), "run", "examples/tools.py", question]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert re.search(r"convert_units +42\.1648128", done.stderr)
    assert re.search(r"days_between +46", done.stderr)
    assert re.search(r"42\.[12]", done.stdout)
    assert "46 days" in done.stdout


@pytest.mark.model
async def test_the_model_answers_through_a_tool(tools):
    async with toolcast.Gateway() as gateway:
        run = await gateway.run(model="local", messages="What is 1234 multiplied by 5678?", tools=tools)
    assert [call.name for call in run.messages[1].tool_calls] == ["calculate"]
    assert "7006652" in run.text.replace(",", "")
