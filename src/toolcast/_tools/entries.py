"""Find the tools in a list, a saved request or a reply, and read their fields, whichever provider's shape they have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from toolcast._errors import DefinitionError
from toolcast._messages.content_parts import read_cache_mark
from toolcast._messages.declaration import check_written
from toolcast._schema.errors import Path, quote, spell_path, suggest
from toolcast._schema.values import check_sharing, kind_of

T = TypeVar("T")

SCHEMA_KEYS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parametersJsonSchema", "parameters_json_schema", "parameter_definitions"),
)
DECLARATION_LISTS = ("functionDeclarations", "function_declarations")
LISTS = ("tools", "functions", *DECLARATION_LISTS)
# Where a request, a line of a batch or a JSON-RPC reply keeps the object that has the list.
_ENVELOPES = ("toolConfig", "tool_config", "config", "request", "body", "params", "result")
# Gemini and Bedrock name their own tools by a key, where the others give a `type`.
_BUILT_IN_KEYS = frozenset(
    {
        *("cachepoint", "systemtool", "codeexecution", "computeruse", "enterprisewebsearch", "filesearch"),
        *("googlemaps", "googlesearch", "googlesearchretrieval", "mcpservers", "retrieval", "urlcontext"),
        *("exaaisearch", "parallelaisearch"),
    }
)
_NOT_BUILT_IN_TYPES = ("function", "object", "OBJECT")
_DEEPEST_PATH = 12
_WRAPPERS = ("function", "toolSpec")
_OUTPUT_KEYS = ("outputSchema", "output_schema", "responseJsonSchema", "response_json_schema", "response")
_KEYS = ("name", "description", *SCHEMA_KEYS, "outputSchema", "output_schema", "annotations", "handler")


class ToolEntry(NamedTuple):
    """The fields of one tool, as written. `request` is a `ToolType`'s HTTP endpoint, in place of a handler."""

    place: str
    name: Any
    description: Any
    schema: Any
    handler: Any
    request: Any
    options: dict[str, Any]


class _Unread(NamedTuple):
    place: str
    value: Any


class BuiltIn(NamedTuple):
    """A tool that its provider runs, and that has no schema to cast."""

    place: str
    kind: str
    written: Mapping[str, Any]


def read_entries(data: Any, source: str, *, in_python: bool) -> Iterator[ToolEntry | BuiltIn | DefinitionError]:
    """An error is yielded, so that the entries after it are still read. Only data `in_python` may hold handlers."""
    for found in _find(data, source):
        try:
            yield _read_entry(found, in_python) if isinstance(found, _Unread) else found
        except DefinitionError as error:
            yield error


def skip_built_ins(found: Iterable[T | BuiltIn | DefinitionError]) -> list[T]:
    """The tools alone, with a warning for each built-in. Raises the first error, or if there are only built-ins."""
    tools: list[T] = []
    skipped = []
    for item in found:
        if isinstance(item, DefinitionError):
            raise item
        if isinstance(item, BuiltIn):
            skipped.append(f"{item.place}: {quote(item.kind)} is a provider's built-in tool, not a function")
        else:
            tools.append(item)
    if skipped and not tools:
        raise DefinitionError(f"{skipped[0]}; send it to that provider yourself, or declare a function in its place")
    for message in skipped:
        warn(f"{message}, and is skipped")
    return tools


def _find(data: Any, source: str, path: Path = ()) -> Iterator[_Unread | BuiltIn | DefinitionError]:
    place = f"{source} at {spell_path(path)}" if path else source
    if len(path) > _DEEPEST_PATH:
        yield DefinitionError(f"{place}: this is nested too deeply to be a list of tools; write one flat list")
    elif isinstance(data, list | tuple):
        for index, item in enumerate(data):
            yield from _find(item, source, (*path, index))
    elif not isinstance(data, Mapping):
        yield _Unread(place, data)
    elif holders := _holders(data):
        for key in holders:
            yield from _find(data[key], source, (*path, key))
        if any(key in DECLARATION_LISTS for key in holders):
            others = (key for key in data if key not in holders and data[key] is not None)
            yield from (BuiltIn(place, key, {key: data[key]}) for key in others if _is_built_in_key(key))
        if data.get("nextCursor"):
            warn(f"{place}: this is one page of a longer list of tools, since it has a nextCursor")
    elif kinds := _built_in_kinds(data):
        yield from (BuiltIn(place, kind, data if "type" in data else {kind: data[kind]}) for kind in kinds)
    else:
        yield _Unread(place, data)


def warn(message: str) -> None:
    import logging

    logging.getLogger("toolcast").warning("%s", message)


def _holders(data: Mapping[str, Any], depth: int = 0) -> list[str]:
    """The keys under which there are tools."""
    if depth > 3 or "definition" in data or ("name" in data and any(key in data for key in SCHEMA_KEYS)):
        return []
    return [key for key in LISTS if data.get(key) is not None] or [
        key for key in _ENVELOPES if isinstance(data.get(key), Mapping) and _holders(data[key], depth + 1)
    ]


def _built_in_kinds(data: Mapping[str, Any]) -> list[str]:
    declares = any(key in data for key in ("function", "definition", "toolSpec", "handler"))
    if declares or ("name" in data and any(key in data for key in SCHEMA_KEYS)):
        return []
    kind = data.get("type")
    if isinstance(kind, str):
        from difflib import get_close_matches

        # A misspelt "function" is a fault to report, not a tool to skip.
        return [] if get_close_matches(kind[:200].lower(), _NOT_BUILT_IN_TYPES, cutoff=0.8) else [kind]
    return [] if "name" in data else [key for key in data if data[key] is not None and _is_built_in_key(key)]


