"""Two fixed tools through which a model finds and calls any number of others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self, Unpack

from toolcast._errors import InvalidArguments, ToolError
from toolcast._messages.declaration import FunctionDeclaration
from toolcast._messages.message import ToolCall
from toolcast._messages.result import ToolResult
from toolcast._public import shown_as_base
from toolcast._tools.collection import ToolCollection
from toolcast._tools.context import ToolContext
from toolcast._tools.durable import Durable, for_recall
from toolcast._tools.options import ToolOptions
from toolcast._tools.runner import DryRun, Runner, WouldStart, failure
from toolcast._tools.tool import Tool

_SEARCH = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "A few words for the task, or a tool's name."}},
    "required": ["query"],
}
_CALL = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The tool's name, as the search gave it."},
        "arguments": {"type": "object", "description": "Its arguments, which must fit its parameters."},
    },
    "required": ["name"],
    "additionalProperties": False,
}


def search_tool(find: Callable[[str], list[Tool[..., Any]]]) -> Tool[..., Any]:
    def search(arguments: dict[str, Any]) -> Any:
        found = find(arguments["query"])
        return [tool.get_declaration().to_dict() for tool in found] or "No tool matches. Try other words."

    description = "Find tools for a task. There are many more than are listed. Gives their names and parameters."
    return Tool(FunctionDeclaration("search_tools", description, _SEARCH), search, annotations={"readOnlyHint": True})


@shown_as_base
class CallingTool(Tool[..., Any], Durable):
    """Passes a call on along the usual path, so the tool's own validation, approval and limits hold."""

    def __init__(self, catalogue: ToolCollection) -> None:
        declaration = FunctionDeclaration("call_tool", "Call a tool that a search has found.", _CALL)
        super().__init__(declaration, self._pass_on, needs_approval=self._would_wait)
        self._catalogue = self.passes_on = catalogue
        self.never_strict = True  # Strict mode would reshape `arguments`, unlike the schemas that a search shows.

    def with_options(self, **options: Unpack[ToolOptions]) -> Self:
        """They go to the tools behind this one, whose approval could otherwise be switched off from here."""
        return self._over(tool.with_options(**options) for tool in self._catalogue)

    def without_default_approval(self) -> Self:
        return self._over(tool.without_default_approval() for tool in self._catalogue)

    def _over(self, tools: Iterable[Tool[..., Any]]) -> Self:
        return type(self)(ToolCollection(tools)).renamed(self.name, self.alias)

    def recall_tool(self, arguments: Any, sent_at: int) -> Tool[..., Any] | None:
        try:
            asked = self.accept(arguments)
        except InvalidArguments:
            return None
        behind = for_recall(self._catalogue.get(asked["name"]), asked.get("arguments", {}), sent_at)
        return None if behind is None else self._over([behind])

    async def _would_wait(self, arguments: dict[str, Any], context: ToolContext[Any]) -> bool:
        """Whether the inner call needs approval. A dry run finds out, and also refuses invalid arguments."""
        try:
            refusal = await _answer(DryRun(self._catalogue, context.value, None), arguments, context)
        except WouldStart:
            return False
        if refusal is not None:
            raise ToolError(refusal.text.removeprefix("Error: "))
        return True

    async def _pass_on(self, arguments: dict[str, Any], context: ToolContext[Any]) -> ToolResult:
        result = await _answer(Runner(self._catalogue, context.value, {context.call_id: True}), arguments, context)
        return result or failure(ToolCall(context.call_id, self.name), f"{arguments['name']} has no handler.")


async def _answer(runner: Runner, arguments: dict[str, Any], context: ToolContext[Any]) -> ToolResult | None:
    runner.run_id = context.run_id
    return await runner.answer(ToolCall(context.call_id, arguments["name"], arguments.get("arguments", {})))
