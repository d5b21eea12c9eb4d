"""Say what to install where an adapter's framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(package: str) -> Iterator[None]:
    """Python's own error names the module, and a package of that name may be a stranger's."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}; this adapter needs `pip install {package}`", name=error.name) from error
