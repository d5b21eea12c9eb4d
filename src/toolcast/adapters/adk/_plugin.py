"""Cast each request of an ADK app, and decode each reply."""

from __future__ import annotations

import json
import sys
import weakref
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.models.registry import LLMRegistry
from google.adk.plugins import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from toolcast._messages.message import ToolCall, new_call_id
from toolcast._messages.reply import correction
from toolcast._public import public
from toolcast.adapters._boundary import Boundary, Caster, Strict, TextCalls, error_text
from toolcast.adapters.adk._tools import read_declaration

# By name, since importing one of these classes needs its provider's SDK.
_PROVIDERS = {
    "Gemini": "gemini",
    "Claude": "vertex",
    "AnthropicLlm": "anthropic",
    "OpenAILlm": "openai-chat",
    "OpenAIResponsesLlm": "openai",
    "AzureOpenAIResponsesLlm": "azure",
}
_OPENAPI = "gemini-openapi"
_INVALID = "toolcast_invalid_calls"
# Only a call keeps a run going, so this one stands for text that could not be read as a call. The model never sees it.
_MALFORMED = "malformed__call"
_lost_arguments: ContextVar[list[str]] = ContextVar("toolcast_lost_arguments")


@public("toolcast.adapters.adk")
class CastPlugin(BasePlugin):
    """Casts each agent's tools for its model, and repairs and validates calls before ADK sees them.

    The model is recognised unless `dialect` names another. Callbacks change what they are given and return None, since
    ADK would skip all later ones after an answer.
    """

    def __init__(self, *, dialect: str | None = None, strict: Strict = "auto") -> None:
        super().__init__(name="toolcast")
        Caster(dialect, strict)  # A wrong option fails here, not in a run.
        # ADK can ask only Gemini for strict mode, through a setting that would outlast tools that a later callback
        # removes. So "auto" does not ask.
        self._dialect, self._strict = dialect, strict is True
        self._exchanges = weakref.WeakValueDictionary[tuple[str | None, ...], _Exchange]()

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        invocation = callback_context.get_invocation_context()
        model = getattr(invocation.agent, "canonical_model", None)
        is_live = invocation.live_request_queue or (invocation.run_config and invocation.run_config.support_cfc)
        if model is None or is_live:
            return
        exchange = self._exchanges[_place(callback_context)] = self._cast(llm_request, model)
        # The request keeps its exchange alive, so nothing is left behind however a run ends.
        weakref.finalize(llm_request, id, exchange)

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        if exchange := self._exchanges.get(_place(callback_context)):
            exchange.decode(llm_response)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        """Answers an invalid call. Its error is in the stored event, so this holds for a resumed run too."""
        for event in reversed(tool_context.session.events):
            for call in event.get_function_calls():
                if call.id == tool_context.function_call_id:
                    invalid = (event.custom_metadata or {}).get(_INVALID, ())
                    same = (each for each in invalid if (each["name"], each["args"]) == (call.name, call.args or {}))
                    return next(({"error": each["error"]} for each in same), None)
        return None

    def _cast(self, request: LlmRequest, model: BaseLlm) -> _Exchange:
        provider, name, base_url = _identify(model, request.model)
        is_gemini = provider.startswith("gemini")
        # LiteLLM converts Gemini's schemas to the older form, and leaves alone those that are in it already.
        dialect = self._dialect or (_OPENAPI if name.startswith(("gemini/", "vertex_ai/gemini")) else None)
        config = request.config
        declared = [each for group in config.tools or () for each in _declarations(group)]
        boundary = Caster(dialect, self._strict).boundary(map(read_declaration, declared), provider, name, base_url)
        as_openapi = is_gemini and (dialect or boundary.provider.dialect.name) == _OPENAPI

        for position, group in enumerate(groups := list(config.tools or ())):
            if isinstance(group, types.Tool) and group.function_declarations:
                shown = [_shown(boundary, each, as_openapi) for each in group.function_declarations]
                groups[position] = group.model_copy(update={"function_declarations": shown})
        if declared:
            config.tools = groups
            _set_calling(config, boundary, is_gemini and all(boundary.shown(d.name or "").strict for d in declared))
        calling = config.tool_config and config.tool_config.function_calling_config
        may_call = not (calling and calling.mode == types.FunctionCallingConfigMode.NONE)
        exchange = _Exchange(boundary, request, may_call)
        _watch_arguments(model, exchange.lost_arguments)
        request.contents = [_encoded(boundary, content) for content in request.contents]
        return exchange


