"""Notice a model that keeps making the same call and getting the same result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolcast._messages.message import Entry
from toolcast._messages.result import ToolResult
from toolcast._schema.values import compact


class Repeats:
    """In how many turns each call has had each result, since the user last spoke. A pause does not reset it."""

    def __init__(self, earlier: Sequence[Entry]) -> None:
        self._turns = Counter(outcome for outcomes in _finished_turns(earlier) for outcome in outcomes)

    def count_last_turn(self, messages: Sequence[Entry]) -> int:
        """Take in the turn that has just got its results, and give the count of its most repeated call."""
        outcomes = next(_finished_turns(messages), set())
        self._turns.update(outcomes)
        return max((self._turns[outcome] for outcome in outcomes), default=0)


def _finished_turns(messages: Sequence[Entry]) -> Iterator[set[int]]:
    """Latest first. The whole content counts, since two screenshots have the same text."""
    results: dict[str, ToolResult] = {}
    for entry in reversed(messages):
        if isinstance(entry, ToolResult):
            results[entry.call_id] = entry
        elif entry.role == "user":
            return
        elif entry.tool_calls and all(call.id in results for call in entry.tool_calls):
            yield {hash((call.name, _key(call.arguments), results[call.id].content)) for call in entry.tool_calls}


def _key(arguments: Any) -> str:
    return compact(sorted(map(compact, arguments.items())) if isinstance(arguments, Mapping) else arguments)
