"""`toolcast run`: a model answers a prompt with a file's tools."""

from __future__ import annotations

import logging
from dataclasses import asdict
from typing import Annotated, Any

import typer

from toolcast._cli.terminal import complain, one_line, print_json, print_text, report, stdout_to_stderr
from toolcast._gateway.gateway import Gateway
from toolcast._gateway.model import Model
from toolcast._loading.sources import load_tools
from toolcast._messages.message import Message, ToolCall
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._schema.values import compact


def run(
    tools: Annotated[str, typer.Argument(help="A Python file, or module:attribute.")],
    prompt: Annotated[str, typer.Argument(help="What to ask.")],
    model: Annotated[str, typer.Option(metavar="SPEC", help="provider:name. `local` needs no key.")] = "local",
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="Where the provider's API is.")] = None,
    system: Annotated[str | None, typer.Option(help="A system prompt.")] = None,
    max_steps: Annotated[int, typer.Option(min=1, help="How often the model may be asked.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer, calls and usage as JSON.")] = False,
) -> None:
    """Have a model answer PROMPT with TOOLS. Calls and results go to stderr, and the answer to stdout."""
    if not prompt.strip():
        raise typer.BadParameter("it is empty; write what to ask", param_hint="PROMPT")
    logging.getLogger("toolcast").addHandler(logging.NullHandler())  # Failures are shown with their results.
    messages = [Message("system", system or ""), Message("user", prompt)][not system :]
    with stdout_to_stderr(), Gateway() as gateway:
        chosen = Model(model, base_url=base_url)
        with gateway.stream_run(
            model=chosen, messages=messages, tools=load_tools(tools), max_steps=max_steps
        ) as stream:
            for event in stream:
                _show(event)
    outcome = stream.run
    if as_json:
        print_json(_summary(outcome))
    elif outcome.text:
        print_text(outcome.text)
    if outcome.stop_reason != "done":
        complain(f"the run stopped before an answer: {_why_stopped(outcome)}")
        raise typer.Exit(1)


def _why_stopped(outcome: Run) -> str:
    if outcome.stop_reason == "pending":
        names = ", ".join(dict.fromkeys(call.name for call in outcome.pending))
        return f"pending; a call to {names} needs approval or has no handler, and was not run"
    remedies = {"max_steps": "; raise --max-steps", "length": "; the reply reached the model's token limit"}
    return outcome.stop_reason + remedies.get(outcome.stop_reason, "")


def _show(event: object) -> None:
    if isinstance(event, ToolCall):
        arguments = event.arguments if isinstance(event.arguments, str) else compact(event.arguments)
        report("call  ", one_line(f"{event.name} {arguments}"), "cyan")
    elif isinstance(event, ToolResult):
        hidden = event.exception is not None and str(event.exception) not in event.text
        text = f"{event.text} ({event.exception})" if hidden else event.text
        report("result", one_line(f"{event.name} {text}"), "red" if event.is_error else "green")


def _summary(outcome: Run) -> dict[str, Any]:
    results = {entry.call_id: entry for entry in outcome.messages if isinstance(entry, ToolResult)}
    calls = [
        {"id": call.id, "name": call.name, "arguments": call.arguments}
        | ({"result": result.text, "is_error": result.is_error} if (result := results.get(call.id)) else {})
        for entry in outcome.messages
        if isinstance(entry, Message)
        for call in entry.tool_calls
    ]
    return {"text": outcome.text, "stop_reason": outcome.stop_reason, "calls": calls, "usage": asdict(outcome.usage)}
