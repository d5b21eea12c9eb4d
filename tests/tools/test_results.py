import json
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from types import MappingProxyType

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from toolcast import DefinitionError, Image, Toolset, limits, tool


def result_of(value, **options):
    return Toolset([tool(lambda: value, name="f", description="Give it.", **options)]).call_sync("f")


@dataclass
class Stay:
    start: date


class Login(BaseModel):
    user: str
    password: SecretStr


class Colour(Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "null"),
        (False, "false"),
        (0, "0"),
        ("", ""),
        ([], "[]"),
        ({}, "{}"),
        ('say "hi"', 'say "hi"'),
        ({"town": "Tromsø"}, '{"town":"Tromsø"}'),
        (datetime(2024, 5, 1, 12), "2024-05-01T12:00:00"),
        (Decimal("0.10"), "0.10"),
        (Colour.RED, "red"),
        (PurePosixPath("a/b"), "a/b"),
        ([Stay(date(2024, 5, 1))], '[{"start":"2024-05-01"}]'),
        (Login(user="u", password="hunter2"), '{"user":"u","password":"**********"}'),
        ({date(2024, 5, 1): {1}, 2: (3,)}, '{"2024-05-01":[1],"2":[3]}'),
        (MappingProxyType({"a": 1}), '{"a":1}'),
        ({"a": 1}.keys(), '["a"]'),
        ({"a": 1}.items(), '[["a",1]]'),
        (range(3), "[0,1,2]"),
        ([float("nan")], '["NaN"]'),
        (b"text", "text"),
        (b"\xff\x00", "_wA="),
        ("bad\udcff", "bad?"),
    ],
    ids=ascii,
)
def test_a_value_becomes_text_and_is_kept(value, text):
    result = result_of(value)
    assert (result.is_error, result.text) == (False, text)
    assert result.value is value


def test_a_result_that_cannot_be_written_says_that_the_tool_ran():
    loop = []
    loop.append(loop)
    result = result_of(loop)
    assert (result.is_error, result.value is loop) == (True, True)
    assert "f ran, but" in result.text


@pytest.mark.parametrize(("options", "limit"), [({}, 100_000), ({"max_result_chars": 2000}, 2000)])
def test_a_long_result_is_cut_for_the_model_alone(options, limit):
    whole = "row\n" * 500_000
    result = result_of(whole, **options)
    kept, _, note = result.text.rpartition("\n[cut")
    assert limit - 20 < len(result.text) <= limit
    assert whole.startswith(kept)
    assert f"{len(whole) - len(kept):,} of 2,000,000 characters are missing" in note
    assert result.value == result.content == whole


@given(st.integers(0, 300), st.integers(1, 300))
def test_the_text_never_passes_its_limit(length, limit):
    text = result_of("x" * length, max_result_chars=limit).text
    assert len(text) <= limit
    assert (text == "x" * length) == (length <= limit)


def test_images_stay_images():
    image = Image(b"\x89PNG")
    assert result_of(image).images == (image,)
    assert result_of(["plot", image]).content == ("plot", image)
    nested = result_of({"chart": image})
    assert (json.loads(nested.text), nested.images) == ({"chart": "[image 1]"}, (image,))


def test_an_image_from_a_file(tmp_path, monkeypatch):
    (path := tmp_path / "a.JPG").write_bytes(b"jpeg")
    assert Image.from_file(path) == Image(b"jpeg", "image/jpeg")
    monkeypatch.setattr(limits, "file_bytes", 3)
    with pytest.raises(DefinitionError, match=r"limits\.file_bytes"):
        Image.from_file(path)
