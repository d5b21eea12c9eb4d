"""The path of a call: validate, build the Python values, approve, run, serialise."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from toolcast._errors import InvalidArguments, ToolError
from toolcast._messages.message import ToolCall
from toolcast._messages.result import ToolResult
from toolcast._schema.problems import Problem, Problems, quote, suggest
from toolcast._schema.values import clone
from toolcast._tools.context import ToolContext
from toolcast._tools.handlers import Arguments, is_async
from toolcast._tools.invoking import call_anything, invoke, is_being_cancelled

if TYPE_CHECKING:
    from toolcast._tools.tool import Tool
    from toolcast._tools.toolset import Toolset

logger = logging.getLogger("toolcast")


@dataclass(slots=True)
class Runner:
    """Answers calls to one toolset on behalf of one caller."""

    tools: Toolset
    context: Any = None
    decisions: Mapping[str, bool] | None = None
    max_concurrency: int = 16
    on_result: Callable[[ToolResult], None] | None = None

    async def answer_all(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        """The results in call order. A call that waits for a decision or a result has none."""
        slots = asyncio.Semaphore(self.max_concurrency)

        async def in_turn(call: ToolCall) -> ToolResult | None:
            async with slots:
                result = await self.answer(call)
            if result is not None and self.on_result:
                self.on_result(result)
            return result

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(in_turn(call)) for call in calls]
        results = (
            failure(call, f"{call.name} was cancelled; its outcome is unknown.") if task.cancelled() else task.result()
            for call, task in zip(calls, tasks, strict=True)
        )
        return [result for result in results if result is not None]

    async def answer(self, call: ToolCall) -> ToolResult | None:
        tool = self.tools._find(call.name)
        if tool is None:
            known = suggest(str(call.name), [tool.name for tool in self.tools])
            return failure(call, f"There is no tool named {quote(call.name)}. {known}")
        try:
            return await self._answer(tool, call)
        except ToolError as error:
            return failure(call, str(error), error, tool._options.max_result_chars)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # `sys.exit()` and an extension's panic are one call's failure too.
            if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                raise
            logger.error("Tool %s failed on call %r", tool.name, call.id, exc_info=error)
            detail = f": {error}" if tool._options.expose_errors else "."
            message = f"{tool.name} failed with {type(error).__name__}{detail}"
            return failure(call, message, error, tool._options.max_result_chars)

    async def _answer(self, tool: Tool[..., Any], call: ToolCall) -> ToolResult | None:
        binding = tool._binding
        decision = self.decisions.get(call.id) if self.decisions else None
        context = ToolContext(self.context, call.id) if binding.wants_context else None
        try:
            if call.error is not None:
                raise InvalidArguments(call.error)
            value = tool._declaration._parameters.accept(call.arguments, closed=binding.closed)
            arguments = binding.bind(value, context)
        except InvalidArguments as error:
            return _refusal(call, error)
        if decision is False:
            return failure(call, f"The call to {tool.name} was denied, and was not run.")
        if tool._handler is None or (decision is not True and await self._needs_approval(tool, call, arguments)):
            return None
        returned = await invoke(tool, lambda: binding.bind(clone(value), context), arguments)
        try:
            return ToolResult(call.id, tool.name, returned, max_chars=tool._options.max_result_chars)
        except Exception as error:
            logger.error("The result of tool %s cannot be serialised", tool.name, exc_info=error)
            result = failure(call, f"{tool.name} ran, but its result cannot be turned into text.", error)
            result.value = returned
            return result

    async def _needs_approval(self, tool: Tool[..., Any], call: ToolCall, arguments: Arguments) -> bool:
        predicate = tool._options.needs_approval
        if isinstance(predicate, bool):
            return predicate
        assert tool._predicate_binding is not None
        asked = tool._predicate_binding.bind(tool._binding.named(*arguments), ToolContext(self.context, call.id))
        return bool(await call_anything(predicate, asked, on_loop=is_async(predicate)))


def failure(call: ToolCall, message: str, error: BaseException | None = None, limit: int | None = None) -> ToolResult:
    result = ToolResult(call.id, call.name, f"Error: {message}", is_error=True, exception=error, max_chars=limit)
    result.value = None
    return result


def _refusal(call: ToolCall, error: InvalidArguments) -> ToolResult:
    if isinstance(error, Problems) and call._shown_path:
        error = Problems([Problem(call._shown_path(path), message) for path, message in error.problems])
    return failure(call, f"the call was not run, because its arguments are invalid.\n{error}", error)
