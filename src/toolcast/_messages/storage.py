"""The stored form of a run. Every version that was ever written must stay readable.

A run is one JSON object on one line of UTF-8, with each number's digits as written. It holds no key, context, exception
or pickle. A reader passes over fields that it does not know, and a change that cannot be passed over gets a new
version. A newer version, or damage, raises a `DefinitionError` that names the place. tests/samples/ has samples.

The run (`?` marks an optional field):
    format, version   "toolcast.run", and 1, or 2 if the run has a document or a URL.
    id, model, stop_reason, steps, stop_detail?
                      As on `Run`.
    usage             input_tokens, output_tokens, cached_tokens, reasoning_tokens and cache_write_tokens?.
    typed?            True if the run was given `output=`.
    started           The ids of the interrupted calls. The last turn's other calls without a result are pending.
    sent_at?          By id, the Unix time at which an interrupted call was handed to a worker.
    waits_in?         By id, the run in which a call was left waiting, if that is another run or the call is of an
                      earlier turn.
    messages          Messages and results, in order.

A message:
    role              "system", "user" or "assistant".
    content           Text, or a list of text, images and documents. An image is {media_type, base64}, or has `url` in
                      place of `base64`. A document is the same with an optional `name`, within {"document": ...}.
    replaceable?      Whether a later `system=` replaces this system message. The default is true for the first
                      message, and false for any other.
    reasoning?        Text.
    cache_marks?      A list of {part, ttl}: the cache marks that the application wrote itself. Calls count as parts,
                      after those of the content.
    citations?        A list of {url?, title?, quote?, span?}.
    tool_calls?       A list of {id, name, arguments, error?}, in the author's names and shapes. Arguments that are not
                      JSON are kept as text. A call with an `error` is never run.
    turn?             The turn as received, with its signatures and encrypted reasoning. `data` is its JSON as text, and
                      is sent only to its `origin`. `digest` is an opaque digest of the prompt, tools and turns before
                      it. `paused` says that the provider goes on with it. Delete `turn` if you edit the message.

A result:
    role              "tool".
    call_id, name, is_error
                      As on `ToolResult`.
    content           The whole result, in the form of a message's content.
    text?             What the model gets, where that differs from the text of `content`.
    value_is?         "json" if `value` is the content parsed, and "none" if it is None. Otherwise it is the content.
    cache_mark?       The lifetime of a cache mark that the application wrote on it.
"""

from __future__ import annotations

import base64
import json
import pickle
import re
from contextlib import suppress
from dataclasses import asdict
from os import PathLike
from typing import Any

from toolcast._errors import DefinitionError
from toolcast._messages.history import replace_calls, track_calls, unanswered
from toolcast._messages.media import Content, Document, Image, Media, key_of, media_of, text_of, to_dict
from toolcast._messages.message import (
    Citation,
    Entry,
    Message,
    Progress,
    ToolCall,
    Turn,
    cache_marks_of,
    has_started,
    is_waiting,
    json_arguments,
    progress_of,
    system_prompt,
    with_cache_marks,
    with_progress,
    with_turn,
)
from toolcast._messages.reply import Usage
from toolcast._messages.result import ToolResult
from toolcast._schema.errors import quote
from toolcast._schema.json_text import RepeatedKey, dumps, loads

FORMAT = "toolcast.run"
VERSION = 2
"""The latest. A run is written in the earliest version that can hold it, so that more releases open it."""
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
# Half of a character has no UTF-8 form, and the others would end a line in a file of runs.
_ESCAPED = re.compile("[\x85\u2028\u2029\ud800-\udfff]")

Stored = dict[str, Any]


