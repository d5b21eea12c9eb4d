"""Use the tools of MCP servers, and serve any tools over MCP."""

from toolcast.mcp._connection import Connection, connect
from toolcast.mcp._serving import serve, serve_sync

__all__ = ["Connection", "connect", "serve", "serve_sync"]
