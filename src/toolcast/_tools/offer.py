"""A toolset as one provider is shown it, with the way back from that provider's calls."""

from __future__ import annotations

import json
from collections.abc import Container
from typing import TYPE_CHECKING, Any

from toolcast._errors import InvalidArguments
from toolcast._messages.message import Message, ToolCall, Turn, new_call_id, with_turn
from toolcast._messages.reply import Reply
from toolcast._providers.provider import Provider
from toolcast._providers.wire import WireCall, WireReply, WireTool
from toolcast._schema.parsing import read_arguments

if TYPE_CHECKING:
    from toolcast._tools.toolset import Toolset

_UNFINISHED = {
    "length": "the reply was cut off (truncated) at the token limit before this call ended; send it again, shorter",
    "content_filter": "the reply was stopped by a content filter before this call ended",
}


class Offer:
    def __init__(self, tools: Toolset, provider: Provider) -> None:
        self.tools = tools
        self.provider = provider
        self.wire_tools = [
            WireTool(tool.name, tool.description, tool._declaration._parameters.schema.root, False) for tool in tools
        ]

    def show(self, call: ToolCall) -> tuple[str, Any]:
        return call.name, call.arguments if isinstance(call.arguments, dict) else {}

    def read(self, reply: WireReply, origin: str, taken: Container[str]) -> Reply:
        """The reply in the author's names and shapes. `taken` are the call ids so far in the conversation."""
        said = self.provider.codec.read_turn(reply.turn)
        calls: dict[str, ToolCall] = {}
        for sent in said.calls:
            call_id = sent.id if sent.id and sent.id not in taken and sent.id not in calls else new_call_id()
            unfinished = len(calls) == len(said.calls) - 1 and not sent.finished
            calls[call_id] = self._read_call(call_id, sent, _UNFINISHED.get(reply.finish) if unfinished else None)
        message = Message("assistant", said.text, tool_calls=list(calls.values()), reasoning=said.reasoning)
        finish = "tool_calls" if calls and reply.finish in ("stop", "other") else reply.finish
        return Reply(message=with_turn(message, Turn(origin, reply.turn)), finish_reason=finish, usage=reply.usage)

    def _read_call(self, call_id: str, sent: WireCall, error: str | None) -> ToolCall:
        tool = self.tools._find(sent.name)
        arguments = sent.arguments
        try:
            value = read_arguments(arguments)
            arguments = _as_stored(value)
            if tool is not None and error is None:
                arguments = _as_stored(tool._declaration._parameters.accept(arguments, closed=tool._binding.closed))
        except InvalidArguments as invalid:
            error = error or str(invalid)
        return ToolCall(call_id, sent.name, arguments, error=error)


def _as_stored(value: Any) -> Any:
    """In a `ToolCall`, a string is always JSON text."""
    return json.dumps(value) if isinstance(value, str) else value
