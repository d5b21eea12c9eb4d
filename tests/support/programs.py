"""Programs that some tests start. CI installs them; elsewhere those tests are skipped."""

import os
import shutil
import socket

import pytest


def program(name):
    found = shutil.which(name)
    if not found:
        assert not os.environ.get("CI"), f"{name} is not on PATH"
        pytest.skip(f"{name} is not on PATH; .ci/run shows how to install it")
    return found


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
