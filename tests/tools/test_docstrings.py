from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import Field

from toolcast import build_function_declaration


def read(docstring):
    def move(x: int, y: int, **more: int): ...

    move.__doc__ = docstring
    declaration = build_function_declaration(move)
    properties = declaration.parameters["properties"]
    return declaration.description, {name: schema.get("description") for name, schema in properties.items()}


GOOGLE = """Move a piece.

    It stays on the board.

    Args:
        x (int): Files: left
            to right.

        **more: Ignored.

    Keyword Args:
        y: Ranks.

    Returns:
        bool: Whether it moved.

    Raises:
        ValueError: Off the board.
    """
NUMPY = """
    Move a piece.

    It stays on the board.

    Parameters
    ----------
    x : int
        Files: left
        to right.

    Other Parameters
    ----------------
    y
        Ranks.

    Returns
    -------
    bool
        Whether it moved.
    """
SPHINX = """Move a piece.

    It stays on the board.

    :param int x: Files: left
        to right.
    :param y: Ranks.
    :type y: int
    :returns: Whether it moved.
    :rtype: bool
    :raises ValueError: Off the board.
    """


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX], ids=["google", "numpy", "sphinx"])
def test_each_style_reads_the_same(docstring):
    assert read(docstring) == (
        "Move a piece.\n\nIt stays on the board.",
        {"x": "Files: left\nto right.", "y": "Ranks."},
    )


@pytest.mark.parametrize(
    ("section", "after"),
    [
        ("Args:\n    x: Files.", "Never move the king."),
        ("Args:\n    x: Files.", "Examples:\n    move(1, 2)"),
        ("Parameters\n----------\nx : int\n    Files.", "Notes\n-----\nNever move the king."),
        (":param x: Files.", ":class:`King` never moves."),
    ],
)
def test_prose_after_a_section_is_kept(section, after):
    assert read(f"Move.\n\n{section}\n\n{after}") == (f"Move.\n\n{after}", {"x": "Files.", "y": None})


@pytest.mark.parametrize(
    "docstring",
    ["Move.\n\nArgs:\n    any two numbers", "Move.\n\nReturns: nothing at all", "Returns the piece: a pawn."],
)
def test_what_is_no_section_stays_in_the_description(docstring):
    assert read(docstring) == (docstring, {"x": None, "y": None})


def test_numpy_parameters_can_share_an_entry():
    assert read("Move.\n\nParameters\n----------\nx, y : int\n    Steps.")[1] == {"x": "Steps.", "y": "Steps."}


def test_a_docstring_may_open_with_its_section():
    def move(x: int):
        """Args:
        x: Files.
        """

    assert (
        build_function_declaration(move, description="Move.").parameters["properties"]["x"]["description"] == "Files."
    )


def test_an_annotation_outranks_the_docstring():
    def move(x: Annotated[int, Field(description="Files.")], y: Annotated[int, "Ranks."]):
        """Move.

        Args:
            x: Stale.
            y: Stale.
        """

    properties = build_function_declaration(move).parameters["properties"]
    assert [schema["description"] for schema in properties.values()] == ["Files.", "Ranks."]


def test_a_parameter_and_its_class_are_both_described():
    @dataclass
    class Square:
        """Counted from one."""

        x: int

    def move(to: Square):
        """Move.

        :param to: The target.
        """

    assert build_function_declaration(move).parameters["properties"]["to"]["description"] == (
        "The target.\n\nCounted from one."
    )


def test_an_overriding_method_inherits_its_docstring():
    class Piece:
        def move(self):
            """Move."""

    class Pawn(Piece):
        def move(self): ...

    assert build_function_declaration(Pawn().move).description == "Move."
