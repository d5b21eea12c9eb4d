"""Access to the corpora that may lie beside the checkout. They are optional, except in CI."""

import json
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
_REASON = "the shared corpora are not beside this checkout"


def _available():
    assert SHARED.is_dir() or not os.environ.get("CI"), _REASON
    return SHARED.is_dir()


def shared(relative):
    """The path of a shared file; skips the test where there is none."""
    if not _available():
        pytest.skip(_REASON)
    return SHARED / relative


def rows(relative):
    with shared(relative).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def params(make):
    """`make()` as values for `parametrize`, or one skipped value where the corpora are missing."""
    return make() if _available() else [pytest.param(None, marks=pytest.mark.skip(reason=_REASON))]


def cases(kind):
    return params(lambda: [pytest.param(row, id=row["id"]) for row in rows("cases.jsonl") if row["kind"] == kind])


def case(name):
    return next(row for row in rows("cases.jsonl") if row["id"] == name)
