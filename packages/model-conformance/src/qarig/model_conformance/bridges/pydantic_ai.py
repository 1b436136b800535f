"""A Pydantic AI model as a provider."""

import base64
import dataclasses
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import partial
from typing import Any

from qarig.core.registry import missing_extra
from qarig.model_conformance import contract as c
from qarig.model_conformance.bridges.bridge import SUPPLIED, Bridge
from qarig.model_conformance.drivers.base import Expect, ProviderTarget, Upstream
from qarig.model_conformance.protocol.parser import json_object
from qarig.model_conformance.protocol.request import own_data

try:
    from pydantic_ai import direct, exceptions, messages, models, tools
except ImportError:
    raise missing_extra("model-conformance", "pydantic-ai") from None

__all__ = ["pydantic_ai_target"]

_ERRORS: dict[type, c.ErrorKind] = {
    exceptions.ModelContextWindowExceededError: "context_overflow",
    exceptions.ModelAuthenticationError: "auth",
    exceptions.ModelRequestRejectedError: "invalid_request",
    exceptions.ModelRateLimitError: "rate_limited",
    exceptions.ModelUnavailableError: "overloaded",
    exceptions.ModelTimeoutError: "timeout",
    exceptions.ModelConnectionError: "network",
    exceptions.ModelAPIError: "server",
}
_STOPS: dict[object, c.StopReason] = {"length": "max_tokens", "content_filter": "refusal"}


def _reply_parts(message: c.Message) -> Iterator[Any]:
    for block in message.content:
        data = own_data(block, "pydantic-ai")
        if isinstance(block, c.TextBlock):
            yield messages.TextPart(block.text)
        elif isinstance(block, c.ThinkingBlock) and data:
            yield messages.ThinkingPart(**data)
        elif isinstance(block, c.ToolCallBlock):
            yield messages.ToolCallPart(block.name, dict(block.arguments), block.id, **data)


def _request_parts(message: c.Message, names: dict[str, str]) -> Iterator[Any]:
    content: list[Any] = []
    for block in message.content:
        if isinstance(block, c.ToolResultBlock):
            yield messages.ToolReturnPart(names[block.call_id], block.text, block.call_id)
        elif isinstance(block, c.ImageBlock | c.DocumentBlock):
            content.append(
                messages.BinaryContent(base64.b64decode(block.data), media_type=block.media_type)
            )
        elif isinstance(block, c.TextBlock):
            content.append(block.text)
    if content:
        yield messages.UserPromptPart(content)


def _history(request: c.ModelRequest) -> list[Any]:
    blocks = [block for message in request.messages for block in message.content]
    names = {block.id: block.name for block in blocks if isinstance(block, c.ToolCallBlock)}
    system = [messages.SystemPromptPart(block.text) for block in request.system]
    history = [
        messages.ModelResponse(list(_reply_parts(message)))
        if message.role == "assistant"
        else messages.ModelRequest(list(_request_parts(message, names)))
        for message in request.messages
    ]
    return [messages.ModelRequest([*system, *history[0].parts]), *history[1:]]


def _blocks(response: Any) -> Iterator[c.Block]:
    for part in response.parts:
        if isinstance(part, messages.TextPart):
            yield c.TextBlock(part.content)
        elif isinstance(part, messages.ThinkingPart):
            data = c.VendorData("pydantic-ai", dataclasses.asdict(part))
            yield c.ThinkingBlock(part.content, vendor=data)
        elif isinstance(part, messages.ToolCallPart):
            arguments = json_object(part.args) if isinstance(part.args, str) else part.args
            kept = {
                name: getattr(part, name) for name in ("id", "provider_name", "provider_details")
            }
            if arguments is not None:
                data = c.VendorData("pydantic-ai", kept)
                yield c.ToolCallBlock(part.tool_call_id, part.tool_name, arguments, vendor=data)


def _complete(response: Any) -> c.MessageComplete:
    if response.state != "complete" or response.finish_reason == "error":
        raise c.ProviderError("network", "the stream ended before its finish")
    content, used = list(_blocks(response)), response.usage
    calls = any(isinstance(block, c.ToolCallBlock) for block in content)
    usage = c.Usage(
        input_tokens=used.input_tokens - used.cache_read_tokens - used.cache_write_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
    )
    stop = _STOPS.get(response.finish_reason, "tool_use" if calls else "end_turn")
    return c.MessageComplete(content, stop, usage)


def _delta(event: Any) -> c.Event | None:
    piece = getattr(event, "delta", None) or (event.event_kind == "part_start" and event.part)
    text = getattr(piece, "content_delta", None) or getattr(piece, "content", None)
    if not isinstance(text, str):
        return None
    return c.ThinkingDelta(text) if "Thinking" in type(piece).__name__ else c.TextDelta(text)


async def _events(model: Any, request: c.ModelRequest) -> AsyncGenerator[c.Event, None]:
    choice = request.tool_choice
    settings: Any = {
        "max_tokens": request.max_output_tokens,
        "tool_choice": [choice.name] if isinstance(choice, c.NamedTool) else choice,
        **({"thinking": "low"} if request.effort else {}),
        **({"cache": True} if any(block.cache for block in request.system) else {}),
    }
    offered = [
        tools.ToolDefinition(
            name=t.name, description=t.description, parameters_json_schema=dict(t.schema)
        )
        for t in request.tools
    ]
    try:
        async with direct.model_request_stream(
            model,
            _history(request),
            model_settings=settings,
            model_request_parameters=models.ModelRequestParameters(function_tools=offered),
        ) as stream:
            async for event in stream:
                if delta := _delta(event):
                    yield delta
    except exceptions.ModelAPIError as error:
        kind = next(kind for known, kind in _ERRORS.items() if isinstance(error, known))
        wait = getattr(error, "retry_after", None)
        raise c.ProviderError(kind, str(error), retry_after=wait) from error
    yield _complete(stream.get())


def pydantic_ai_target(
    make_model: Callable[[Upstream], Any],
    info: c.ModelInfo,
    *,
    expect: Expect | None = None,
    timeout: float | None = None,
) -> Callable[[Upstream], ProviderTarget]:
    """A provider factory for the model that `make_model` builds, on a client that never retries."""

    def make(upstream: Upstream) -> ProviderTarget:
        bridge = Bridge(info, partial(_events, make_model(upstream)))
        return ProviderTarget(
            bridge, info.id, expect=expect or Expect(), timeout=timeout, supplied=SUPPLIED
        )

    return make
