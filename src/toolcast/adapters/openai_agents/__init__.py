"""toolcast inside the OpenAI Agents SDK. Tested with openai-agents 0.30.

    agent = Agent(name="Clerk", model=CastModel(model), tools=[*own_tools, *as_tools(toolset)])

`CastModel` takes a model or its name, and casts the agent's function tools, MCP tools and handoffs. It cannot see an
OpenAI client's address, so it goes by the model's class and name; give `dialect=` where those mislead.

The SDK lets only a tool answer a call. So when a call is invalid, `CastModel` itself sends the error and asks again, up
to five times in a turn, and then raises `ModelBehaviorError`. Those requests count in the run's usage, but stay out of
its history. In a stream, text passes as it comes, and each call arrives whole at the end of its reply.

A tool from `as_tools` gets the run's `context`. One that needs approval shows in the result's `interruptions`.

`Toolset([...])` takes function tools. Hosted tools, and tools with guardrails or an `is_enabled` function, need an
agent and are refused.
"""

from toolcast.adapters._importing import needing

with needing("openai-agents"):
    from toolcast.adapters.openai_agents._model import CastModel
    from toolcast.adapters.openai_agents._tools import as_tools, from_framework

__all__ = ["CastModel", "as_tools", "from_framework"]
