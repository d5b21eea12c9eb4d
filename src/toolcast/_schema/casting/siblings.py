"""Offer what the author wrote beside a `$ref`, though drafts up to 7 say that it constrains nothing.

Authors extend a definition that way. An object closed over the definition alone would refuse their properties.
"""

from __future__ import annotations

from typing import Any

from toolcast._errors import DefinitionError
from toolcast._schema.keywords import CONSTRAINTS, HOLDERS, Node, everything
from toolcast._schema.reading.reader import read_schema
from toolcast._schema.schema import Schema
from toolcast._schema.values import clone


def with_ignored_siblings(schema: Schema) -> Schema:
    """A schema that admits the same values, and has those keywords in a branch that need not be taken."""
    if not schema.targets:
        return schema
    pointers = {schema.origins[id(node)] for node in everything(schema.root) if _lost_siblings(schema, node)}
    if not pointers:
        return schema
    written = clone(schema.written)
    for node in [_at(written, pointer) for pointer in pointers]:
        node["allOf"] = [*node.get("allOf", ()), {"$ref": node.pop("$ref")}]
        if node is not written:  # These were ignored too, and would change what the reference means.
            node.pop("$id", None)
            node.pop("id", None)
    try:
        widened = read_schema(written)
    except DefinitionError:  # What is ignored need not be well formed.
        return schema
    for node in list(everything(widened.root)):
        if widened.origins.get(id(node)) in pointers and "allOf" in node:
            ignored = {keyword: node.pop(keyword) for keyword in list(node) if keyword in CONSTRAINTS}
            *others, reference = ignored.pop("allOf")
            node |= reference | {"anyOf": [{}, ignored | ({"allOf": others} if others else {})]}
    return widened


def _lost_siblings(schema: Schema, node: Node) -> bool:
    if "$ref" not in node or id(node) not in schema.origins or not HOLDERS.isdisjoint(node):
        return False
    written = _at(schema.written, schema.origins[id(node)])
    if not isinstance(written, dict) or "$ref" not in written or not isinstance(written.get("allOf", []), list):
        return False
    return any(keyword in HOLDERS and isinstance(held, dict | list) for keyword, held in written.items())


def _at(document: Any, pointer: str) -> Any:
    """None where the pointer leads nowhere."""
    for token in pointer.split("/")[1:]:
        if isinstance(document, list) and token.isdecimal() and int(token) < len(document):
            document = document[int(token)]
        else:
            document = document.get(token.replace("~1", "/").replace("~0", "~")) if isinstance(document, dict) else None
    return document
