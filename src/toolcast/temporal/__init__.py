"""Run handlers on other machines, through a Temporal server."""

from importlib.util import find_spec

if find_spec("temporalio") is None:
    raise ModuleNotFoundError(
        'workers need the `temporal` extra; run `pip install ".[temporal]"` in the toolcast folder', name="temporalio"
    )

from toolcast.temporal._remote import remote
from toolcast.temporal._worker import create_worker

__all__ = ["create_worker", "remote"]
