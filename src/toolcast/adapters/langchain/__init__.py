"""toolcast in LangChain. It is tested with langchain 1.7, langchain-core 1.9 and langgraph 1.3.

    agent = create_agent(model, tools, middleware=[CastMiddleware()])

List it after any middleware that changes the model, such as `ModelFallbackMiddleware`. A streamed call arrives in one
chunk, once it is whole. An invalid call to `order` stays in the state as `invalid__order`, with the error as its
result, so that no review or handler takes it for a real one. A call in text that cannot be read stays as
`malformed__call`.

`as_tools(toolset)` gives LangChain tools, whose `ToolContext.value` is the run's `context=`. A call that needs approval
interrupts the graph as `HumanInTheLoopMiddleware` does, so it needs a checkpointer, and is resumed with
`Command(resume={"decisions": [{"type": "approve"}]})`. Where a graph of your own runs several calls in one node, one
is reviewed, and the model is told to send again the others that need approval.

`Toolset([...])` takes any `BaseTool`, except one that needs the graph's state, store or runtime, or that returns a
`Command`. LangChain keeps approval in the agent and not in the tool, so set `needs_approval` on those that need it. An
MCP tool that its server marks as destructive has it already.
"""

from toolcast.adapters._importing import needing

with needing("langchain"):
    from toolcast.adapters.langchain._middleware import CastMiddleware
    from toolcast.adapters.langchain._tools import as_tools, from_framework

__all__ = ["CastMiddleware", "as_tools", "from_framework"]
