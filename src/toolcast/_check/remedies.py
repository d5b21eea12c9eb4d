"""Find, among a cast's notes, those that answer one broken rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from toolcast._schema.notes import Note


class Remedies:
    def __init__(self, notes: Iterable[Note]) -> None:
        self._at: defaultdict[str, list[Note]] = defaultdict(list)
        self._of_properties: defaultdict[str, list[Note]] = defaultdict(list)
        for note in notes:
            self._at[note.pointer].append(note)
            if (steps := note.pointer.rsplit("/", 2))[1:2] == ["properties"]:
                self._of_properties[steps[0]].append(note)

    def for_breach(self, node: str, keyword: str, rule: str) -> str | None:
        on_keyword, on_node = self._at.get(f"{node}/{keyword}", []), self._at.get(node, [])
        below = self._of_properties.get(node, []) if keyword in ("required", "properties") else []
        near = [*on_keyword, *on_node, *below]
        answers = (
            [note for note in (*on_keyword, *on_node) if note.reason == rule]
            or [note for note in below if note.reason == rule]
            or on_keyword
            or [note for note in near if keyword and (keyword in note.reason or keyword in note.action)]
            or [note for note in on_node if "absent" not in note.action]  # That is about its being optional.
        )
        return "; ".join(list(dict.fromkeys(note.action for note in answers))[:3]) or None
