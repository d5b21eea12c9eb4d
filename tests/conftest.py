import gc
import os
import signal
from importlib.util import find_spec

import pytest
from hypothesis import settings

from toolcast._providers.registry import providers

# Nothing in the tests may look for a cloud's metadata service or report home.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
)

# A developer's own keys and addresses must not steer a test to a real provider.
for name in list(os.environ):
    if name.startswith(
        ("OPENAI_", "ANTHROPIC_", "AZURE_", "GOOGLE_", "GEMINI_", "OLLAMA_", "GROQ_", "CO_", "COHERE_")
    ) or (name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED"):
        del os.environ[name]
os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)

# A background job, or nohup, ignores these, and so would the processes that tests start and then signal.
for number in (signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGINT)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)  # A handler, unlike ignoring, is not passed on to a new program.

# The providers' SDKs make millions of lasting objects, and each full collection would walk them all.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

# The agent frameworks need an older mcp than toolcast does, so they have an environment of their own.
_HAS_FRAMEWORKS = find_spec("langchain_mcp_adapters") is not None
collect_ignore = [] if _HAS_FRAMEWORKS else ["adapters"]


def pytest_collection_finish():
    gc.freeze()


def pytest_terminal_summary(terminalreporter, config):
    if config.option.markexpr:
        terminalreporter.line(f"Only tests that match `{config.option.markexpr}` ran. `make test ALL=1` runs the rest.")
    if not _HAS_FRAMEWORKS:
        terminalreporter.line("tests/adapters was left out. `make test-frameworks` runs it.")
    if terminalreporter.stats.get("skipped"):
        terminalreporter.line("docs/contributing.md says how to get what the skipped tests need.")


@pytest.fixture(autouse=True)
def forget_registered_providers():
    known = set(providers())
    yield
    for name in providers().keys() - known:
        del providers()[name]
