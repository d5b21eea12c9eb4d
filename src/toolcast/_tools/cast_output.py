"""How one provider's model is asked for a typed answer, and how its reply becomes that value."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, Literal, NamedTuple

from toolcast._errors import InvalidArguments
from toolcast._providers.outline import outline
from toolcast._providers.prompted import Prompted
from toolcast._providers.provider import Provider
from toolcast._providers.wire import Said, WireOutput, WireReply, WireTool
from toolcast._schema.casting.cast import SchemaCast
from toolcast._schema.casting.descriptions import joined
from toolcast._schema.casting.dialects import Dialect
from toolcast._schema.errors import Problem, Problems
from toolcast._schema.json_text import dumps
from toolcast._schema.parse import read_arguments
from toolcast._tools.cast_tool import CastTool
from toolcast._tools.output import KEY, NAME, Output
from toolcast._tools.partial import read_partial
from toolcast._tools.strictness import has_room

Way = Literal["native", "tool", "prompt", "envelope"]

_AS_TOOL = "Give your final answer by calling this, alone, once you need no other tool. Never answer in plain text."
_IN_PROMPT = "Give your final answer as one JSON object with these members, and no other text:"
_LIKE_A_CALL = re.compile(r'"(?:arguments|parameters)"\s*:')  # An open schema would take a call for an answer.
_OBJECT = re.compile(r'\{\s*"')


class ValidAnswer(NamedTuple):
    value: Any
    text: str
    """As JSON in the author's shapes, which `Output.load` reads."""


class CastOutput:
    """`ToolsetCast.output`. Whatever the way, a request takes three things, each of which may be empty:

    `wire` is `Prompt.output`, `tools` are among the cast's `wire_tools`, and `instruction` ends the system prompt.
    """

    def __init__(
        self,
        output: Output,
        provider: Provider,
        dialect: Dialect | None,
        *,
        taken: Collection[str],
        has_tools: bool,
        strict_casts: Sequence[SchemaCast],
        native: bool,
    ) -> None:
        self.output = output
        parameters, mode = output.tool.parameters, provider.strictness
        self.way, chosen = _choose(output, provider, dialect, len(taken), has_tools, strict_casts, native)
        self._cast = parameters.cast(chosen)
        strict = mode is not None and chosen is mode.dialect and (self.way == "native" or bool(strict_casts))
        names = (f"{NAME}_{number}" if number > 1 else NAME for number in count(1))
        tool = output.tool.renamed(next(name for name in names if name not in taken), None)
        self.shown = CastTool(tool, provider, self._cast, strict, None)
        name, description, schema = self.shown.wire[:3]
        self.tools: list[WireTool] = []
        self.wire: WireOutput | None = None
        self.instruction = ""
        if self.way == "tool":
            described = joined([_AS_TOOL, description])[: provider.most_description]
            self.tools = [self.shown.wire._replace(description=described)]
            return
        if description:
            schema = schema | {"description": joined([description, schema.get("description", "")])}
        if self.way != "prompt":
            self.wire = WireOutput(name, schema, strict)
        # A server that only compiles the schema into a grammar never shows it to the model.
        if self.way == "prompt" or (self.way == "native" and provider.output == "alone"):
            self.instruction = "\n".join([_IN_PROMPT, *outline("", schema)])  # Shown JSON, a small model copies it.

    def is_final(self, wire_name: str) -> bool:
        """Whether a call is to the final tool. Its arguments are then the answer's text, and it is no call."""
        return self.way == "tool" and wire_name == self.shown.name

    def as_text(self, said: Said, reply: WireReply) -> tuple[Said, WireReply]:
        """A reply that only calls the final tool, as if it had written the arguments."""
        texts = (call.arguments if isinstance(call.arguments, str) else dumps(call.arguments) for call in said.calls)
        finish = "stop" if reply.finish == "tool_calls" else reply.finish
        if finish in ("stop", "other") and any(call.withdrawn for call in said.calls):
            finish = "malformed_call"
        return said._replace(text="\n".join(dict.fromkeys(texts)), calls=[]), reply._replace(finish=finish)

    def whole_answer(self, said: Said, reply: WireReply) -> ValidAnswer | None:
        """The text, if it is a valid answer as it stands. Whatever that quotes is neither a call nor reasoning."""
        is_no_call = self.way == "native" or said.is_unwrapped or not _LIKE_A_CALL.search(said.text)
        if is_no_call and reply.finish in ("stop", "other") and not (said.calls or said.unsupported):
            with suppress(InvalidArguments):
                return self.read(said.text)
        return None

    def read(self, text: str) -> ValidAnswer:
        """What the model wrote as the author's value. `InvalidArguments` says what is wrong in the model's terms."""
        if not text.strip():
            raise InvalidArguments("it is empty")
        raw: Any = text
        if self.output.is_wrapped and not (type(raw := read_arguments(text)) is dict and KEY in raw):
            raw = {KEY: raw}
        arguments = self.shown.decode(raw)
        try:
            return ValidAnswer(self.output.build(arguments), self.output.text(arguments))
        except Problems as error:
            locate = partial(self.shown.locate, raw)
            raise Problems([Problem(locate(path), message) for path, message in error.problems]) from None

    def correction(self, invalid: InvalidArguments) -> str:
        again = f"by calling {self.shown.name}" if self.way == "tool" else "as JSON that fits its schema"
        return f"Your answer is not valid:\n{invalid}\nGive the whole answer again, {again}."

    def write(self, value: Any) -> str:
        """The author's JSON value as the model would write it."""
        return dumps(self.shown.encode({KEY: value} if self.output.is_wrapped else value), separators=(", ", ": "))

    def partial(self, text: str) -> Any:
        """The start of an answer's text or of the final tool's arguments, as plain JSON values in the author's shapes.

        It is not validated, and is None where nothing can be read yet. It costs time in proportion to the text.
        """
        start = _OBJECT.search(text)  # Commentary or a code fence may come first.
        value = read_partial(text[start.start() if start else 0 :], self._cast, self.output.tool.parameters.schema)
        if self.output.is_wrapped and type(value) is dict:
            return value.get(KEY)
        return value


def _choose(
    output: Output,
    provider: Provider,
    dialect: Dialect | None,
    names: int,
    has_tools: bool,
    strict_casts: Sequence[SchemaCast],
    native: bool,
) -> tuple[Way, Dialect]:
    """The best way that this request leaves open, and the dialect for it."""
    codec, mode, plain = provider.codec, provider.strictness, dialect or provider.dialect
    if isinstance(codec, Prompted):
        return "prompt" if codec.form == "plain" else "envelope", plain

    def fits(chosen: Dialect) -> bool:
        is_strict = mode is not None and chosen is mode.dialect
        return not (mode and is_strict) or has_room(output.tool.parameters.cast(chosen), strict_casts, mode)

    if native and (provider.output == "beside_tools" or (provider.output == "alone" and not has_tools)):
        chosen = provider.output_dialect or (mode.dialect if mode and mode.automatic and not dialect else plain)
        if fits(chosen):
            return "native", chosen
    if provider.most_tools is not None and names >= provider.most_tools:
        return "prompt", plain
    if mode and mode.whole_request and strict_casts:
        return ("tool", mode.dialect) if fits(mode.dialect) else ("prompt", plain)
    return "tool", plain
