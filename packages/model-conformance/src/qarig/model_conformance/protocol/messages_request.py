"""Writes a request of Anthropic Messages."""

from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.request import (
    EndpointRequest,
    Json,
    own_data,
    plain_text,
    present,
)

_SMALLEST_BUDGET = 1024


def _block(block: c.Block) -> Json | None:
    match block:
        case c.TextBlock() if block.text:
            return {"type": "text", "text": block.text}
        case c.ThinkingBlock() if data := own_data(block, "anthropic"):
            kept = {} if "data" in data else {"thinking": block.text}
            return {"type": "thinking" if kept else "redacted_thinking", **kept, **data}
        case c.ToolCallBlock():
            return {
                "type": "tool_use",
                "id": block.id,
                "name": block.name,
                "input": block.arguments,
            }
        case c.ToolResultBlock():
            result = {"tool_use_id": block.call_id, "content": block.text}
            return {"type": "tool_result", **result, **present(is_error=block.is_error or None)}
        case c.DocumentBlock() if (text := plain_text(block)) is not None:
            source = {"type": "text", "media_type": "text/plain", "data": text}
            return {"type": "document", "source": source}
        case c.ImageBlock() | c.DocumentBlock():
            source = {"type": "base64", "media_type": block.media_type, "data": block.data}
            kind = "image" if isinstance(block, c.ImageBlock) else "document"
            return {"type": kind, "source": source}
    return None


def _thinking(request: EndpointRequest) -> Json | None:
    if request.hide_thinking:
        return {"type": "adaptive", "display": "omitted"}
    if not request.thinking_effort:
        return None
    if request.limit <= _SMALLEST_BUDGET or request.params.get("thinking") == "adaptive":
        return {"type": "adaptive"}
    return {"type": "enabled", "budget_tokens": max(_SMALLEST_BUDGET, request.limit // 2)}


def encode(request: EndpointRequest) -> Json:
    mark = {"type": "ephemeral"}
    choice = {"none": {"type": "none"}, "required": {"type": "any"}}.get(str(request.tool_choice))
    if isinstance(request.tool_choice, c.NamedTool):
        choice = {"type": "tool", "name": request.tool_choice.name}
    form = {"type": "json_schema", "schema": request.output_schema}
    return present(
        model=request.model,
        max_tokens=request.limit,
        stream=request.stream,
        system=[
            present(type="text", text=block.text, cache_control=mark if block.cache else None)
            for block in request.system
        ],
        messages=[
            {"role": message.role, "content": list(filter(None, map(_block, message.content)))}
            for message in request.messages
        ],
        tools=[
            {"name": t.name, "description": t.description, "input_schema": t.schema}
            for t in request.tools
        ],
        tool_choice=choice,
        stop_sequences=list(request.stop),
        thinking=(thinking := _thinking(request)),
        temperature=None if thinking else request.params.get("temperature"),
        output_config=request.output_schema and {"format": form},
    )
