"""The CPU time that `toolcast.openapi.load` takes for each document, at best of three. Usage: openapi.py DOCUMENT..."""

import sys
import time
from pathlib import Path

from toolcast import openapi


def measure(path):
    start = time.process_time()
    tools = openapi.load(path)
    return time.process_time() - start, len(tools)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        seconds, count = min(measure(path) for _ in range(3))
        print(f"{path.name}: {path.stat().st_size / 1e6:.1f} MB, {count} operations, {seconds:.2f} s")
