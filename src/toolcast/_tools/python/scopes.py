"""Resolves postponed annotations against the names that their author could see."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType, MethodType, SimpleNamespace, UnionType
from typing import Annotated, Any, ForwardRef, Union, get_args, get_origin, get_type_hints

from toolcast._tools.context import ToolContext

_LEADING_NAME = r"""(?:[\s'"]|(?:\w+\.)?(?:Optional|Union|Annotated)\[|None\s*[|,])*([\w.]*)"""


class Scope:
    """The names around a function or class, given as the layers that `peel` finds."""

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
        self.locals.update({variable.__name__: variable for variable in getattr(written, "__type_params__", ())})

    def resolve(self, annotation: Any) -> Any:
        """The annotation with no string left in it. Raises whatever evaluating it raises."""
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
        """Let go of the local values that resolving `annotation` later cannot need."""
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
                    self.locals.update(
                        {variable.__name__: variable for variable in getattr(cls, "__type_params__", ())}
                    )
                    self._add_members(vars(cls))

    def _add_members(self, members: Mapping[str, Any]) -> None:
        for name, value in members.items():
            # A method called `list` or `date` does not hide the type of that name.
            if _is_type(value) or not (name in self.locals or name in self.globals or hasattr(builtins, name)):
                self.locals[name] = value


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
