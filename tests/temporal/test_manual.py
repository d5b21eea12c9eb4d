"""The snippets of docs/workers.md need a server, so its Python only defines functions. Here they get one."""

import shlex
import subprocess

import pytest
from support.mcp import TOOLCAST
from test_docs import ROOT, snippets

from toolcast import Toolset, load_tools
from toolcast.testing import ScriptedModel

pytestmark = pytest.mark.service


@pytest.fixture
def page():
    names = {"__name__": __name__}
    for source in snippets(ROOT / "docs" / "workers.md"):
        exec(source, names)
    return names


async def test_a_run_with_remote_tools(page, serve, address, queue):
    def where() -> str:
        """Say where this runs."""
        return "at the worker"

    await serve(where)
    declarations = [Toolset([where])["where"].get_declaration()]
    run = await page["ask"](ScriptedModel([("where", {}), "Done."]), "Where?", declarations, address, queue)
    assert (run.messages[-2].text, run.text) == ("at the worker", "Done.")


async def test_a_context_is_made_at_the_worker(page, client, queue):
    assert (await page["balance_of"]("ada", client, queue)).value == 12


async def test_middleware_on_one_end_runs_once(page, client, queue):
    seen = []

    def noting(name):
        return lambda call, context, proceed: seen.append(name) or proceed(call)

    def ping():
        """Answer."""

    worker, far = page["both_ends"](Toolset([ping]), client, noting("policy"), noting("audit"), queue)
    async with worker:
        await far.call("ping")
    assert seen == ["audit", "policy"]


async def test_the_worker_command(page, address):
    [block] = snippets(ROOT / "docs" / "workers.md", "sh")
    arguments = shlex.split(block.partition("\ntoolcast ")[2].replace("127.0.0.1:7233", address))
    model = ScriptedModel([("calculate", {"expression": "6 * 7"}), "Done."])
    with subprocess.Popen([*TOOLCAST, *arguments], cwd=ROOT, stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert any("serving" in line for line in worker.stderr)
            run = await page["ask"](model, "6 times 7?", load_tools(ROOT / "examples" / "tools.py"), address)
        finally:
            worker.kill()
    assert run.messages[-2].text == "42"
