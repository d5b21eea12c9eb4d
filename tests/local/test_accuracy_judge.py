"""The judge of benchmarks/accuracy.py."""

import runpy
from pathlib import Path

import pytest

from toolcast import Toolset

is_right = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/accuracy.py"))["is_right"]

QUESTION = {
    "tools": [{"name": "trip.book", "description": "Book a trip.", "parameters": {"type": "object"}}],
    "answer": [{"trip.book": {"city": ["New York, NY"], "seats": ["", 1], "stops": ["", [{"day": [2, 3]}]]}}],
}


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"city": "New York, NY"}, True),
        ({"city": "new york ny", "seats": 1.0, "stops": [{"day": 3}]}, True),
        ({"city": "New York"}, False),
        ({"city": "New York, NY", "seats": True}, False),
        ({"city": "New York, NY", "seats": "1"}, False),
        ({"city": "New York, NY", "seats": None}, False),
        ({"city": "New York, NY", "stops": []}, False),
        ({"city": "New York, NY", "stops": [{"day": 4}]}, False),
        ({"city": "New York, NY", "meal": "fish"}, False),
        ({"seats": 1}, False),
        ('{"city": "New York, NY"}', False),
        (None, False),
    ],
)
def test_arguments(arguments, right):
    assert is_right(QUESTION, [("trip.book", arguments)]) is right


def test_only_one_call_of_the_right_tool_counts():
    arguments = {"city": "New York, NY"}
    [shown] = Toolset(QUESTION["tools"])  # under a legal name
    assert is_right(QUESTION, [(shown.name, arguments)])
    assert not is_right(QUESTION, [("trip_cancel", arguments)])
    assert not is_right(QUESTION, [(shown.name, arguments)] * 2)
    assert not is_right(QUESTION, [])
