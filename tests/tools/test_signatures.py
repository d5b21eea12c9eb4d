import functools
import json
import subprocess
import sys
import textwrap
import types
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar, Unpack
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, create_model
from support.shared import cases

from toolcast import DefinitionError, ToolContext, Toolset, build_function_declaration, tool

T = TypeVar("T")


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Stop(BaseModel):
    town: str


class Tree(BaseModel):
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    born: date


class Dog(BaseModel):
    kind: Literal["dog"]
    dog: date | None = None
    born: date


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    count: int


@dataclass
class Point:
    x: int
    y: int = 0


class Pair(NamedTuple):
    left: int
    right: date


class Folder(TypedDict):
    made: date
    folders: NotRequired[list["Folder"]]


class Box(TypedDict, Generic[T]):
    item: T


@dataclass
class Drive:
    root: Folder


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
DAY = date(2024, 2, 29)
ID = "12345678-1234-5678-1234-567812345678"


def taking(annotation, *default):
    def probe(value):
        return repr(value)

    probe.__annotations__ = {"value": annotation}
    probe.__defaults__ = default
    return probe


def parameters(fn, **options):
    return build_function_declaration(fn, description="Probe.", **options).to_dict()["parameters"]


def call(fn, arguments, **options):
    made = tool(description="Probe.")(fn)
    return Toolset([made]).call_sync(made.name, arguments, **options)


@pytest.fixture
def load(monkeypatch):
    def load(source):
        module = types.ModuleType("written")
        module.tool = functools.partial(tool, description="Probe.")  # Some sources have no docstring.
        monkeypatch.setitem(sys.modules, "written", module)
        exec(textwrap.dedent(source), vars(module))
        return module

    return load