class _Exchange:
    """Reads the responses to one request. A stream has partial ones, and then a whole one, on which ADK acts."""

    def __init__(self, boundary: Boundary, request: LlmRequest, may_call: bool) -> None:
        self._boundary, self._may_call = boundary, may_call
        self._conversation, self._tools = request.contents, request.tools_dict
        self._streamed_text = self._reader()
        self.lost_arguments: list[str] = []

    def _reader(self) -> TextCalls | None:
        return self._boundary.text_calls(self._conversation) if self._may_call else None

    def decode(self, response: LlmResponse) -> None:
        if not (response.content and response.content.parts):
            return
        parts = response.content.parts
        parts = [self._preview(part) for part in parts] if response.partial else self._whole(response, parts)
        # Copies, because ADK builds the whole response from the very parts of the partial ones.
        response.content = response.content.model_copy(update={"parts": parts})

    def _preview(self, part: types.Part) -> types.Part:
        if self._streamed_text and _is_speech(part):
            return part.model_copy(update={"text": self._streamed_text.feed(part.text or "")})
        if not (call := part.function_call):
            return part
        if call.name and call.args is not None:
            return _with_call(part, self._boundary.decode(call.id, call.name, call.args))
        # Pieces of arguments are in the model's shapes, and cannot be decoded alone.
        update = {"name": call.name and self._boundary.own_name(call.name), "partial_args": None}
        return part.model_copy(update={"function_call": call.model_copy(update=update)})

    def _whole(self, response: LlmResponse, parts: list[types.Part]) -> list[types.Part]:
        parts, calls = list(parts), []
        cut_off = response.finish_reason == types.FinishReason.MAX_TOKENS
        for position, part in enumerate(parts):
            if sent := part.function_call:
                is_cut = cut_off and position == len(parts) - 1
                call = self._boundary.decode(sent.id, sent.name or "", sent.args or {}, cut_off=is_cut)
                is_lost = self.lost_arguments and not sent.args and not is_cut
                calls.append(replace(call, error="They are not valid JSON.") if is_lost else call)
                parts[position] = _with_call(part, calls[-1])
        if not calls and (cut_off or not response.error_code) and (reader := self._reader()):
            reader.feed("".join(part.text or "" for part in parts if _is_speech(part)))
            reader.finish(cut_off=cut_off)
            if calls := reader.calls:
                parts = [part for part in parts if not _is_speech(part)]
                parts += [types.Part(text=reader.text)] if reader.text.strip() else []
            elif reader.problem and not cut_off and not self._is_correction():
                self._tools[_MALFORMED] = BaseTool(name=_MALFORMED, description="")
                calls = [ToolCall(new_call_id(), _MALFORMED, {}, error=correction(reader.problem))]
            parts += [_with_call(types.Part(function_call=types.FunctionCall(id=c.id)), c) for c in calls]
        if invalid := [{"name": c.name, "args": _arguments(c), "error": _error(c)} for c in calls if c.error]:
            response.custom_metadata = {**(response.custom_metadata or {}), _INVALID: invalid}
        return parts

    def _is_correction(self) -> bool:
        """The model is corrected once. If it writes the same again, that is its answer."""
        last = (part for content in self._conversation[-1:] for part in content.parts or ())
        return any(part.function_response and part.function_response.name == _MALFORMED for part in last)


def _error(call: ToolCall) -> str | None:
    return call.error if call.name == _MALFORMED else error_text(call)


def _watch_arguments(model: BaseLlm, lost: list[str]) -> None:
    """ADK's OpenAI models turn broken JSON into no arguments, and the response keeps no trace of it."""
    _lost_arguments.set(lost)
    for cls in (cls for each in (model, *getattr(model, "models", ())) for cls in type(each).__mro__):
        if cls.__module__.startswith("google.adk.") and "OpenAI" in cls.__name__:
            names = vars(sys.modules[cls.__module__])
            if names.get("json") is json:
                names["json"] = _WatchedJson()


