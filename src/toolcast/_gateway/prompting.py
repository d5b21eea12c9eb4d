"""From a history, tools and settings to the request that is sent."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal

import pydantic_core

from toolcast._errors import DefinitionError
from toolcast._gateway.model import Model
from toolcast._providers.arranging import Arrangement
from toolcast._providers.wire import Prompt, Request
from toolcast._schema.problems import suggest
from toolcast._tools.offer import Offer

_COMMON = ("max_tokens", "temperature", "top_p", "stop", "seed")


def write_request(
    model: Model, offer: Offer, arranged: Arrangement, settings: Mapping[str, Any], stream: bool
) -> Request:
    extra = {name: value for name, value in {**model._settings, **settings}.items() if value is not None}
    common = {name: extra.pop(name) for name in _COMMON if name in extra}
    if isinstance(common.get("stop"), str):
        common["stop"] = [common["stop"]]
    tool_choice, forced_tool = _tool_choice(extra.pop("tool_choice", None), offer)
    parallel_tool_calls = extra.pop("parallel_tool_calls", None)
    if "stream" in extra:
        raise DefinitionError("stream is not a setting; use stream_chat or stream_run")
    prompt = Prompt(
        provider=model._provider,
        model=model.name,
        system=arranged.system,
        turns=arranged.turns,
        tools=offer.wire_tools,
        tool_choice=tool_choice,
        forced_tool=forced_tool,
        parallel_tool_calls=parallel_tool_calls,
        settings=common,
        extra=extra,
        stream=stream,
    )
    request = model._provider.codec.write_request(prompt)
    headers = {"content-type": "application/json", **request.headers}
    for name, value in model._headers.items():
        headers[name] = f"{value},{headers[name]}" if name.endswith("-beta") and name in headers else value
    return Request(request.path, _merged(request.body, extra), headers)


def encode_body(body: Any) -> bytes:
    try:
        return pydantic_core.to_json(body)
    except pydantic_core.PydanticSerializationError:
        pass
    try:  # Half of a surrogate pair has no UTF-8 form.
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"a setting is not JSON ({error}); check the keyword arguments") from None


def _tool_choice(given: Any, offer: Offer) -> tuple[Literal["auto", "none", "required"] | None, str | None]:
    if given is None or given in ("auto", "none"):
        return given, None
    if given == "required":
        if not offer.wire_tools:
            raise DefinitionError('tool_choice="required" needs at least one tool in tools=')
        return "required", None
    name = given.get("function", given).get("name") if isinstance(given, Mapping) else getattr(given, "name", given)
    if not isinstance(name, str) or name not in offer.tools:
        known = suggest(str(name), [tool.name for tool in offer.tools])
        raise DefinitionError(f'tool_choice is "auto", "none", "required" or a tool\'s name, not {name!r}. {known}')
    return "required", offer.wire_name(name)


def _merged(body: dict[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(body)
    for name, value in extra.items():
        both_objects = isinstance(value, Mapping) and isinstance(body.get(name), dict)
        merged[name] = _merged(body[name], value) if both_objects else value
    return merged
