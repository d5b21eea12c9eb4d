"""Resolve annotations that are strings, and recognise those that ask for a context rather than an argument."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from inspect import Parameter
from types import CodeType, FrameType, MethodType, SimpleNamespace, UnionType
from typing import Annotated, Any, ForwardRef, Union, get_args, get_origin, get_type_hints

from toolcast._tools.context import ToolContext

_LEADING_NAME = r"""(?:[\s'"]|(?:\w+\.)?(?:Optional|Union|Annotated)\[|None\s*[|,])*([\w.]*)"""

# What agent frameworks pass to their own tools, by top-level package and class name, so that none is imported.
# A subclass counts too, as `InjectedState` does through `InjectedToolArg`.
_INJECTED = {
    "agents": {"RunContextWrapper", "ToolContext"},
    "pydantic_ai": {"RunContext"},
    "google": {"ReadonlyContext", "CallbackContext", "InvocationContext", "ToolContext"},
    "langchain": {"ToolRuntime", "InjectedToolArg", "InjectedState", "InjectedStore"},
    "langchain_core": {
        *("RunnableConfig", "InjectedToolArg", "InjectedToolCallId", "_DirectlyInjectedToolArg"),
        *("BaseRunManager", "BaseCallbackManager"),
    },
    "langgraph": {"ToolRuntime", "Runtime", "BaseStore", "InjectedState", "InjectedStore"},
    "mcp": {"Context", "BaseContext", "RequestContext", "ServerRequestContext", "Resolve"},
    "fastmcp": {"Context"},
    "llama_index": {"Context"},
    "workflows": {"Context"},
    "livekit": {"RunContext"},
    "strands": {"ToolContext"},
    "agno": {"RunContext"},
    "agent_framework": {"FunctionInvocationContext"},
    "semantic_kernel": {"Kernel", "KernelArguments"},
    "autogen_core": {"CancellationToken"},
}


class UnusableType(Exception):
    """An annotation cannot be described by a schema. The message gives the cause and a remedy."""


class Scope:
    """The names that the author of a function or class could see. `layers` comes from `callables.unwrap`."""

    def __init__(self, layers: list[Any]) -> None:
        written = layers[-1]
        module = sys.modules.get(getattr(written, "__module__", None) or "")
        self.globals: dict[str, Any] = getattr(written, "__globals__", None) or getattr(module, "__dict__", {})
        self.locals: dict[str, Any] = {}
        place = getattr(written, "__qualname__", "").rpartition(".")[0]
        self._is_local = "<locals>" in place
        if place:
            self._add_enclosing_frames(place)
            self._add_closure(written)
            self._add_classes(place, layers)
        self._add_type_parameters(written)

    def resolve(self, annotation: Any) -> Any:
        """The annotation with every string in it evaluated, or `Any` where there is none. Raises `UnusableType`."""
        if annotation is Parameter.empty:
            return Any
        try:
            return self._resolve(annotation)
        except Exception as error:  # An annotation is any expression.
            raise UnusableType(
                f"{annotation!r} cannot be resolved ({error}). Define or import what it names at run time, "
                "before the tool and outside TYPE_CHECKING"
            ) from error

    def _resolve(self, annotation: Any) -> Any:
        while True:
            try:
                value = self._evaluate(annotation) if isinstance(annotation, str) else annotation
                if isinstance(value, type):
                    return value
                holder = SimpleNamespace(__annotations__={"value": value})
                return get_type_hints(holder, self.globals, self.locals, include_extras=True)["value"]
            except NameError as error:
                if not self.find(error.name):
                    raise

    def find(self, name: str | None) -> bool:
        """Look for a missing class in the callers' frames, and say whether it was added."""
        if self._is_local and name and name not in self.locals:
            for frame in _frames():
                if _is_type(frame.f_locals.get(name)) and frame.f_globals is self.globals:
                    self.locals[name] = frame.f_locals[name]
                    return True
        return False

    def is_context(self, annotation: Any) -> bool:
        """Whether this is `ToolContext` in some spelling. Its type argument is never evaluated."""
        if isinstance(annotation, ForwardRef):
            annotation = annotation.__forward_arg__
        if isinstance(annotation, str):
            name = re.split(_LEADING_NAME, annotation, maxsplit=1)[1]
            try:
                annotation = self._evaluate(name)
            except (NameError, AttributeError, SyntaxError):
                return name.rpartition(".")[2] == "ToolContext"
        origin = get_origin(annotation) or annotation
        if origin is Annotated:
            return self.is_context(get_args(annotation)[0])
        if origin is Union or origin is UnionType:
            return any(map(self.is_context, get_args(annotation)))
        if type(origin).__name__ == "TypeAliasType":
            with suppress(NameError, RecursionError):
                return self.is_context(origin.__value__)
        return isinstance(origin, type) and issubclass(origin, ToolContext)

    def keep_only(self, annotation: Any) -> None:
        """Drop the local values that `annotation` does not name, so that a tool does not keep them alive."""
        text = annotation if isinstance(annotation, str) else ""
        self.locals = {name: value for name, value in self.locals.items() if name in text or _is_type(value)}

    def _evaluate(self, text: str) -> Any:
        return eval(_compile(text), self.globals, self.locals)

    def _add_enclosing_frames(self, place: str) -> None:
        enclosing: dict[str, FrameType] = {}
        for frame in _frames():
            if frame.f_globals is self.globals and f"{place}.".startswith(f"{frame.f_code.co_qualname}."):
                enclosing.setdefault(frame.f_code.co_qualname, frame)
        for name, frame in sorted(enclosing.items()):
            if name == place:  # The body of a class that is still being defined.
                self._add_members(frame.f_locals)
            else:
                self.locals.update(frame.f_locals)

    def _add_closure(self, written: Any) -> None:
        for index, cell in enumerate(getattr(written, "__closure__", None) or ()):
            with suppress(ValueError):  # The variable has no value yet.
                self.locals[written.__code__.co_freevars[index]] = cell.cell_contents

    def _add_classes(self, place: str, layers: list[Any]) -> None:
        outermost, *inner = place.split(".")
        owner = self.globals.get(outermost)
        for name in inner:
            owner = getattr(owner, name, None)
        instances = [layer.__self__ if isinstance(layer, MethodType) else layer for layer in layers[:-1]]
        for candidate in (owner, *instances):
            for cls in (candidate if isinstance(candidate, type) else type(candidate)).__mro__:
                if cls.__qualname__ == place:
                    self.locals[cls.__name__] = cls
                    self._add_type_parameters(cls)
                    self._add_members(vars(cls))

    def _add_type_parameters(self, generic: Any) -> None:
        self.locals.update({variable.__name__: variable for variable in getattr(generic, "__type_params__", ())})

    def _add_members(self, members: Mapping[str, Any]) -> None:
        for name, value in members.items():
            # A method called `list` or `date` does not hide the type of that name.
            if _is_type(value) or not (name in self.locals or name in self.globals or hasattr(builtins, name)):
                self.locals[name] = value


def injected_class(annotation: Any) -> type | None:
    """The framework's context type or marker that the annotation names, if any."""
    origin = get_origin(annotation) or annotation
    if origin is Annotated or origin is Union or origin is UnionType:
        return next(filter(None, map(injected_class, get_args(annotation))), None)
    if type(origin).__name__ == "TypeAliasType":
        try:
            return injected_class(origin.__value__)
        except (NameError, RecursionError):
            return None
    cls = origin if isinstance(origin, type) else type(origin)
    # A TypedDict's bases are not in its `__mro__`.
    for base in (*cls.__mro__, *getattr(cls, "__orig_bases__", ())):
        if getattr(base, "__name__", None) in _INJECTED.get(str(base.__module__).partition(".")[0], ()):
            return cls
    return None


def special_form(annotation: Any) -> str | None:
    """The name of the form in `Unpack[X]`, `Required[X]` and the like, from `typing` or `typing_extensions`."""
    origin = get_origin(annotation)
    return getattr(origin, "__name__", None) if type(origin).__module__ in ("typing", "typing_extensions") else None


@lru_cache(maxsize=1024)
def _compile(text: str) -> CodeType:
    return compile(text.strip(), "<annotation>", "eval")


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _is_type(value: Any) -> bool:
    return isinstance(value, type) or type(value).__module__ in ("typing", "typing_extensions") or bool(get_args(value))
