"""A tool's schema as written, with what is derived from it, and the path that arguments take into it."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

from toolcast._schema.explaining import explain
from toolcast._schema.parsing import read_arguments
from toolcast._schema.problems import Problem, Problems, suggest
from toolcast._schema.reading.reader import read_schema, snapshot
from toolcast._schema.repairing import exact_integers, repair
from toolcast._schema.schema import Schema
from toolcast._schema.values import clone


class Parameters:
    """`exact` says that the schema comes from Python types, whose objects hold only what they list."""

    def __init__(self, written: Any, *, exact: bool = False) -> None:
        self.written = written
        self.exact = exact

    @classmethod
    def read(cls, given: Any) -> Self:
        """For a schema from outside, whose faults are to be found now rather than at the first call."""
        parameters = cls(snapshot(given))
        parameters.schema  # noqa: B018
        return parameters

    @cached_property
    def schema(self) -> Schema:
        return read_schema({"type": "object", "properties": {}} if self.written in (None, {}) else self.written)

    def copy(self) -> dict[str, Any] | None:
        return clone(self.written)  # type: ignore[no-any-return]

    def accept(self, arguments: Any, *, closed: bool) -> Any:
        """Parse, repair and validate. `closed` refuses names that are not listed. Raises `InvalidArguments`."""
        schema = self.schema
        value = read_arguments(arguments)
        valid = schema.is_valid(value)
        if not valid:
            value = repair(schema, value)
            valid = schema.is_valid(value)
        problems = self._unknown_names(value) if closed else []
        if problems or not valid:
            raise Problems(problems if valid else problems + explain(schema, value))
        return exact_integers(schema, value)

    def _unknown_names(self, value: Any) -> list[Problem]:
        listed = self.schema.root.get("properties", {})
        if not isinstance(value, dict) or value.keys() <= listed.keys():
            return []
        unknown = [name for name in value if name not in listed][:10]
        return [Problem((name,), f"unknown argument. {suggest(name, listed)}") for name in unknown]