@pytest.mark.parametrize(
    ("annotation", "sent", "received"),
    [
        (int, 3.0, 3),
        (float, 3, 3.0),
        (bool, False, False),
        (Any, {"a": [None]}, {"a": [None]}),
        (int | None, None, None),
        (Colour, "red", Colour.RED),
        (Literal["a", 2], 2, 2),
        (Literal[1, 2], 2.0, 2),
        (dict[int, Colour], {"1": "blue"}, {1: Colour.BLUE}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (tuple[int, ...], [1, 2], (1, 2)),
        (set[int], [1], {1}),
        (frozenset[str], ["a"], frozenset("a")),
        (datetime, "2024-02-29T10:00:00", datetime(2024, 2, 29, 10)),
        (timedelta, "PT1M", timedelta(minutes=1)),
        (Decimal, "0.10", Decimal("0.10")),
        (UUID, ID, UUID(ID)),
        (Path, "a/b", Path("a/b")),
        (bytes, "ab", b"ab"),
        (Point, {"x": 1}, Point(1)),
        (Pair, [1, "2024-02-29"], Pair(1, DAY)),
        (list[Stop], [{"town": "Elm"}], [Stop(town="Elm")]),
        (Tree, {"children": [{}]}, Tree(children=[Tree()])),
        (Pet, {"kind": "dog", "born": "2024-02-29"}, Dog(kind="dog", born=DAY)),
        (Strict, {"day": "2024-02-29", "count": 3.0}, Strict(day=DAY, count=3)),
        (
            Folder,
            {"made": "2024-02-29", "folders": [{"made": "2024-02-29"}]},
            {"made": DAY, "folders": [{"made": DAY}]},
        ),
        (Box[Box[date]], {"item": {"item": "2024-02-29"}}, {"item": {"item": DAY}}),
        (Drive, {"root": {"made": "2024-02-29"}}, Drive({"made": DAY})),
        (Annotated[int, {"unhashable": {1}}], 1, 1),
    ],
    ids=str,
)
def test_the_handler_gets_python_values(annotation, sent, received):
    assert call(taking(annotation), {"value": sent}).value == repr(received)
    assert '"title"' not in json.dumps(parameters(taking(annotation)))


def test_a_title_stays_where_the_author_wrote_it():
    class Book(BaseModel):
        model_config = ConfigDict(title="Book")
        title: str

    def shelve(title: Annotated[str, Field(title="Heading")], book: Book): ...

    properties = parameters(shelve)["properties"]
    assert properties["title"] == {"type": "string", "title": "Heading"}
    assert properties["book"]["title"] == "Book"
    assert properties["book"]["properties"] == {"title": {"type": "string"}}


def test_annotations_that_compare_equal_keep_their_own_schemas():
    def schema(annotation):
        return parameters(taking(annotation))["properties"]["value"]

    assert schema(Literal["a", "b"])["enum"] == ["a", "b"]
    assert schema(Literal["b", "a"])["enum"] == ["b", "a"]
    assert [schema(Literal[1])["type"], schema(Literal[True])["type"]] == ["integer", "boolean"]
    assert schema(list[int | str])["items"]["anyOf"] == schema(list[str | int])["items"]["anyOf"][::-1]
    assert [schema(Annotated[int, Field(ge=n)])["minimum"] for n in (1, 2)] == [1, 2]


def test_one_tools_default_does_not_leak_into_another():
    assert parameters(taking(Colour, Colour.RED))["properties"]["value"]["default"] == "red"
    assert "default" not in parameters(taking(Colour))["properties"]["value"]


def test_two_classes_of_one_name_stay_apart():
    def order(kind):
        return create_model("Order", item=(create_model("Item", code=(kind, ...)), ...))

    def merge(a: list[order(int)], b: list[order(date)]):
        return repr((a[0].item.code, b[0].item.code))

    number, day = [{"item": {"code": 1}}], [{"item": {"code": "2024-02-29"}}]
    assert len(parameters(merge)["$defs"]) == 4
    assert call(merge, {"a": number, "b": day}).value == repr((1, DAY))
    assert call(merge, {"a": number, "b": number}).is_error


def test_a_class_used_twice_is_defined_once():
    def route(out: list[Stop], back: list[Stop]): ...

    assert list(parameters(route)["$defs"]) == ["Stop"]


@pytest.mark.parametrize(
    ("annotation", "default", "shown"),
    [
        (int | None, None, None),
        (float, 1, 1),
        (date, DAY, "2024-02-29"),
        (tuple[int, int], (1, 2), [1, 2]),
        (frozenset[str], frozenset("dcba"), list("abcd")),
        (Stop, Stop(town="Elm"), {"town": "Elm"}),
    ],
)
def test_a_default_is_shown_as_json(annotation, default, shown):
    assert parameters(taking(annotation, default))["properties"]["value"]["default"] == shown


@pytest.mark.parametrize(
    ("annotation", "default"),
    [
        (SecretStr, SecretStr("hunter2")),
        (SecretStr | None, "hunter2"),
        (list[Any], [SecretStr("hunter2")]),
        (float, float("inf")),
        (list[float], [float("nan")]),
        (int, object()),
        (int, None),
        (int, Colour.RED),
        (Any, iter([1])),
    ],
)
def test_a_default_without_a_fit_json_form_is_left_to_python(annotation, default):
    schema = parameters(taking(annotation, default))
    assert "default" not in schema["properties"]["value"]
    assert "required" not in schema
    assert call(taking(annotation, default), {}).value == repr(default)


def test_fields_give_defaults_bounds_and_aliases():
    def page(
        start: Annotated[int, Field(alias="from")],
        size: int = Field(3, ge=0, description="Rows"),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ):
        tags.append("seen")
        return [start, size, tags]

    schema = parameters(page)
    assert schema["required"] == ["from"]
    assert schema["properties"]["size"] == {"type": "integer", "minimum": 0, "description": "Rows", "default": 3}
    assert [call(page, {"from": 1}).value for _ in range(2)] == [[1, 3, ["seen"]]] * 2
    assert call(page, {"from": 1, "size": -1}).is_error


def test_two_parameters_cannot_share_an_alias():
    def clash(a: int, b: Annotated[int, Field(alias="a")]): ...

    with pytest.raises(DefinitionError, match=r"clash.*'a'"):
        parameters(clash)


def test_every_kind_of_parameter():
    def mix(a, b: int = 2, c: int = 3, /, d: int = 4, *rest: int, e: int = 5, **days: date):
        return repr((a, b, c, d, rest, e, days))

    schema = parameters(mix)
    assert list(schema["properties"]) == ["a", "b", "c", "d", "e"]
    assert schema["properties"]["a"] == {}
    assert schema["additionalProperties"] == {"type": "string", "format": "date"}
    result = call(mix, {"a": [1], "c": 9, "e": 0, "days": "2024-02-29"})
    assert result.value == repr(([1], 2, 9, 4, (), 0, {"days": DAY}))


def test_unpacked_keywords_become_parameters():
    def make(**folder: Unpack[Folder]):
        return repr(folder)

    schema = parameters(make)
    assert (list(schema["properties"]), schema["required"]) == (["made", "folders"], ["made"])
    assert call(make, {"made": "2024-02-29"}).value == repr({"made": DAY})
    assert call(make, {"made": "2024-02-29", "other": 1}).is_error


def search(store, query: str, context: ToolContext, region: str = "any", **filters):
    """Search a store."""
    return [store, query, region, filters]


@pytest.mark.parametrize(
    "fn",
    [
        functools.partial(search, "db", region="north", tenant=7),
        functools.partial(functools.partial(search, "db", tenant=7), region="north"),
        functools.update_wrapper(functools.partial(search, "db", region="north", tenant=7), search),
    ],
)
def test_what_a_partial_binds_is_hidden_and_fixed(fn):
    declaration = build_function_declaration(fn)
    assert (declaration.name, declaration.description) == ("search", "Search a store.")
    assert list(parameters(fn)["properties"]) == ["query"]
    assert call(fn, {"query": "q", "size": 1}).value == ["db", "q", "north", {"tenant": 7, "size": 1}]
    for name in ("store", "region", "tenant", "context"):
        result = call(fn, {"query": "q", name: "mine"})
        assert result.is_error
        assert f"{name}: this argument cannot be set" in result.text


def test_methods_and_callable_objects():
    class Till:
        """Add tax."""

        def __call__(self, net: int, **notes):
            return net * 2

        @classmethod
        def of_class(cls, net: int, **notes):
            return net * 2

        @staticmethod
        def static(net: int, **notes):
            return net * 2

    for fn in (Till(), Till().__call__, Till.of_class, Till.static):
        assert list(parameters(fn)["properties"]) == ["net"]
        assert call(fn, {"net": 2}).value == 4
    declaration = build_function_declaration(Till())
    assert (declaration.name, declaration.description) == ("Till", "Add tax.")
    assert "cannot be set" in call(Till().__call__, {"net": 2, "self": 1}).text


def test_a_decorated_function_resolves_names_in_its_own_module(load):
    module = load("""
        from __future__ import annotations
        from datetime import date as Day
        def year(day: Day): return day.year
    """)

    @functools.wraps(module.year)
    def logged(*args, **kwargs):
        return module.year(*args, **kwargs)

    assert call(logged, {"day": "2024-02-29"}).value == 2024
    assert call(functools.cache(module.year), {"day": "2024-02-29"}).value == 2024


def test_postponed_annotations_see_classes_closures_and_enclosing_functions(load):
    module = load("""
        from __future__ import annotations
        from dataclasses import dataclass
        from datetime import date
        from enum import Enum

        class Size: "Hidden by the local classes."

        class Shop:
            class Size(Enum):
                S = "s"
            def date(self): ...
            def list(self, sizes: list[Size], day: date): return [sizes[0].name, day.year]

        def closing():
            class Size(Enum):
                M = "m"
            def pick(size: Size): return size is Size.M
            return pick

        def enclosing():
            @dataclass
            class Box:
                size: Size
            class Size(Enum):
                L = "l"
            @tool(description="Pack.")
            def pack(size: Size): return size.name
            return pack

        def nested():
            @dataclass
            class Crate:
                lid: Lid
            @dataclass
            class Lid:
                day: date
            @tool(description="Ship.")
            def ship(crates: list["Crate"]): return crates[0].lid.day.year
            return ship
    """)
    assert call(module.Shop().list, {"sizes": ["s"], "day": "2024-02-29"}).value == ["S", 2024]
    assert call(module.closing(), {"size": "m"}).value is True
    tools = Toolset([module.enclosing(), module.nested()])
    assert tools.call_sync("pack", {"size": "l"}).value == "L"
    assert tools.call_sync("ship", {"crates": [{"lid": {"day": "2024-02-29"}}]}).value == 2024


@pytest.mark.parametrize("imports", ["", "import toolcast; from toolcast import ToolContext; from typing import *"])
@pytest.mark.parametrize(
    "spelling",
    [
        "ToolContext",
        "ToolContext[Database]",
        "toolcast.ToolContext[Database] | None",
        "None | ToolContext",
        "Optional['ToolContext[Database]']",
        "Annotated[ToolContext[Database], 'why']",
    ],
)
def test_the_context_is_hidden_however_it_is_spelled(load, imports, spelling):
    module = load(f"from __future__ import annotations\n{imports}\ndef who(ctx: {spelling}, /): return ctx.value")
    assert parameters(module.who)["properties"] == {}
    assert call(module.who, {}, context="me").value == "me"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax needs Python 3.12")
def test_type_statements_and_type_parameters(load):
    module = load("""
        from __future__ import annotations
        from datetime import date
        from toolcast import ToolContext
        type Days = date | list[Days]
        type Caller = ToolContext[str]
        def first[T: int](days: Days, other: T, caller: Caller): return [days[0][0].year, other, caller.value]
    """)
    assert call(module.first, {"days": [["2024-02-29"]], "other": 1}, context="me").value == [2024, 1, "me"]


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ("Missing", "cannot be resolved"),
        (list["Missing"], "cannot be resolved"),  # noqa: F821
        ("not an expression", "cannot be resolved"),
        (subprocess.Popen, "no JSON form"),
        (dict[str, subprocess.Popen], "no JSON form"),
        (Callable[[], int], "no JSON form"),
        (type[int], "no JSON form"),
    ],
)
def test_an_unusable_annotation_names_function_parameter_and_remedy(annotation, cause):
    with pytest.raises(DefinitionError, match=rf"'value' of probe\(\).*{cause}.*functools\.partial"):
        parameters(taking(annotation))
    assert parameters(taking(annotation), ignore=["value"])["properties"] == {}


