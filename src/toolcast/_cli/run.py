"""`toolcast run`: a model answers a prompt with a source's tools."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from toolcast._cli.approvals import AllowingWrites, allow_writes_option, check_allowed, decide, writes_left_waiting
from toolcast._cli.run_file import RunFile
from toolcast._cli.sources import (
    SOURCE_EPILOG,
    endpoint_options,
    opened,
    read_sources,
    source_options,
    tool_mode_options,
)
from toolcast._cli.terminal import complain, hidden_cause, one_line, print_json, print_text, report
from toolcast._documents.files import Document, parse_documents, read_bytes
from toolcast._errors import DefinitionError
from toolcast._gateway.gateway import Gateway
from toolcast._gateway.model import Model
from toolcast._loading.options import SourceOptions
from toolcast._messages.history import read_history, unanswered
from toolcast._messages.message import Message, ToolCall, system_prompt
from toolcast._messages.result import ToolResult
from toolcast._messages.run import Run
from toolcast._schema.values import compact
from toolcast._tools.output import Output

_REMEDIES = {
    "max_steps": "raise --max-steps",
    "max_repeats": "the model kept making the same call",
    "length": "the reply reached the model's token limit",
    "content_filter": "the provider's filter stopped the reply",
    "refusal": "the model declined the request",
    "unsupported_call": "the model made a kind of call that toolcast cannot answer, such as a shell or custom call",
    "malformed_call": "the model kept writing calls that its provider could not read",
    "invalid_output": "the model's answer did not fit --output, even after corrections",
    "no_answer": "the provider sent an empty reply",
}
_FILE = click.Path(path_type=Path, readable=False)


@click.command(epilog=SOURCE_EPILOG)
@click.argument("tools", metavar="SOURCE")
@click.argument("prompt", default="")
@click.option("--model", metavar="PROVIDER:NAME", help="The model to ask. The default, local, needs no key.")
@endpoint_options
@tool_mode_options
@click.option("--system", help="The system prompt.")
@click.option("--output", type=_FILE, metavar="FILE", help="Answer in JSON that fits the schema in this file.")
@click.option("--max-steps", type=click.IntRange(1), default=20, metavar="N", help="How often the model may be asked.")
@click.option("--save", type=_FILE, metavar="FILE", help="Save the run here after each step.")
@click.option("--resume", type=_FILE, metavar="FILE", help="Go on with a saved run, and keep saving it.")
@click.option("--allow", multiple=True, metavar="TOOL", help="Approve every call to this tool. May be repeated.")
@allow_writes_option
@source_options(base_url_is_taken=True)
@click.option("--json", "as_json", is_flag=True, help="Print the answer, calls and usage as JSON.")
def run(
    tools: str,
    prompt: str,
    model: str | None,
    base_url: str | None,
    api_key: str | None,
    system: str | None,
    output: Path | None,
    max_steps: int,
    save: Path | None,
    resume: Path | None,
    allow: tuple[str, ...],
    allow_writes: bool,
    options: SourceOptions,
    as_json: bool,
    **model_options: Any,
) -> None:
    """Have a model answer PROMPT with the tools of SOURCE.

    With --resume, PROMPT may be left out. Calls and results go to stderr, and the answer to stdout.
    """
    if not prompt.strip() and not resume:
        raise click.BadParameter("it is empty; write what to ask", param_hint="PROMPT")
    with ExitStack() as stack:
        stored = stack.enter_context(RunFile(resume, must_exist=True)) if resume else None
        file = stored
        if save and not (resume and os.path.realpath(save) == os.path.realpath(resume)):
            file = stack.enter_context(RunFile(save, must_exist=False))
        # The tools come before the saved run is read, since their file may raise toolcast.limits.
        source = stack.enter_context(opened(*read_sources(options, tools)))
        check_allowed(allow, source.tools)
        schema: Any = _read_schema(output) if output else None
        if stored:
            outcome = _resumed(stored, prompt, model, system, output)
        else:
            history = read_history([system_prompt(system), prompt] if system else prompt)
            outcome = Run(messages=history, _is_typed=output is not None)
        if file and file is not stored:
            file.check_replaceable_by(outcome)
        given = {name: value for name, value in model_options.items() if value is not None}
        chosen = Model(model or outcome.model or "local", base_url=base_url, api_key=api_key, **given)
        outcome.model = outcome.model or f"{chosen.provider}:{chosen.name}"
        monitor = _RunMonitor(outcome, file)
        monitor(outcome)  # A file that cannot be written shows before anything is spent.
        offered = AllowingWrites(source) if allow_writes else source
        go_on = partial(
            stack.enter_context(Gateway()).resume_sync, model=chosen, tools=offered, output=schema, checkpoint=monitor
        )
        last_step = outcome.steps + max_steps
        outcome = go_on(outcome, max_steps=max_steps)
        waiting: list[str] = []
        while outcome.stop_reason == "pending":
            current = source.tools
            if waiting := writes_left_waiting([call for call in outcome.pending if call.name not in allow], current):
                break
            decisions = {
                call.id: decide(call, current, call.name in allow, f"--allow {call.name}") for call in outcome.pending
            }
            outcome = go_on(outcome, decisions=decisions, max_steps=last_step - outcome.steps)
    if as_json:
        print_json(_summary(outcome) | ({"output": outcome.output} if output else {}))
    elif output:
        if outcome.stop_reason == "done":  # Whatever reads stdout gets valid JSON or nothing.
            print_json(outcome.output)
    elif outcome.text:
        print_text(outcome.text)
    if outcome.stop_reason != "done":
        remedy = _how_to_allow(waiting, file) if waiting else _REMEDIES.get(outcome.stop_reason)
        complain(f"the run stopped before an answer: {outcome.stop_reason}" + (f"; {remedy}" if remedy else ""))
        if outcome.stop_detail and (output or outcome.stop_detail not in outcome.text):
            report("detail", one_line(outcome.stop_detail, 2000), "yellow")
        raise SystemExit(1)


def _read_schema(path: Path) -> Output | None:
    documents = list(parse_documents(read_bytes(path), str(path), path.suffix.lower()))
    for document in documents:
        if fault := document if isinstance(document, DefinitionError) else document.slip:
            raise fault
    match documents:
        case [Document(value=dict(schema))]:
            try:
                return Output.of(schema)
            except DefinitionError as error:
                raise DefinitionError(f"{path}: {str(error).removeprefix('output=: ')}") from None
    raise DefinitionError(f'{path} must hold one JSON Schema for --output, such as {{"type": "integer"}}')


def _how_to_allow(names: list[str], file: RunFile | None) -> str:
    options = " ".join(f"--allow {name}" for name in names)
    again = f"Go on with --resume {file.path} and" if file else "Give"
    return (
        f"a write needs approval, and there is no terminal to ask at, so {', '.join(names)} was not run. "
        f"{again} {options}, or --allow-writes for every write"
    )


def _resumed(file: RunFile, prompt: str, model: str | None, system: str | None, output: Path | None) -> Run:
    """Read a saved run, check it against the options, and add the prompt if that is new."""
    path, stored = file.path, file.read()
    # A run holds no address, so the provider's name alone could send the conversation to another server.
    if model is None and stored.model and not stored.model.startswith("local:"):
        raise DefinitionError(f"{path} was run with {stored.model}; give --model again, and --base-url if it had one")
    if output is None and stored._is_typed:
        raise DefinitionError(f"{path} was run with --output, and does not hold the schema; give --output again")
    if system and stored.messages[:1] != [system_prompt(system)]:
        raise DefinitionError(f"{path} was run with another system prompt, which cannot change; leave out --system")
    # The first command with --resume for --save goes on with its prompt, rather than ask it again.
    asked = [entry.text for entry in stored.messages if entry.role == "user"]
    if prompt.strip() and prompt not in (asked[-1:] if stored.stop_reason == "done" else asked):
        if unanswered(stored.messages):
            raise DefinitionError(f"{path} has open calls; resume it without a prompt first")
        stored.messages += read_history(prompt)
        stored.stop_reason = "running"
    return stored


class _RunMonitor:
    """A checkpoint that saves the run and prints each new call and result. It runs before and after each handler."""

    def __init__(self, run: Run, file: RunFile | None) -> None:
        self.file = file
        self.seen = set(map(_key, _calls_and_results(run)))

    def __call__(self, run: Run) -> None:
        if self.file:
            self.file.save(run)
        for entry in _calls_and_results(run):
            if _key(entry) not in self.seen:
                self.seen.add(_key(entry))
                _show(entry)


def _key(entry: ToolCall | ToolResult) -> tuple[str, str]:
    return entry.type, entry.id if isinstance(entry, ToolCall) else entry.call_id


def _calls_and_results(run: Run) -> Iterator[ToolCall | ToolResult]:
    for entry in run.messages:
        yield from entry.tool_calls if isinstance(entry, Message) else [entry]


def _show(entry: ToolCall | ToolResult) -> None:
    if isinstance(entry, ToolCall):
        arguments = entry.arguments if isinstance(entry.arguments, str) else compact(entry.arguments)
        report("call  ", one_line(f"{entry.name} {arguments}"), "cyan")
    else:
        text = f"{entry.text} ({cause})" if (cause := hidden_cause(entry)) else entry.text
        report("result", one_line(f"{entry.name} {text}"), "red" if entry.is_error else "green")


def _summary(outcome: Run) -> dict[str, Any]:
    results = {entry.call_id: entry for entry in outcome.messages if isinstance(entry, ToolResult)}
    calls = [
        {"id": call.id, "name": call.name, "arguments": call.arguments}
        | ({"result": result.text, "is_error": result.is_error} if (result := results.get(call.id)) else {})
        for call in _calls_and_results(outcome)
        if isinstance(call, ToolCall)
    ]
    return {
        "text": outcome.text,
        "stop_reason": outcome.stop_reason,
        "stop_detail": outcome.stop_detail,
        "calls": calls,
        "usage": asdict(outcome.usage),
    }
