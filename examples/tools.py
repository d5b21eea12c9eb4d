"""A few tools that need no network. Try: toolcast run examples/tools.py "What is 1234 multiplied by 5678?" """

import ast
import math
import operator
from datetime import date, timedelta
from fractions import Fraction
from typing import Literal

from toolcast import ToolError, tool

MAX_LENGTH = 500
MAX_DIGITS = 300
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


@tool
def calculate(expression: str) -> float:
    """Evaluate an arithmetic expression.

    Args:
        expression: Numbers with + - * / ** and parentheses.
    """
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH} characters. Work it out in parts.")
    try:
        # To a person, ^ is a power.
        return evaluate(ast.parse(expression.strip().replace("^", "**"), mode="eval").body)
    except (SyntaxError, ValueError):
        raise ToolError("Write only numbers, + - * / // % ** and parentheses, with no commas or units.") from None
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except OverflowError:
        raise ToolError(f"A number has more than {MAX_DIGITS} digits.") from None


def evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            result = value
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            result = OPERATORS[type(op)](evaluate(operand))
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            a, b = evaluate(left), evaluate(right)
            # Checked beforehand, since 9**9**9 would take minutes.
            if isinstance(op, ast.Pow) and a and b * math.log10(abs(a)) > MAX_DIGITS:
                raise OverflowError
            result = OPERATORS[type(op)](a, b)
        case _:
            raise SyntaxError
    if isinstance(result, complex):
        raise ToolError("The result is not a real number.")
    if abs(result) >= 10**MAX_DIGITS:
        raise OverflowError
    return result


@tool
def days_between(start: date, end: date) -> int:
    """Count the days from one date to another.

    Args:
        start: The first date, as YYYY-MM-DD.
        end: The second date, as YYYY-MM-DD.
    """
    return (end - start).days


@tool
def add_days(start: date, days: int) -> date:
    """Find the date that is a number of days after another.

    Args:
        start: The date to count from, as YYYY-MM-DD.
        days: Days to add; negative to go back.
    """
    try:
        return start + timedelta(days=days)
    except OverflowError:
        raise ToolError("The result is outside the years 1 to 9999.") from None


Unit = Literal["kilometers", "meters", "miles", "feet", "kilograms", "pounds", "celsius", "fahrenheit"]

# What each unit measures, its size in the base unit, and the base unit's value at its zero.
UNITS = {
    "kilometers": ("length", Fraction(1000), 0),
    "meters": ("length", Fraction(1), 0),
    "miles": ("length", Fraction("1609.344"), 0),
    "feet": ("length", Fraction("0.3048"), 0),
    "kilograms": ("mass", Fraction(1), 0),
    "pounds": ("mass", Fraction("0.45359237"), 0),
    "celsius": ("temperature", Fraction(1), 0),
    "fahrenheit": ("temperature", Fraction(5, 9), Fraction(-160, 9)),
}


@tool
def convert_units(value: float, from_unit: Unit, to_unit: Unit) -> float:
    """Convert a length, mass or temperature to another unit.

    Args:
        value: The amount to convert.
        from_unit: The unit that it is in.
        to_unit: The unit wanted.
    """
    from_kind, from_size, from_zero = UNITS[from_unit]
    to_kind, to_size, to_zero = UNITS[to_unit]
    if from_kind != to_kind:
        raise ToolError(f"Cannot convert {from_unit} ({from_kind}) to {to_unit} ({to_kind}).")
    exact = (Fraction(str(value)) * from_size + from_zero - to_zero) / to_size
    return float(f"{float(exact):.10g}")
