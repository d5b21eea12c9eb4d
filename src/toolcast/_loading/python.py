"""Tools from a Python file or module. Loading one runs it."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from toolcast._errors import DefinitionError
from toolcast._schema.problems import suggest
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Toolset


def load_file(path: Path, attribute: str) -> Toolset:
    return _tools_in(_imported(str(path), partial(_run_file, path.resolve())), str(path), attribute)


def load_module(name: str, attribute: str) -> Toolset:
    return _tools_in(_imported(name, partial(importlib.import_module, name)), name, attribute)


def _run_file(path: Path) -> ModuleType:
    # As for a script, its neighbours can be imported. Its own name is one that shadows no other module.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}".replace(".", "_")
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _imported(source: str, load: Callable[[], ModuleType]) -> ModuleType:
    try:
        return load()
    except SyntaxError as error:
        raise DefinitionError(
            f"{error.filename or source}:{error.lineno or 1}: {error.msg}; save it as UTF-8 Python"
        ) from error
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise DefinitionError(f"{source} is neither a file nor an importable module; check the path") from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else source
        cause = error if isinstance(error, DefinitionError) else f"loading it raised {type(error).__name__}: {error}"
        raise DefinitionError(f"{place}: {cause}") from error


def _tools_in(module: ModuleType, source: str, attribute: str) -> Toolset:
    if attribute:
        try:
            return Toolset(reduce(getattr, attribute.split("."), module))
        except AttributeError:
            public = [name for name in vars(module) if not name.startswith("_")]
            raise DefinitionError(f"{source} has no {attribute!r}. {suggest(attribute, public)}") from None
    members = {name: member for name, member in vars(module).items() if not name.startswith("_")}
    if isinstance(members.get("tools"), Toolset | list | tuple):
        return Toolset(members["tools"])
    sets = {id(member): Toolset(member) for member in members.values() if _is_set_of_tools(member)}
    # A set may hold a renamed or guarded copy of a tool, and then the bare one is not meant to be offered.
    in_sets = {id(tool._declaration._parameters) for tools in sets.values() for tool in tools}
    single = {
        id(member): member
        for member in members.values()
        if _is_tool(member) and not (isinstance(member, Tool) and id(member._declaration._parameters) in in_sets)
    }
    found = [*sets.values(), *single.values()] or [
        member for member in members.values() if inspect.isfunction(member) and member.__module__ == module.__name__
    ]
    if not found:
        raise DefinitionError(f"{source} has no tools; mark functions with @tool, or list them in a variable `tools`")
    try:
        return Toolset(found)
    except DefinitionError as error:
        raise DefinitionError(f"{source}: {error} (to load a part, write {source}:NAME)") from None


def _is_tool(member: Any) -> bool:
    return isinstance(member, Tool) or (isinstance(member, Mapping) and member.keys() >= {"type", "definition"})


def _is_set_of_tools(member: Any) -> bool:
    if isinstance(member, list | tuple):
        return any(isinstance(item, Tool) for item in member) or (bool(member) and all(map(_is_tool, member)))
    return isinstance(member, Toolset)