def test_an_integer_too_large_for_a_float_is_the_models_fault():
    result = call(taking(float), {"value": 10**400})
    assert result.is_error
    assert "OverflowError" not in result.text


def test_a_class_is_read_as_its_constructor():
    class Ticket:
        """Book a seat."""

        def __init__(self, day: date):
            """:param day: When."""

    assert build_function_declaration(Ticket).description == "Book a seat."
    assert parameters(Ticket)["properties"] == {"day": {"type": "string", "format": "date", "description": "When."}}


def test_a_misspelled_ignore_is_an_error():
    with pytest.raises(DefinitionError, match="'vaule'"):
        parameters(taking(int), ignore=["vaule"])


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


@pytest.mark.parametrize(
    ("annotation", "sent", "told"),
    [
        (list[Annotated[int, AfterValidator(even)]], [2, 3], "value[1]: must be even; got 3"),
        (list[Pet], [{"kind": "dog", "dog": None, "born": "soon"}], "value[0].born: expected a valid date"),
        (Pet, {"kind": "dog", "dog": "soon", "born": "2024-02-29"}, "value.dog: expected a valid date"),
        (Cat | int, {"kind": "cat", "born": "soon"}, "value.born: expected a valid date"),
        (dict[int, str], {"one": "a"}, 'got the key "one"'),
    ],
)
def test_what_only_python_can_check_is_reported_by_json_path(annotation, sent, told):
    result = call(taking(annotation), {"value": sent})
    assert result.is_error
    assert told in result.text


