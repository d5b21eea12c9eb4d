"""The caller's side: tools that are validated and approved here, and run on a worker."""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NoReturn, Self, Unpack
from urllib.parse import quote

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import EventType, TimeoutType
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from toolcast._errors import DefinitionError, ToolError
from toolcast._messages.result import ToolResult
from toolcast._public import shown_as_base
from toolcast._schema.values import clone
from toolcast._tools.context import ToolContext
from toolcast._tools.durable import Durable, NotSent
from toolcast._tools.handlers import Arguments, Binding, BoundHandler
from toolcast._tools.invoking import call_anything
from toolcast._tools.options import ToolOptions
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Item, Toolset
from toolcast.temporal._settings import check_client_and_queue, check_count, check_function, check_seconds
from toolcast.temporal._workflow import (
    CallRequest,
    CallWorkflow,
    Schedule,
    activity_converter,
    encoded_size,
    pack_request,
    unpack_request,
    unpack_result,
)

_MOST_ATTEMPTS = 2**31 - 1
_SECONDS_SURELY_KEPT = 1800  # Half of Temporal's shortest retention period, to allow for clocks that differ.
_LONGEST_ID = 255  # A longer workflow id is replaced by its hash.
_SECONDS_TO_CANCEL = 5
_UNKNOWN = "Its outcome is unknown: it may or may not have taken effect."
_REFUSALS = (
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
)

logger = logging.getLogger("toolcast")


def remote(
    tools: Item | Iterable[Item],
    client: Client,
    *,
    queue: str,
    send_context: Callable[[Any], Any] | None = None,
    queue_timeout: float = 30,
    heartbeat_timeout: float = 20,
    max_payload_bytes: int = 2_000_000,
) -> Toolset:
    """The same tools, with their handlers run by the workers of a queue.

    Args:
        send_context: Gives the JSON that workers get of a call's `context=`. Without it they get none.
            It may be async, and a plain function runs on the event loop.
        queue_timeout: Seconds that a call may wait for a worker, after which it is withdrawn.
        heartbeat_timeout: Seconds of silence after which a worker counts as lost.
        max_payload_bytes: The most for one call's arguments, and for its result, after any codec. A larger result is
            cut. The default fits Temporal's own limit.
    """
    check_client_and_queue(client, queue)
    check_function("send_context", send_context)
    check_seconds("queue_timeout", queue_timeout, least=1)
    check_seconds("heartbeat_timeout", heartbeat_timeout, least=1)
    check_count("max_payload_bytes", max_payload_bytes)
    settings = _RemoteSettings(client, queue, send_context, queue_timeout, heartbeat_timeout, max_payload_bytes)
    given = Toolset(tools)  # type: ignore[arg-type]
    return given._with(RemoteTool(tool, settings) for tool in given)


@dataclass(frozen=True)
class _RemoteSettings:
    client: Client
    queue: str
    send_context: Callable[[Any], Any] | None
    queue_timeout: float
    heartbeat_timeout: float
    max_payload_bytes: int
    may_start: bool = True
    """False where a call may only be looked up."""


@dataclass(frozen=True)
class _RemoteBinding:
    """Builds the Python values for validators and approval, and keeps the JSON for the worker to build its own."""

    local: Binding
    wants_context = True

    @property
    def closed(self) -> bool:
        return self.local.closed

    def bind(self, arguments: Any, context: ToolContext[Any] | None) -> Arguments:
        return (arguments, context, self.local.bind(clone(arguments), context)), {}

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.local.named(*args[2])


