"""toolcast inside Google's Agent Development Kit. Tested with google-adk 2.17.

    App(name="shop", root_agent=agent, plugins=[CastPlugin()])

The plugin casts the tools of every agent in the app. List it first, so that other plugins get decoded calls. Callbacks
that run after it and before the model, and the model's own span, see the request as it is sent. It leaves live
sessions alone, and casts for the first model of a `FallbackModel`. Strict mode needs `strict=True`. ADK can ask only
Gemini for it, so elsewhere that only shapes the schemas. ADK parses arguments before any plugin runs, so broken JSON in
a native call is not repaired. Its OpenAI models pass on no arguments instead, and the plugin refuses such a call. A
call in text that cannot be read stays in the session as `malformed__call`.

`Agent(tools=as_tools(toolset))` hands a toolset to ADK. A call that needs approval pauses with ADK's tool confirmation,
and a handler's `ToolContext.value` is ADK's own `ToolContext`, unless you pass `context=`.

`Toolset([FunctionTool(...)])` takes ADK's tools, with their `require_confirmation`. Outside ADK, a tool's
`tool_context` has the attributes of what you pass as `context=`, such as `state`.
"""

from toolcast.adapters._importing import needing

with needing("google-adk"):
    from toolcast.adapters.adk._plugin import CastPlugin
    from toolcast.adapters.adk._tools import as_tools, from_framework

__all__ = ["CastPlugin", "as_tools", "from_framework"]
