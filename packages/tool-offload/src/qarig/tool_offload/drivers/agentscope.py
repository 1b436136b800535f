"""AgentScope's own `ToolOffloadMiddleware`, unchanged, as a target."""

import inspect
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any

from qarig.core import CannotRunError
from qarig.tool_offload.drivers.base import BUILT_IN_WORDING, CallResult
from qarig.tool_offload.model import Conversation, Tool

try:
    from agentscope.app._manager import BackgroundTaskManager
    from agentscope.app.message_bus import InMemoryMessageBus, MessageBusKeys
    from agentscope.app.middleware import ToolOffloadMiddleware
    from agentscope.message import TextBlock, ToolCallBlock, ToolResultState
    from agentscope.state import AgentState
    from agentscope.tool import FunctionTool, ToolChunk, Toolkit, ToolResponse

    from qarig.tool_offload.frameworks.agentscope import text_of
except (ImportError, CannotRunError):
    raise CannotRunError(
        "this target needs AgentScope: pip install 'agentscope[service]'"
    ) from None


class _Bus(InMemoryMessageBus):  # type: ignore[misc]
    """Keeps what is pushed, so that the checks can look without taking."""

    def __init__(self) -> None:
        super().__init__()
        self.pushed: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.failing = False

    async def queue_push(self, key: str, payload: dict[str, Any], **options: Any) -> Any:
        if self.failing:
            self.failing = False
            raise ConnectionError("a planted failure of the bus")
        self.pushed[key].append(payload)
        return await super().queue_push(key, payload, **options)


def _as_theirs(tool: Tool) -> Any:
    def chunk(text: str) -> Any:
        return ToolChunk(content=[TextBlock(text=text)])

    async def streamed() -> AsyncIterator[Any]:
        async for text in tool.function():
            yield chunk(text)

    async def awaited(_agent_state: Any = None) -> Any:
        return chunk(await tool.function())

    function: Any = (
        awaited if inspect.iscoroutinefunction(tool.function) else lambda: chunk(tool.function())
    )
    return FunctionTool(
        streamed if inspect.isasyncgenfunction(tool.function) else function,
        name=tool.name,
        description=tool.name,
        is_concurrency_safe=tool.concurrency_safe,
        is_state_injected=tool.uses_live_state,
    )


class _AgentScopeDriver:
    wording = BUILT_IN_WORDING
    marks = ("concurrency_safe", "uses_live_state")

    def __init__(self, deadline: float) -> None:
        self.deadline, self.bus = deadline, _Bus()
        self.manager = BackgroundTaskManager(self.bus)

    async def call(
        self, conversation: Conversation, tool: Tool, call_id: str
    ) -> AsyncIterator[str | CallResult]:
        # The middleware reads only these attributes of its agent.
        toolkit, state = Toolkit([_as_theirs(tool)]), AgentState(session_id=conversation.session_id)
        middleware = ToolOffloadMiddleware(
            self.manager, self.bus, conversation.user_id, conversation.agent_id, self.deadline
        )
        async for item in middleware.on_acting(
            SimpleNamespace(name="agent", toolkit=toolkit, state=state),
            {"tool_call": ToolCallBlock(id=call_id, name=tool.name, input="{}")},
            lambda tool_call: toolkit.call_tool(tool_call, state),
        ):
            if isinstance(item, ToolResponse):
                yield CallResult(
                    item.id, text_of(item), is_error=item.state == ToolResultState.ERROR
                )
            else:
                yield text_of(item)

    async def stop(self, conversation: Conversation, task_id: str) -> str:
        tool_stop, *_ = await self.manager.list_tools(conversation.session_id)
        return text_of(await tool_stop(task_id))

    async def tasks(self, conversation: Conversation) -> list[str]:
        return [i for i, t in self.manager.tasks.items() if t.session_id == conversation.session_id]

    async def hints(self, conversation: Conversation) -> list[dict[str, Any]]:
        return self.bus.pushed[MessageBusKeys.inbox(conversation.session_id)]

    async def wakeups(self, conversation: Conversation) -> list[dict[str, Any]]:
        waiting = self.bus.pushed[MessageBusKeys.wakeup_queue()]
        return [entry for entry in waiting if entry["session_id"] == conversation.session_id]

    def fail_next_push(self) -> None:
        self.bus.failing = True


@asynccontextmanager
async def target(deadline: float) -> AsyncIterator[_AgentScopeDriver]:
    async with (made := _AgentScopeDriver(deadline)).manager:
        yield made
