"""The file behind `--save` and `--resume`: locked by one process, and replaced atomically."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import Self

from toolcast._errors import DefinitionError
from toolcast._limits import limits
from toolcast._messages.run import Run


class RunFile:
    """A saved run, locked inside `with`. The system drops the lock if the process dies.

    The lock is on the file itself, and each new version is locked before it takes the name.
    """

    def __init__(self, path: Path, *, must_exist: bool) -> None:
        self.path = path
        self._target = Path(os.path.realpath(path))
        self._must_exist = must_exist
        self._is_placeholder = False
        self._lock: int | None = None

    def __enter__(self) -> Self:
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            return self  # A pipe can be read, and `save` refuses it.
        try:
            self._take_lock()
        except (BlockingIOError, FileExistsError):
            raise DefinitionError(f"{self.path} is in use by another toolcast run; wait until that has ended") from None
        except OSError as error:
            raise self._failure(error, reading=self._must_exist) from None
        if sys.platform != "win32":  # A handler's forked child must not keep the lock alive.
            os.register_at_fork(after_in_child=self._set_lock)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_placeholder:
            self._target.unlink(missing_ok=True)
        self._set_lock()

    def _take_lock(self) -> None:
        if sys.platform == "win32":  # An open file cannot be replaced, but this one goes with the process.
            self._set_lock(os.open(f"{self._target}.lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
            return
        is_new = not self._must_exist and not os.path.exists(self._target)
        # NFS locks only what is open for writing.
        flags = os.O_RDWR if is_new or os.access(self._target, os.W_OK) else os.O_RDONLY
        while self._lock is None:
            with open(os.open(self._target, flags | (os.O_CREAT if is_new else 0), 0o600), "rb") as file:
                lock = _locked_copy(file.fileno())
                if os.path.samestat(status := os.fstat(lock), os.stat(self._target)):
                    self._lock, self._is_placeholder = lock, is_new and not status.st_size
                else:  # Its holder replaced it in between.
                    os.close(lock)

    def _set_lock(self, lock: int | None = None) -> None:
        """Close the descriptor that holds the lock, and keep `lock` in its place."""
        earlier, self._lock = self._lock, lock
        if earlier is not None:
            os.close(earlier)

    def read(self) -> Run:
        try:
            with open(self.path, "rb") as file:
                # A run grows without a limit, so only a large file that is something else is refused unread.
                if os.fstat(file.fileno()).st_size > limits.file_bytes and b'"toolcast.run"' not in file.peek():
                    raise DefinitionError("it is not a stored run")
                return Run.from_json(file.read())
        except OSError as error:
            raise self._failure(error, reading=True) from None
        except DefinitionError as error:
            raise DefinitionError(f"{self.path}: {error}") from None

    def check_replaceable_by(self, run: Run) -> None:
        """Raise unless `run` continues what the file holds.

        Otherwise a command that is given twice would repeat its calls, and erase the only record of them.
        """
        if not os.path.isfile(self.path) or not self.path.stat().st_size:
            return
        try:
            earlier = self.read()
        except DefinitionError as error:
            raise DefinitionError(
                f"{self.path} exists, and is no run that this release can open; "
                f"give --save another file, or delete it ({error})"
            ) from None
        if earlier.interrupted or earlier.messages != run.messages[: len(earlier.messages)]:
            held = "an unfinished run" if earlier.steps and earlier.stop_reason != "done" else "another conversation"
            raise DefinitionError(
                f"{self.path} holds {held}; go on with it through --resume, give --save another file, or delete it"
            )

    def save(self, run: Run) -> None:
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            raise DefinitionError(f"{self.path} is not a regular file; give --save a file's path")
        try:
            self._replace(run.to_json())
        except OSError as error:
            raise self._failure(error, reading=False) from None

    def _replace(self, text: str) -> None:
        # Only its owner can read it, since it holds the conversation. A kill in mid-write leaves this draft behind.
        handle, draft = tempfile.mkstemp(dir=self._target.parent, prefix=f".{self._target.name}.")
        lock = None
        try:
            with os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(handle)
                if sys.platform != "win32":
                    lock = _locked_copy(handle)
            os.replace(draft, self._target)
            self._is_placeholder = False
            if lock is not None:
                lock, self._lock = self._lock, lock
        finally:
            Path(draft).unlink(missing_ok=True)
            if lock is not None:
                os.close(lock)
        if os.name == "posix":  # The new name, too, must outlast a power cut.
            folder = os.open(self._target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _failure(self, error: OSError, *, reading: bool) -> DefinitionError:
        verb, option = ("read", "--resume") if reading else ("written", "--save")
        return DefinitionError(f"{self.path} cannot be {verb}: {error.strerror}; check {option}")


def _locked_copy(descriptor: int) -> int:
    """Lock a file, and return a new descriptor that keeps the lock. Raises `BlockingIOError` if it is taken."""
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return os.dup(descriptor)
