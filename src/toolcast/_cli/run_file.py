"""A run in a file that is whole whenever the process is killed."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from toolcast._errors import DefinitionError
from toolcast._limits import limits
from toolcast._messages.run import Run


def save_run(path: Path, run: Run) -> None:
    path = Path(os.path.realpath(path))
    if os.path.lexists(path) and not os.path.isfile(path):
        raise DefinitionError(f"{path} is not a regular file; give --save a file's path")
    try:
        # Only its owner can read it, since it holds the conversation.
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write(run.to_json())
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        if os.name == "posix":  # The new name, too, must outlast a power cut.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        raise DefinitionError(f"{path} cannot be written: {error.strerror}; check --save") from None


def check_replaceable(path: Path) -> None:
    """Giving the same command again after a crash would repeat the calls, and erase the only record of them."""
    if not os.path.isfile(path) or not path.stat().st_size:
        return
    try:
        earlier = open_run(path)
    except DefinitionError as error:
        raise DefinitionError(
            f"{path} exists, and is no run that this release can open; give --save another file, or delete it ({error})"
        ) from None
    if earlier.steps and earlier.stop_reason != "done":
        raise DefinitionError(f"{path} holds an unfinished run; go on with --resume, or delete it to start again")


def open_run(path: Path) -> Run:
    try:
        if path.stat().st_size > limits.file_bytes:
            raise DefinitionError(f"it is larger than {limits.file_bytes:,} bytes (see toolcast.limits.file_bytes)")
        return Run.from_json(path.read_bytes())
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read: {error.strerror}; check --resume") from None
    except DefinitionError as error:
        raise DefinitionError(f"{path}: {error}") from None