@shown_as_base
class RemoteTool(Tool[..., Any], Durable):
    """Stands in for a local tool, and sends each call to a worker."""

    def __init__(self, local: Tool[..., Any], settings: _RemoteSettings) -> None:
        super().__init__(local.declaration, BoundHandler(self._send, _RemoteBinding(local.binding)))
        self._local, self._settings = local, settings
        self.copy_settings(local)
        self.options = replace(local.options, timeout=None, retries=0)  # The worker applies those.

    @property
    def function(self) -> Callable[..., Any]:
        """The local handler, which runs in this process."""
        return self._local.function

    def with_options(self, **options: Unpack[ToolOptions]) -> Self:
        return type(self)(self._local.with_options(**options), self._settings).renamed(self.name, self.alias)

    def recall_tool(self, arguments: Any, sent_at: int) -> Self:
        """Only a recent call may be started again. An old one that Temporal does not know may have run and expired."""
        settings = replace(self._settings, may_start=abs(int(time.time()) - sent_at) < _SECONDS_SURELY_KEPT)
        return type(self)(self._local, settings).renamed(self.name, self.alias)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise DefinitionError(f"tool {self.name!r} runs on a worker; use `await tools.call({self.name!r}, arguments)`")

    async def _send(self, arguments: Any, context: ToolContext[Any], _built: Arguments) -> ToolResult:
        settings, options = self._settings, self._local.options
        given = {name: getattr(options, name) for name in ("timeout", "expose_errors", "max_result_chars")}
        request = CallRequest(
            name=self._local.name,
            arguments=arguments,
            call_id=context.call_id,
            run_id=context.run_id,
            context=await self._context_to_send(context.value),
            options={name: value for name, value in given.items() if value}
            | {"retries": options.retries, "retry_delay": options.retry_delay},
            approved=bool(options.needs_approval),
            max_payload_bytes=settings.max_payload_bytes,
        )
        schedule = Schedule(
            min(options.retries + 1, _MOST_ATTEMPTS), settings.queue_timeout, settings.heartbeat_timeout
        )
        return await _RemoteCall(settings.client, settings.queue, request, schedule, settings.may_start).result()

    async def _context_to_send(self, context: Any) -> Any:
        if self._settings.send_context is None:
            return None
        part = await call_anything(self._settings.send_context, ((context,), {}), on_loop=True)
        try:
            json.dumps(part)
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"send_context must give JSON ({error}); send an id, and look it up there") from None
        return part


