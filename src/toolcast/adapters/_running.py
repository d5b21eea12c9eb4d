"""Run a toolset's tools for a framework, with their validation, timeouts, middleware, context and approval."""

from __future__ import annotations

from typing import Any

from toolcast._blocking import blocking
from toolcast._errors import DefinitionError
from toolcast._messages.message import ToolCall, new_call_id
from toolcast._messages.result import ToolResult
from toolcast._schema.values import clone
from toolcast._tools.runner import DryRun, WouldStart
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Toolset
from toolcast.adapters._boundary import Declaration


class HostedTool:
    """One tool of a toolset that a framework calls. Arguments are in the author's shapes, as JSON text or a value."""

    def __init__(self, tools: Toolset, tool: Tool[..., Any]) -> None:
        self._tools = tools
        self.tool = tool
        self.declaration = Declaration(tool.name, tool.description, clone(tool.parameters.schema.root))
        self.may_need_approval = bool(tool.options.needs_approval)

    async def needs_approval(self, arguments: Any, *, context: Any = None, call_id: str | None = None) -> bool:
        """Whether this call must wait. An invalid one need not, since `run` refuses it."""
        if not self.may_need_approval:
            return False
        call = ToolCall(call_id or new_call_id(), self.tool.name, arguments)
        try:
            return await DryRun(self._tools, context, None).answer(call) is None
        except WouldStart:
            return False

    async def run(
        self, arguments: Any, *, context: Any = None, call_id: str | None = None, approved: bool = False
    ) -> ToolResult:
        """A failure is a result. So is a call that needs approval, unless the framework says that it was `approved`."""
        call_id = call_id or new_call_id()
        decisions = {call_id: True} if approved else None
        return await self._tools.call(self.tool.name, arguments, context=context, call_id=call_id, decisions=decisions)

    needs_approval_sync = blocking(needs_approval)
    run_sync = blocking(run)


def hosted_tools(tools: Any) -> list[HostedTool]:
    """For `as_tools`, from a toolset or anything that `Toolset` takes."""
    toolset = tools if isinstance(tools, Toolset) else Toolset(tools)
    for tool in toolset:
        if tool.handler is None:
            raise DefinitionError(f"tool {tool.name!r} has no handler for the framework to run; give it one")
    return [HostedTool(toolset, tool) for tool in toolset]
