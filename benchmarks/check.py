"""Time `toolcast check` on a source, and compare its estimate of tokens with a real tokenizer's count."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from toolcast import check_tools


def measure(source, *options):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "toolcast", "check", source, *options], capture_output=True, text=True)
    elapsed, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode > 1:
        sys.exit(done.stderr)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    summary = next(line for line in reversed(done.stdout.splitlines()) if " providers: " in line)
    print(f"{' '.join(options[:1]):10} {elapsed:5.1f} s, {cpu:5.1f} s of CPU  {summary}")


def compare_tokens(source, tokenizer_file):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_file)
    pairs = [
        (row.size.tokens, len(tokenizer.encode(json.dumps(row.written, ensure_ascii=False, separators=(",", ":")))))
        for row in check_tools(source, providers=["local"])._rows
    ]
    errors = statistics.quantiles([abs(estimate / count - 1) for estimate, count in pairs], n=20)
    estimated, counted = map(sum, zip(*pairs, strict=True))
    print(f"tokens: {estimated:,} estimated, {counted:,} counted")
    print(f"error for one tool: median {errors[9]:.0%}, 95th percentile {errors[18]:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--tokenizer", metavar="tokenizer.json")
    given = parser.parse_args()
    measure(given.source)
    measure(given.source, "--strict")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        measure(given.source, "--html", str(page))
        print(f"the page: {page.stat().st_size / 1e6:.1f} MB")
    if given.tokenizer:
        compare_tokens(given.source, given.tokenizer)
