"""Many runs on one gateway, against a model in a process of its own that fails one request in five.

python benchmarks/many_runs.py runs [--count 1000] [--latency 0]   # all at once, each with its own result
python benchmarks/many_runs.py memory [--count 100000]             # resident memory as the calls go by
"""

import argparse
import asyncio
import gc
import json
import random
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress

import httpx2

from toolcast import Gateway, Model, ToolContext, Toolset, tool

CALLS_PER_RUN = 10
# The default of 2 would give up on one request in 125. With 12, it is one in a billion.
MAX_RETRIES = 12
MOST_GROWTH = 1.05


class FlakyModel:
    """Asks for a call to `stamp` for each word of the prompt, then says the results. A GET gives its counts."""

    def __init__(self, latency):
        self.latency = latency
        self.random = random.Random(0)
        self.counts = Counter(requests=0, failed=0, connections=0, most_at_once=0)
        self.at_once = 0

    async def serve(self):
        server = await asyncio.start_server(self.talk, "127.0.0.1", 0, backlog=4096)
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.to_thread(sys.stdin.read)  # It ends with its parent, however that ends.

    async def talk(self, reader, writer):
        self.counts["connections"] += 1
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                if head.startswith(b"GET"):
                    status, body = 200, self.counts
                else:
                    length = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
                    status, body = await self.answer(json.loads(await reader.readexactly(length))["messages"])
                if status is None:
                    break
                content = json.dumps(body).encode()
                hint = b"retry-after-ms: 10\r\n" * (status == 429)
                writer.write(b"HTTP/1.1 %d \r\n%scontent-length: %d\r\n\r\n%s" % (status, hint, len(content), content))
        writer.close()

    async def answer(self, messages):
        """A failure is a rate limit, a server's error, or (with no status) a dropped connection."""
        self.counts["requests"] += 1
        if self.random.random() < 1 / 5:
            self.counts["failed"] += 1
            return self.random.choice([429, 500, None]), {"error": {"message": "try again"}}
        self.at_once += 1
        self.counts["most_at_once"] = max(self.counts["most_at_once"], self.at_once)
        await asyncio.sleep(self.latency)
        self.at_once -= 1
        if results := [message["content"] for message in messages if message["role"] == "tool"]:
            return 200, {"choices": [{"message": {"content": " ".join(results)}, "finish_reason": "stop"}]}
        calls = [  # Every run gets the same ids, so nothing may be looked up by them across runs.
            {"id": f"call_{index}", "function": {"name": "stamp", "arguments": json.dumps({"word": word})}}
            for index, word in enumerate(messages[0]["content"].split())
        ]
        return 200, {"choices": [{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}


@contextmanager
def flaky_model(latency=0.0):
    """Gives its base URL."""
    command = [sys.executable, __file__, "serve", f"--latency={latency}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


@tool
async def stamp(word: str, context: ToolContext[tuple[int, list[str]]]) -> str:
    """Stamp a word with its owner."""
    owner, ledger = context.value
    ledger.append(word)
    await asyncio.sleep(0)
    return f"{word}@{owner}"


TOOLS = Toolset([stamp])


async def is_own_result(gateway, model, owner, calls):
    """Whether a run ends with its own words and context, each of its calls having run once."""
    words, ledger = [f"w{owner}.{index}" for index in range(calls)], []
    run = await gateway.run(model=model, messages=" ".join(words), tools=TOOLS, context=(owner, ledger))
    return run.text == " ".join(f"{word}@{owner}" for word in words) and sorted(ledger) == sorted(words)


async def at_once(url, count):
    """How many of `count` runs that start together end with their own result."""
    model = Model("openai-chat:flaky", base_url=url)
    async with Gateway(max_retries=MAX_RETRIES) as gateway:
        return sum(await asyncio.gather(*(is_own_result(gateway, model, owner, 2) for owner in range(count))))


async def in_rounds(url, calls, rounds=10):
    """Yields the calls made so far after each of `rounds` equal shares of them, all on one gateway."""
    model = Model("openai-chat:flaky", base_url=url)
    share = max(calls // CALLS_PER_RUN // rounds, 1)

    async def work(owners):
        for owner in owners:
            if not await is_own_result(gateway, model, owner, CALLS_PER_RUN):
                raise AssertionError(f"run {owner} ended with a result that is not its own")

    async with Gateway(max_retries=MAX_RETRIES) as gateway:
        for first in range(0, share * rounds, share):
            owners = iter(range(first, first + share))
            await asyncio.gather(*(work(owners) for _ in range(100)))
            yield (first + share) * CALLS_PER_RUN


def peak_megabytes():
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return most / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


async def report_runs(url, count=1000):
    right = await at_once(url, count)
    print(f"{right:,} of {count:,} runs ended with their own results; peak memory {peak_megabytes():.0f} MB")
    return right == count


async def report_memory(url, count=100_000):
    """Whether it is flat after the first round, which fills the caches and the connection pool."""
    figures = []
    async for calls in in_rounds(url, count):
        gc.collect()
        figures.append((peak_megabytes(), sys.getallocatedblocks()))
        print(f"{calls:>9,} calls  peak {figures[-1][0]:5.1f} MB  {figures[-1][1]:,} blocks held", flush=True)
    flat = all(last <= first * MOST_GROWTH for first, last in zip(figures[0], figures[-1], strict=True))
    print("memory is flat" if flat else "memory grows")
    return flat


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["runs", "memory", "serve"])
    parser.add_argument("--count", type=int, help="runs, or for memory, calls")
    parser.add_argument("--latency", type=float, default=0, help="seconds that the model takes over a reply")
    options = parser.parse_args()
    if options.what == "serve":
        return asyncio.run(FlakyModel(options.latency).serve())
    with flaky_model(options.latency) as url:
        start, cpu = time.perf_counter(), time.process_time()
        report = report_runs if options.what == "runs" else report_memory
        held = asyncio.run(report(url, options.count) if options.count else report(url))
        print(f"{time.perf_counter() - start:.1f} s, {time.process_time() - cpu:.1f} s of CPU")
        print("the model's counts:", httpx2.get(url, trust_env=False).json())
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
