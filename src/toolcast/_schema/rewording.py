"""Problems that quote names or values, and how they read to a model that was shown other names and shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from toolcast._schema.problems import Path, Problem, quote, suggest
from toolcast._schema.values import kind_of

Locate = Callable[[Path, Any], Path]


class _View(NamedTuple):
    """The arguments as the model wrote them, and where in them a path into the author's leads."""

    locate: Locate
    wire: Any

    def name(self, parent: Path, name: str) -> str:
        place = self.locate((*parent, name), self.wire)
        # The key of a map that travels as entries is not a step of the path, and keeps its spelling.
        return str(place[-1]) if place and place[:-1] == self.locate(parent, self.wire) else name

    def place_of_name(self, path: Path) -> Path:
        """Where the last step is spelled, which for a map that travels as entries is not where its value is."""
        place, parent = self.locate(path, self.wire), self.locate(path[:-1], self.wire)
        for end in range(len(parent) + 2, len(place) + 1):
            if isinstance(place[end - 2], int) and place[end - 1] == "value":
                return (*place[: end - 1], "key")
        return place

    def value(self, path: Path, decoded: Any) -> Any:
        found = self.wire
        try:
            for step in self.locate(path, self.wire):
                found = found[step]
        except (LookupError, TypeError):
            return decoded
        # Inside JSON text, the decoded value is what the model wrote.
        return found if isinstance(found, dict | list) and isinstance(decoded, dict | list) else decoded


class _Rewordable(Problem):
    words: Callable[[_View], str]
    is_about_a_name = False

    def shown(self, view: _View) -> Problem:
        place = view.place_of_name(self.path) if self.is_about_a_name else view.locate(self.path, view.wire)
        return Problem(place, self.words(view))


def as_shown(problems: Iterable[Problem], locate: Locate, wire: Any) -> list[Problem]:
    """The problems of a decoded value, in the names and shapes of the `wire` value that it came from."""
    view = _View(locate, wire)
    return [
        one.shown(view) if isinstance(one, _Rewordable) else Problem(locate(one.path, wire), one.message)
        for one in problems
    ]


def unexpected(path: Path, expected: str, value: Any) -> Problem:
    return _rewordable(path, partial(_say_unexpected, path, expected, value))


def unknown_name(parent: Path, name: str, listed: list[str], patterns: list[str]) -> Problem:
    problem = _rewordable((*parent, name), partial(_say_unknown, parent, name, listed, patterns))
    problem.is_about_a_name = True
    return problem


def needed_by(parent: Path, name: str, given: str) -> Problem:
    return _rewordable((*parent, name), partial(_say_needed, parent, given))


def _rewordable(path: Path, words: Callable[[_View], str]) -> _Rewordable:
    problem = _Rewordable(path, words(_View(lambda same, _: same, None)))
    problem.words = words
    return problem


def _say_unexpected(path: Path, expected: str, decoded: Any, view: _View) -> str:
    value = view.value(path, decoded)
    kind = "" if value is None else f"the {kind_of(value)} "
    return f"expected {expected}, got {kind}{quote(value)}"


def _say_unknown(parent: Path, name: str, listed: list[str], patterns: list[str], view: _View) -> str:
    advice = [suggest(name, [view.name(parent, known) for known in listed])] if listed or not patterns else []
    advice += [f"A name may match {' or '.join(map(quote, patterns[:5]))}."] if patterns else []
    return f"unknown name. {' '.join(advice)}"


def _say_needed(parent: Path, given: str, view: _View) -> str:
    return f"required when {quote(view.name(parent, given))} is given, but missing"
