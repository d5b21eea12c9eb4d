"""Kill a worker, and then the caller, during 500 calls that each append to a ledger. Usage: ledger.py HOST:PORT

Even calls go to a tool that must run at most once, and odd calls to one with retries.
The workers load this file for its tools, and the caller is this file too.
"""

import asyncio
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from toolcast import Gateway, Run, ToolCall, ToolResult, tool

CALLS, CALLS_PER_TURN = 500, 50
LEDGER, SAVED = Path("ledger"), Path("run.json")
# These calls go on until that kill, so that it is sure to fall in the middle of some. The others flow past them.
HELD = {"worker-killed": range(150, 162), "caller-killed": range(300, 312)}


def append(number):
    with LEDGER.open("a") as ledger:
        ledger.write(f"{number} {os.getpid()}\n")
    while any(number in numbers and not Path(kill).exists() for kill, numbers in HELD.items()):
        time.sleep(0.02)
    return f"wrote {number}"


@tool
def once(number: int) -> str:
    """Append to the ledger, at most once."""
    return append(number)


@tool(retries=2)
def again(number: int) -> str:
    """Append to the ledger, at least once."""
    return append(number)


tools = [once, again]


async def call_all(address, queue):
    from temporalio.client import Client

    from toolcast.temporal import remote
    from toolcast.testing import ScriptedModel

    def save(run):
        Path("saving").write_text(run.to_json())
        Path("saving").replace(SAVED)

    calls = [ToolCall(f"call_{n}", tools[n % 2].name, {"number": n}) for n in range(CALLS)]
    turns = [*(calls[n : n + CALLS_PER_TURN] for n in range(0, CALLS, CALLS_PER_TURN)), "Done."]
    client = await Client.connect(address)
    options = {"tools": remote(tools, client, queue=queue, queue_timeout=300), "checkpoint": save}
    async with Gateway() as gateway:
        if SAVED.exists():
            run = Run.from_json(SAVED.read_text())
            await gateway.resume(run, model=ScriptedModel(turns[run.steps :]), **options)
        else:
            await gateway.run(model=ScriptedModel(turns), messages="Fill the ledger.", **options)


def entries():
    """Each is a call's number and its worker's process id."""
    return [tuple(map(int, line.split())) for line in LEDGER.read_text().split("\n")[:-1]]


def holders(numbers):
    deadline = time.monotonic() + 900
    while len(found := {number: pid for number, pid in entries() if number in numbers}) < len(numbers):
        if time.monotonic() > deadline:
            sys.exit(f"the calls of {numbers} did not all start")
        time.sleep(0.01)
    return Counter(found.values())


def kill(process, mark):
    process.kill()
    process.wait()
    Path(mark).touch()


def measure(address, script):
    queue = f"ledger-{uuid.uuid4().hex}"
    worker = [Path(sysconfig.get_path("scripts"), "toolcast"), "worker", script, "--address", address, "--queue", queue]
    caller = [sys.executable, script, address, queue]
    LEDGER.touch()
    began = time.monotonic()
    with ExitStack() as processes:

        def start(command):
            process = processes.enter_context(subprocess.Popen(command))
            processes.callback(process.kill)
            return process

        workers = {process.pid: process for process in (start(worker), start(worker))}
        first_caller = start(caller)
        [(busiest, _)] = holders(HELD["worker-killed"]).most_common(1)
        kill(workers[busiest], "worker-killed")
        holders(HELD["caller-killed"])
        kill(first_caller, "caller-killed")
        interrupted = json.loads(SAVED.read_text())["started"]
        start(caller).wait(timeout=900)
    return figures(Run.from_json(SAVED.read_text()), interrupted) | {"seconds": round(time.monotonic() - began)}


def figures(run, interrupted):
    results = [entry for entry in run.messages if isinstance(entry, ToolResult)]
    answers = Counter(result.call_id for result in results)
    written = Counter(number for number, _ in entries())
    right = {n for result in results if result.text == f"wrote {(n := int(result.call_id.removeprefix('call_')))}"}
    unknown = Counter(result.name for result in results if "outcome is unknown" in result.text)
    return {
        "stop reason": run.stop_reason,
        "calls with exactly one result": sum(answers[f"call_{n}"] == 1 for n in range(CALLS)),
        "right results, found in the ledger": len(right & written.keys()),
        "at-most-once calls of unknown outcome": unknown["once"],
        "at-most-once calls written twice": sum(written[n] > 1 for n in range(0, CALLS, 2)),
        "retried calls of unknown outcome": unknown["again"],
        "retried calls written twice": sum(written[n] > 1 for n in range(1, CALLS, 2)),
        "calls in flight when the caller died": len(interrupted),
        "of those, right and written once": sum(f"call_{n}" in interrupted and written[n] == 1 for n in right),
    }


if __name__ == "__main__":
    if len(sys.argv) == 3:
        asyncio.run(call_all(*sys.argv[1:]))
    elif len(sys.argv) == 2:
        script = Path(__file__).resolve()
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            print(json.dumps(measure(sys.argv[1], script), indent=2))
    else:
        sys.exit(__doc__)
