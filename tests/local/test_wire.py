"""The embedded model, judged by OpenAI's own client."""

import json
import sys

import httpx2
import openai
import pytest

from toolcast import DefinitionError
from toolcast._local import transport

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Get weather.", "parameters": PARAMETERS}}]


async def ask(content, model="ibm-granite/granite-4.0-350m", **options):
    http = httpx2.AsyncClient(transport=transport())
    client = openai.AsyncOpenAI(api_key="none", base_url="http://local", max_retries=0, http_client=http)
    return await client.chat.completions.create(model=model, messages=[{"role": "user", "content": content}], **options)


def cities(reply):
    return [json.loads(call.function.arguments)["city"] for call in reply.choices[0].message.tool_calls or ()]


def test_without_the_extra_the_error_gives_both_remedies(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(DefinitionError, match=r'`pip install [^`]*"onnxruntime>=.*`ollama:NAME`'):
        transport()


async def test_bad_requests_are_refused():
    with pytest.raises(openai.BadRequestError, match="text only"):
        await ask([{"type": "image_url", "image_url": {"url": "data:,"}}])
    with pytest.raises(openai.BadRequestError, match="not in `tools`"):
        await ask("Hi", tool_choice="required")


@pytest.mark.model
async def test_parallel_calls_and_the_shared_prefix():
    question = "What is the weather in Oslo and in Paris?"
    assert cities(await ask(question, tools=TOOLS)) == ["Oslo", "Paris"]
    single = await ask(question, tools=TOOLS, parallel_tool_calls=False)
    assert cities(single) == ["Oslo"]
    assert single.usage.prompt_tokens_details.cached_tokens == single.usage.prompt_tokens - 1


@pytest.mark.model
async def test_a_cut_off_call_streams_its_partial_arguments():
    options = {"tools": TOOLS, "stream": True, "stream_options": {"include_usage": True}, "max_tokens": 16}
    chunks = [chunk async for chunk in await ask("Weather in Rio de Janeiro?", **options)]
    pieces = [call.function.arguments for c in chunks[:-1] for call in c.choices[0].delta.tool_calls or ()]
    assert len(pieces) > 2
    assert '{"city": "Rio de Janeiro"'.startswith("".join(pieces))
    assert chunks[-2].choices[0].finish_reason == "length"
    assert chunks[-1].usage.completion_tokens == 16


@pytest.mark.model
async def test_stop_and_seed():
    await ask("What is a river?", max_tokens=1)  # so that both replies below reuse the same prefix, and round alike
    whole = (await ask("What is a river?", max_tokens=12)).choices[0].message.content
    stop = whole[12:24]  # spans several tokens
    cut = (await ask("What is a river?", stop=stop, max_tokens=12)).choices[0]
    assert (cut.message.content, cut.finish_reason) == (whole[: whole.index(stop)], "stop")
    stories = [await ask("Invent a name.", temperature=2, seed=seed, max_tokens=10) for seed in (0, 1, 1, 2)]
    _, first, again, other = (story.choices[0].message.content for story in stories)
    assert first == again != other


@pytest.mark.model
async def test_markers_in_a_message_stay_text():
    empty, marked = [await ask(text, max_tokens=1) for text in ("", "<|end_of_text|>")]
    assert marked.usage.prompt_tokens - empty.usage.prompt_tokens > 1


@pytest.mark.model
async def test_a_long_prompt_is_refused():
    with pytest.raises(openai.BadRequestError, match="32,768 tokens"):
        await ask("word " * 40_000)


@pytest.mark.model
async def test_closing_a_stream_stops_its_generation():
    prompt = "word " * 2000
    await (await ask(prompt, stream=True, max_tokens=1)).close()
    again = await ask("word " * 400, max_tokens=1)
    assert again.usage.prompt_tokens_details.cached_tokens < 400  # the first prompt was never read this far
