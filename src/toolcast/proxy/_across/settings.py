"""The settings that each wire spells its own way and the codecs leave in `extra`: sampling, effort and JSON mode."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

from toolcast._gateway.request import merged
from toolcast._providers.effort import fit_effort, write_effort
from toolcast._providers.prompt_builder import expect, invalid_request
from toolcast._providers.wire import Json, Prompt
from toolcast._schema.values import clone
from toolcast.proxy._across.effort import read_effort
from toolcast.proxy._across.omissions import cannot_carry
from toolcast.proxy._across.sampling import fitted

_PENALTIES = {
    f"{kind}_penalty": {
        **dict.fromkeys(("openai_chat", "cohere"), f"{kind}_penalty"),
        "gemini": f"generationConfig.{kind}Penalty",
        "ollama": f"options.{kind}_penalty",
    }
    for kind in ("frequency", "presence")
}
# For each setting, its place in each wire that has one.
_PLACES: dict[str, dict[str, str]] = {
    **_PENALTIES,
    "top_k": {"anthropic": "top_k", "gemini": "generationConfig.topK", "cohere": "k", "ollama": "options.top_k"},
    "store": {"openai_responses": "store"},
}
_ANY_OBJECT: dict[str, Json] = {
    **{wire: {"response_format": {"type": "json_object"}} for wire in ("openai_chat", "cohere")},
    "openai_responses": {"text": {"format": {"type": "json_object"}}},
    "gemini": {"generationConfig": {"responseMimeType": "application/json"}},
    "gemini_interactions": {"response_format": {"type": "text", "mime_type": "application/json"}},
    "ollama": {"format": "json"},
}
_WITHOUT_SEED = ("openai_responses", "anthropic", "bedrock")
_WITH_PARALLEL_CALLS = ("openai_chat", "openai_responses", "anthropic")
_SECTIONS = re.compile(r"\w+Config|reasoning|thinking|text|output_config")


class Members:
    """A copy of the members that the codec did not read, out of which each is taken as it finds a place."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.rest: Json = clone(dict(given))

    def take(self, path: str) -> Any:
        *sections, key = path.split(".")
        holder: Any = self.rest
        for section in sections:
            holder = holder.get(section) if isinstance(holder, dict) else None
        return holder.pop(key, None) if isinstance(holder, dict) else None

    def paths(self, section: Json | None = None) -> Iterator[str]:
        for key, held in (self.rest if section is None else section).items():
            if isinstance(held, dict) and _SECTIONS.fullmatch(key):
                yield from (f"{key}.{path}" for path in self.paths(held))
            elif held is not None:
                yield key


class Settings:
    """Takes from `members` what can go to an upstream of another wire."""

    def __init__(self, members: Members, wire: str, *, wants_json: bool) -> None:
        self.changes: list[str] = []
        """For the log."""
        taken = {name: members.take(places[wire]) for name, places in _PLACES.items() if wire in places}
        self._plain = {name: value for name, value in taken.items() if value is not None}
        self.effort: Any = read_effort(members.take, wire)
        self._wants_json = wants_json

    def fit(self, common: Json, model: str, wire: str) -> Json:
        """Gives the settings that the codec writes as this model takes them, and fits its own likewise."""
        given = common | self._plain
        for name in given.keys() - {"stop", "store"}:
            if type(given[name]) is bool or not isinstance(given[name], Number):
                raise invalid_request(f"{name} must be a number")
        kept = fitted(given, model, wire)
        self.changes += [
            f"sent {name} as {kept[name]}" if name in kept else f"left out {name}"
            for name, value in given.items()
            if kept.get(name) != value and name != "stop"
        ]
        self._plain = {name: kept.pop(name) for name in self._plain if name in kept}
        return kept

    def write(self, prompt: Prompt, wire: str, quirks: frozenset[str]) -> tuple[Json, str, list[str]]:
        """Members for the upstream's body, an addition to its system prompt, and the names of what has no place."""
        extra: Json = {}
        omitted = []
        for name, value in self._plain.items():
            if wire in _PLACES[name]:
                section, _, key = _PLACES[name][wire].rpartition(".")
                extra = merged(extra, {section: {key: value}} if section else {key: value})
            elif value:
                omitted.append(name)
        if asked := prompt.reasoning_effort:
            has_place = write_effort(prompt, wire, quirks)
            omitted += [] if has_place else ["the reasoning effort"]
            if has_place and (sent := fit_effort(asked, prompt.model, wire)) != asked:
                self.changes.append(f"sent the reasoning effort {asked} as {sent}")
            if has_place and asked != "none" and "top_k" in extra:  # Claude refuses it beside thinking.
                del extra["top_k"]
                omitted.append("top_k")
        if not self._wants_json:
            return extra, "", omitted
        # OpenAI's JSON mode wants these words too.
        return merged(extra, _ANY_OBJECT.get(wire, {})), "Give your answer as JSON, and nothing else.", omitted


def without_a_place(prompt: Prompt, wire: str) -> Iterator[str]:
    """The settings that a codec leaves out without a word."""
    if "seed" in prompt.settings and wire in _WITHOUT_SEED:
        yield "seed"
    if prompt.tools and prompt.parallel_tool_calls is False and wire not in _WITH_PARALLEL_CALLS:
        yield "parallel_tool_calls"
    if prompt.tool_choice == "required" and wire == "ollama":
        yield "the duty to call a tool"


def take_format(members: Members, wire: str) -> bool:
    """Takes out the members that ask for JSON, with or without a schema, and says whether there were any."""
    if wire == "gemini":
        kind = members.take("generationConfig.responseMimeType")
        if kind not in (None, "text/plain", "application/json"):
            raise cannot_carry(f"the responseMimeType {kind!r:.80}", "ask for application/json")
        schemas = [members.take(f"generationConfig.{key}") for key in ("responseJsonSchema", "responseSchema")]
        return any(schemas) or kind == "application/json"
    places = {"openai_chat": "response_format", "openai_responses": "text.format", "anthropic": "output_config.format"}
    given = expect(dict, members.take(places[wire]) or members.take("output_format") or {"type": "text"}, places[wire])
    if given.get("type") not in ("text", "json_object", "json_schema"):
        raise invalid_request(f"the type of {places[wire]} is text, json_object or json_schema")
    expect(
        dict, expect(dict, given.get("json_schema", given), "json_schema").get("schema") or {}, "the answer's schema"
    )
    return bool(given["type"] != "text")
