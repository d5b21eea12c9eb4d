"""Legal names for tools whose own are not."""

from __future__ import annotations

import hashlib
import re
import unicodedata

LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]+")


def legal_name(name: str, rule: str | re.Pattern[str] = LEGAL_NAME) -> str:
    """The name itself if it matches the rule, or else one that every provider takes.

    That one ends in a digest of the name, so it depends on no other tool and collides with none.
    """
    if re.fullmatch(rule, name):
        return name
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"\W+", "_", plain).strip("_")
    stem = stem if stem[:1].isalpha() else f"tool_{stem}".rstrip("_")
    # Of a long name, the end tells it from its neighbours, which share a prefix.
    stem = stem if len(stem) <= 55 else f"{stem[:20]}_{stem[-34:]}"
    return f"{stem}_{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]}"
