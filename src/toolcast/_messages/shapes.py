"""Types for declarations that are written by hand."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Any, Literal, NotRequired, TypedDict


class Type(StrEnum):
    """The names of JSON Schema's types; `Type.OBJECT == "object"`."""

    STRING = "string"
    NUMBER = "number"
    INTEGER = "integer"
    BOOLEAN = "boolean"
    ARRAY = "array"
    OBJECT = "object"
    NULL = "null"


class JSONSchema(TypedDict, total=False):
    """The commonest keywords, for completion in an editor. Any mapping is taken wherever this is."""

    type: str | Sequence[str]
    description: str
    properties: Mapping[str, JSONSchema]
    required: Sequence[str]
    items: JSONSchema
    enum: Sequence[Any]
    default: Any
    anyOf: Sequence[JSONSchema]
    additionalProperties: bool | JSONSchema
    format: str
    pattern: str
    minimum: float
    maximum: float
    minLength: int
    maxLength: int
    minItems: int
    maxItems: int


class _FunctionSchema(TypedDict):
    name: str
    description: str
    parameters: Mapping[str, Any]


class _Definition(TypedDict):
    schema: _FunctionSchema


class ToolType(TypedDict):
    """A tool as one dict. The handler, sync or async, gets the validated arguments as one value."""

    type: Literal["function"]
    definition: _Definition
    handler: NotRequired[Callable[..., Any]]
