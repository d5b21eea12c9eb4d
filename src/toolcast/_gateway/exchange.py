"""One request to a model and its reply, with retries."""

from __future__ import annotations

import asyncio
import json
import os
import random
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import httpx2

from toolcast._errors import DefinitionError, ProviderError
from toolcast._gateway.connections import Connections
from toolcast._gateway.model import Model
from toolcast._limits import limits
from toolcast._messages.history import call_ids
from toolcast._messages.message import Entry
from toolcast._messages.reply import Reply
from toolcast._providers.arranging import arrange
from toolcast._providers.wire import Prompt
from toolcast._tools.offer import Offer
from toolcast._tools.toolset import Toolset


async def ask(
    connections: Connections,
    max_retries: int,
    model: Model,
    history: Sequence[Entry],
    tools: Toolset,
    settings: Mapping[str, Any],
) -> Reply:
    provider = model._provider
    offer = Offer(tools, provider)
    origin = model._origin()
    system, turns = arrange(history, provider, origin, offer.show)
    prompt = Prompt(
        provider=provider,
        model=model.name,
        system=system,
        turns=turns,
        tools=offer.wire_tools,
        settings={**model._settings, **settings},
    )
    request = provider.codec.write_request(prompt)
    key = (model._api_key or os.environ.get(provider.key_variable or "") or "").strip()
    if not key and provider.key_variable and model._address() == provider.base_url:
        raise DefinitionError(f"{model!r} needs a key; set {provider.key_variable} or pass api_key=")
    headers = {**({"authorization": f"Bearer {key}"} if key else {}), **model._headers}
    client = connections.client(provider.transport)
    for attempt in count():
        try:
            async with client.stream(
                "POST", model._address() + request.path, json=request.body, headers=headers, follow_redirects=False
            ) as response:
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > limits.reply_bytes:
                        raise ProviderError(
                            f"the reply is larger than {limits.reply_bytes:,} bytes (see toolcast.limits.reply_bytes)"
                        )
        except httpx2.TransportError as error:
            if attempt >= max_retries:
                raise ProviderError(
                    f"{model!r} cannot be reached ({type(error).__name__}); check the base URL and the server"
                ) from None
        else:
            try:
                body = json.loads(content)
            except ValueError:
                body = content.decode(errors="replace")
            if response.is_success:
                try:
                    return offer.read(provider.codec.read_reply(body), origin, call_ids(history))
                except (AttributeError, LookupError, TypeError):
                    raise ProviderError(f"the reply of {model!r} is not in its format; check the base URL") from None
            if attempt >= max_retries or response.status_code not in provider.retry_statuses:
                message = provider.codec.read_failure(body).message
                raise ProviderError(message.replace(key, "[key]") if key else message, status=response.status_code)
        await asyncio.sleep(min(0.5 * 2**attempt, 8) * random.uniform(0.75, 1))
    raise AssertionError
