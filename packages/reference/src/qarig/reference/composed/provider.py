"""The kernel's model provider, on an adapter that passes `qa conformance`."""

import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import cast

from qarig import model_conformance as contract
from qarig.reference.kernel import Message, ModelError, ModelRequest, ToolCall

_MOST_OUTPUT_TOKENS = 4096


def _messages(messages: Sequence[Message]) -> list[contract.Message]:
    """The contract has no `tool` role: the results of one step share a user message."""
    turns: list[contract.Message] = []
    after_result = False
    for message in messages:
        blocks: list[contract.Block]
        if message.call_id is None:
            calls = [contract.ToolCallBlock(c.id, c.name, c.arguments) for c in message.tool_calls]
            blocks = [contract.TextBlock(message.text)] if message.text or not calls else []
            blocks += calls
        else:
            blocks = list(turns.pop().content) if after_result else []
            blocks.append(contract.ToolResultBlock(message.call_id, message.text))
        after_result = message.call_id is not None
        turns.append(contract.Message("user" if message.role == "tool" else message.role, blocks))
    return turns


def _request(request: ModelRequest) -> contract.ModelRequest:
    return contract.ModelRequest(
        request.model,
        _messages(request.messages),
        system=[contract.SystemBlock(request.instructions)] if request.instructions else [],
        tools=[contract.Tool(t.name, t.description, t.parameters) for t in request.tools],
        max_output_tokens=_MOST_OUTPUT_TOKENS,
    )


class AdapterProvider:
    async def stream(self, request: ModelRequest) -> AsyncGenerator[str | ToolCall, None]:
        # An adapter holds one key, and each organization has its own.
        adapter = contract.HttpProvider("chat", request.endpoint.base_url, request.endpoint.api_key)
        events = cast("AsyncGenerator[contract.Event, None]", adapter.stream(_request(request)))
        async with contextlib.aclosing(adapter), contextlib.aclosing(events):
            try:
                async for event in events:
                    if isinstance(event, contract.TextDelta):
                        yield event.text
                    elif isinstance(event, contract.MessageComplete):
                        for block in event.content:
                            if isinstance(block, contract.ToolCallBlock):
                                yield ToolCall(block.id, block.name, block.arguments)
            except contract.ProviderError as error:
                raise ModelError(f"the model failed ({error.kind}): {error}") from None
