"""A run in a file that is whole whenever the process is killed."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from toolcast._errors import DefinitionError
from toolcast._limits import limits
from toolcast._messages.run import Run
from toolcast._messages.storing import FORMAT


def save_run(path: Path, run: Run) -> None:
    path = path.resolve()
    if path.exists() and not path.is_file():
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


def protect_unfinished(path: Path) -> None:
    """Giving the same command again after a crash would repeat the calls, and erase the only record of them."""
    try:
        earlier = open_run(path) if path.is_file() else None
    except DefinitionError as error:
        if _begins_like_a_run(path):  # Damaged, too large or from a later release, and still the only record.
            raise DefinitionError(f"{error}; or delete it to start again") from None
        return
    if earlier and earlier.steps and earlier.stop_reason != "done":
        raise DefinitionError(f"{path} holds an unfinished run; go on with --resume, or delete it to start again")


def _begins_like_a_run(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(100)
    return False


def open_run(path: Path) -> Run:
    try:
        if path.stat().st_size > limits.file_bytes:
            raise DefinitionError(f"it is larger than {limits.file_bytes:,} bytes (see toolcast.limits.file_bytes)")
        return Run.from_json(path.read_bytes())
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read: {error.strerror}; check --resume") from None
    except DefinitionError as error:
        raise DefinitionError(f"{path}: {error}") from None
