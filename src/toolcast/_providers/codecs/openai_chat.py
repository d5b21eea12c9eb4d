"""OpenAI's Chat Completions, and the many servers that imitate it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from toolcast._errors import DefinitionError
from toolcast._messages.media import Document, Image, Part, file_name, to_url
from toolcast._messages.reply import Usage, token_count
from toolcast._providers.codec import (
    Assembler,
    Codec,
    bridged,
    cache_control,
    marked_blocks,
    mend,
    offered,
    raise_if_error,
    reported_failure,
    system_parts,
)
from toolcast._providers.codecs.openai_chat_cache import marked_message, with_cache_marks
from toolcast._providers.codecs.openai_chat_stream import (
    ChatAssembler,
    ChatWriter,
    finish_of,
    function_call,
    image_parts,
    kind_of,
    split_content,
    thinking_blocks,
)
from toolcast._providers.codecs.openai_citations import annotations_in, listed_sources, read_citations
from toolcast._providers.effort import write_effort
from toolcast._providers.prompt_builder import PromptBuilder, document_at, image_at, invalid_request, read_tool
from toolcast._providers.reply_writer import ReplyWriter
from toolcast._providers.wire import (
    DONE,
    NO_SIGNATURE,
    Failure,
    Json,
    ModelTurn,
    Prompt,
    Request,
    Said,
    UserTurn,
    WireCall,
    WireOutput,
    WireReply,
    WireResult,
    WireTool,
    ended_early,
    id_text,
)
from toolcast._schema.values import compact

_SETTINGS = {name: name for name in ("max_tokens", "temperature", "top_p", "stop", "seed")}
_RENAMED = {"max_tokens": "max_completion_tokens", "seed": "random_seed"}  # Each is also the name of a quirk.
_MALFORMED = "MALFORMED_FUNCTION_CALL"  # Gemini's, on its own compatible endpoint or through OpenRouter.
_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "tool_plan")
# The rest of a reply's message is refused in a request.
_SENT_BACK = ("content", "refusal", *_REASONING, "extra_content", "images")


class OpenAIChat(Codec):
    reader: ClassVar[type[Assembler]] = ChatAssembler
    writer: ClassVar[type[ReplyWriter]] = ChatWriter
    arguments_as: ClassVar[type] = str

    def declare(self, tools: Sequence[WireTool]) -> list[Json]:
        declared = []
        for name, description, schema, strict, _, mark in tools:
            function: Json = {"name": name, "description": description, "parameters": schema}
            if strict:
                function["strict"] = True
            declared.append({"type": "function", "function": function} | cache_control(self._kept(mark)))
        return declared

    def _kept(self, cache_mark: str | None) -> str | None:
        return cache_mark if "cache_marks" in self.quirks else None

    def from_sdk(self, given: Any) -> Json:
        body = super().from_sdk(given)
        # The stream helper of OpenAI's SDK gives a "final", parsed completion even where the stream broke off.
        is_parsed = type(given).__name__.startswith("ParsedChatCompletion")
        if is_parsed and not (body["choices"][0].get("finish_reason") or body.get("usage")):
            raise ended_early()
        # Mistral's SDK wraps each chunk, and so does the stream helper of OpenAI's.
        body = dict(body["data"] if body.keys() == {"data"} else body.get("chunk", body))
        # The SDKs keep [DONE] to themselves. It follows the chunk that has usage alone.
        return body | {"type": DONE} if body.get("usage") and body.get("choices") == [] else body

    def write_request(self, prompt: Prompt) -> Request:
        quirks = self.quirks
        body: Json = {"model": prompt.model, "messages": self.write_messages(prompt)}
        body |= {_RENAMED[key] if _RENAMED.get(key) in quirks else key: v for key, v in prompt.settings.items()}
        if prompt.stream:
            body["stream"] = True
            if "usage_unasked" not in quirks:
                body["stream_options"] = {"include_usage": True}
        # Merged with a format that was given by hand, it would be neither.
        if prompt.output and "response_format" not in prompt.extra:
            body["response_format"] = {"type": "json_schema", "json_schema": prompt.output._asdict()}
        body |= write_effort(prompt, "openai_chat", quirks)
        if prompt.tools or prompt.built_in:
            body |= self._write_tools(prompt)
        if prompt.cache and "cache_marks" in quirks:
            body = with_cache_marks(body, prompt.extra, prompt.cache)
        return Request("/chat/completions", body)

    def write_messages(self, prompt: Prompt) -> list[Json]:
        messages: list[Json] = [{"role": "system", "content": prompt.system}] if prompt.system else []
        if messages and prompt.system_marks and "cache_marks" in self.quirks:
            messages[0]["content"] = marked_blocks(system_parts(prompt), self._part)
        written = self._bridged(self.write_turns(prompt.turns))
        return messages + [self._with_state(message) if "tool_calls" in message else message for message in written]

    def to_sdk(self, messages: list[Json]) -> list[Any]:
        return self._bridged(messages)

    def _bridged(self, messages: list[Json]) -> list[Json]:
        if "no_user_after_tool" not in self.quirks:
            return messages
        return bridged(messages, lambda message: message["role"] == "tool", "OK.")

    def _with_state(self, message: Json) -> Json:
        """Calls that were made elsewhere, or without thinking, lack what a thinking model demands of them."""
        if "reasoning_on_calls" in self.quirks:
            message = {"reasoning_content": ""} | message
        if "signature_on_calls" in self.quirks and "extra_content" not in message:
            first, *others = message["tool_calls"]
            signed = {"extra_content": {"google": {"thought_signature": NO_SIGNATURE}}} | first
            message = message | {"tool_calls": [signed, *others]}
        return message

    def _write_tools(self, prompt: Prompt) -> Json:
        quirks = self.quirks
        if "no_tools" in quirks:
            raise DefinitionError(
                f"{prompt.model} cannot use tools through Chat Completions ({self.provider}); "
                f'use "openai:{prompt.model}", which goes through the Responses API'
            )
        by_offering = "choice_by_offering" in quirks
        body: Json = {"tools": [*(self.declare(offered(prompt)) if by_offering else prompt.declared), *prompt.built_in]}
        if prompt.forced_tool and not by_offering:
            body["tool_choice"] = {"type": "function", "function": {"name": prompt.forced_tool}}
        elif prompt.tool_choice:
            body["tool_choice"] = prompt.tool_choice
        if prompt.parallel_tool_calls is not None:
            body["parallel_tool_calls"] = prompt.parallel_tool_calls
        if "reasoning_on_calls" in quirks and prompt.tool_choice == "required":
            body["thinking"] = {"type": "disabled"}
        if "no_reasoning_with_tools" in quirks:
            body["reasoning_effort"] = "none"
        return body

    def write_user(self, turn: UserTurn) -> list[Json]:
        if turn.cache_marks and "cache_marks" in self.quirks:
            return [{"role": "user", "content": marked_blocks(turn, self._part)}]
        if len(turn.parts) == 1 and isinstance(turn.parts[0], str):
            return [{"role": "user", "content": turn.parts[0]}]
        return [{"role": "user", "content": [self._part(part) for part in turn.parts]}]

    def _part(self, part: Part) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        if isinstance(part, Image):
            return {"type": "image_url", "image_url": {"url": to_url(part)}}
        if "document_url" in self.quirks:
            return {"type": "document_url", "document_url": to_url(part), "document_name": file_name(part)}
        return {"type": "file", "file": {"filename": file_name(part), "file_data": to_url(part)}}

    def write_model(self, turn: ModelTurn) -> list[Json]:
        if turn.own is not None:
            calls = turn._replace(own=turn.own.get("tool_calls", ()))
            mended = mend(calls, _is_function, lambda sent, call: sent | self.write_call(call))
            own = {key: held for key, held in turn.own.items() if key != "annotations"}  # They are only for reading.
            return [own | {"tool_calls": mended} if turn.mended else own]
        message: Json = {"role": "assistant"} | ({"content": turn.text} if turn.text.strip() else {})
        if turn.calls:
            message["tool_calls"] = [
                self.write_call(call) | cache_control(self._kept(turn.cache_marks.get(at)))
                for at, call in enumerate(turn.calls, 1)
            ]
        return [marked_message(message, self._kept(turn.cache_marks.get(0)))]

    def write_call(self, call: WireCall) -> Json:
        return function_call(call.id, call.name, compact(call.arguments))

    def write_results(self, results: Sequence[WireResult]) -> list[Json]:
        written = [
            marked_message({"role": "tool", "tool_call_id": r.id, "content": r.text}, self._kept(r.cache_mark))
            for r in results
        ]
        return written + self.write_media_after(results)

    def read_request(self, path: str, body: Any) -> Prompt:
        """The reply's format also stays in `extra`, since it may say more than `output` holds."""
        prompt = super().read_request(path, body)
        return replace(prompt, output=read_output(prompt.extra.get("response_format"), "json_schema"))

    def read_into(self, builder: PromptBuilder, path: str) -> None:
        builder.model, builder.stream = builder.take("model", str), builder.take("stream", bool, False)
        for message in builder.take("messages", list):
            self._read_message(builder, message)
        builder.take_tools(builder.rest, _read_tool)
        self.read_options(builder)

    def read_options(self, builder: PromptBuilder) -> None:
        builder.take_settings(builder.rest, _SETTINGS)
        builder.take_settings(builder.rest, _RENAMED)
        read_tool_choice(builder, lambda choice: (choice.get("function") or {}).get("name"))

    def _read_message(self, builder: PromptBuilder, message: Json) -> None:
        role = message["role"]
        if role == "assistant":
            turn = self.kept_turn(message)
            said = self.read_turn(turn)
            builder.add_model(turn, said, [*said.unsupported, *(["audio"] if message.get("audio") else [])])
        elif role in ("system", "developer"):
            builder.add_system(self.read_content(builder, message))
        elif role == "user":
            builder.add_user(self.read_content(builder, message))
        elif role in ("tool", "function"):
            name = message.get("name") or message.get("tool_name") or ""
            builder.add_result(message.get("tool_call_id"), self.read_content(builder, message), name)
        else:
            raise invalid_request(f"a message's role is system, developer, user, assistant or tool, not {role!r:.80}")

    def read_content(self, builder: PromptBuilder, message: Json) -> list[Part]:
        return builder.parts(message.get("content"), _read_part)

    def read_reply(self, body: Json) -> WireReply:
        raise_if_error(body)
        reply = self._read_choice(body["choices"][0], _usage(body.get("usage") or {}))
        if "annotations" not in reply.turn and (sources := listed_sources(body)):
            reply.turn["annotations"] = sources
        return reply._replace(id=id_text(body.get("id")))

    def _read_choice(self, choice: Json, usage: Usage) -> WireReply:
        reason = choice.get("finish_reason") or "stop"
        if _MALFORMED in f"{reason} {choice.get('native_finish_reason')}":
            return WireReply(self.kept_turn(choice.get("message") or {}), "malformed_call", usage, _MALFORMED)
        if reason == "error":
            raise reported_failure(choice if choice.get("error") else {"error": "the model failed while it answered"})
        if reason == "insufficient_system_resource":  # DeepSeek's; it may fall inside a call.
            raise Failure(f"the provider broke off the reply ({reason}), so none of its calls is run", 503)
        has_steps = choice.get("messages") and not choice.get("message")
        turn = self.kept_turn(self._merged(choice["messages"]) if has_steps else choice["message"])
        if refusal := _refusal(turn):
            return WireReply(turn, "refusal", usage, refusal)
        return WireReply(turn, finish_of(choice), usage)

    def _merged(self, messages: list[Json]) -> Json:
        """Where Mistral ran tools of its own, a choice holds each step, in the form of a stream's deltas."""
        assembler = ChatAssembler(self)
        for message in messages:
            assembler.feed({"choices": [{"delta": message}]})
        return assembler.message()

    def kept_turn(self, message: Json) -> Json:
        turn = {"role": "assistant"} | {key: message[key] for key in _SENT_BACK if message.get(key) not in (None, [])}
        if annotations := annotations_in(message):
            turn["annotations"] = annotations
        blocks = thinking_blocks(message)
        if signed := [block for block in blocks if _seal(block)]:  # Claude refuses any other.
            turn["thinking_blocks"] = signed
        thought = "".join(block.get("thinking") or "" for block in blocks)
        if thought and not (turn.get("reasoning_content") or turn.get("reasoning")):
            turn["reasoning_content"] = thought
        if message.get("tool_calls"):
            turn["tool_calls"] = [_kept_call(call) for call in message["tool_calls"]]
        elif (message.get("function_call") or {}).get("name"):  # Beside `tool_calls`, it is a proxy's copy of one.
            turn["function_call"] = message["function_call"]
        return turn

    def read_turn(self, turn: Json) -> Said:
        calls, unsupported = [], []
        for call in turn.get("tool_calls", ()):
            if _is_function(call):
                function = call["function"]
                calls.append(WireCall(id_text(call.get("id")), function["name"] or "", function["arguments"]))
            else:
                unsupported.append(f"{kind_of(call)} {(call.get(kind_of(call)) or {}).get('name') or ''}".strip())
        if "function_call" in turn:
            unsupported.append(f"legacy function_call {turn['function_call']['name']}")
        text, thinking = split_content(turn.get("content") or "")
        reasoning = turn.get("reasoning_content") or turn.get("reasoning") or thinking or turn.get("tool_plan") or ""
        urls = [_url(part) for part in (*image_parts(turn.get("content")), *turn.get("images", ()))]
        images = [Image.from_url(url) for url in urls if url.startswith("data:")]
        links = [url for url in urls if not url.startswith("data:") and url not in text]  # Nothing is fetched.
        text = "\n".join(filter(None, [text + _refusal(turn), *links]))
        citations = read_citations(turn.get("annotations"), text)
        return Said(text, reasoning, calls, images, unsupported, _signature(turn), citations=citations)


