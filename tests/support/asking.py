"""Ask a model once, plainly or as a stream."""

import httpx2
import pytest

from toolcast import Gateway, ProviderError


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def ask(model, *, stream=False, seen=None, gateway=None, **options):
    """A stream's events are appended to `seen`."""
    options = {"model": model, "messages": "Hi", **options}
    async with gateway or Gateway() as gateway:
        if not stream:
            return await gateway.complete_chat(**options)
        async with gateway.stream_chat(**options) as events:
            async for event in events:
                if seen is not None:
                    seen.append(event)
        return events.reply


async def error_of(model, **options):
    with pytest.raises(ProviderError) as caught:
        await ask(model, **options)
    return caught.value


async def request_of(model, **options):
    """The request that the model would be sent, with no socket opened."""
    requests = []

    def refuse(request):
        requests.append(request)
        return httpx2.Response(400)

    async with httpx2.AsyncClient(transport=httpx2.MockTransport(refuse)) as client:
        await error_of(model, gateway=Gateway(http_client=client), **options)
    (request,) = requests
    return request
