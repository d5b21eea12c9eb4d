"""Splits a Google, NumPy or Sphinx docstring into its prose and what it says of each parameter.

docstring-parser reads the entries. The sections are cut out here, because it drops any prose that follows one.
"""

from __future__ import annotations

import inspect
import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from docstring_parser.google import GoogleParser

_PARAMETER_TITLES = r"(?:(?:Keyword|Other) )?(?:Args|Arguments|Parameters|Params)|Attributes"
_TITLE = rf"(?:{_PARAMETER_TITLES}|Returns?|Yields?|Raises|Exceptions)"
_PARAMETER_FIELDS = r"param|parameter|arg|argument|key|keyword|ivar|var|attribute"
_FIELD = rf"(?:{_PARAMETER_FIELDS}|type|vartype|returns?|rtype|yields?|ytype|raises?|except|exception)"
_INDENTED_LINES = r"(?:\n+[ ]+.*)"
_UNDERLINE = r"[ ]*\n-{3,}[ ]*$"
_SECTION = (
    rf"(?mi)^(?:(?P<numpy>{_TITLE}){_UNDERLINE}(?:\n(?!.+{_UNDERLINE}).*)*"
    rf"|(?P<google>{_TITLE}):[ ]*{_INDENTED_LINES}+"
    rf"|:(?P<sphinx>{_FIELD})\b.*{_INDENTED_LINES}*)\n*"
)


class Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(text: str | None) -> Docstring:
    parameters: dict[str, str] = {}

    def take(section: re.Match[str]) -> str:
        style = str(section.lastgroup)
        if not re.fullmatch(f"(?i){_PARAMETER_TITLES}|{_PARAMETER_FIELDS}", section[style]):
            return ""
        entries = _read_entries(style, section[0])
        parameters.update(entries or {})
        return section[0] if entries is None else ""  # What cannot be read as entries stays, as prose.

    return Docstring(re.sub(_SECTION, take, _dedent(text or "")).strip(), parameters)


def class_docstring(cls: type) -> str | None:
    """The class's own docstring, unless `dataclass` or `NamedTuple` made it up."""
    text = cls.__doc__
    return None if not text or text.startswith(f"{cls.__name__}(") else text


def _dedent(text: str) -> str:
    text = inspect.cleandoc(text)
    title, _, rest = text.partition("\n")
    if re.fullmatch(f"(?i){_TITLE}:", title) and not rest.startswith(" "):
        # A title on the opening line leaves its entries as the least indented lines.
        return "\n    ".join(text.split("\n"))
    return text


@cache
def _google_parser() -> GoogleParser:
    from docstring_parser.google import GoogleParser, Section, SectionType

    return GoogleParser([Section("Args", "param", SectionType.MULTIPLE)])


def _read_entries(style: str, section: str) -> dict[str, str] | None:
    from docstring_parser import ParseError, numpydoc, rest

    body = section.partition("\n")[2]
    try:
        if style == "google":
            parsed = _google_parser().parse(f"\nArgs:\n{body}")
        elif style == "numpy":
            parsed = numpydoc.parse("\nParameters\n----------\n" + body.lstrip("-"))
        else:
            parsed = rest.parse(re.sub(r"^:\w+", "\n:param", section))
    except ParseError:
        return None
    return {
        name.strip(" *\\`-"): entry.description.strip()
        for entry in parsed.params
        if entry.description
        for name in entry.arg_name.split(",")
    }
