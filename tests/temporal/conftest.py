import os
import subprocess
import uuid
from contextlib import AsyncExitStack, contextmanager

import pytest
from support.programs import free_port, program
from temporalio.client import Client

from toolcast.temporal import create_worker

# A developer's own Temporal settings must not steer a test to a real server.
for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
    del os.environ[name]
os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull


@contextmanager
def running_server(*settings):
    port = free_port()
    command = [program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    for setting in ("frontend.enableServerVersionCheck=false", *settings):
        command += ["--dynamic-config-value", setting]
    quiet = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with subprocess.Popen(command, env=quiet, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert any(f":{port}" in line for line in server.stdout), "the Temporal server did not start"
            yield f"127.0.0.1:{port}", server
        finally:
            server.kill()


@pytest.fixture(scope="session")
def address():
    with running_server() as (address, _):
        yield address


@pytest.fixture
def own_server():
    """For a test that kills the server, or needs other settings."""
    return running_server


@pytest.fixture
async def client(address):
    return await Client.connect(address)


@pytest.fixture
def queue():
    return f"queue-{uuid.uuid4().hex}"


@pytest.fixture
async def serve(client, queue):
    async with AsyncExitStack() as workers:

        async def serve(tools, **options):
            worker = create_worker(tools, client, queue=queue, **{"shutdown_timeout": 0} | options)
            return await workers.enter_async_context(worker)

        yield serve
