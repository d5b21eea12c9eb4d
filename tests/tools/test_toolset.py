import pytest

from toolcast import DefinitionError, FunctionDeclaration, Toolset, tool


def read():
    """Read."""
    return "read"


@tool
def write():
    """Write."""
    return "written"


def names(tools):
    return [each.name for each in tools]


def test_items_of_every_kind_keep_their_order():
    as_dict = {"type": "function", "definition": {"schema": {"name": "d", "description": "D.", "parameters": {}}}}
    tools = Toolset([read, Toolset([write]), FunctionDeclaration("c", "C."), as_dict])
    assert names(tools) == ["read", "write", "c", "d"]
    assert (len(tools), "write" in tools, write in tools, "erase" in tools) == (4, True, True, False)
    with pytest.raises(KeyError, match='Did you mean "write"'):
        tools["wrote"]


def test_a_duplicate_names_both_sources():
    with pytest.raises(DefinitionError, match=r"'write'.*test_toolset.py:\d+.*test_toolset.py:\d+.*prefixed"):
        Toolset([write, tool(read, name="write")])


@pytest.mark.parametrize(("items", "words"), [([read, 3], "item 1"), ("tools.py", "load_tools")])
def test_what_is_no_tool_is_refused(items, words):
    with pytest.raises(DefinitionError, match=words):
        Toolset(items)


async def test_a_changed_toolset_is_a_new_one():
    tools = Toolset([read, write])
    assert names(tools.filtered(lambda each: each.name == "read")) == ["read"]
    assert names(tools.prefixed("disk")) == names(tools.prefixed("disk_")) == ["disk_read", "disk_write"]
    assert (await tools.prefixed("disk").call("disk_write")).value == "written"
    assert "needs approval" in (await tools.with_options(needs_approval=True).call("write")).text
    assert (await tools.call("write")).value == "written"


@pytest.mark.parametrize("name", ["raed", "READ", "functions.read"])
async def test_an_unknown_tool_gets_the_nearest_name(name):
    result = await Toolset([read, write]).call(name)
    assert result.is_error
    assert 'Did you mean "read"?' in result.text


async def test_a_tool_without_a_handler_is_not_run():
    result = await Toolset([FunctionDeclaration("ask", "Ask the user.")]).call("ask")
    assert (result.is_error, result.text) == (True, "Error: ask has no handler, and was not run.")


@pytest.mark.parametrize("name", ["", None])
async def test_a_call_without_a_name_gets_the_known_ones(name):
    assert 'Known names: "read", "write"' in (await Toolset([read, write]).call(name)).text
