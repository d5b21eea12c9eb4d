"""Read what callers pass as `messages=` into a history in which each call's id is unique, and find its calls."""

from __future__ import annotations

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

from toolcast._errors import DefinitionError, InvalidArguments
from toolcast._messages.content_parts import read_cache_mark, read_cache_marks, read_part
from toolcast._messages.decision import Decision, Decisions, match_decisions
from toolcast._messages.media import media_of
from toolcast._messages.message import (
    Entry,
    Message,
    Progress,
    ToolCall,
    has_started,
    is_waiting,
    progress_of,
    system_prompt,
    with_cache_marks,
    with_calls,
    with_progress,
)
from toolcast._messages.result import ToolResult
from toolcast._schema.parse import read_arguments

Messages = str | Iterable[Message | ToolResult | Mapping[str, Any] | str]

_OF_OTHER_FORMATS = ("parts", "images", "function_call")


def read_history(messages: Messages) -> list[Entry]:
    history = _entries(messages)
    _make_ids_unique(history)
    return history


def read_decided(messages: Messages, decisions: Decisions) -> tuple[list[Entry], dict[str, Decision]]:
    """A history, and the decisions for its open calls. Raises `DefinitionError` for an id that it lacks."""
    history = _entries(messages)
    written_ids = _make_ids_unique(history)
    if decisions is None:
        return history, {}
    known = call_ids(history) | {entry.call_id for entry in history if isinstance(entry, ToolResult)}
    return history, match_decisions(decisions, unanswered(history), known, written_ids)


def with_system(history: list[Entry], system: str | None) -> list[Entry]:
    """`system` takes the place of what an earlier `system=` gave. The caller's own system messages stay."""
    if system is None:
        return history
    rest = [entry for entry in history if not (isinstance(entry, Message) and entry._replaceable)]
    [prompt] = _entries([system_prompt(system)])
    return [prompt, *rest] if system and rest[:1] != [prompt] else rest


def _entries(messages: Messages) -> list[Entry]:
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        messages = [messages]
    history = []
    for index, given in enumerate(messages):
        try:
            history.append(_checked(_entry(given)))
        except KeyError as error:
            raise DefinitionError(f"messages[{index}] lacks {error}, which an OpenAI-style message needs") from None
        except (AttributeError, TypeError, ValueError, DefinitionError) as error:
            raise DefinitionError(f"messages[{index}]: {error}") from None
    return history


def unanswered(history: Sequence[Entry]) -> list[ToolCall]:
    """The calls of the last assistant turn that have no result yet."""
    answered = set()
    for entry in reversed(history):
        if isinstance(entry, ToolResult):
            answered.add(entry.call_id)
        elif entry.role == "assistant":
            return [call for call in entry.tool_calls if call.id not in answered]
    return []


def last_turn(history: Sequence[Entry]) -> Message | None:
    """The model's last message, unless the user has spoken since."""
    for entry in reversed(history):
        if isinstance(entry, Message) and entry.role != "system":
            return entry if entry.role == "assistant" else None
    return None


def calls_left_behind(history: Sequence[Entry], decisions: Mapping[str, Decision]) -> list[ToolCall]:
    """The open calls that have no decision although the user has spoken since."""
    return [] if last_turn(history) else [call for call in unanswered(history) if call.id not in decisions]


def replace_calls(history: list[Entry], calls: Iterable[ToolCall]) -> None:
    """Put each call in the place of the one with its id, in the last assistant turn."""
    by_id = {call.id: call for call in calls}
    for index in reversed(range(len(history)) if by_id else ()):
        turn = history[index]
        if isinstance(turn, Message) and turn.role == "assistant":
            history[index] = with_calls(turn, [by_id.get(call.id, call) for call in turn.tool_calls])
            return


