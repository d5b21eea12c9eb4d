"""Keep Anthropic's SDK and your own loop. Usage: python sdk_anthropic.py MODEL"""

import sys

import anthropic

from toolcast import Toolset


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


model = sys.argv[1]
cast = Toolset([multiply]).cast(f"anthropic:{model}", strict="auto")
client = anthropic.Anthropic()
messages = [{"role": "user", "content": "What is 1234 multiplied by 5678?"}]
while True:
    reply = client.messages.create(model=model, max_tokens=1024, messages=messages, **cast.request)
    step = cast.respond_sync(reply)  # For a stream, pass the list of its chunks.
    messages += step.messages
    if step.done:
        break
print(reply.content[-1].text)