def test_the_output_schema_comes_from_the_return_annotation():
    def output(annotation):
        fn = taking(int)
        fn.__annotations__["return"] = annotation
        return tool(description="Probe.")(fn).output_schema

    assert output("Stop") == {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
    assert output(Decimal)["type"] == "string"
    assert [output(annotation) for annotation in (None, Any, "Missing", subprocess.Popen)] == [None] * 4


def test_plain_scalars_need_no_pydantic():
    program = """
import sys, toolcast
def add(a: int, b: float = 1.5, note: str = ""): "Add."
toolcast.build_function_declaration(add)
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row", cases("signature"))
def test_shared_case(row, load):
    module, expect = load(row["input"]["source"]), row["expect"]
    if hasattr(module, "Till"):
        assert list(module.a.gross.get_declaration().parameters["properties"]) == expect["properties"]
        assert [Toolset([till.gross]).call_sync("gross", {"net": 5}).value for till in (module.a, module.b)] == [10, 15]
        return
    fn = list(vars(module).values())[-1]
    ignore = ["ctx"] if "TYPE_CHECKING" in vars(module) else []
    if ignore:
        with pytest.raises(DefinitionError, match=rf"'ctx' of {fn.__name__}"):
            parameters(fn)
    declaration = build_function_declaration(fn, description="Probe.", ignore=ignore)
    schema = declaration.parameters
    found = {"name": declaration.name, "properties": list(schema["properties"]), "required": schema.get("required")}
    for key in found.keys() & expect.keys():
        assert found[key] == expect[key]
    assert not any(call(fn, arguments).is_error for arguments in expect.get("valid", []))
    assert all(call(fn, arguments).is_error for arguments in expect.get("invalid", []))
    if "result" in expect:
        assert call(fn, expect["arguments"]).value == expect["result"]


@pytest.mark.filterwarnings("error")
def test_awkward_names_arrive_as_they_are():
    def tune(_id: int, schema: str, model_config: str, args: list[str], kwargs: str, self: int):
        return [_id, schema, model_config, args, kwargs, self]

    arguments = {"_id": 1, "schema": "s", "model_config": "m", "args": ["a"], "kwargs": "k", "self": 2}
    assert call(tune, arguments).value == list(arguments.values())