def write_run(run: dict[str, Any], cache: dict[Any, Any]) -> str:
    """`run` has the fields of a `Run`. `cache` keeps each message's JSON for the next call."""
    try:
        head: Stored = {"format": FORMAT, "version": _version_for(run["messages"])}
        head |= {name: run[name] for name in ("id", "model", "stop_reason", "steps")}
        head["usage"] = {name: getattr(run["usage"], name) for name in _COUNTS}
        if written := run["usage"].cache_write_tokens:
            head["usage"]["cache_write_tokens"] = written
        started, sent_at, waits_in = _write_progress(run["messages"], run["id"])
        optional = {
            "stop_detail": run["stop_detail"],
            "typed": run["_is_typed"],
            "sent_at": sent_at,
            "waits_in": waits_in,
        }
        head |= {"started": started} | {name: value for name, value in optional.items() if value}
        # What could not be opened again must fail now, while the run is still at hand.
        _read_stored(head | {"started": [], "messages": []})
        texts, kept = [], {}
        for index, entry in enumerate(run["messages"]):
            key = _cache_key(entry, index)
            # The entry is kept too, so that no other object gets an `id` that is in its key.
            kept[key] = cache.get(key) or (_write_entry(entry, index), entry)
            texts.append(kept[key][0])
        cache.clear()
        cache.update(kept)
        return f'{_text(head)[:-1]},"messages":[{",".join(texts)}]}}'
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise DefinitionError(f"the run cannot be stored: {error}; correct that value") from None


def _version_for(history: list[Entry]) -> int:
    media = (part for entry in history for part in media_of(entry.content))
    return 2 if any(isinstance(part, Document) or part.url for part in media) else 1


def _write_progress(history: list[Entry], run_id: str) -> tuple[list[str], dict[str, int], dict[str, str]]:
    """The fields `started`, `sent_at` and `waits_in`. The run's own pending calls are in none of them."""
    open_calls = unanswered(history)
    own = {call.id: progress_of(call) for call in open_calls if progress_of(call).run_id == run_id}
    settled = own.keys() | {entry.call_id for entry in history if isinstance(entry, ToolResult)}
    calls = (call for entry in history if isinstance(entry, Message) for call in entry.tool_calls)
    return (
        sorted(call.id for call in open_calls if has_started(call)),
        {call_id: progress.sent_at for call_id, progress in own.items() if progress.sent_at},
        {call.id: str(progress_of(call).run_id) for call in calls if is_waiting(call) and call.id not in settled},
    )


def _cache_key(entry: Entry, index: int) -> Any:
    """All that the entry's JSON depends on. Results, images and arguments can be changed in place."""
    content: Any = entry.content
    if not isinstance(content, str):
        content = tuple(part if isinstance(part, str) else key_of(part) for part in content)
    if isinstance(entry, ToolResult):
        return entry.call_id, entry.name, entry.is_error, content, entry.text, type(entry.value), entry._cache_mark
    try:  # The quickest snapshot that tells 1 from 1.0 and true. It is only compared, and never loaded.
        calls = pickle.dumps([(call.id, call.name, call.arguments, call.error) for call in entry.tool_calls])
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        return object()
    extras = entry.reasoning, entry.citations, tuple(cache_marks_of(entry).items())
    return entry.role, content, extras, calls, id(entry._turn), entry._replaceable, index == 0


def _write_entry(entry: Entry, index: int) -> str:
    stored = write_result(entry) if isinstance(entry, ToolResult) else _write_message(entry, index)
    try:
        _read_entry(stored, index, {})
    except (TypeError, ValueError, DefinitionError) as error:
        raise ValueError(f"at messages[{index}], {error}") from None
    return _text(stored)


def _text(stored: Stored) -> str:
    text = dumps(stored)
    return text if text.isascii() else _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _write_message(message: Message, index: int) -> Stored:
    stored: Stored = {"role": message.role, "content": _write_content(message.content)}
    if message.role == "system" and message._replaceable != (index == 0):
        stored["replaceable"] = message._replaceable
    if message.reasoning:
        stored["reasoning"] = message.reasoning
    if marks := cache_marks_of(message):
        stored["cache_marks"] = [{"part": position, "ttl": ttl} for position, ttl in marks.items()]
    if message.citations:
        stored["citations"] = [{k: v for k, v in asdict(cited).items() if v} for cited in message.citations]
    if message.tool_calls:
        stored["tool_calls"] = [_write_call(call) for call in message.tool_calls]
    if turn := message._turn:
        # As text, so that a store that sorts keys or rounds numbers cannot spoil what a provider has signed.
        data = dumps(turn.data)
        stored["turn"] = {"origin": turn.origin, "data": data, "digest": turn.setting, "paused": turn.paused}
    return stored


