"""OpenTelemetry spans for runs, model requests and tool calls, under the GenAI semantic conventions."""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from toolcast._errors import DefinitionError, InvalidArguments
from toolcast._gateway.tracing import Tracing
from toolcast._messages.errors import ProviderError
from toolcast._messages.result import ToolResult
from toolcast._schema.values import compact
from toolcast._tools.invoking import TimedOut

if TYPE_CHECKING:
    from toolcast._gateway.model import Model
    from toolcast._messages.message import Entry, ToolCall
    from toolcast._messages.reply import Reply, Usage
    from toolcast._messages.run import Run
    from toolcast._tools.tool import Tool

_PROVIDER_NAMES = {
    "openai-chat": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "gemini-interactions": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


class Spans(Tracing):
    def __init__(self, provider: trace.TracerProvider | None, *, with_content: bool) -> None:
        if not isinstance(provider, trace.TracerProvider | None):
            raise DefinitionError(f"trace= takes True or a TracerProvider, not a {type(provider).__name__}")
        self._tracer = trace.get_tracer("toolcast", tracer_provider=provider)
        self._with_content = with_content

    @contextmanager
    def run(self, run: Run, model: Model) -> Iterator[None]:
        before = run.usage
        with self._span("invoke_agent", "", _of_model(model) | {"gen_ai.conversation.id": run.id}) as span:
            try:
                yield
            finally:
                # A resumed run's earlier tokens are on the span that spent them.
                spent = {name: count - _of_usage(before)[name] for name, count in _of_usage(run.usage).items()}
                span.set_attributes({**spent, "toolcast.stop_reason": run.stop_reason})

    @contextmanager
    def request(self, model: Model, history: Sequence[Entry]) -> Iterator[Callable[[Reply], None]]:
        with self._span("chat", model.name, _of_model(model), trace.SpanKind.CLIENT) as span:
            with_content = self._with_content and span.is_recording()
            if with_content:
                span.set_attribute("gen_ai.input.messages", _text([_message(entry) for entry in history]))

            def record(reply: Reply) -> None:
                span.set_attributes({**_of_usage(reply.usage), "gen_ai.response.finish_reasons": [reply.finish_reason]})
                if with_content:
                    output = _message(reply.message) | {"finish_reason": reply.finish_reason}
                    span.set_attribute("gen_ai.output.messages", _text([output]))

            yield record

    @contextmanager
    def call(self, call: ToolCall, tool: Tool[..., Any] | None) -> Iterator[Callable[[ToolResult | None], None]]:
        attributes = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
        if tool is not None:
            attributes["gen_ai.tool.description"] = tool.description
        with self._span("execute_tool", tool.name if tool else "", attributes) as span:
            with_content = self._with_content and span.is_recording()
            if with_content:
                span.set_attribute("gen_ai.tool.call.arguments", _text(call.arguments))

            def record(result: ToolResult | None) -> None:
                if result is None:
                    span.set_attribute("toolcast.pending", True)
                    return
                if result.is_error:
                    _mark_failed(span, result.exception)
                if with_content:
                    span.set_attribute("gen_ai.tool.call.result", _text(result.text))

            yield record

    @contextmanager
    def _span(
        self, operation: str, subject: str, attributes: dict[str, str], kind: trace.SpanKind = trace.SpanKind.INTERNAL
    ) -> Iterator[trace.Span]:
        # An exception's text may quote arguments, so only its type is recorded.
        with self._tracer.start_as_current_span(
            f"{operation} {subject}".strip(),
            kind=kind,
            attributes={"gen_ai.operation.name": operation} | {name: _text(held) for name, held in attributes.items()},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except CancelledError:  # Not a failure, but it must not pass for work that was finished.
                span.set_attribute("toolcast.cancelled", True)
                raise
            except Exception as error:
                _mark_failed(span, error)
                raise


def _mark_failed(span: trace.Span, error: BaseException | None) -> None:
    span.set_status(trace.StatusCode.ERROR)
    span.set_attribute("error.type", _public_name(error))
    if isinstance(error, ProviderError) and error.status:
        span.set_attribute("http.response.status_code", error.status)


def _public_name(error: BaseException | None) -> str:
    if isinstance(error, InvalidArguments):
        return "InvalidArguments"
    if isinstance(error, TimedOut):
        return "TimeoutError"
    return "tool_error" if error is None else type(error).__name__


def _text(value: Any) -> str:
    """Text or JSON that an exporter can write as UTF-8. A span is never the reason that a call fails."""
    try:
        text = value if isinstance(value, str) else compact(value)
    except (RecursionError, TypeError, ValueError):
        return "[not JSON]"
    return text.encode(errors="replace").decode()


def _of_model(model: Model) -> dict[str, str]:
    return {
        "gen_ai.provider.name": _PROVIDER_NAMES.get(model.provider, model.provider),
        "gen_ai.request.model": model.name,
    }


def _of_usage(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def _message(entry: Entry) -> dict[str, Any]:
    if isinstance(entry, ToolResult):
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": entry.call_id, "response": entry.text}]}
    said = {"reasoning": entry.reasoning, "text": entry.text}
    parts: list[dict[str, Any]] = [{"type": kind, "content": text} for kind, text in said.items() if text]
    parts += [{"type": "image", "mime_type": image.media_type} for image in entry.images]
    parts += [{"type": "document", "mime_type": document.media_type} for document in entry.documents]
    parts += [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in entry.tool_calls]
    return {"role": entry.role, "parts": parts}
