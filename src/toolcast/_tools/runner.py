"""The path of a call: validate, build the Python values, approve, run, serialise."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Coroutine, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from toolcast._errors import InvalidArguments, ToolError
from toolcast._messages.decision import Decision, Decisions, read_decisions
from toolcast._messages.message import ToolCall
from toolcast._messages.result import ToolResult, render
from toolcast._schema.errors import Problem, Problems, quote, suggest
from toolcast._schema.parse import read_arguments
from toolcast._schema.values import clone, compact
from toolcast._tools.collection import ToolCollection
from toolcast._tools.context import ToolContext
from toolcast._tools.handlers import Arguments, is_async
from toolcast._tools.invoking import attempt, attempt_with_retries, call_anything, is_being_cancelled
from toolcast._tools.options import Middleware, Proceed
from toolcast._tools.progress import current_reporter
from toolcast._tools.tool import Tool

logger = logging.getLogger("toolcast")


class Runner:
    """Answers calls to one toolset on behalf of one caller."""

    run_id: str | None = None

    def __init__(self, tools: ToolCollection, context: Any, decisions: Decisions, max_concurrency: int = 16) -> None:
        self.tools = tools
        self.context = context
        self.decisions = read_decisions(decisions) if decisions else {}
        self.max_concurrency = max_concurrency

    def starting(self, call: ToolCall) -> Awaitable[None] | None:
        """For a subclass: the call, with the arguments that it will get, is about to have its effects."""
        return None

    async def finished(self, result: ToolResult) -> None:
        """For a subclass: a call has its result."""

    async def answer_all(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        """The results in call order. A call that waits for a decision or a result has none."""
        slots = asyncio.Semaphore(max(self.max_concurrency, 1))

        async def in_turn(call: ToolCall) -> ToolResult | None:
            async with slots:
                result = await self.answer(call)
            if result is not None:
                await self.finished(result)
            return result

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(in_turn(call)) for call in calls]
        except ExceptionGroup as failures:  # Not a handler's, which is a result, but a subclass's.
            raise failures.exceptions[0] from None
        results = []
        for call, task in zip(calls, tasks, strict=True):
            if task.cancelled():  # Its handler cancelled its own task.
                results.append(failure(call, f"{call.name} was cancelled; its outcome is unknown."))
                await self.finished(results[-1])
            elif (result := task.result()) is not None:
                results.append(result)
        return results

    def answer(self, call: ToolCall) -> Coroutine[Any, Any, ToolResult | None]:
        """The call's result, or None if it needs approval or its tool has no handler."""
        decision = self.decisions.get(call.id)
        if call._is_void and (decision is None or decision.kind != "answer"):
            return _not_run(call)
        if decision is not None and decision.kind != "approve":
            return self._answer_as_decided(call, decision)
        return self._answer(self.tools.get(call.name), call, approved=decision is not None)

    async def _answer_as_decided(self, call: ToolCall, decision: Decision) -> ToolResult | None:
        if decision.kind == "answer":
            return _for_call(decision.detail, call)
        tool = self.tools.get(call.name)
        if decision.kind == "deny" or tool is None:
            reason = f" The reason: {decision.detail}" if decision.kind == "deny" and decision.detail else ""
            return failure(call, f"The call to {call.name} was denied, and was not run.{reason}")
        result = await self._answer(tool, ToolCall(call.id, call.name, decision.detail), approved=True)
        if result is not None:  # The model's own turn still shows its own arguments.
            shown = decision.detail
            if not isinstance(shown, str):
                with suppress(InvalidArguments):
                    shown = read_arguments(shown)  # A Decimal is shown as the number that it stands for.
                shown = compact(dict(shown))
            shown = shown if len(shown) <= 2000 else f"{shown[:2000]}..."
            result.text = f"[The caller changed the arguments to {render(shown)}]\n{result.text}"
        return result

    async def _answer(self, tool: Tool[..., Any] | None, call: ToolCall, *, approved: bool) -> ToolResult | None:
        if tool is None:
            return _unknown(call, self.tools)
        options = tool.options
        try:
            if call.error is not None:
                raise InvalidArguments(call.error)
            value, arguments = self._prepare(tool, call)
            if tool.handler is None:
                return None
            if options.needs_approval and not approved and await self._needs_approval(tool, call, arguments):
                return None
        except InvalidArguments as error:
            return _refusal(call, error)
        except BaseException as error:
            return _crash(tool, call, error)
        if (options.middleware or self.run_id) and call.arguments is not value:
            call = call if isinstance(value, str) else replace(call, arguments=clone(value))
        if started := self.starting(call):
            await started
        if not options.middleware:
            return await self._run(tool, call, value, arguments)
        proceed: Proceed = partial(self._run_passed_on, tool, call)
        for middleware in reversed(options.middleware):
            proceed = partial(self._through, middleware, proceed, tool, call)
        return await proceed(replace(call, arguments=clone(call.arguments)))

    def _prepare(self, tool: Tool[..., Any], call: ToolCall) -> tuple[Any, Arguments]:
        value = tool.accept(call.arguments)
        return value, self._bind(tool, call, value)

    def _bind(self, tool: Tool[..., Any], call: ToolCall, value: Any) -> Arguments:
        return tool.binding.bind(value, self._context(call) if tool.binding.wants_context else None)

    def _context(self, call: ToolCall) -> ToolContext[Any]:
        return ToolContext(self.context, call.id, run_id=self.run_id, _report=current_reporter.get())

    async def _needs_approval(self, tool: Tool[..., Any], call: ToolCall, arguments: Arguments) -> bool:
        predicate = tool.options.needs_approval
        if isinstance(predicate, bool):
            return predicate
        assert tool.predicate_binding is not None
        asked = tool.predicate_binding.bind(tool.binding.named(*arguments), self._context(call))
        return bool(await call_anything(predicate, asked, on_loop=is_async(predicate), tool=tool))

    async def _run(self, tool: Tool[..., Any], call: ToolCall, value: Any, arguments: Arguments) -> ToolResult:
        try:
            if tool.options.retries:
                returned = await attempt_with_retries(tool, partial(self._bind, tool, call), value, arguments)
            else:
                returned = await attempt(tool, arguments)
        except BaseException as error:
            return _crash(tool, call, error)
        return _result(tool, call, returned)

    async def _run_passed_on(self, tool: Tool[..., Any], original: ToolCall, passed: ToolCall) -> ToolResult:
        """Middleware may have changed the arguments, so they are validated again."""
        call = replace(original, arguments=passed.arguments)
        try:
            return await self._run(tool, call, *self._prepare(tool, call))
        except InvalidArguments as error:
            return _refusal(call, error)

    async def _through(
        self, middleware: Middleware, proceed: Proceed, tool: Tool[..., Any], original: ToolCall, call: ToolCall
    ) -> ToolResult:
        try:
            returned = middleware(call, self._context(original), proceed)
            while inspect.isawaitable(returned):  # `return proceed(call)` means the same with or without `await`.
                returned = await returned
            return _result(tool, original, returned)
        except BaseException as error:
            return _crash(tool, original, error)