def track_calls(history: list[Entry], calls: Iterable[ToolCall], run_id: str) -> None:
    """Make this run the one that keeps track of these calls of the last assistant turn.

    A call that waits in another run stays that run's, so that a gateway knows it as one call in both.
    """
    new = [call for call in calls if progress_of(call).run_id != run_id and not is_waiting(call)]
    # A worker knows a call by its run's id, so the time at which another run sent it is dropped.
    replace_calls(history, [with_progress(call, Progress(run_id, has_started(call))) for call in new])


def call_ids(history: Iterable[Entry]) -> set[str]:
    return {call.id for entry in history if isinstance(entry, Message) for call in entry.tool_calls}


def _checked(entry: Entry) -> Entry:
    if isinstance(entry, Message) and entry.role == "system" and media_of(entry.content):
        raise ValueError("providers take no image or document from the system; put it in a user's message")
    if isinstance(entry, Message) and entry.role != "assistant" and not entry.text.isascii():
        try:
            entry.text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"character {error.start} is not valid Unicode; give the text as UTF-8") from None
    return entry


def _entry(given: Any) -> Entry:
    if isinstance(given, Entry):
        return given
    if isinstance(given, str):
        return Message("user", given)
    if hasattr(given, "model_dump"):
        given = given.model_dump(exclude_none=True)
    if not isinstance(given, Mapping):
        raise TypeError(f"expected a Message, a ToolResult or an OpenAI-style dict, not a {type(given).__name__}")
    role = given["role"]
    if unread := [key for key in _OF_OTHER_FORMATS if given.get(key)]:
        raise ValueError(f"{unread[0]!r} is not part of an OpenAI-style message, and would be lost; use a Message")
    content = given.get("content") or given.get("refusal") if role == "assistant" else given["content"]
    marks = read_cache_marks(given, content)
    if content is None:
        content = ""
    elif content and isinstance(content, list | tuple):
        content = [read_part(part) for part in content]
        content = content if (marks and role != "tool") or media_of(tuple(content)) else "\n".join(content)
    if role == "tool":
        result = ToolResult(str(given["tool_call_id"] or ""), given.get("name", ""), content)
        result._cache_mark = marks[max(marks)] if marks else read_cache_mark(given)  # A result is sent as one block.
        return result
    calls = [_call(call) for call in given.get("tool_calls") or ()]
    return with_cache_marks(Message("system" if role == "developer" else role, content, tool_calls=calls), marks)


def _call(call: Any) -> ToolCall:
    if isinstance(call, ToolCall):
        return call
    arguments = call["function"].get("arguments")
    with suppress(InvalidArguments):  # Text that cannot be read stays text, and is refused when it is run.
        value = read_arguments(arguments)
        arguments = json.dumps(value) if isinstance(value, str) else value
    return ToolCall(str(call.get("id") or ""), str(call["function"]["name"] or ""), arguments)


def _make_ids_unique(history: list[Entry]) -> dict[str, str]:
    """Providers repeat and omit ids. A result answers the first open call of the latest turn with its id.

    Gives the id that each renamed call was written with.
    """
    taken = call_ids(history)
    written_ids = {}
    seen: set[str] = set()
    open_calls: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
    for index, entry in enumerate(history):
        if isinstance(entry, ToolResult):
            call = open_calls[entry.call_id].popleft() if open_calls[entry.call_id] else None
            if call and (call.id != entry.call_id or not entry.name):
                history[index] = entry = copy(entry)
                entry.call_id, entry.name = call.id, entry.name or call.name
        elif entry.tool_calls:
            calls = []
            for written in entry.tool_calls:
                open_calls.pop(written.id, None)
            for position, written in enumerate(entry.tool_calls):
                unique = written.id
                if not unique or unique in seen:
                    unique = f"{written.id or 'call'}_{index}_{position}"
                    while unique in taken:
                        unique += "_"
                    written_ids[unique] = written.id
                seen.add(unique)
                taken.add(unique)
                calls.append(written if unique == written.id else replace(written, id=unique))
                open_calls[written.id].append(calls[-1])
            if tuple(calls) != entry.tool_calls:
                history[index] = with_calls(entry, calls)
    return written_ids
