import pickle
from functools import partial

import pytest
from pydantic import BaseModel

from toolcast import (
    DefinitionError,
    FunctionDeclaration,
    Tool,
    ToolContext,
    Toolset,
    Type,
    build_function_declaration,
    create_tool,
    tool,
)


def scale(value: float, factor: int = 2) -> float:
    """Scale a value."""
    return value * factor


class Point(BaseModel):
    x: int


def test_a_declaration_is_an_immutable_value():
    written = {"type": Type.OBJECT, "properties": {"a": {"type": Type.STRING}}}
    declaration = FunctionDeclaration("f", "Do it.", written)
    written["properties"].clear()
    declaration.parameters["properties"].clear()
    assert declaration.parameters == {"type": "object", "properties": {"a": {"type": "string"}}}
    assert pickle.loads(pickle.dumps(declaration)) == declaration
    with pytest.raises(AttributeError):
        declaration.name = "g"
    assert FunctionDeclaration("f", "Do it.").to_dict() == {"name": "f", "description": "Do it."}


@pytest.mark.parametrize(
    ("define", "words"),
    [
        (lambda: FunctionDeclaration("two words", "d"), "two words"),
        (lambda: FunctionDeclaration("f\n", "d"), "letters, digits"),
        (lambda: FunctionDeclaration("f", " "), "no description"),
        (lambda: FunctionDeclaration("f", "d", {"properties": {"a": {"$ref": "#/$defs/Gone"}}}), "Gone"),
        (lambda: tool(lambda: 1, description="d"), "name="),
        (lambda: tool("name"), r"@tool\(name="),
        (lambda: tool(tool(scale)), "with_options"),
        (lambda: tool(scale, timeuot=1), 'Did you mean "timeout"'),
        (lambda: tool(scale, timeout=0), "timeout must be"),
        (lambda: tool(scale, retries=True), "retries must be"),
        (lambda: tool(scale, needs_approval=lambda: True), "one value"),
        (lambda: Tool(scale), "FunctionDeclaration"),
        (lambda: create_tool(name="f", description="d", schema=Point, fn=lambda x, y: 0), "one value"),
        (lambda: create_tool(name="f", description="d", schema=Point, fn="f"), "callable"),
        (lambda: create_tool(name="f", description="d", schema=Point(x=1)), "schema"),
        (lambda: Tool.from_dict({"type": "function", "definition": {"schema": {"name": "a b"}}}), "a b"),
        (lambda: Tool.from_dict({"type": "function", "definition": "f"}), "definition"),
        (lambda: build_function_declaration("scale"), "signature"),
    ],
)
def test_a_faulty_definition_is_refused_with_its_cause(define, words):
    with pytest.raises(DefinitionError, match=words):
        define()


def test_a_tool_stays_a_function():
    made = tool(name="times", description="Multiply.", timeout=1)(scale)
    assert (made(3), made(3, factor=3), made.__name__, made.__doc__) == (6, 9, "scale", "Scale a value.")
    assert (made.name, made.get_declaration().description) == ("times", "Multiply.")


def test_the_declaration_of_a_tool_is_the_one_that_it_has():
    for made in tool(scale, name="times"), create_tool(name="f", description="d", schema=Point, fn=lambda point: 0):
        assert build_function_declaration(made) == made.get_declaration()
    for fn in scale, tool(scale):
        assert list(build_function_declaration(fn, ignore=["factor"]).parameters["properties"]) == ["value"]


async def test_a_method_is_bound_to_its_own_instance():
    class Counter:
        def __init__(self, count):
            self.count = count

        @tool
        def add(self, step: int) -> int:
            """Add to the count."""
            return self.count + step

    assert [(await Toolset([Counter(n).add]).call("add", {"step": 1})).value for n in (1, 5)] == [2, 6]
    with pytest.raises(DefinitionError, match="instance"):
        Toolset([Counter.add])


async def test_what_a_partial_binds_cannot_be_overridden():
    tools = Toolset([partial(scale, factor=10)])
    assert (await tools.call("scale", {"value": 1})).value == 10
    assert "factor: unknown argument" in (await tools.call("scale", {"value": 1, "factor": 0})).text


def by_keyword(x: int, context: ToolContext[str]):
    """Echo."""
    return x, context.value, context.call_id


async def context_first(context: ToolContext[str], arguments):
    return arguments["x"], context.value, context.call_id


def context_last(point, *, context: ToolContext[str]):
    return point.x, context.value, context.call_id


SCHEMA = {"name": "f", "description": "d", "parameters": {"type": "object", "properties": {"x": {"type": "integer"}}}}


@pytest.mark.parametrize(
    "item",
    [
        tool(by_keyword, name="f"),
        create_tool(name="f", description="d", schema=Point, fn=context_last),
        create_tool(name="f", description="d", schema=SCHEMA["parameters"], fn=context_first),
        {"type": "function", "definition": {"schema": SCHEMA}, "handler": context_first},
    ],
)
async def test_every_kind_of_handler_can_ask_for_the_context(item):
    tools = Toolset([item])
    assert list(tools["f"].get_declaration().parameters["properties"]) == ["x"]
    assert (await tools.call("f", {"x": 1}, context="mine", call_id="c1")).value == (1, "mine", "c1")


@pytest.mark.parametrize("fn", [lambda: "ran", lambda arguments: "ran"])
async def test_a_tool_may_have_no_schema(fn):
    assert (await Toolset([create_tool(name="f", description="d", fn=fn)]).call("f")).value == "ran"