class DryRun(Runner):
    """Takes a call through validation and approval, and raises `WouldStart` before it has any effect."""

    def starting(self, call: ToolCall) -> NoReturn:
        raise WouldStart


class WouldStart(Exception):
    pass


def failure(call: ToolCall, message: str, error: BaseException | None = None, limit: int | None = None) -> ToolResult:
    """An error result that tells the model `message`."""
    result = ToolResult(call.id, call.name, f"Error: {message}", is_error=True, exception=error, max_chars=limit)
    result.value = None
    return result


async def _not_run(call: ToolCall) -> ToolResult:
    return failure(call, f"the call was not run: {call.error}")


def _result(tool: Tool[..., Any], call: ToolCall, returned: Any) -> ToolResult:
    if type(returned) is ToolResult:
        return _for_call(returned, call, tool.options.max_result_chars)
    try:
        return ToolResult(call.id, tool.name, returned, max_chars=tool.options.max_result_chars)
    except Exception as error:
        logger.error("The result of tool %s cannot be serialised", tool.name, exc_info=error)
        result = failure(call, f"{tool.name} ran, but its result cannot be turned into text.", error)
        result.value = returned
        return result


def _for_call(result: ToolResult, call: ToolCall, limit: int | None = None) -> ToolResult:
    """A result that was made elsewhere, or for an earlier call, as the answer to this one."""
    result = copy(result)
    result.call_id, result.name = call.id, call.name
    if limit is not None and len(result.text) > limit:
        result.text = ToolResult("", "", result.text, max_chars=limit).text
    return result


def _unknown(call: ToolCall, tools: ToolCollection) -> ToolResult:
    if route := next((tool for tool in tools if call.name in tool.passes_on), None):
        return failure(call, f"{call.name} cannot be called directly. Call {route.name} with its name.")
    known = suggest(str(call.name), [tool.name for tool in tools])
    return failure(call, call.error or f"There is no tool named {quote(call.name)}. {known}")


def _refusal(call: ToolCall, error: InvalidArguments) -> ToolResult:
    if isinstance(error, Problems) and call._shown_path:
        error = Problems([Problem(call._shown_path(path), message) for path, message in error.problems])
    return failure(call, f"the call was not run, because its arguments are invalid.\n{error}", error)


def _crash(tool: Tool[..., Any], call: ToolCall, error: BaseException) -> ToolResult:
    """The result for any exception, even `SystemExit`. Only Ctrl-C and the caller's cancellation are raised again."""
    if isinstance(error, KeyboardInterrupt | GeneratorExit):
        raise error
    if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
        raise error
    if isinstance(error, ToolError):
        return failure(call, str(error), error, tool.options.max_result_chars)
    logger.error("Tool %s failed on call %r", tool.name, call.id, exc_info=error)
    detail = f": {error}" if tool.options.expose_errors else "."
    return failure(
        call, f"{tool.name} failed with {type(error).__name__}{detail}", error, tool.options.max_result_chars
    )