def read_tool_choice(builder: PromptBuilder, name_in: Callable[[Json], str | None]) -> None:
    """For both of OpenAI's formats. A choice of another kind, such as a list of allowed tools, stays in `extra`."""
    choice = builder.rest.get("tool_choice")
    if isinstance(choice, dict) and (name := name_in(choice)):
        builder.force(name)
    elif choice in ("auto", "none", "required", "any"):  # "any" is Mistral's.
        builder.tool_choice = "required" if choice == "any" else choice
    if builder.tool_choice:
        del builder.rest["tool_choice"]
    if "parallel_tool_calls" in builder.rest:
        builder.parallel_tool_calls = builder.take("parallel_tool_calls", bool)


def read_output(section: Any, key: str) -> WireOutput | None:
    """For both of OpenAI's formats. None where there is no schema."""
    form = section.get(key) if isinstance(section, dict) else None
    if not (isinstance(form, dict) and isinstance(form.get("schema"), dict)):
        return None
    return WireOutput(str(form.get("name") or "reply"), form["schema"], form.get("strict") is True)


def read_file(file: Json) -> Document | None:
    """For both of OpenAI's formats. None for a file that is given by its id, which only its provider has."""
    data = file.get("file_data") or ""
    if data and ":" not in data:  # Bare base64.
        data = f"data:;base64,{data}"
    return document_at(data or file.get("file_url") or "", name=file.get("filename"))


