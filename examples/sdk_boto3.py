"""Keep boto3 and your own loop. Usage: python sdk_boto3.py MODEL"""

import sys

import boto3

from toolcast import Toolset


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


model = sys.argv[1]
cast = Toolset([multiply]).cast(f"bedrock:{model}", strict="auto")
client = boto3.client("bedrock-runtime")
messages = [{"role": "user", "content": [{"text": "What is 1234 multiplied by 5678?"}]}]
while True:
    reply = client.converse(modelId=model, messages=messages, **cast.request)
    step = cast.respond_sync(reply)  # For a stream, pass the list of its chunks.
    messages += step.messages
    if step.done:
        break
print(reply["output"]["message"]["content"][-1]["text"])
