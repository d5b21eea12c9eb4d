"""The error for a missing extra gives a command that works as it is written."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def advice(setup=""):
    code = f"import sys; sys.modules['uvicorn'] = None; {setup}from toolcast._cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "proxy", "ollama:x"], capture_output=True, text=True, timeout=60)
    return shlex.split(re.search("`(.*)`", done.stderr)[1])


def test_the_command_installs_the_packages_of_the_extra_and_no_others():
    pip, install, *packages = advice()
    assert (pip, install) == ("pip", "install")
    assert set(map(Requirement, packages)) == set(map(Requirement, PROJECT["optional-dependencies"]["proxy"]))


def test_a_copy_that_was_never_installed_is_told_to_install_its_folder():
    uninstalled = "import importlib.metadata as m; m.requires = lambda name: m.distribution('absent').requires; "
    assert advice(uninstalled) == ["pip", "install", ".[proxy]"]


@pytest.mark.parametrize(
    ("adapter", "module", "package"),
    [
        ("adk", "google", "google-adk"),
        ("langchain", "langchain", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
    ],
)
def test_an_adapter_names_the_package_of_its_framework(adapter, module, package):
    code = f"import sys; sys.modules[{module!r}] = None; import toolcast.adapters.{adapter}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stderr.strip().endswith(f"needs `pip install {package}`")
