"""How well and how quickly `Toolset.search` finds tools. Usage: search.py QUERIES.jsonl TOOLS.jsonl"""

import json
import statistics
import sys
import time
from pathlib import Path

from toolcast import Toolset


def rows(path):
    with Path(path).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def recall(questions):
    """The share of questions whose tool is among the first five, in a pool where a name's first definition wins."""
    pool = {}
    for row in questions:
        for function in row["tools"]:
            pool.setdefault(function["name"], function)
    tools = Toolset(list(pool.values()))
    found = [tools[next(iter(row["answer"][0]))] in tools.search(asked(row)) for row in questions]
    return len(pool), sum(found) / len(found)


def asked(row):
    return " ".join(message["content"] for turn in row["question"] for message in turn if message["role"] == "user")


def main(questions_path, tools_path):
    questions = rows(questions_path)
    pooled, share = recall(questions)
    print(f"{len(questions):,} questions over {pooled} tools: the right one in the top 5 for {share:.1%}")
    tools = Toolset(
        {"name": f"{row['name']}_{number}", "description": row["description"], "parameters": row["parameters"]}
        for number, row in enumerate(rows(tools_path))
    )
    start = time.process_time()
    tools.search("warm up")
    print(f"{len(tools):,} tools: the index builds in {time.process_time() - start:.2f} s")
    times = []
    for row in questions:
        start = time.process_time()
        tools.search(asked(row))
        times.append((time.process_time() - start) * 1000)
    median, slow = statistics.median(times), statistics.quantiles(times, n=100)[98]
    print(f"a search takes {median:.1f} ms at the median, {slow:.1f} ms at the 99th percentile")


if __name__ == "__main__":
    main(*sys.argv[1:])
