"""Where to mark a request for the prompt cache, by Claude's rules, which Bedrock has too.

A request takes at most four marks, and none for an hour may follow one for five minutes. The caller's own stay.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolcast._providers.codec import cache_control
from toolcast._providers.wire import CacheTime, Json

MOST_MARKS = 4


def choose_marks(
    sections: Mapping[Any, Any], added: Mapping[Any, Any], wanted: Sequence[Any], time: CacheTime
) -> dict[Any, CacheTime]:
    """For each section that is to end with a new mark, its lifetime.

    `sections` has the request's blocks in the order in which the model reads them, and `added` those that the caller's
    settings will append. `wanted` has the keys of the sections that could take a mark, the most useful first.
    """
    position = {key: index for index, key in enumerate(sections)}
    by_hand = [
        (position[key], ttl) for key, blocks in (*sections.items(), *added.items()) for ttl in _lifetimes(blocks)
    ]
    free = [key for key in wanted if all(at != position[key] for at, _ in by_hand)]

    def lifetime(key: Any) -> CacheTime:
        if any(at > position[key] and ttl == "1h" for at, ttl in by_hand):
            return "1h"
        return "5m" if any(at < position[key] and ttl != "1h" for at, ttl in by_hand) else time

    return {key: lifetime(key) for key in free[: max(0, MOST_MARKS - len(by_hand))]}


def wanted_marks(messages: Sequence[Json]) -> list[int | str]:
    """A mark finds an earlier entry only within 20 blocks, so the end of the request before this one gets one too."""
    latest = [index for index, message in enumerate(messages) if message["role"] == "user"][:-3:-1]
    return [*latest[:1], "system", "tools", *latest[1:]]


def added_blocks(extra: Mapping[str, Any], last_message: int) -> dict[int | str, Any]:
    """What the caller's settings append. On the request itself, `cache_control` stands for a mark on the last block."""
    last = {"content": extra.get("messages"), "cache_control": extra.get("cache_control")}
    return {"tools": extra.get("tools"), last_message: [last]}


def _lifetimes(blocks: Any) -> Iterator[str]:
    for block in blocks if isinstance(blocks, list | tuple) else ():
        if isinstance(block, Mapping):
            if isinstance(mark := block.get("cache_control") or block.get("cachePoint"), Mapping):
                yield mark.get("ttl") or "5m"
            yield from _lifetimes(block.get("content"))


def with_cache_control(body: Json, extra: Mapping[str, Any], time: CacheTime) -> Json:
    """A copy of a Messages request with its marks. `extra` is what the caller's settings will add to it."""
    messages, system = list(body["messages"]), body.get("system", "")
    if isinstance(system, str):
        system = [{"type": "text", "text": system}] if system.strip() else None
    sections: dict[int | str, Any] = {
        "tools": body.get("tools"),
        "system": system,
        **{index: message["content"] for index, message in enumerate(messages)},
    }
    added = added_blocks(extra, len(messages) - 1) | {"system": extra.get("system")}
    wanted = [key for key in wanted_marks(messages) if sections[key]]
    marked = body | {"messages": messages}
    for key, ttl in choose_marks(sections, added, wanted, time).items():
        blocks = list(sections[key])
        # A deferred tool is not in the prompt, and takes no mark.
        for index in [index for index, block in enumerate(blocks) if not block.get("defer_loading")][-1:]:
            blocks[index] = blocks[index] | cache_control(ttl)
        if isinstance(key, str):
            marked[key] = blocks
        else:
            messages[key] = messages[key] | {"content": blocks}
    return marked
