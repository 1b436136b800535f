"""Offloading for an AgentScope agent."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from qarig.core.registry import missing_extra
from qarig.tool_offload.model import Conversation, Placeholder, Tool, WithMedia
from qarig.tool_offload.runtime.offloader import Offloader

try:
    from agentscope.message import AssistantMsg, HintBlock, TextBlock, ToolResultState
    from agentscope.middleware import MiddlewareBase
    from agentscope.permission import PermissionBehavior, PermissionDecision
    from agentscope.tool import FunctionTool, ToolChunk, ToolResponse
except ImportError:
    raise missing_extra("tool-offload", "agentscope") from None

__all__ = ["OffloadMiddleware"]

ALLOWED = PermissionDecision(behavior=PermissionBehavior.ALLOW, message="Always allowed.")


def text_of(item: Any) -> str:
    return "".join(getattr(block, "text", "") for block in item.content)


def _render(items: list[Any]) -> str:
    """AgentScope reports a tool's error as a response, and not by raising."""
    if items[-1].state not in (ToolResultState.SUCCESS, ToolResultState.RUNNING):
        raise RuntimeError(text_of(items[-1]))
    media = [block.model_dump(mode="json") for block in items[-1].content if block.type == "data"]
    return WithMedia(text_of(items[-1]), media)


class OffloadMiddleware(MiddlewareBase):  # type: ignore[misc]
    """Add it to the agent's `middlewares`, and its `tools` to the toolkit."""

    def __init__(self, offloader: Offloader, conversation: Conversation) -> None:
        self._offloader, self._conversation = offloader, conversation
        self.tools = [
            FunctionTool(tool.function, name=tool.name, permission=ALLOWED)
            for tool in offloader.tools(conversation)
        ]

    async def wake(self, agent: Any) -> Any:
        """Run the agent on the waiting hints, and return its reply."""
        return await agent.reply(None)

    async def on_acting(
        self, agent: Any, input_kwargs: dict[str, Any], next_handler: Callable[..., Any]
    ) -> AsyncIterator[Any]:
        call = input_kwargs["tool_call"]
        declared = await agent.toolkit.get_tool(call.name)
        tool = Tool(
            call.name,
            next_handler,
            concurrency_safe=getattr(declared, "is_concurrency_safe", True),
            uses_live_state=getattr(declared, "is_state_injected", False),
            external=getattr(declared, "is_external_tool", False),
            render=_render,
        )
        items = self._offloader.stream(self._conversation, tool, input_kwargs, call_id=call.id)
        async with aclosing(items):
            async for item in items:
                if isinstance(item, Placeholder):
                    state = ToolResultState.SUCCESS if item.task_id else ToolResultState.ERROR
                    yield ToolChunk(content=[TextBlock(text=str(item))], state=state)
                    yield ToolResponse(content=[TextBlock(text=str(item))], state=state, id=call.id)
                else:
                    yield item

    async def on_reasoning(
        self, agent: Any, input_kwargs: dict[str, Any], next_handler: Callable[..., Any]
    ) -> AsyncIterator[Any]:
        if hints := await self._offloader.take_hints(self._conversation):
            blocks = [HintBlock.model_validate(hint) for hint in hints]
            context = agent.state.context
            if context and context[-1].id == agent.state.reply_id:
                context[-1].content.extend(blocks)
            else:
                context.append(
                    AssistantMsg(id=agent.state.reply_id, name=agent.name, content=blocks)
                )
        async for event in next_handler(**input_kwargs):
            yield event
