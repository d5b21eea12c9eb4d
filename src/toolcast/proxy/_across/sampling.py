"""Sampling settings that a client's own vendor takes, and for which the upstream's model would refuse the request."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolcast._providers.wire import Json

_OPENAI_REASONER = r"(^|/)(o[1-9]|gpt-[5-9])(?!.*-chat)"
_CLAUDE_WITH_SAMPLING = r"claude-(3|(opus|sonnet|haiku)-4(?![-.][7-9](?!\d)))"
_LEAST_RESPONSES_TOKENS = 16
_MOST_STOPS = {"openai_responses": 0, "openai_chat": 4, "gemini": 5, "gemini_interactions": 5, "cohere": 5}


def fitted(settings: Json, model: str, wire: str) -> Json:
    """The settings as this model takes them."""
    kept, refused = dict(settings), []
    if re.search(_OPENAI_REASONER, model):
        refused = ["temperature", "top_p", "frequency_penalty", "presence_penalty", "stop"]
    elif re.search(_CLAUDE_WITH_SAMPLING, model):
        refused = ["top_p"] if "temperature" in kept else []
        kept |= {"temperature": 1} if kept.get("temperature", 1) > 1 else {}
    elif "claude-" in model:
        refused = ["temperature", "top_p", "top_k"]
    if (wire in _MOST_STOPS and len(kept.get("stop", ())) > _MOST_STOPS[wire]) or not kept.get("stop"):
        refused.append("stop")
    if wire == "openai_responses" and 0 < kept.get("max_tokens", 0) < _LEAST_RESPONSES_TOKENS:
        kept["max_tokens"] = _LEAST_RESPONSES_TOKENS
    return {name: value for name, value in kept.items() if name not in refused}


class Stops:
    """Ends a reply's text at the first stop sequence, in place of an upstream that cannot."""

    def __init__(self, sequences: Sequence[str]) -> None:
        self.is_reached = False
        self._sequences = [sequence for sequence in sequences if sequence]
        self._hold = max(map(len, self._sequences), default=1) - 1
        self._held = ""

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        """What may be shown by now. The end of the text waits, since a sequence may begin in it."""
        text = "" if self.is_reached else self._held + piece
        found = [(at + len(sequence), at) for sequence in self._sequences if (at := text.find(sequence)) >= 0]
        if found:
            self.is_reached = True
            return text[: min(found)[1]]
        shown = len(text) if is_last else max(len(text) - self._hold, 0)
        self._held = text[shown:]
        return text[:shown]
