"""Keep OpenAI's SDK and your own loop. Usage: python sdk_openai.py MODEL"""

import sys

import openai

from toolcast import Toolset


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


model = sys.argv[1]
cast = Toolset([multiply]).cast(f"openai:{model}", strict="auto")
client = openai.OpenAI()
messages = [{"role": "user", "content": "What is 1234 multiplied by 5678?"}]
while True:
    reply = client.responses.create(model=model, input=messages, **cast.request)
    step = cast.respond_sync(reply)  # For a stream, pass the list of its chunks.
    messages += step.messages
    if step.done:
        break
print(reply.output_text)
