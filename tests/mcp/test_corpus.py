"""Real servers' tools, all the way through a relay."""

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from support.mcp import Scripted, entry, serving
from support.shared import rows

from toolcast.mcp import connect


@pytest.mark.conformance
@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "mode"), [("mcp", "legacy"), ("portable", "auto")])
async def test_every_real_tool_reaches_the_official_client(tmp_path, dialect, mode):
    real = {row["id"]: row for row in rows("corpus/mcp.jsonl")}
    tools = [entry(key, description=row["description"], inputSchema=row["parameters"]) for key, row in real.items()]
    pages = {
        str(start or ""): {"tools": tools[start : start + 500], "nextCursor": str(start + 500)}
        for start in range(0, len(tools), 500)
    }
    del pages[list(pages)[-1]]["nextCursor"]
    async with connect(Scripted(tmp_path, pages=pages).command, startup_timeout=300) as server:
        assert server.faults == ()
        async with serving(server, dialect=dialect) as url:
            transport = streamable_http_client(url, max_sse_event_size=None)
            async with Client(transport, mode=mode) as client:
                assert len((await client.list_tools()).tools) == len(tools)
