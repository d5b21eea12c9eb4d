"""A server on the official SDK: `official.py stdio|streamable-http|sse [PORT] [old]`."""

import sys
from typing import Annotated

from mcp import MCPError
from mcp.server.lowlevel import server as lowlevel
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.runner import serve_loop
from mcp.types import RequestParams, ToolAnnotations
from pydantic import BaseModel, Field

server = MCPServer("official")


class Tide(BaseModel):
    town: str
    depth: int


@server.tool(title="Tide", annotations=ToolAnnotations(read_only_hint=True))
def tide(town: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Town"})], depth: int = 4) -> Tide:
    """Get the tide."""
    return Tide(town=town, depth=depth)


@server.tool()
def rows(count: int) -> list[str]:
    return ["row " * 100_000] * count


@server.tool()
def plot():
    return ["plot", Image(data=b"\x89PNG\r\n\x1a\n", format="png")]


@server.tool()
def fail():
    raise ToolError("gauge offline")


@server.tool()
async def grow(context: Context):
    server.add_tool(lambda: "new", name="grown")
    await context.notify_tools_changed()
    await context.session.send_tool_list_changed()


async def knows_no_discovery(request, params):
    raise MCPError(-32601, "Method not found")


if "old" in sys.argv:  # It knows only the handshake, as the SDK did before.
    lowlevel.serve_dual_era_loop = serve_loop
    server._lowlevel_server.add_request_handler("server/discover", RequestParams, knows_no_discovery)
server.run(sys.argv[1], **({} if sys.argv[1] == "stdio" else {"host": "127.0.0.1", "port": int(sys.argv[2])}))