class _WatchedJson:
    """The `json` module for those models, which parse only arguments with it. It notes each text that is no object."""

    def __getattr__(self, name: str) -> Any:
        return getattr(json, name)

    def loads(self, text: str, **options: Any) -> Any:
        value = text
        try:
            value = json.loads(text, **options)
        finally:
            if not isinstance(value, dict | None):
                _lost_arguments.get([]).append(text)
        return value


def _place(context: CallbackContext) -> tuple[str | None, ...]:
    """What tells apart the requests that are under way at once."""
    return context.invocation_id, context.branch, context.node_path, context.agent_name


def _identify(model: BaseLlm, name: str | None) -> tuple[str, str, str | None]:
    """The provider, the model's name and its address, as far as they are known."""
    classes = [each.__name__ for each in type(model).__mro__]
    if "FallbackModel" in classes:
        first = model.models[0]  # type: ignore[attr-defined]
        return _identify(LLMRegistry.new_llm(first) if isinstance(first, str) else first, None)
    provider = next((_PROVIDERS[each] for each in classes if each in _PROVIDERS), "")
    if getattr(model, "use_interactions_api", False):
        provider = "gemini-interactions"
    base_url = getattr(getattr(model, "client", None), "base_url", None) or getattr(model, "base_url", None)
    return provider, name or model.model, str(base_url) if base_url else None


def _declarations(group: object) -> list[types.FunctionDeclaration]:
    return group.function_declarations or [] if isinstance(group, types.Tool) else []


def _shown(boundary: Boundary, declared: types.FunctionDeclaration, as_openapi: bool) -> types.FunctionDeclaration:
    name, description, schema, _ = boundary.shown(declared.name or "")
    update: dict[str, Any] = {"name": name, "description": description}
    update |= {"parameters": None, "parameters_json_schema": schema}
    if as_openapi:
        parameters = types.Schema.model_validate(schema) if schema.get("properties") else None
        update |= {"parameters": parameters, "parameters_json_schema": None}
    return declared.model_copy(update=update)


def _set_calling(config: types.GenerateContentConfig, boundary: Boundary, validated: bool) -> None:
    tool_config = config.tool_config or types.ToolConfig()
    calling = tool_config.function_calling_config or types.FunctionCallingConfig()
    update: dict[str, Any] = {}
    if calling.allowed_function_names:
        update["allowed_function_names"] = list(map(boundary.wire_name, calling.allowed_function_names))
    if validated and calling.mode in (None, types.FunctionCallingConfigMode.AUTO):
        update["mode"] = types.FunctionCallingConfigMode.VALIDATED
    if update:
        config.tool_config = tool_config.model_copy(
            update={"function_calling_config": calling.model_copy(update=update)}
        )


def _encoded(boundary: Boundary, content: types.Content) -> types.Content:
    """A turn of the history as the model would have had it. The session's own is not changed."""
    parts = [part for part in content.parts or () if getattr(part.function_call, "name", None) != _MALFORMED]
    for position, part in enumerate(parts):
        if (result := part.function_response) and result.name == _MALFORMED:
            parts[position] = types.Part(text=(result.response or {}).get("error"))
        elif (call := part.function_call) and call.name:
            update = {"name": boundary.wire_name(call.name), "args": boundary.encode(call.name, call.args or {})}
            parts[position] = part.model_copy(update={"function_call": call.model_copy(update=update)})
        elif result and result.name:
            renamed = result.model_copy(update={"name": boundary.wire_name(result.name)})
            parts[position] = part.model_copy(update={"function_response": renamed})
    return content if parts == (content.parts or []) else content.model_copy(update={"parts": parts})


def _with_call(part: types.Part, call: ToolCall) -> types.Part:
    """The part keeps its id and its thought signature."""
    assert part.function_call
    decoded = part.function_call.model_copy(update={"name": call.name, "args": _arguments(call)})
    return part.model_copy(update={"function_call": decoded})


def _arguments(call: ToolCall) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {}


def _is_speech(part: types.Part) -> bool:
    return bool(part.text) and not part.thought
