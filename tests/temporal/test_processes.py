"""`toolcast worker` as a process that is started, stopped and killed."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest

import toolcast.temporal
from toolcast import load_tools
from toolcast.temporal import remote

TOOLCAST = Path(sysconfig.get_path("scripts"), "toolcast")
TOOLS = '''
import os, pathlib, time

def work(folder: str) -> int:
    """Leave a mark, and wait to be let go."""
    pathlib.Path(folder, f"{os.getpid()}.mark").touch()
    while not pathlib.Path(folder, "go").exists():
        time.sleep(0.02)
    return os.getpid()
'''


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "far_tools.py"
    path.write_text(TOOLS)
    return path


@pytest.fixture
def start(source, address, queue):
    with ExitStack() as processes:

        def start(*options):
            command = [TOOLCAST, "worker", source, "--queue", queue, *options]
            environment = os.environ | {"TEMPORAL_ADDRESS": address}
            process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
            processes.enter_context(process)
            processes.callback(process.kill)
            wait_for_line(process, "serving")
            return process

        yield start


def wait_for_line(process, word):
    said = ""
    while word not in said:
        line = process.stderr.readline()
        assert line, f"the worker ended, having said: {said}"
        said += line


async def working(tools, folder):
    call = asyncio.create_task(asyncio.wait_for(tools.call("work", {"folder": str(folder)}), 120))
    while not call.done() and not any(folder.glob("*.mark")):
        await asyncio.sleep(0.02)
    return call


def fails(*arguments, **environment):
    done = subprocess.run(
        [TOOLCAST, "worker", *arguments, "--queue", "q"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode in (1, 2)
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.service
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_the_last_worker_finishes_its_call_before_it_stops(start, source, client, queue, tmp_path, number):
    worker = start()
    # On a machine that stalls, the default timeouts would end the call before the signal does anything.
    patient = remote(load_tools(source), client, queue=queue, queue_timeout=120, heartbeat_timeout=120)
    call = await working(patient, tmp_path)
    worker.send_signal(number)
    wait_for_line(worker, "stopping")
    (tmp_path / "go").touch()
    assert ((await call).value, worker.wait(120)) == (worker.pid, 0), worker.stderr.read()


@pytest.mark.service
async def test_a_handler_that_hangs_does_not_hold_up_the_exit(start, source, client, queue, tmp_path):
    worker = start("--shutdown-timeout", "0.1")
    call = await working(remote(load_tools(source), client, queue=queue), tmp_path)
    worker.terminate()
    assert "outcome is unknown" in (await call).text
    assert worker.wait(120) == 0


@pytest.mark.service
async def test_a_second_signal_stops_the_worker_at_once(start, source, client, queue, tmp_path):
    worker = start("--shutdown-timeout", "600")
    call = await working(remote(load_tools(source), client, queue=queue, heartbeat_timeout=3), tmp_path)
    worker.terminate()
    wait_for_line(worker, "stopping")
    worker.terminate()
    assert worker.wait(120) == -signal.SIGTERM
    assert "outcome is unknown" in (await call).text


@pytest.mark.service
async def test_the_death_of_the_only_worker_is_noticed(start, source, client, queue, tmp_path):
    worker = start()
    call = await working(remote(load_tools(source), client, queue=queue, heartbeat_timeout=3), tmp_path)
    worker.kill()
    assert "the worker was lost while it ran work. Its outcome is unknown" in (await call).text


@pytest.mark.service
async def test_a_call_with_retries_moves_to_another_worker(start, source, client, queue, tmp_path):
    first = start()
    tools = remote(load_tools(source), client, queue=queue, heartbeat_timeout=10).with_options(retries=1)
    call = await working(tools, tmp_path)
    second = start()
    first.kill()
    first.wait()
    (tmp_path / "go").touch()
    assert (await call).value == second.pid


@pytest.mark.service
@pytest.mark.slow
def test_500_calls_outlive_a_worker_and_their_caller(address):
    script = Path(__file__).parents[2] / "benchmarks" / "ledger.py"
    figures = json.loads(subprocess.run([sys.executable, script, address], stdout=subprocess.PIPE, check=True).stdout)
    unknown = figures["at-most-once calls of unknown outcome"]
    assert figures["stop reason"] == "done"
    assert figures["calls with exactly one result"] == 500
    assert figures["right results, found in the ledger"] == 500 - unknown
    assert figures["at-most-once calls written twice"] == figures["retried calls of unknown outcome"] == 0
    assert 0 < unknown + figures["retried calls written twice"] <= 16
    assert figures["of those, right and written once"] == figures["calls in flight when the caller died"] >= 12


@pytest.mark.service
def test_an_unknown_namespace_is_named(source, address):
    said = fails(source, "--address", address, "--namespace", "nowhere")
    assert ("nowhere" in said, "MetadataMap" in said.splitlines()[-1]) == (True, False)


@pytest.mark.service
def test_a_key_turns_on_tls_and_is_not_shown(source, address):
    said = fails(source, "--address", address, TEMPORAL_API_KEY="hunter2")
    assert ("cannot connect" in said, "hunter2" in said) == (True, False)


def test_a_server_that_cannot_be_reached_is_named(source):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"cannot connect to Temporal at {address}" in fails(source, "--address", address)


def test_an_address_is_needed(source):
    assert "give --address" in fails(source)


def test_a_broken_configuration_is_not_quoted(source, tmp_path):
    (tmp_path / "temporal.toml").write_text('[profile.default]\napi_key = "hunter2\n')
    said = fails(source, TEMPORAL_CONFIG_FILE=str(tmp_path / "temporal.toml"))
    assert ("configuration file" in said, "hunter2" in said) == (True, False)


def test_a_missing_extra_is_named(source):
    code = "import sys; sys.modules['temporalio'] = None; from toolcast._cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "worker", source, "--queue", "q"], capture_output=True, text=True
    )
    assert (done.returncode, 'pip install "temporalio>=' in done.stderr) == (2, True)


def test_the_public_names_change_only_on_purpose():
    assert toolcast.temporal.__all__ == ["create_worker", "remote"]
