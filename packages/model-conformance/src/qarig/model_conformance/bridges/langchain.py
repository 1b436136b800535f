"""A LangChain chat model as a provider."""

from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from functools import partial
from typing import Any

from qarig.core.registry import missing_extra
from qarig.model_conformance import contract as c
from qarig.model_conformance.bridges.bridge import SUPPLIED, Bridge
from qarig.model_conformance.drivers.base import Expect, ProviderTarget, Upstream
from qarig.model_conformance.protocol.request import own_data, plain_text
from qarig.model_conformance.protocol.response import retry_after

try:
    from langchain_core import exceptions, messages
except ImportError:
    raise missing_extra("model-conformance", "langchain") from None

__all__ = ["langchain_target"]

_ERRORS: dict[type, c.ErrorKind] = {
    exceptions.ContextOverflowError: "context_overflow",
    exceptions.ModelRateLimitError: "rate_limited",
    exceptions.ModelAuthenticationError: "auth",
    exceptions.ModelPermissionDeniedError: "auth",
    exceptions.ModelTimeoutError: "timeout",
    exceptions.ModelConnectionError: "network",
    exceptions.ModelInvalidRequestError: "invalid_request",
    exceptions.ModelNotFoundError: "invalid_request",
    exceptions.ModelError: "server",
}
_CUT = ("length", "max_tokens", "MAX_TOKENS", "incomplete")
_REFUSED = ("content_filter", "refusal", "SAFETY")


def _part(block: c.Block, *, anthropic: bool) -> Iterator[dict[str, Any]]:
    match block:
        case c.TextBlock():
            yield {"type": "text", "text": block.text}
        case c.ThinkingBlock() if data := own_data(block, "langchain"):
            yield dict(data)
        case c.ImageBlock():
            yield {"type": "image", "base64": block.data, "mime_type": block.media_type}
        case c.DocumentBlock() if anthropic and (text := plain_text(block)) is not None:
            yield {"type": "text-plain", "text": text, "mime_type": block.media_type}
        case c.DocumentBlock():
            file = {"base64": block.data, "mime_type": block.media_type, "filename": block.name}
            yield {"type": "file", **file}


def _messages(request: c.ModelRequest, *, anthropic: bool) -> Iterator[Any]:
    mark = {"cache_control": {"type": "ephemeral"}} if anthropic else {}
    if system := [
        {"type": "text", "text": b.text, **(mark if b.cache else {})} for b in request.system
    ]:
        yield messages.SystemMessage(system)
    for message in request.messages:
        parts = [part for block in message.content for part in _part(block, anthropic=anthropic)]
        for block in message.content:
            if isinstance(block, c.ToolResultBlock):
                yield messages.ToolMessage(block.text, tool_call_id=block.call_id)
        if message.role == "assistant":
            calls = [b for b in message.content if isinstance(b, c.ToolCallBlock)]
            made = [{"id": b.id, "name": b.name, "args": b.arguments} for b in calls]
            yield messages.AIMessage(parts, tool_calls=made)
        elif parts:
            yield (messages.HumanMessage if message.role == "user" else messages.SystemMessage)(
                parts
            )


def _thinking(message: Any) -> Iterator[c.ThinkingBlock]:
    for part in message.content if isinstance(message.content, list) else ():
        if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
            text = part.get("thinking") or "".join(s["text"] for s in part.get("summary", ()))
            yield c.ThinkingBlock(text, vendor=c.VendorData("langchain", part))


def _complete(message: Any) -> c.MessageComplete:
    calls = [c.ToolCallBlock(call["id"], call["name"], call["args"]) for call in message.tool_calls]
    text = [c.TextBlock(str(message.text))] if message.text else []
    said = [message.response_metadata.get(k) for k in ("finish_reason", "stop_reason", "status")]
    stop: c.StopReason = "tool_use" if calls else "end_turn"
    if any(word in _CUT + _REFUSED for word in said):
        stop = "max_tokens" if any(word in _CUT for word in said) else "refusal"
    used = message.usage_metadata or {}
    cached = used.get("input_token_details", {})
    read, write = cached.get("cache_read") or 0, cached.get("cache_creation") or 0
    usage = c.Usage(
        input_tokens=used.get("input_tokens", 0) - read - write,
        output_tokens=used.get("output_tokens", 0),
        cache_read_tokens=read,
        cache_write_tokens=write,
    )
    return c.MessageComplete([*_thinking(message), *text, *calls], stop, usage)


async def _events(
    model: Any, thinking: Mapping[str, Any], request: c.ModelRequest
) -> AsyncGenerator[c.Event, None]:
    anthropic = "anthropic" in type(model).__module__
    if request.tools:
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in request.tools
        ]
        choice = request.tool_choice
        named = choice.name if isinstance(choice, c.NamedTool) else choice
        model = model.bind_tools(tools, tool_choice="any" if named == "required" else named)
    options = {"max_tokens": request.max_output_tokens, **(thinking if request.effort else {})}
    whole = None
    try:
        async for chunk in model.astream(list(_messages(request, anthropic=anthropic)), **options):
            whole = chunk if whole is None else whole + chunk
            for thought in _thinking(chunk):
                yield c.ThinkingDelta(thought.text)
            if chunk.text:
                yield c.TextDelta(str(chunk.text))
    except exceptions.ModelError as error:
        kind = next(kind for known, kind in _ERRORS.items() if isinstance(error, known))
        headers = getattr(getattr(error, "response", None), "headers", {})
        raise c.ProviderError(kind, str(error), retry_after=retry_after(headers)) from error
    yield _complete(whole)


def langchain_target(
    make_model: Callable[[Upstream], Any],
    info: c.ModelInfo,
    *,
    expect: Expect | None = None,
    thinking: Mapping[str, Any] | None = None,
    timeout: float | None = None,
) -> Callable[[Upstream], ProviderTarget]:
    """A provider factory for the chat model that `make_model` builds, with `max_retries=0`.

    `thinking` holds the call options that turn the model's thinking on.
    """

    def make(upstream: Upstream) -> ProviderTarget:
        bridge = Bridge(info, partial(_events, make_model(upstream), thinking or {}))
        # LangChain has no class for an overload.
        supplied = (*SUPPLIED, "provider.errors.overloaded")
        return ProviderTarget(
            bridge, info.id, expect=expect or Expect(), timeout=timeout, supplied=supplied
        )

    return make
