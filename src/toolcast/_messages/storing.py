"""The stored form of a run. Every version that was ever written must stay readable; docs/runs.md describes them."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, fields
from typing import Any

from toolcast._errors import DefinitionError
from toolcast._messages.image import Content, Image, text_of, to_base64
from toolcast._messages.message import Entry, Message, ToolCall, Turn, with_turn
from toolcast._messages.reply import Usage
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._schema.problems import quote

FORMAT = "toolcast.run"
VERSION = 1

Json = dict[str, Any]


def write_run(run: Run) -> str:
    stored = {
        "format": FORMAT,
        "version": VERSION,
        "id": run.id,
        "model": run.model,
        "stop_reason": run.stop_reason,
        "steps": run.steps,
        "usage": asdict(run.usage),
        "started": sorted(run._started),
        "messages": [write_result(e) if isinstance(e, ToolResult) else _write_message(e) for e in run.messages],
    }
    try:
        return json.dumps(stored)
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"the run cannot be stored: a call's arguments are not JSON ({error})") from None


def _write_message(message: Message) -> Json:
    stored: Json = {"role": message.role, "content": _write_content(message.content)}
    if message.reasoning:
        stored["reasoning"] = message.reasoning
    if message.tool_calls:
        stored["tool_calls"] = [
            {"id": call.id, "name": call.name, "arguments": call.arguments, "error": call.error}
            for call in message.tool_calls
        ]
    if message._turn:
        stored["turn"] = message._turn._asdict()
    return stored


def write_result(result: ToolResult) -> Json:
    stored: Json = {"role": "tool", "call_id": result.call_id, "name": result.name, "is_error": result.is_error}
    stored["content"] = _write_content(result.content)
    if result.text != text_of(result.content):
        stored["text"] = result.text
    if isinstance(result.content, str) and (value := _json_value(result, result.content)) != result.content:
        stored["value"] = value
    return stored


def _json_value(result: ToolResult, content: str) -> Any:
    """From the content, which was made when the handler returned: the value itself may have changed since."""
    if result.value is None:
        return None
    try:
        return content if isinstance(result.value, str) else json.loads(content, parse_constant=str)
    except (ValueError, RecursionError):
        return content


def _write_content(content: Content) -> Any:
    if isinstance(content, str):
        return content
    return [p if isinstance(p, str) else {"media_type": p.media_type, "base64": to_base64(p)} for p in content]


def read_run(text: str | bytes) -> Run:
    try:
        stored = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (TypeError, ValueError, RecursionError) as error:
        raise DefinitionError(f"the stored run is not whole JSON ({error}); pass what Run.to_json gave") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise DefinitionError(f'this is not a stored run, which has "format": "{FORMAT}"; pass what Run.to_json gave')
    if stored.get("version") != VERSION:
        version = quote(stored.get("version"))
        raise DefinitionError(
            f"the run has format version {version}, and this release reads {VERSION}; upgrade toolcast"
        )
    place = "the top level"
    try:
        usage = _field(stored, "usage", dict)
        run = Run(
            id=_field(stored, "id", str),
            model=_field(stored, "model", str),
            messages=[],
            usage=Usage(**{count.name: _field(usage, count.name, int, 0) for count in fields(Usage)}),
            steps=_field(stored, "steps", int),
            stop_reason=_field(stored, "stop_reason", str),
            _started=set(_field(stored, "started", list)),
        )
        for index, entry in enumerate(_field(stored, "messages", list)):
            place = f"messages[{index}]"
            run.messages.append(_read_entry(entry))
    except (TypeError, ValueError, DefinitionError) as error:
        raise DefinitionError(f"the stored run is damaged at {place}: {error}; restore it from a copy") from None
    return run


def _read_entry(stored: Any) -> Entry:
    role = _field(stored, "role", str)
    if role == "tool":
        return read_result(stored)
    calls = [
        ToolCall(
            _field(call, "id", str),
            _field(call, "name", str),
            _field(call, "arguments", object),
            error=_field(call, "error", str | None, None),
        )
        for call in _field(stored, "tool_calls", list, [])
    ]
    message = Message(role, _read_content(stored), tool_calls=calls, reasoning=_field(stored, "reasoning", str, ""))
    if (turn := _field(stored, "turn", dict, None)) is not None:
        kinds = {"origin": str, "data": object, "setting": str, "paused": bool}
        with_turn(message, Turn(**{name: _field(turn, name, kind) for name, kind in kinds.items()}))
    return message


def read_result(stored: Json) -> ToolResult:
    result = ToolResult(_field(stored, "call_id", str), _field(stored, "name", str), "")
    result.is_error = _field(stored, "is_error", bool)
    result.content = content = _read_content(stored)
    result.text = _field(stored, "text", str, text_of(content))
    result.value = stored.get(
        "value", content if isinstance(content, str) else content[0] if len(content) == 1 else list(content)
    )
    return result


def _read_content(stored: Json) -> Content:
    content = _field(stored, "content", str | list)
    if isinstance(content, str):
        return content
    return tuple(
        part
        if isinstance(part, str)
        else Image(base64.b64decode(_field(part, "base64", str), validate=True), _field(part, "media_type", str))
        for part in content
    )


def _field(holder: Any, name: str, kind: Any, *default: Any) -> Any:
    if not isinstance(holder, dict):
        raise ValueError(f"{quote(holder, 40)} stands where an object belongs")
    if name not in holder and default:
        return default[0]
    if name not in holder:
        raise ValueError(f"{name} is missing")
    if not isinstance(holder[name], kind):
        raise ValueError(f"{name} cannot be {quote(holder[name], 40)}")
    return holder[name]