@dataclass
class _RemoteCall:
    """Starts the workflow of a call, or finds it already started, and waits for its outcome."""

    client: Client
    queue: str
    request: CallRequest
    schedule: Schedule
    may_start: bool

    def __post_init__(self) -> None:
        self._handle: WorkflowHandle[Any, Any] = self.client.get_workflow_handle(_workflow_id(self.request))
        context = WorkflowSerializationContext(namespace=self.client.namespace, workflow_id=self._handle.id)
        self._converter = self.client.data_converter.with_context(context)

    async def result(self) -> ToolResult:
        """The worker's answer. Where there is none, a `ToolError` says whether the call may have run."""
        starting = asyncio.create_task(self._start())
        try:
            is_new = await asyncio.shield(starting)
            try:
                return await self._read_history(is_new, self.schedule.queue_timeout)
            except TimeoutError:
                await self._terminate("No worker took the call.")
                # The history tells whether one took it at the last moment.
                return await self._read_history(is_new, None)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise ToolError(f"Temporal has no record of this call to {self.request.name}. {_UNKNOWN}") from error
            logger.error("Temporal failed during call %r of %s: %s", self.request.call_id, self.request.name, error)
            raise ToolError(
                f"the Temporal server could not be reached during {self.request.name} ({error.status.name}). {_UNKNOWN}"
            ) from error
        except AssertionError as error:
            if "across forks" not in str(error):  # Temporal gives this refusal no class of its own.
                raise
            raise NotSent(
                f"{self.request.name} was not sent: a Temporal client does not work in a forked process. "
                'Connect only after the fork, or start processes with "spawn".'
            ) from error
        except asyncio.CancelledError:
            with suppress(RPCError, ToolError, TimeoutError):
                async with asyncio.timeout(_SECONDS_TO_CANCEL):
                    await starting  # Or the start could overtake its own cancellation.
                    await self._terminate("The caller cancelled the call.")
            raise

    async def _start(self) -> bool:
        """Start the workflow, and return whether it is new."""
        if not self.may_start:
            return False
        name, payload = self.request.name, pack_request(self.request)
        if (size := await encoded_size(self._converter, payload, self.schedule)) > self.request.max_payload_bytes:
            raise NotSent(
                f"{name} was not run: its arguments take {size:,} bytes, and Temporal's payload limit is "
                f"{self.request.max_payload_bytes:,} (max_payload_bytes). Send less at a time."
            )
        try:
            await self.client.start_workflow(
                CallWorkflow.run,
                args=[payload, self.schedule],
                id=self._handle.id,
                task_queue=self.queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                # A worker that dies while it schedules the call must not use up the time that another has to take it.
                task_timeout=timedelta(seconds=min(max(self.schedule.queue_timeout / 3, 1), 10)),
            )
        except WorkflowAlreadyStartedError:
            return False
        except RPCError as error:
            if error.status not in _REFUSALS:
                raise
            raise NotSent(f"Temporal refused this request to run {name}, of {size:,} bytes: {error.message}") from error
        return True

    async def _read_history(self, is_new: bool, timeout: float | None) -> ToolResult:
        """Read the outcome from the workflow's history. Waiting for the workflow's result would need a live worker."""
        activity: DataConverter | None = None  # Once it is scheduled.
        async with asyncio.timeout(timeout) as deadline:
            async for event in self._handle.fetch_history_events(wait_new_event=True):
                match event.event_type:
                    case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED if not is_new:
                        await self._check_is_same(event.workflow_execution_started_event_attributes.input)
                    case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED if not activity:
                        raise self._not_taken()
                    case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
                        task = event.activity_task_scheduled_event_attributes
                        activity = activity_converter(
                            self.client, self._handle.id, task.activity_id, task.task_queue.name
                        )
                        deadline.reschedule(None)  # From here on the server keeps the time.
                    case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED if activity:
                        answer = event.activity_task_completed_event_attributes.result
                        return unpack_result(await self._decode(activity, answer, bytes))
                    case EventType.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
                        raise self._timed_out(event.activity_task_timed_out_event_attributes.failure)
                    case EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED if activity:
                        cause = await _cause(activity, event.activity_task_failed_event_attributes.failure)
                        raise ToolError(f"the worker gave no result for {self.request.name} ({cause}). {_UNKNOWN}")
        if activity:
            raise ToolError(f"{self.request.name} was cancelled. {_UNKNOWN}")
        raise self._not_taken() if timeout is None else ToolError(f"{self.request.name} was withdrawn, and not run.")

    async def _check_is_same(self, sent: Payloads) -> None:
        """Refuse another call's outcome. Two copies of a run can diverge, and some providers reuse call ids."""
        first = unpack_request(await self._decode(self._converter, sent, bytes, Schedule))
        if (first.name, first.arguments) != (self.request.name, self.request.arguments):
            raise ToolError(
                f"{self.request.name} was not run with these arguments: this run has already sent a different call "
                f"to {first.name} under the same id, which may have taken effect."
            )

    def _timed_out(self, failure: Failure) -> ToolError:
        in_queue = failure.timeout_failure_info.timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START
        if in_queue and not failure.HasField("cause"):  # A cause is the end of an earlier attempt.
            return self._not_taken()
        return ToolError(f"the worker was lost while it ran {self.request.name}. {_UNKNOWN}")

    def _not_taken(self) -> ToolError:
        return ToolError(
            f"{self.request.name} was not run: no worker took it from the queue {self.queue!r} within "
            f"{self.schedule.queue_timeout:g} s. "
            "Start one with `toolcast worker`; if all are busy, raise queue_timeout."
        )

    async def _decode(self, converter: DataConverter, payloads: Payloads, *kinds: type) -> bytes:
        """Decode the first value. All are decoded, since a codec may pack several into one payload."""
        try:
            decoded: list[bytes] = await converter.decode(payloads.payloads, list(kinds))
        except Exception as error:
            logger.error("A payload of call %r cannot be decoded", self.request.call_id, exc_info=error)
            raise ToolError(
                f"what Temporal holds of this call to {self.request.name} cannot be decoded ({type(error).__name__}); "
                f"callers and workers need the same data converter. {_UNKNOWN}"
            ) from error
        return decoded[0]

    async def _terminate(self, reason: str) -> None:
        """End the workflow. Unlike cancelling, this needs no worker; a running one learns of it by its heartbeat."""
        try:
            await self._handle.terminate(reason=reason)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # It has ended by itself.
                raise


async def _cause(converter: DataConverter, failure: Failure) -> str:
    try:
        error = await converter.decode_failure(failure)
    except Exception as undecoded:
        return f"decoding the cause failed with {type(undecoded).__name__}"
    return error.message if isinstance(error, FailureError) else str(error)


def _workflow_id(request: CallRequest) -> str:
    # Outside a run, a call's id may be that of a call in someone else's conversation.
    parts = (request.run_id or uuid.uuid4().hex, request.call_id)
    whole = "/".join(["toolcast", *(quote(part, safe="", errors="surrogatepass") for part in parts)])
    return whole if len(whole) <= _LONGEST_ID else f"toolcast/{hashlib.sha256(whole.encode()).hexdigest()}"
