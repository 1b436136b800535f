"""Offloading for a Pydantic AI agent."""

import base64
from dataclasses import dataclass
from typing import Any

from qarig.core.registry import missing_extra
from qarig.tool_offload.model import (
    Conversation,
    Entry,
    Placeholder,
    Tool,
    WithMedia,
    as_text,
    media_block,
)
from qarig.tool_offload.runtime.agent_messages import hint_media, hint_text
from qarig.tool_offload.runtime.offloader import Offloader

try:
    import pydantic_ai
    from pydantic_ai.capabilities import AbstractCapability
except ImportError:
    raise missing_extra("tool-offload", "pydantic-ai") from None

__all__ = ["OffloadCapability"]


_URL_KINDS = {
    "image": pydantic_ai.ImageUrl,
    "audio": pydantic_ai.AudioUrl,
    "video": pydantic_ai.VideoUrl,
}


def _render(result: Any) -> str:
    """What the framework itself sends for a result: its value, its files, and `content`."""
    is_wrapped = isinstance(result, pydantic_ai.ToolReturn)
    part = pydantic_ai.ToolReturnPart("", result.return_value if is_wrapped else result)
    content = (result.content if is_wrapped else None) or []
    texts, media = [part.model_response_str()], []
    for item in (*part.files, *([content] if isinstance(content, str) else content)):
        if isinstance(item, pydantic_ai.BinaryContent):
            media.append(media_block(item.media_type, data=base64.b64encode(item.data).decode()))
        elif isinstance(item, pydantic_ai.FileUrl):
            media.append(media_block(item.media_type, url=item.url))
        else:
            texts.append(as_text(getattr(item, "content", item)))
    return WithMedia("\n".join(filter(None, texts)), media)


def _content(hint: dict[str, Any]) -> list[Any]:
    content: list[Any] = [hint_text(hint)]
    for source in hint_media(hint):
        if "url" in source:
            kind = _URL_KINDS.get(source["media_type"].partition("/")[0], pydantic_ai.DocumentUrl)
            content.append(kind(source["url"], media_type=source["media_type"]))
        else:
            data = base64.b64decode(source["data"])
            content.append(pydantic_ai.BinaryContent(data, media_type=source["media_type"]))
    return content


@dataclass
class OffloadCapability(AbstractCapability):  # type: ignore[misc]
    """Add it to the agent's `capabilities`. A `sequential` tool counts as not concurrency-safe.

    Name the tools that must act on the live run in the offloader's `exempt`.
    """

    offloader: Offloader
    conversation: Conversation

    async def wake(self, agent: Any, **run_options: Any) -> Any:
        """Run the agent on the waiting hints, and return its result, or `None` if there are none.

        Pydantic AI calls no model without a prompt, so the hints are the prompt. Pass
        `message_history` and the like. If the run fails, the hints wait again.
        """
        if not (hints := await self.offloader.take_hints(self.conversation)):
            return None
        try:
            return await agent.run([part for h in hints for part in _content(h)], **run_options)
        except BaseException:
            await self.offloader.bus.push(
                [Entry(self.conversation.inbox, h["id"], h) for h in hints]
            )
            raise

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
            render=_render,
        )
        result = await self.offloader.call(self.conversation, tool, call_id=call.tool_call_id)
        return str(result) if isinstance(result, Placeholder) else result

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        hints = await self.offloader.take_hints(self.conversation)
        request = request_context.messages[-1]
        prompts = (pydantic_ai.UserPromptPart(_content(hint)) for hint in hints)
        request.parts = [*request.parts, *prompts]
        return request_context
