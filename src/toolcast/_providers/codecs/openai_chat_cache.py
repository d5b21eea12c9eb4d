"""Claude's cache marks in a chat request, which gateways such as OpenRouter and LiteLLM pass on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from toolcast._providers.codec import cache_control
from toolcast._providers.codecs.anthropic_cache import added_blocks, choose_marks
from toolcast._providers.wire import CacheTime, Json


def with_cache_marks(body: Json, extra: Mapping[str, Any], time: CacheTime) -> Json:
    """A copy of the request with its marks. `extra` is what the caller's settings will add to it."""
    messages, tools = list(body["messages"]), list(body.get("tools", ()))
    sections: dict[int | str, Any] = {
        "tools": tools,
        **{index: [message, *message.get("tool_calls", ())] for index, message in enumerate(messages)},
    }
    given = [index for index, message in enumerate(messages) if message["role"] != "assistant"]
    functions = [index for index, tool in enumerate(tools) if "function" in tool]
    wanted = [*given[-1:], *(index for index in given[:-1] if messages[index]["role"] == "system")]
    added = added_blocks(extra, len(messages) - 1)
    for key, ttl in choose_marks(sections, added, [*wanted, "tools"] if functions else wanted, time).items():
        if key == "tools":
            tools[functions[-1]] = tools[functions[-1]] | cache_control(ttl)
        else:
            messages[key] = marked_message(messages[key], ttl)
    return body | {"messages": messages} | ({"tools": tools} if tools else {})


def marked_message(message: Json, ttl: str | None) -> Json:
    """The message with a mark on its last part."""
    if not (ttl and (content := message.get("content"))):
        return message
    *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*earlier, last | cache_control(ttl)]}
