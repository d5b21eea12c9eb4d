"""toolcast inside pydantic-ai. Tested with pydantic-ai-slim 2.85.

    agent = Agent("openai:gpt-5", tools=[...], capabilities=[CastCapability()])

The capability wraps the model that serves each request, and each model of a `FallbackModel` by itself. Function tools
and MCP tools are cast. Native tools, output tools and tools with a `tool_kind` are left to pydantic-ai. An invalid call
goes back as a retry, and counts against the tool's `retries`. In a stream, a call's arguments come in one piece.

`Agent(tools=as_tools(toolset))` gives an agent a toolset, with the run's `deps` as its context. A call that needs
approval ends the run with `DeferredToolRequests`, so list that in `output_type`.

`Toolset([...])` takes a `Tool`, a `ToolDefinition` or a `FunctionToolset`, also prefixed, renamed, combined or with
`approval_required`. A `RunContext` has toolcast's context as `deps`, and neither a model nor messages. A tool with
`prepare`, and any other toolset, depends on an agent's run and is refused.
"""

from toolcast.adapters._importing import needing

with needing("pydantic-ai"):
    from toolcast.adapters.pydantic_ai._capability import CastCapability
    from toolcast.adapters.pydantic_ai._tools import as_tools, from_framework

__all__ = ["CastCapability", "as_tools", "from_framework"]
