"""The embedded model: an OpenAI-compatible chat server that lives in this process.

`server` is an HTTP transport that reads each request with the chat codec, and starts a job on a thread. There
`store` downloads the model and converts it once (`checkpoint`, `graph`). The `engine` renders the `prompt`, runs the
network token by token, and holds calls to a `grammar`. `reply` sorts the output into deltas, which the codec writes.
"""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from toolcast._errors import DefinitionError, install_command

if TYPE_CHECKING:
    import httpx2

# Both libraries read these once, when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_EXTRA = ("filelock", "huggingface_hub", "jinja2", "llguidance", "numpy", "onnx", "onnxruntime")


def transport() -> httpx2.AsyncBaseTransport:
    """A transport that answers `POST http://local/chat/completions` with the embedded model."""
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise DefinitionError(
            f"The embedded model needs the `local` extra (missing: {', '.join(missing)}). "
            f"Run {install_command('local')}, or name another model, "
            "such as `ollama:NAME`, or `openai-chat:NAME` with `--base-url URL`."
        )
    from toolcast._local.server import LocalTransport

    return LocalTransport()
