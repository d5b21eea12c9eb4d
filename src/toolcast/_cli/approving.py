"""Ask the person at the terminal about a call that waits."""

from __future__ import annotations

import json
import sys

import click

from toolcast._cli.terminal import report
from toolcast._messages.decision import Decision
from toolcast._messages.message import ToolCall
from toolcast._tools.toolset import Toolset


def decide(call: ToolCall, tools: Toolset) -> bool | Decision:
    if tools[call.name]._handler is None:
        return Decision.deny("This tool has no handler here.")
    if not (sys.stdin and sys.stdin.isatty()):
        return Decision.deny("It needs approval, and there is no terminal to ask at.")
    report("approve", f"{call.name} {_in_full(call)}", "yellow")
    click.echo("Run it? [y/N, or a reason to deny] ", nl=False, err=True)
    answer = sys.stdin.readline().strip()
    if answer.lower() in ("y", "yes"):
        return True
    return Decision.deny("" if answer.lower() in ("n", "no") else answer)


def _in_full(call: ToolCall) -> str:
    """What is approved is what is shown, so nothing is cut and no character is invisible."""
    text = json.dumps(call.arguments, indent=2, ensure_ascii=False)
    return "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