def _write_call(call: ToolCall) -> Stored:
    stored = {"id": call.id, "name": call.name, "arguments": json_arguments(call)}
    cause = call.error if call.error is not None else _repeated_key_error(call.arguments)
    return stored if cause is None else stored | {"error": cause}


def _repeated_key_error(value: Any) -> str | None:
    """Written out, such an object would have just one of its values, and the call would run."""
    if isinstance(value, RepeatedKey):
        return f"the key {quote(value.key)} appears twice with different values; send it once"
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return next(filter(None, map(_repeated_key_error, members)), None)


def write_result(result: ToolResult) -> Stored:
    stored: Stored = {"role": "tool", "call_id": result.call_id, "name": result.name, "is_error": bool(result.is_error)}
    stored["content"] = _write_content(result.content)
    if result.text != text_of(result.content):
        stored["text"] = result.text
    if result.value is None:
        stored["value_is"] = "none"
    elif _holds_json(result):
        stored["value_is"] = "json"
    if result._cache_mark:
        stored["cache_mark"] = result._cache_mark
    return stored


def _holds_json(result: ToolResult) -> bool:
    """A date or a decimal is JSON text without its quotes, and stays text."""
    if not isinstance(result.content, str) or isinstance(result.value, str | PathLike):
        return False
    return isinstance(result.value, int | float) or result.content.startswith(("{", "["))


def _write_content(content: Content) -> Any:
    if isinstance(content, str):
        return content
    # A document is nested, so that a reader that knows only images cannot take it for one.
    return [
        part if isinstance(part, str) else to_dict(part) if isinstance(part, Image) else {"document": to_dict(part)}
        for part in content
    ]


def read_run(text: str | bytes) -> dict[str, Any]:
    """The fields of a `Run`."""
    if not isinstance(text, str | bytes | bytearray):
        raise DefinitionError(f"a stored run is text or bytes, not {type(text).__name__}; pass what Run.to_json gave")
    try:
        stored = loads(text.removeprefix("\ufeff") if isinstance(text, str) else bytes(text))
    except (ValueError, RecursionError) as error:
        raise DefinitionError(f"the stored run is not whole JSON ({error}); pass what Run.to_json gave") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise DefinitionError(f'this is not a stored run, which has "format": "{FORMAT}"; pass what Run.to_json gave')
    if type(version := stored.get("version")) is int and version > VERSION:
        raise DefinitionError(
            f"the run has format version {quote(version)}, and this release reads up to {VERSION}; upgrade toolcast"
        )
    try:
        return _read_stored(stored)
    except ValueError as error:
        raise DefinitionError(f"the stored run is damaged: {error}; restore it from a copy") from None


def _read_stored(stored: Stored) -> dict[str, Any]:
    place = "the top level"
    try:
        if _field(stored, "version", int) < 1:
            raise ValueError("version cannot be 0")
        usage = _field(stored, "usage", dict)
        history: list[Entry] = []
        run = {
            "id": _field(stored, "id", str),
            "model": _field(stored, "model", str),
            "messages": history,
            "usage": Usage(**{name: _field(usage, name, int, 0) for name in (*_COUNTS, "cache_write_tokens")}),
            "steps": _field(stored, "steps", int),
            "stop_reason": _field(stored, "stop_reason", str),
            "stop_detail": _field(stored, "stop_detail", str, ""),
            "_is_typed": _field(stored, "typed", bool, False),
        }
        started = _field(stored, "started", list)
        waits_in = _field(stored, "waits_in", dict, {})
        ids: set[str] = set()
        for index, given in enumerate(_field(stored, "messages", list)):
            place = f"messages[{index}]"
            history.append(entry := _read_entry(given, index, waits_in))
            for call in entry.tool_calls if isinstance(entry, Message) else ():
                if not call.id or call.id in ids:  # One approval would stand for two calls.
                    raise ValueError(f"the call id {quote(call.id)} is empty or taken")
                ids.add(call.id)
        place, open_calls = "started", {call.id: call for call in unanswered(history)}
        for call_id in started:
            if not isinstance(call_id, str) or call_id not in open_calls:
                raise ValueError(f"{quote(call_id, 40)} is not the id of an open call")
        place, sent_at = "sent_at", _field(stored, "sent_at", dict, {})
        if both := waits_in.keys() & started:
            raise ValueError(f"{quote(min(both), 40)} cannot both wait and have started")
        times = {call_id: _field(sent_at, call_id, int, 0) for call_id in started}
        track_calls(history, open_calls.values(), run["id"])
        replace_calls(history, [with_progress(open_calls[i], Progress(run["id"], True, at)) for i, at in times.items()])
    except (TypeError, ValueError, RecursionError, DefinitionError) as error:
        raise ValueError(f"at {place}, {error}") from None
    return run


