"""benchmarks/many_runs.py at a small size, with no clock."""

import runpy
from pathlib import Path

import httpx2

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "many_runs.py"))


async def test_concurrent_runs_on_a_failing_model_end_with_their_own_results():
    with BENCHMARK["flaky_model"]() as url:
        assert await BENCHMARK["at_once"](url, 50) == 50
        counts = httpx2.get(url, trust_env=False, timeout=60).json()
    assert counts["failed"] >= 15
    assert counts["requests"] - counts["failed"] == 2 * 50