def _is_built_in_key(key: object) -> bool:
    return str(key).replace("_", "").lower() in _BUILT_IN_KEYS


def _read_entry(entry: _Unread, in_python: bool) -> ToolEntry:
    try:
        outer = _object(entry.value, "a tool")
        fields = _tool_type_fields(outer, in_python) if "definition" in outer else _provider_fields(outer)
        handler = outer.get("handler", fields.get("handler"))
        if handler is not None and not in_python:
            raise DefinitionError("a data file cannot hold a handler; remove it, or define the tool in a .py file")
        request = outer.get("request") if "definition" in outer else None
        if handler is not None and request is not None:
            raise DefinitionError('a ToolType has a "handler" or a "request", not both; keep one')
        schema, options = _schema(fields), _options(fields)
        if mark := read_cache_mark(outer) or read_cache_mark(fields):
            options["_cache_mark"] = mark
        if in_python:
            check_sharing(options, "its shared dicts and lists")
    except DefinitionError as error:
        raise DefinitionError(f"{entry.place}: {error}") from None
    return ToolEntry(entry.place, fields.get("name"), fields.get("description"), schema, handler, request, options)


def _tool_type_fields(outer: Mapping[str, Any], in_python: bool) -> Mapping[str, Any]:
    _refuse_others(outer, ("type", "definition", "handler", "request"))
    if outer.get("type", "function") != "function":
        raise DefinitionError('the type of a ToolType must be "function"')
    definition = _object(outer["definition"], "definition")
    _refuse_others(definition, ("schema",))
    fields = _object(definition.get("schema"), "definition.schema")
    _refuse_others(fields, ("name", "description", "parameters"))
    if in_python:
        check_written(fields.get("name"), fields.get("description"))
    return fields


def _provider_fields(outer: Mapping[str, Any]) -> Mapping[str, Any]:
    fields = outer
    if wrapper := next((key for key in _WRAPPERS if key in outer), None):
        fields = _object(outer[wrapper], wrapper)
        _refuse_misspelt(outer, _KEYS)
        if misplaced := [key for key in ("description", *SCHEMA_KEYS) if outer.get(key) and key not in fields]:
            raise DefinitionError(f"{quote(misplaced[0])} is beside {quote(wrapper)}; move it inside")
    if "name" not in fields:
        _refuse_misspelt(fields, ("name", "definition", *_WRAPPERS, *LISTS))
        keys = ", ".join(quote(str(key), 40) for key in list(fields)[:8])
        raise DefinitionError(
            f'found neither a tool\'s "name" nor a list of "tools" among the keys ({keys}); '
            'write a tool as {"name": ..., "description": ..., "parameters": ...}'
        )
    _refuse_misspelt(fields, _KEYS)
    return fields


def _schema(fields: Mapping[str, Any]) -> Any:
    given = [key for key in SCHEMA_KEYS if fields.get(key) is not None]
    if len(given) > 1:
        raise DefinitionError(f"both {quote(given[0])} and {quote(given[1])} give the parameters; keep one")
    if not given:
        # Read as a tool without parameters, this would lose them in silence.
        for key in ("schema", "params", "args", "arguments", "args_schema", "input", "inputs", "properties"):
            if fields.get(key):
                raise DefinitionError(f'{quote(key)} is not read; give the JSON Schema as "parameters"')
        return None
    schema = fields[given[0]]
    if given[0] == "parameter_definitions":  # Cohere's first API.
        return {"type": "object", "properties": schema}
    in_bedrock_wrapper = given[0] == "inputSchema" and isinstance(schema, Mapping) and schema.keys() == {"json"}
    return schema["json"] if in_bedrock_wrapper else schema


def _options(fields: Mapping[str, Any]) -> dict[str, Any]:
    titled = {"title": fields["title"]} if fields.get("title") else {}
    annotations = {**_object(fields.get("annotations") or {}, "annotations"), **titled}
    output = next((fields[key] for key in _OUTPUT_KEYS if fields.get(key) is not None), None)
    options: dict[str, Any] = {"annotations": annotations} if annotations else {}
    return options if output is None else options | {"output_schema": output}


def _refuse_others(fields: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in fields:
        if key not in known:
            raise DefinitionError(f"a ToolType has no key {quote(str(key))} here. {suggest(str(key), known)}")


def _refuse_misspelt(fields: Mapping[str, Any], known: Sequence[str]) -> None:
    """Providers keep adding keys, so an unknown one is a fault only if it is nearly one that is absent."""
    for key in fields:
        if key not in known and key not in ("type", "strict", "title"):
            meant = _meant_by(str(key)[:200], tuple(known))
            if meant and meant not in fields:
                raise DefinitionError(f"unknown key {quote(str(key))}. Did you mean {quote(meant)}?")


@lru_cache(maxsize=256)  # Every tool of a file has the same keys.
def _meant_by(key: str, known: tuple[str, ...]) -> str | None:
    from difflib import get_close_matches

    folded = {name.lower(): name for name in known}
    nearest = get_close_matches(key.lower(), folded, n=1, cutoff=0.75)
    return folded[nearest[0]] if nearest and not _is_longer_name(key, nearest[0]) else None


def _is_longer_name(key: str, known: str) -> bool:
    """As `description_url` is another key than `description`, and no slip."""
    return known in key.lower() and len(key.strip()) > len(known) + 1


def _object(value: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise DefinitionError(f"{what} must be an object with keys, not {describe_kind(value)}")
    return value


def describe_kind(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {quote(value, 40)}"
    return "null" if value is None else f"a value of type {kind_of(value) or type(value).__name__}"
