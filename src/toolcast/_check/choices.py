"""Find a closed list of choices in a description. When in doubt, there is none."""

from __future__ import annotations

import re

_CUE = re.compile(
    r"\b(?:one of(?: the following| these)?(?: values)?|either|must be|can be|choose from"
    r"|(?:valid|allowed|possible|accepted|supported|available|permitted) (?:values|options|choices)(?: are)?"
    r"|(?:options|choices|values)(?: are|(?=:)))\b[:\s]*[(\[{]?",
    re.IGNORECASE,
)
_NO_CUE = re.compile(r"[:(]\s*")
_WORD = r"\w(?:[\w.+-]{0,38}\w)?"
_QUOTED = r"""(?:'[\w .+/-]{1,40}'|"[\w .+/-]{1,40}"|`[\w .+/-]{1,40}`)"""
_GLOSS = r"(?: \([^()]{1,80}\))?"
_BETWEEN = r"(?:,? or |, and |, ?| ?\| ?)"
_END = r"(?=\s*(?:$|[)\]}]|[.;](?:\s|$))|[ \t]*\n)"
_QUOTED_LIST = re.compile(rf"{_QUOTED}{_GLOSS}(?:{_BETWEEN}{_QUOTED}{_GLOSS})+{_END}")
_BARE_LIST = re.compile(rf"{_WORD}{_GLOSS}(?:{_BETWEEN}{_WORD}{_GLOSS})+{_END}")
_OPEN_ENDED = re.compile(
    r"e\.g|\beg\b|example|such as|\blike\b|\betc\b|\.\.\.|…|includ|common|typical|separated|delimited|comma\b"
    r"|combin|\bany\b|custom|\bothers?\b|json|syntax|prefix|operator",
    re.IGNORECASE,
)
# "Either name or ID" tells of kinds of value, not of values.
_KINDS = re.compile(
    r"(.*_)?(ids?|uuid|names?|urls?|paths?)|username|slug|email|absolute|relative|optional|required|.*yyyy.*",
    re.IGNORECASE,
)
# Two bare words, as in "the owner (user or organization)", are choices only of something that is chosen.
_CHOSEN = re.compile(
    r"\b(order|direction|format|mode|type|kind|action|sort|state|status|level|units?|side|method|values|options|choices"
    r"|one of)\b",
    re.IGNORECASE,
)
_LONGEST = 2000


def choices_in(description: str) -> list[str]:
    text = description[:_LONGEST]
    for cue in (*_CUE.finditer(text), *_NO_CUE.finditer(text)):
        quoted = _QUOTED_LIST.match(text, cue.end())
        if not (found := quoted or _BARE_LIST.match(text, cue.end())):
            continue
        bare = re.sub(r" \([^()]*\)", "", found[0])
        members = [m[1:-1] for m in re.findall(_QUOTED, bare)] if quoted else re.split(_BETWEEN, bare)
        if _OPEN_ENDED.search(text[: cue.end()] + " " + text[found.end() :]) or "etc" in members:
            return []
        closed = cue.re is _CUE or re.search(r" or |\|", bare)
        chosen = _CHOSEN.search(text, 0, cue.end())
        if (closed or chosen) if quoted else (closed and (chosen or len(members) > 2) and not _are_kinds(members)):
            return list(dict.fromkeys(members))
    return []


def _are_kinds(members: list[str]) -> bool:
    return sum(bool(_KINDS.fullmatch(member)) for member in members) > (len(members) > 3)
