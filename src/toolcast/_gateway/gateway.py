"""The front door for talking to models."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from toolcast._blocking import blocking
from toolcast._errors import DefinitionError, ProviderError
from toolcast._gateway.model import Model, as_model
from toolcast._messages.history import Messages, read_history, unanswered
from toolcast._messages.reply import Reply
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._tools.sources import Tools, ToolSources

if TYPE_CHECKING:
    import httpx2

    from toolcast._gateway.connections import Connections


class Gateway:
    """Talks to models and runs their calls. Safe to share between requests, tasks and threads."""

    def __init__(
        self,
        *,
        http_client: httpx2.AsyncClient | None = None,
        max_retries: int = 2,
        timeout: float | None = 600,
        max_concurrency: int = 16,
    ) -> None:
        if max_retries < 0 or max_concurrency < 1:
            raise DefinitionError("max_retries must be 0 or more, and max_concurrency 1 or more")
        self._http_client = http_client
        self._max_retries = max_retries
        self._timeout = timeout
        self._max_concurrency = max_concurrency

    @cached_property
    def _connections(self) -> Connections:
        from toolcast._gateway.connections import Connections

        return Connections(self._http_client, self._timeout)

    async def complete_chat(
        self, *, model: Model | str, messages: Messages, tools: Tools = None, **settings: Any
    ) -> Reply:
        """Ask the model once. No tool is run."""
        from toolcast._gateway.exchange import ask

        toolset = await ToolSources(tools).current()
        return await ask(
            self._connections, self._max_retries, as_model(model), read_history(messages), toolset, settings
        )

    async def get_tool_responses(
        self, *, messages: Messages, tools: Tools, context: Any = None, decisions: Mapping[str, bool] | None = None
    ) -> list[ToolResult]:
        """Run the unanswered calls of the last assistant turn, and give their results in call order."""
        from toolcast._tools.running import Runner

        runner = Runner(await ToolSources(tools).current(), context, decisions, self._max_concurrency)
        return await runner.answer_all(unanswered(read_history(messages)))

    async def run(
        self,
        *,
        model: Model | str,
        messages: Messages,
        tools: Tools = None,
        max_steps: int = 20,
        context: Any = None,
        _watch: Callable[[object], None] | None = None,
        **settings: Any,
    ) -> Run:
        """Ask the model and run its calls, until it answers or has been asked `max_steps` times."""
        from toolcast._tools.running import Runner

        run = Run(messages=read_history(messages))
        sources = ToolSources(tools)
        while run.steps < max_steps:
            toolset = await sources.current()
            try:
                reply = await self.complete_chat(model=model, messages=run.messages, tools=toolset, **settings)
            except ProviderError as error:
                error.run = run
                raise
            run.messages.append(reply.message)
            run.usage += reply.usage
            run.steps += 1
            if _watch:
                for call in reply.tool_calls:
                    _watch(call)
            run.messages += await Runner(toolset, context, None, self._max_concurrency, _watch).answer_all(
                reply.tool_calls
            )
            if run.pending or not reply.tool_calls:
                run.stop_reason = (
                    "pending" if run.pending else "done" if reply.finish_reason == "stop" else reply.finish_reason
                )
                return run
        run.stop_reason = "max_steps"
        return run

    async def close(self) -> None:
        if "_connections" in vars(self):
            await self._connections.close()

    complete_chat_sync = blocking(complete_chat)
    get_tool_responses_sync = blocking(get_tool_responses)
    run_sync = blocking(run)
    close_sync = blocking(close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_sync()
