"""The JSON in which a model without tool calling replies: {"name": ..., "arguments": ...} or {"answer": ...}."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from toolcast._providers.outline import may_be_uncast
from toolcast._providers.wire import Delta, Json, WireCall, WireResult, WireTool
from toolcast._schema.json_text import dumps, loads, read_first
from toolcast._schema.keywords import everything

_START = r'\s*(?:```(?:json)?\s*)?\{\s*"'
_ANSWER = re.compile(_START + r'answer"\s*:\s*"')
_CALL = re.compile(
    r'\{\s*"name"\s*:\s*"([^"\\]*+)"\s*(?:,\s*"(?:arguments|parameters)"|\Z)|\{\s*"arguments"\s*:',
)
_OPENING = re.compile(_START + r'(?:answer|name)"|\s*+(?:```(?:json)?\s*+)?\{?\s*+(?:"[a-z]*)?\Z')
_BETWEEN = re.compile(r"(?:[\s,\[\]]|```(?:json)?|</?tool_call>)*+")
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\[^u]|\\u(?![0-9a-fA-F]{0,3}\Z))*+')
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')  # Any other backslash can only mean itself.
_MAYBE_JSON = re.compile(r"[{`]|\[(?=[\s{]|\Z)|<(?=tool_call|[a-z_]{0,9}\Z)")
# Servers turn text such as <|im_end|> or [INST] into the tokens that end a turn.
_TOKEN_START = re.compile(r"<(?=[^\s=\d])|\[(?=/?[A-Z_]+\])")
_THINK, _THOUGHT = "<think>", "</think>"
_LONGEST_OPENING = 256


def write_call(call: WireCall) -> str:
    return _inert({"name": call.name, "arguments": call.arguments})


def write_answer(text: str) -> str:
    return _inert({"answer": text})


def write_result(result: WireResult) -> str:
    """Inside a JSON string, a result can neither end its turn nor look like the user's words or a call."""
    return _inert({"function": result.name, "error" if result.is_error else "result": result.text})


def _inert(value: Any) -> str:
    return _TOKEN_START.sub(lambda found: f"\\u{ord(found[0]):04x}", dumps(value, separators=(", ", ": ")))


def reply_schema(tools: Sequence[WireTool], *, may_answer: bool, answer: Json | None) -> Json:
    """One call of one of the tools, or an answer, which is text unless it has a schema."""
    choices = [_object(name={"type": "string", "enum": [tool.name]}, arguments=_arguments(tool)) for tool in tools]
    answer = dict(answer or {"type": "string"})
    definitions = {key: answer.pop(key) for key in ("$defs", "definitions") if key in answer}  # Found from the root.
    choices += [_object(answer=answer)] if may_answer else []
    return (choices[0] if len(choices) == 1 else {"anyOf": choices}) | definitions


def _object(**members: Json) -> Json:
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}


def _arguments(tool: WireTool) -> Json:
    """A reference would point at the wrong root, and one unreadable schema would have the server refuse them all."""
    is_open = may_be_uncast(tool) or any("$ref" in node for node in everything(tool.schema))
    return {"type": "object", "additionalProperties": True} if is_open else _in_either_case(tool.schema)


def _in_either_case(schema: Any) -> Any:
    """A copy whose enums also take lower case, which is repaired later.

    A model that is about to write "high", and may write only "LOW" or "HIGH", takes one of them by chance.
    """
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    members = schema.get("enum", ()) if schema.get("type") == "string" else ()
    spellings = Counter(member.lower() for member in members if isinstance(member, str) and member.isascii())
    if lower := [spelling for spelling, count in spellings.items() if count == 1 and spelling not in members]:
        schema["enum"] = [*members, *lower]
    if "items" in schema:
        schema["items"] = _in_either_case(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: _in_either_case(member) for name, member in schema["properties"].items()}
    return schema


