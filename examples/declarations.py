"""Declarations written by hand, read from a function, and read from a class. Run this file to print them."""

import json
import operator
from typing import Literal

from pydantic import BaseModel, Field

from toolcast import FunctionDeclaration, JSONSchema, Type, build_function_declaration, create_tool

# By hand: a choice of values, and a default.
weather = FunctionDeclaration(
    name="get_weather",
    description="Report the weather in a place right now",
    parameters={
        "type": Type.OBJECT,
        "properties": {
            "location": {"type": Type.STRING, "description": "A town, or latitude and longitude"},
            "units": {"type": Type.STRING, "enum": ["celsius", "fahrenheit"], "default": "celsius"},
        },
        "required": ["location"],
    },
)

# An object that lists no properties takes any.
http_request = FunctionDeclaration(
    name="http_request",
    description="Send one request to a web service",
    parameters={
        "type": Type.OBJECT,
        "properties": {
            "url": {"type": Type.STRING, "description": "Where to send it"},
            "method": {"type": Type.STRING, "enum": ["GET", "POST", "PUT", "DELETE", "PATCH"], "default": "GET"},
            "headers": {"type": Type.OBJECT, "description": "Each header's name with its value"},
            "body": {"type": Type.STRING, "description": "What to send, as text"},
            "timeout": {"type": Type.INTEGER, "description": "Milliseconds to wait", "default": 10_000},
        },
        "required": ["url"],
    },
)

# A list.
process_items = FunctionDeclaration(
    name="process_items",
    description="Change each of several texts in the same way",
    parameters={
        "type": Type.OBJECT,
        "properties": {
            "items": {"type": Type.ARRAY, "items": {"type": Type.STRING}, "description": "The texts"},
            "operation": {"type": Type.STRING, "enum": ["uppercase", "lowercase", "reverse"]},
        },
        "required": ["items", "operation"],
    },
)

# One object inside another.
profile: JSONSchema = {
    "type": Type.OBJECT,
    "description": "Who the person is",
    "properties": {
        "firstName": {"type": Type.STRING},
        "lastName": {"type": Type.STRING},
        "age": {"type": Type.INTEGER, "description": "In whole years"},
    },
}
create_user = FunctionDeclaration(
    name="create_user",
    description="Open an account for a person",
    parameters={
        "type": Type.OBJECT,
        "properties": {
            "username": {"type": Type.STRING, "description": "A name that no other account has"},
            "profile": profile,
            "preferences": {"type": Type.OBJECT, "description": "Any settings"},
        },
        "required": ["username", "profile"],
    },
)


# From a function: the types come from its signature, and the words from its docstring.
def add(a: float, b: float) -> float:
    """Give the total of a and b.

    Args:
        a: First number
        b: Second number
    """
    return a + b


add_declaration = build_function_declaration(add, name="add", description="Adds two numbers together")


# From a class: the handler gets an instance of it.
class Calculation(BaseModel):
    operation: Literal["add", "subtract", "multiply", "divide"] = Field(description="What to do with a and b")
    a: float = Field(description="The number on the left")
    b: float = Field(description="The number on the right")


OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}

calculator = create_tool(
    name="calculator",
    description="Do one step of arithmetic",
    schema=Calculation,
    fn=lambda asked: {"result": OPERATIONS[asked.operation](asked.a, asked.b)},
)

if __name__ == "__main__":
    for declaration in weather, http_request, process_items, create_user, add_declaration, calculator.get_declaration():
        print(json.dumps(declaration.to_dict(), indent=2))
