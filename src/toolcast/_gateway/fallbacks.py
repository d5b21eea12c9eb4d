"""The refusals after which a request is sent again with its tools cast another way."""

from __future__ import annotations

import re
from collections.abc import Collection
from enum import Enum
from functools import partial

from toolcast._gateway.model import ModelConfig
from toolcast._messages.errors import ProviderError
from toolcast._schema.casting.dialects import DIALECTS
from toolcast._tools.cast import ToolsetCast
from toolcast._tools.output import Output
from toolcast._tools.toolset import Toolset

_TOOLS = r"(tools|tool[ -](use|call(s|ing))|function[ -]call(s|ing))"
_NO_TOOLS = re.compile(
    rf"(not|n't) support {_TOOLS}\b(?! (with|when|and|together|of|in parallel)\b)"  # Ollama, Bedrock, DeepSeek
    rf"|(?<!parallel )\b{_TOOLS}['`\"]? (is|are) not (supported|enabled) (for|with|by) "
    r"(models/|(this|the( \w+)?) model)"  # Gemma on Gemini, Groq, Cohere
    r"|no endpoints found that support tool use"  # OpenRouter
    r"|requires --(enable-auto-tool-choice|tool-call-parser|jinja)",  # vLLM, llama.cpp
    re.IGNORECASE,
)
_TOOL_SCHEMA = re.compile(
    r"(tool|function).{0,200}(schema|\.parameters|'parameters')|schema.{0,200}(tool|function)"
    r"|input_?schema|json schema conversion failed",
    re.IGNORECASE | re.DOTALL,
)
_NOT_THE_DECLARATION = re.compile(r"response_?format|tool call validation|did not match|context (length|size)", re.I)
_REPLY_SCHEMA = re.compile(
    r"schema|(response|text|output).?(format|mime|config)|invalid format|grammar|json.mode|structured.output|guided",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"invalid|unsupported|unrecogni[sz]ed|(not|n't) support|conversion failed|cannot unmarshal|failed to parse grammar",
    re.IGNORECASE,
)


class Fallback(Enum):
    """Each value is what the log says, after the model's name."""

    NOT_STRICT = "refused strict mode for these tools, so they go without it"
    PORTABLE = 'refused a tool\'s schema, so the tools go as "portable"; Model(dialect="portable") avoids the first try'
    PROMPTED = 'has no tool calling, so the tools go in the prompt; Model(tool_mode="prompted") avoids the first try'
    UNCONSTRAINED = "refused a schema for its reply, so only the prompt asks for the form of a call"
    NO_NATIVE_OUTPUT = "refused a schema for its answer, so a tool or the prompt asks for it"


def cast_with(
    taken: Collection[Fallback],
    config: ModelConfig,
    tools: Toolset,
    output: Output | None = None,
    unreadable: Collection[str] = (),
) -> ToolsetCast:
    """The cast that the model's options and these fallbacks lead to. `unreadable` names tools that go uncast."""
    cast = partial(tools._cast_for, output=output, native_output=Fallback.NO_NATIVE_OUTPUT not in taken)
    if _is_prompted(taken, config):
        from toolcast._providers.prompted import Form, prompted

        form: Form = "asked" if Fallback.UNCONSTRAINED in taken else "constrained"
        return cast(prompted(config.profile, form if tools or unreadable else "plain"), False, config.dialect)
    if Fallback.PORTABLE in taken:
        return cast(config.profile, False, DIALECTS["portable"])
    if Fallback.NOT_STRICT in taken:
        return cast(config.profile, False, None)
    return cast(config.profile, config.strict, config.dialect)


def allowed_fallbacks(config: ModelConfig) -> set[Fallback]:
    """Those that overrule no choice of the user's."""
    allowed = {Fallback.NOT_STRICT, Fallback.UNCONSTRAINED, Fallback.NO_NATIVE_OUTPUT}
    if config.tool_mode == "auto":
        allowed.add(Fallback.PROMPTED)
    if config.dialect is None and config.strict is not True:
        allowed.add(Fallback.PORTABLE)
    return allowed


def fallback_for(
    error: ProviderError,
    taken: Collection[Fallback],
    config: ModelConfig,
    tools: Toolset,
    output: Output | None = None,
    unreadable: Collection[str] = (),
) -> Fallback | None:
    """What may cure the error. A server's 500 can be a refusal too."""
    if not (tools or unreadable or output) or error._malformed_call or error.status not in (400, 404, 422, 500, 501):
        return None
    if denies_tools(error.message) and not _is_prompted(taken, config):
        return Fallback.PROMPTED
    if error.status == 500 and not _REFUSAL.search(error.message):  # A crash's report may well name a schema.
        return None
    if _is_prompted(taken, config):
        return Fallback.UNCONSTRAINED if _REPLY_SCHEMA.search(error.message) else None
    sent, mode = cast_with(taken, config, tools, output), config.profile.strictness
    too_complex = mode and mode.too_complex and re.search(mode.too_complex, error.message, re.IGNORECASE)
    if error.status == 400 and too_complex and any(tool.strict for tool in sent.wire_tools):
        return Fallback.NOT_STRICT
    if _TOOL_SCHEMA.search(error.message) and not _NOT_THE_DECLARATION.search(error.message):
        portable = cast_with({Fallback.PORTABLE, *taken}, config, tools, output)
        if [(t.schema, t.strict) for t in sent.wire_tools] != [(t.schema, t.strict) for t in portable.wire_tools]:
            return Fallback.PORTABLE
    if sent.output and sent.output.wire and (too_complex or _REPLY_SCHEMA.search(error.message)):
        return Fallback.NO_NATIVE_OUTPUT
    return None


def denies_tools(text: str) -> bool:
    return _NO_TOOLS.search(text) is not None


def _is_prompted(taken: Collection[Fallback], config: ModelConfig) -> bool:
    return config.tool_mode == "prompted" or Fallback.PROMPTED in taken
