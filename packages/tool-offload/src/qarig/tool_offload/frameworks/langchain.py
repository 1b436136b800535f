"""Offloading for a LangChain agent."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any

from qarig.core.registry import missing_extra
from qarig.tool_offload.model import Conversation, Placeholder, Tool, as_text
from qarig.tool_offload.runtime.agent_messages import hint_text
from qarig.tool_offload.runtime.offloader import Offloader

try:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_core.tools import StructuredTool
except ImportError:
    raise missing_extra("tool-offload", "langchain") from None

__all__ = ["OffloadMiddleware"]


def _render(result: Any) -> str:
    if getattr(result, "status", None) == "error":
        raise RuntimeError(result.text)
    return str(result.text) if isinstance(result, ToolMessage) else as_text(result)


def _uses_live_state(tool: Any) -> bool:
    """The state, the store and the runtime are arguments that the model is not shown."""
    if tool is None or isinstance(tool.tool_call_schema, dict):
        return False
    return bool(tool.get_input_schema().model_fields.keys() - tool.tool_call_schema.model_fields)


class OffloadMiddleware(AgentMiddleware):  # type: ignore[misc]
    """Add it to `create_agent`'s `middleware`, and run the agent with `ainvoke` or `astream`.

    LangChain has no mark for a tool that is not concurrency-safe, so name those in `exclusive`.
    """

    def __init__(
        self, offloader: Offloader, conversation: Conversation, *, exclusive: Collection[str] = ()
    ) -> None:
        self._offloader, self._conversation, self._exclusive = offloader, conversation, exclusive
        self.tools = [
            StructuredTool.from_function(coroutine=tool.function, name=tool.name)
            for tool in offloader.tools(conversation)
        ]

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        async def run() -> Any:
            return await handler(request)

        name, call_id = request.tool_call["name"], request.tool_call["id"]
        tool = Tool(
            name,
            run,
            concurrency_safe=name not in self._exclusive,
            uses_live_state=_uses_live_state(request.tool),
            render=_render,
        )
        result = await self._offloader.call(self._conversation, tool, call_id=call_id)
        if not isinstance(result, Placeholder):
            return result
        status = "success" if result.task_id else "error"
        return ToolMessage(str(result), tool_call_id=call_id, name=name, status=status)

    async def abefore_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        hints = await self._offloader.take_hints(self._conversation)
        return {"messages": [HumanMessage(hint_text(hint)) for hint in hints]} if hints else None
