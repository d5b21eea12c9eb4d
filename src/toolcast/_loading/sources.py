"""Tell what kind of source a name is, and load it."""

from __future__ import annotations

import os
from pathlib import Path

from toolcast._errors import DefinitionError
from toolcast._loading.python import load_file, load_module
from toolcast._tools.toolset import Toolset


def load_tools(source: str | os.PathLike[str]) -> Toolset:
    """The tools of a `.py` file, `file.py:name`, `module` or `module:attribute`.

    Of a whole file or module, that is its variable `tools`; or else its tools and toolsets; or else
    its public functions.
    """
    named = os.fspath(source)
    place, colon, attribute = named.rpartition(":")
    if not colon or os.path.exists(named) or not _is_dotted_name(attribute):
        place, attribute = named, ""
    path = Path(place).expanduser()
    if path.suffix == ".py":
        if not path.is_file():
            raise DefinitionError(f"{place} does not exist; check the path")
        return load_file(path, attribute)
    if _is_dotted_name(place):
        return load_module(place, attribute)
    raise DefinitionError(f"{place} is neither a .py file nor module:attribute")


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
