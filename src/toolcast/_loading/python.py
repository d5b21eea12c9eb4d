"""Tools from a Python file or module. Loading one runs it."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from toolcast._documents.reading import read_bytes
from toolcast._errors import DefinitionError
from toolcast._schema.problems import suggest
from toolcast._tools.tool import Tool
from toolcast._tools.toolset import Toolset


def load_file(path: Path, attribute: str) -> Toolset:
    run = partial(_run_file, path.resolve(), read_bytes(path))
    return _tools_in(_imported(str(path), run), str(path), attribute)


def load_module(name: str, attribute: str) -> Toolset:
    return _tools_in(_imported(name, partial(importlib.import_module, name)), name, attribute)


def _run_file(path: Path, code: bytes) -> ModuleType:
    # As for a script, its neighbours can be imported. Its own name is one that shadows no other module.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}".replace(".", "_")
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(code, path, "exec", dont_inherit=True), vars(module))
    return module


def _imported(source: str, load: Callable[[], ModuleType]) -> ModuleType:
    try:
        return load()
    except SyntaxError as error:
        remedy = "; save it as UTF-8" if re.search("utf-8|null bytes", error.msg, re.IGNORECASE) else ""
        raise DefinitionError(f"{error.filename or source}:{error.lineno or 1}: {error.msg}{remedy}") from error
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise DefinitionError(f"{source} is neither a file nor an importable module; check the path") from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else source
        cause = error if isinstance(error, DefinitionError) else f"loading it raised {type(error).__name__}: {error}"
        if isinstance(error, ImportError) and "no known parent package" in str(error):
            cause = f"{cause}; name it as package.module instead of by its path"
        raise DefinitionError(f"{place}: {cause}") from error


def _tools_in(module: ModuleType, source: str, attribute: str) -> Toolset:
    public = {name: member for name, member in vars(module).items() if not name.startswith("_")}
    try:
        named = reduce(getattr, attribute.split("."), module) if attribute else None
    except AttributeError:
        raise DefinitionError(f"{source} has no {attribute!r}. {suggest(attribute, public)}") from None
    try:
        tools = Toolset(named if attribute else _discover(module, public))  # type: ignore[arg-type]
    except DefinitionError as error:
        hint = "" if attribute else f" (to load a part, write {source}:NAME)"
        raise DefinitionError(f"{source}: {error}{hint}") from None
    if not tools and not attribute:
        raise DefinitionError(f"{source} has no tools; mark functions with @tool, or list them in a variable `tools`")
    return tools


def _discover(module: ModuleType, public: dict[str, Any]) -> list[Any]:
    if isinstance(public.get("tools"), Toolset | list | tuple):
        return list(public["tools"])
    exported = [member for name, member in public.items() if name in getattr(module, "__all__", public)]
    sets = [member for member in exported if _is_set_of_tools(member)]
    in_sets = [tool for member in {id(member): member for member in sets}.values() for tool in Toolset(member)]
    # A set may hold a renamed or guarded copy of a tool, and then the bare one is not meant to be offered.
    covered = {_origin(item) for items in (in_sets, *sets) for item in items}
    single = [member for member in exported if _is_tool(member) and _origin(member) not in covered]
    found = in_sets + single or [member for member in exported if _is_function_of(module, member)]
    return list({id(item): item for item in found}.values())


def _origin(item: Any) -> int:
    """The same for a tool and all its copies."""
    return id(item._declaration._parameters if isinstance(item, Tool) else item)


def _is_function_of(module: ModuleType, member: Any) -> bool:
    # Decorators such as `functools.cache` give an object that is not a function.
    written = inspect.getattr_static(member, "__wrapped__", member)
    return inspect.isfunction(written) and member.__module__ == module.__name__


def _is_tool(member: Any) -> bool:
    return isinstance(member, Tool) or (isinstance(member, Mapping) and member.keys() >= {"type", "definition"})


def _is_set_of_tools(member: Any) -> bool:
    if isinstance(member, list | tuple):
        return any(isinstance(item, Tool) for item in member) or (bool(member) and all(map(_is_tool, member)))
    return isinstance(member, Toolset)
