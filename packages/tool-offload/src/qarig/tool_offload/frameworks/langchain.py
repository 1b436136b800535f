"""Offloading for a LangChain agent."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any

from qarig.core.registry import missing_extra
from qarig.tool_offload.model import (
    Conversation,
    Placeholder,
    Tool,
    WithMedia,
    as_text,
    media_block,
)
from qarig.tool_offload.runtime.agent_messages import hint_media, hint_text
from qarig.tool_offload.runtime.offloader import Offloader

try:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_core.tools import StructuredTool
except ImportError:
    raise missing_extra("tool-offload", "langchain") from None

__all__ = ["OffloadMiddleware"]


def _render(result: Any) -> str:
    update = getattr(result, "update", None)
    if isinstance(update, dict) and update.get("messages"):
        result = update["messages"][-1]  # a `Command`, of which only the message can come late
    if not isinstance(result, ToolMessage):
        return as_text(result)
    if result.status == "error":
        raise RuntimeError(result.text)
    texts, media = [], []
    for block in result.content_blocks:
        if block.get("base64") or block.get("url"):
            media_type = block.get("mime_type") or f"{block['type']}/*"
            media.append(media_block(media_type, data=block.get("base64"), url=block.get("url")))
        else:
            texts.append(block.get("text") or as_text(block.get("value", block)))
    return WithMedia("".join(texts), media)


def _message(hint: dict[str, Any]) -> Any:
    blocks: list[dict[str, Any]] = []
    for source in hint_media(hint):
        kind = source["media_type"].partition("/")[0]
        block = {"type": kind if kind in ("image", "audio", "video") else "file"}
        block |= {"url": source["url"]} if "url" in source else {"base64": source["data"]}
        blocks.append(block | {"mime_type": source["media_type"]})
    text = hint_text(hint)
    return HumanMessage([{"type": "text", "text": text}, *blocks] if blocks else text)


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

    async def wake(self, agent: Any, config: dict[str, Any]) -> Any:
        """Run the agent on the waiting hints. `config` names the thread of its checkpointer."""
        return await agent.ainvoke({"messages": []}, config)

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
        return {"messages": [_message(hint) for hint in hints]} if hints else None