def _read_tool(entry: Json) -> WireTool | None:
    if entry.get("type", "function") != "function":
        return None
    return read_tool(entry["function"], entry["function"].get("parameters"))


def _read_part(part: Json) -> Part | None:
    if part.get("type") == "file":
        return read_file(part["file"])
    if part.get("type") == "document_url":
        return document_at(part["document_url"], name=part.get("document_name"))
    return image_at(_url(part)) if part.get("type") == "image_url" else part.get("text")


def _signature(turn: Json) -> str:
    details = (detail for detail in turn.get("reasoning_details") or () if isinstance(detail, dict))
    return next(filter(None, map(_seal, (*details, *thinking_blocks(turn)))), "")


def _seal(block: Json) -> str:
    """A block's signature, or its data where all of it is encrypted."""
    return block.get("data") or block.get("signature") or ""


def _is_function(call: Json) -> bool:
    return kind_of(call) == "function"


def _kept_call(call: Json) -> Json:
    if not _is_function(call):
        return call
    kept: Json = {} if call.get("id") is None else {"id": id_text(call["id"])}
    kept |= {} if call.get("extra_content") is None else {"extra_content": call["extra_content"]}
    return kept | {"type": "function", "function": {key: call["function"].get(key) for key in ("name", "arguments")}}


def _refusal(turn: Json) -> str:
    return split_content(turn.get("refusal") or "")[0]


def _url(part: Json) -> str:
    return str(part["image_url"]["url"] if isinstance(part["image_url"], dict) else part["image_url"])


def _usage(usage: Json) -> Usage:
    prompt, completion = token_count(usage.get("prompt_tokens")), token_count(usage.get("completion_tokens"))
    details = [usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}, usage]

    def count(*names: str) -> int:
        return next((place[name] for place in details for name in names if place.get(name)), 0)

    total, audio = token_count(usage.get("total_tokens")), token_count(details[0].get("audio_tokens"))
    if total >= prompt + audio + completion:  # Mistral counts audio beside the prompt, and OpenAI within it.
        prompt += audio
    return Usage(
        input_tokens=prompt,
        # Some look-alikes count reasoning in the total alone.
        output_tokens=max(completion, total - prompt),
        cached_tokens=count("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens"),
        cache_write_tokens=count("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens"),
        reasoning_tokens=count("reasoning_tokens"),
    )
