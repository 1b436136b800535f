"""Offloading for a Pydantic AI agent."""

from dataclasses import dataclass
from typing import Any

from qarig.core.registry import missing_extra
from qarig.tool_offload.model import Conversation, Placeholder, Tool, as_text
from qarig.tool_offload.runtime.agent_messages import hint_text
from qarig.tool_offload.runtime.offloader import Offloader

try:
    import pydantic_ai
    from pydantic_ai.capabilities import AbstractCapability
except ImportError:
    raise missing_extra("tool-offload", "pydantic-ai") from None

__all__ = ["OffloadCapability"]


@dataclass
class OffloadCapability(AbstractCapability):  # type: ignore[misc]
    """Add it to the agent's `capabilities`. A `sequential` tool counts as not concurrency-safe.

    Name the tools that must act on the live run in the offloader's `exempt`.
    """

    offloader: Offloader
    conversation: Conversation

    def get_toolset(self) -> Any:
        tools = self.offloader.tools(self.conversation)
        return pydantic_ai.FunctionToolset(
            [pydantic_ai.Tool(t.function, name=t.name) for t in tools]
        )

    async def wrap_tool_execute(
        self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        async def run() -> Any:
            return await handler(args)

        tool = Tool(
            call.tool_name,
            run,
            concurrency_safe=not tool_def.sequential,
            external=tool_def.kind != "function",
            render=lambda result: as_text(getattr(result, "return_value", result)),
        )
        result = await self.offloader.call(self.conversation, tool, call_id=call.tool_call_id)
        return str(result) if isinstance(result, Placeholder) else result

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        hints = await self.offloader.take_hints(self.conversation)
        request = request_context.messages[-1]
        request.parts = [*request.parts, *(pydantic_ai.UserPromptPart(hint_text(h)) for h in hints)]
        return request_context
