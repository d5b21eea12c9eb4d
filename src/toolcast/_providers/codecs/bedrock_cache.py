"""Cache points in a Converse request. A model refuses one in any place where it does not cache."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

from toolcast._providers.codec import object_setting
from toolcast._providers.codecs.anthropic_cache import choose_marks, wanted_marks
from toolcast._providers.wire import CacheTime, Json


def with_own_points(blocks: Iterable[Json], marks: Mapping[int, str], quirks: Container[str]) -> list[Json]:
    """The blocks, with a point after each one that the caller marked, if this model caches there."""
    written = []
    for at, block in enumerate(blocks):
        written.append(block)
        is_of_tools = not block.keys().isdisjoint(("toolSpec", "toolUse", "toolResult"))
        if marks.get(at) and ("caches_tools" if is_of_tools else "caches") in quirks:
            written += [] if _takes_point(block, quirks) else [{"text": "(end of the document)"}]
            written.append(_point(marks[at] if "caches_an_hour" in quirks else "5m"))
    return written


def without_refused_points(message: Json, quirks: Container[str]) -> Json:
    """A model that does not cache tools takes no point in a message that has a call or a result."""
    if "caches_tools" in quirks or not any("toolUse" in b or "toolResult" in b for b in message["content"]):
        return message
    return message | {"content": [block for block in message["content"] if "cachePoint" not in block]}


def with_cache_points(body: Json, extra: Mapping[str, Any], time: CacheTime, quirks: Container[str]) -> Json:
    """A copy of the request with its marks. `extra` is what the caller's settings will add to it."""
    if "caches" not in quirks:
        return body
    messages, is_anywhere = list(body["messages"]), "caches_tools" in quirks
    sections: dict[int | str, Any] = {
        "tools": body.get("toolConfig", {}).get("tools"),
        "system": body.get("system"),
        **{index: message["content"] for index, message in enumerate(messages)},
    }
    tools = object_setting(extra, "toolConfig").get("tools")
    added = {"tools": tools, "system": extra.get("system"), len(messages) - 1: extra.get("messages")}
    wanted = [
        key
        for key in wanted_marks(messages)
        if sections[key] and (is_anywhere or (key != "tools" and "toolResult" not in sections[key][0]))
    ]
    marked = body | {"messages": messages}
    for key, ttl in choose_marks(sections, added, wanted, time if "caches_an_hour" in quirks else "5m").items():
        blocks = list(sections[key])
        end = len(blocks)
        while not _takes_point(blocks[end - 1], quirks):
            end -= 1  # A message with a document has text too.
        blocks.insert(end, _point(ttl))
        if isinstance(key, int):
            messages[key] = messages[key] | {"content": blocks}
        else:
            marked |= {"system": blocks} if key == "system" else {"toolConfig": body["toolConfig"] | {"tools": blocks}}
    return marked


def _takes_point(block: Json, quirks: Container[str]) -> bool:
    """Straight after a document a point is refused, except by Claude after a PDF."""
    return "document" not in block or ("caches_tools" in quirks and block["document"]["format"] == "pdf")


def _point(ttl: str) -> Json:
    return {"cachePoint": {"type": "default"} | ({} if ttl == "5m" else {"ttl": ttl})}
