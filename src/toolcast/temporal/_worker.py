"""The worker's side: take calls from a queue, and run them along the usual path."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import Worker

from toolcast._errors import DefinitionError
from toolcast._messages.message import ToolCall
from toolcast._messages.result import ToolResult
from toolcast._tools.invoking import call_anything
from toolcast._tools.runner import Runner, failure
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Item, Toolset
from toolcast.temporal._settings import check_client_and_queue, check_count, check_function, check_seconds
from toolcast.temporal._workflow import (
    ACTIVITY,
    CallRequest,
    CallWorkflow,
    activity_converter,
    pack_result,
    unpack_request,
)

logger = logging.getLogger("toolcast")

_HEARTBEAT_SECONDS = 0.5


def create_worker(
    tools: Item | Iterable[Item],
    client: Client,
    *,
    queue: str,
    make_context: Callable[[Any], Any] | None = None,
    max_concurrency: int = 16,
    shutdown_timeout: float = 25,
) -> Worker:
    """A Temporal worker for these tools. Start it with `await worker.run()` or `async with worker`.

    Args:
        make_context: Gives a handler's `ToolContext.value`, from what the caller's `send_context` gave.
            It may be async, and a plain function runs on the event loop.
        max_concurrency: How many calls run here at a time.
        shutdown_timeout: Seconds that running calls get to finish when the worker is shut down.
    """
    check_client_and_queue(client, queue)
    check_function("make_context", make_context)
    check_count("max_concurrency", max_concurrency)
    check_seconds("shutdown_timeout", shutdown_timeout, least=0)
    served = Toolset(tools).filtered(lambda tool: tool.handler is not None)  # type: ignore[arg-type]
    if not served:
        raise DefinitionError("none of these tools has a handler for a worker to run; give it Python functions")
    return Worker(
        client,
        task_queue=queue,
        workflows=[CallWorkflow],
        activities=[_CallActivity(served, client, make_context).run],
        max_concurrent_activities=max_concurrency,
        max_heartbeat_throttle_interval=timedelta(seconds=_HEARTBEAT_SECONDS),
        graceful_shutdown_timeout=timedelta(seconds=shutdown_timeout),
    )


class _CallActivity:
    def __init__(self, tools: Toolset, client: Client, make_context: Callable[[Any], Any] | None) -> None:
        self._tools = tools
        self._client = client
        self._make_context = make_context
        self._server_limit: int | None = None

    @activity.defn(name=ACTIVITY)
    async def run(self, payload: bytes) -> bytes:
        request = unpack_request(payload)
        call = ToolCall(request.call_id, request.name, request.arguments)
        heartbeats = asyncio.create_task(_send_heartbeats())
        try:
            limit = min(request.max_payload_bytes, await self._payload_limit() or request.max_payload_bytes)
            return await self._pack(await self._answer(request, call), limit)
        except asyncio.CancelledError:
            cause = "it was shut down" if activity.is_worker_shutdown() else "the call was ended"
            logger.warning("Call %r to %r was given up: %s", call.id, call.name, cause)
            # Temporal logs any other failure with its traceback, as though the handler had crashed.
            raise ApplicationError(cause, category=ApplicationErrorCategory.BENIGN) from None
        finally:
            heartbeats.cancel()

    async def _payload_limit(self) -> int:
        """The server's limit, or 0 if it reports none. It would refuse a larger result, and have the call run again."""
        if self._server_limit is None:
            limit, request = 0, DescribeNamespaceRequest(namespace=self._client.namespace)
            with suppress(RPCError):
                described = await self._client.workflow_service.describe_namespace(request, retry=True)
                limit = described.namespace_info.limits.blob_size_limit_error
            self._server_limit = limit
        return self._server_limit

    async def _pack(self, result: ToolResult, limit: int) -> bytes:
        info = activity.info()
        converter = activity_converter(self._client, info.workflow_id or "", info.activity_id, info.task_queue)
        try:
            return await pack_result(result, converter, limit)
        except Exception as error:  # Such as a codec that cannot get its key. A retry would run the handler again.
            logger.error("The result of call %r cannot be encoded", result.call_id, exc_info=error)
            raise ApplicationError(f"encoding it failed with {type(error).__name__}", non_retryable=True) from None

    async def _answer(self, request: CallRequest, call: ToolCall) -> ToolResult:
        tool = self._tools.get(call.name)
        if tool is None:
            queue = activity.info().task_queue
            return _not_run(call, f"a worker of the queue {queue!r} lacks this tool. Give them all the same tools")
        context = request.context
        if self._make_context is not None:
            try:
                context = await call_anything(self._make_context, ((context,), {}), on_loop=True)
            except Exception as error:
                logger.error("make_context failed on call %r", call.id, exc_info=error)
                return _not_run(call, f"the worker's make_context failed with {type(error).__name__}")
        runner = Runner(
            Toolset([_with_caller_options(tool, request)]), context, {call.id: True} if request.approved else None
        )
        runner.run_id = request.run_id
        result = await runner.answer(call)
        return result or _not_run(call, "it needs approval at the worker. Set needs_approval at the caller too")


def _with_caller_options(tool: Tool[..., Any], request: CallRequest) -> Tool[..., Any]:
    """With the caller's options, and the retries that are left."""
    retries = max(request.options["retries"] - (activity.info().attempt - 1), 0)
    changed = copy(tool)
    changed.change_options(request.options | {"retries": retries})
    return changed


def _not_run(call: ToolCall, cause: str) -> ToolResult:
    return failure(call, f"{call.name} was not run: {cause}.")


async def _send_heartbeats() -> None:
    """Tells the server that this worker lives. The answer is also how a cancellation gets here."""
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        activity.heartbeat()
