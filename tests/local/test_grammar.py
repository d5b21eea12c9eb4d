import json

import llguidance
import pytest
from support.shared import rows

from toolcast._local.grammar import call_grammar
from toolcast._providers.wire import WireTool

BYTES = llguidance.LLTokenizer("byte")
CLOSE = 256
NUMBER = {"type": "integer", "maximum": 200}
PAIR = {"properties": {"a": NUMBER, "b": {"enum": ["x"]}}, "required": ["b"]}
TUPLE = {"properties": {"t": {"type": "array", "prefixItems": [NUMBER, {"type": "string"}], "items": NUMBER}}}
TREE = {"properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}}


def accepts(schema, arguments):
    matcher = llguidance.LLMatcher(BYTES, call_grammar([WireTool("f", "", schema, False, "")], CLOSE), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    text = f"\n{json.dumps({'name': 'f', 'arguments': arguments}, ensure_ascii=False)}\n"
    return matcher.consume_tokens(list(text.encode()))


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (PAIR, {"b": "x"}),
        (PAIR, {"b": "other", "a": 2000.5}),
        (PAIR, {"a": None, "b": "x"}),
        (TREE, {"kids": [{"kids": [{}]}]}),
        *((TUPLE, {"t": [1, "x", 2, 3][:length]}) for length in range(5)),
        ({"$ref": "#"}, {"a": 1}),
        ({"properties": {'"\\é\n😀': {"$ref": "#/nowhere"}}, "required": 3}, {'"\\é\n😀': [1]}),
        (None, {}),
    ],
)
def test_values_are_left_to_validation(schema, arguments):
    assert accepts(schema, arguments)


@pytest.mark.parametrize(
    ("schema", "arguments"), [(PAIR, {}), (PAIR, {"b": 1}), (PAIR, '{"b": "x"}'), (TREE, {"kids": [{"kids": 1}]})]
)
def test_structure_is_enforced(schema, arguments):
    assert not accepts(schema, arguments)


@pytest.mark.parametrize("items", [["x"], [1, 2], [1, "x", "y"], [{}, "x"]])
def test_each_place_of_a_tuple_has_its_type(items):
    assert not accepts(TUPLE, {"t": items})


def test_every_schema_of_the_json_schema_suite_compiles():
    schemas = [row["parameters"] for row in rows("corpus/suite.jsonl") if isinstance(row["parameters"], dict)]
    assert schemas
    for schema in schemas:
        assert not accepts(schema, "arguments are never a string"), schema
