"""Keep Google's SDK and your own loop. Usage: python sdk_google_genai.py MODEL"""

import sys

from google import genai

from toolcast import Toolset


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


model = sys.argv[1]
cast = Toolset([multiply]).cast(f"gemini:{model}", strict="auto")
client = genai.Client()
chat = client.chats.create(model=model, **cast.request)
reply = chat.send_message("What is 1234 multiplied by 5678?")
while (step := cast.respond_sync(reply)).results:
    # The chat keeps the model's turns itself. With `generate_content`, add `step.messages` to `contents`.
    reply = chat.send_message(cast.format(step.results))
print(reply.text)