class EnvelopeReader:
    """Reads a reply's text, in pieces of any size. A model that is not held to the schema may also write prose."""

    def __init__(self) -> None:
        self.fault = ""
        """After `end`, why the reply is neither a call nor an answer."""
        self._step = self._opening
        self._unread = ""
        self._held: list[str] = []
        self._has_prose = self.has_answer = False

    def feed(self, text: str) -> list[Delta]:
        text, self._unread = self._unread + text, ""
        return [delta for delta in self._step(text) if delta.text]

    def _opening(self, text: str) -> Iterator[Delta]:
        start = text.lstrip()
        if start.startswith(_THINK):
            self._step, start = self._thinking, start.removeprefix(_THINK)
        elif found := _ANSWER.match(start):
            self._step, self.has_answer, start = self._answer, True, start[found.end() :]
        elif _THINK.startswith(start) or (_MAYBE_JSON.match(start) and len(start) < _LONGEST_OPENING):
            self._unread = start
            return
        else:
            self._step = self._prose
        yield from self._step(start)

    def _thinking(self, text: str) -> Iterator[Delta]:
        thought, closed, rest = text.partition(_THOUGHT)
        if closed:
            self._step = self._opening
            yield Delta("reasoning", thought)
            yield from self._step(rest)
        else:
            self._unread = text[-len(_THOUGHT) :]
            yield Delta("reasoning", text[: -len(_THOUGHT)])

    def _answer(self, text: str) -> Iterator[Delta]:
        body = _STRING_BODY.match(text)
        assert body is not None
        yield Delta("text", _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), body[0]))
        rest = text[body.end() :]
        if rest.startswith("\\"):
            self._unread = rest
        elif rest:
            self._step = self._holding
            self._held.append(rest)

    def _prose(self, text: str) -> Iterator[Delta]:
        found = _MAYBE_JSON.search(text)
        prose = text[: found.start()] if found else text
        self._has_prose |= bool(prose.strip())
        yield Delta("text", prose)
        if found:
            self._step = self._holding
            self._held.append(text[found.start() :])

    def _holding(self, text: str) -> Iterator[Delta]:
        self._held.append(text)
        yield from ()

    def end(self) -> tuple[list[Delta], list[WireCall]]:
        """What was held back, and the calls."""
        rest = "".join(self._held) + self._unread
        if self._step == self._thinking:
            self.fault = "The reply holds only reasoning."
            return [Delta("reasoning", rest)], []
        if self.has_answer:
            if not re.fullmatch(r'"\s*\}\s*(```\s*)?', rest):
                self.fault = 'An answer must be the whole reply, as valid JSON: {"answer": "..."}.'
            return [], []
        whole = _whole_object(rest)
        if whole and whole.keys() == {"answer"}:  # It follows prose, or is not text.
            self.has_answer = True
            return [Delta("text", whole["answer"] if isinstance(whole["answer"], str) else dumps(whole["answer"]))], []
        if not _CALL.search(rest):
            # The user may have asked for an object that happens to start like an envelope.
            if rest.strip() and not self._has_prose and _OPENING.match(rest) and whole is None:
                self.fault = "The reply is not one whole JSON object of either form."
                return [], []
            return [Delta("text", rest)], []
        calls = [] if self._has_prose else _calls(rest)
        if not calls:  # Among prose it may be an example or a quotation, so the model is asked what it meant.
            self.fault = 'A call must be the whole reply, as valid JSON: {"name": ..., "arguments": {...}}.'
        return [], calls


def with_opening_tag(text: str) -> str:
    """Some chat templates open the reasoning themselves, so that a reply only closes it."""
    before, closed, _ = text.partition(_THOUGHT)
    return _THINK + text if closed and _THINK not in before and not re.match(_START, before) else text


def _whole_object(text: str) -> Json | None:
    """The one object that the text holds, in a code fence or not."""
    try:
        value = loads(text.strip().removeprefix("```").removeprefix("json").removesuffix("```"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _calls(text: str) -> list[WireCall]:
    """The calls that make up the whole text, or none. An unfinished one keeps its text, so it is refused as such."""
    calls: list[WireCall] = []
    at = 0
    while (between := _BETWEEN.match(text, at)) and (at := between.end()) < len(text):
        try:
            call, at = read_first(text, at)
        except (ValueError, RecursionError):
            begun = _CALL.match(text, at)
            return [*calls, WireCall("", begun[1], text[at:])] if begun and begun[1] else []
        # An object that gives a key twice is of a subclass, and could mean either.
        if type(call) is not dict or not isinstance(name := call.pop("name", None), str):
            return []
        if list(call) not in (["arguments"], ["parameters"]):
            return []
        calls.append(WireCall("", name, call.popitem()[1], finished=True))
    return calls