def _read_entry(stored: Any, index: int, waits_in: Stored) -> Entry:
    role = _field(stored, "role", str)
    if role == "tool":
        return read_result(stored)
    marks = {_field(mark, "part", int): _field(mark, "ttl", str) for mark in _field(stored, "cache_marks", list, [])}
    # A prompt from `system=` comes first, which is all that runs without this field say about where one came from.
    if role == "system" and _field(stored, "replaceable", bool, index == 0):
        return system_prompt(_read_content(stored))
    calls = [
        ToolCall(
            _field(call, "id", str),
            _field(call, "name", str),
            _field(call, "arguments", object),
            error=_field(call, "error", str | None, None),
            _progress=Progress(_field(waits_in, call["id"], str, None)),
        )
        for call in _field(stored, "tool_calls", list, [])
    ]
    reasoning = _field(stored, "reasoning", str, "")
    citations = [_read_citation(cited) for cited in _field(stored, "citations", list, [])]
    message = Message(role, _read_content(stored), tool_calls=calls, reasoning=reasoning, citations=citations)
    with_cache_marks(message, marks)
    if (turn := _field(stored, "turn", dict, None)) is not None:
        try:
            data = loads(_field(turn, "data", str))
        except json.JSONDecodeError as error:
            raise ValueError(f"the turn's data is not whole JSON ({error})") from None
        origin, digest = _field(turn, "origin", str), _field(turn, "digest", str)
        with_turn(message, Turn(origin, data, digest, _field(turn, "paused", bool)))
    return message


def _read_citation(stored: Any) -> Citation:
    span = _field(stored, "span", list | tuple, None)
    if span is not None and [type(end) for end in span] != [int, int]:
        raise ValueError(f"span cannot be {quote(span, 40)}")
    texts = {name: _field(stored, name, str, "") for name in ("url", "title", "quote")}
    return Citation(**texts, span=span and (span[0], span[1]))


def read_result(stored: Stored) -> ToolResult:
    result = ToolResult(_field(stored, "call_id", str), _field(stored, "name", str), "")
    result.is_error = _field(stored, "is_error", bool)
    result._cache_mark = _field(stored, "cache_mark", str, "")
    result.content = content = _read_content(stored)
    result.text = _field(stored, "text", str, text_of(content))
    result.value = content if isinstance(content, str) else content[0] if len(content) == 1 else list(content)
    value_is = _field(stored, "value_is", str, "")
    if value_is == "none":
        result.value = None
    elif value_is == "json":
        with suppress(ValueError, RecursionError):  # Some objects only print like JSON.
            result.value = loads(text_of(content))
    return result


def _read_content(stored: Stored) -> Content:
    content = _field(stored, "content", str | list)
    if isinstance(content, str):
        return content
    return tuple(part if isinstance(part, str) else _read_media(part) for part in content)


def _read_media(stored: Any) -> Media:
    document = _field(stored, "document", dict, None)
    held = stored if document is None else document
    media_type, name = _field(held, "media_type", str), _field(held, "name", str, None)
    if url := _field(held, "url", str, ""):
        return Image.from_url(url, media_type) if document is None else Document.from_url(url, media_type, name)
    data = base64.b64decode(_field(held, "base64", str), validate=True)
    return Image(data, media_type) if document is None else Document(data, media_type, name)


def _field(holder: Any, name: str, kind: Any, *default: Any) -> Any:
    if not isinstance(holder, dict):
        raise ValueError(f"{quote(holder, 40)} stands where an object belongs")
    if name not in holder and default:
        return default[0]
    if name not in holder:
        raise ValueError(f"{name} is missing")
    value = holder[name]
    if not isinstance(value, kind) or (kind is int and (isinstance(value, bool) or value < 0)):
        raise ValueError(f"{name} cannot be {quote(value, 40)}")
    return value
