"""Writes a request of OpenAI Chat Completions."""

import json
from collections.abc import Iterator

from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.request import (
    EndpointRequest,
    Json,
    data_url,
    plain_text,
    present,
)


def _part(block: c.Block) -> Json | None:
    match block:
        case c.TextBlock():
            return {"type": "text", "text": block.text}
        case c.ImageBlock():
            return {"type": "image_url", "image_url": {"url": data_url(block)}}
        case c.DocumentBlock() if (text := plain_text(block)) is not None:
            # Chat takes no text file, so its text is inlined.
            return {"type": "text", "text": f"{block.name}:\n{text}"}
        case c.DocumentBlock():
            return {"type": "file", "file": {"filename": block.name, "file_data": data_url(block)}}
    return None


def _messages(message: c.Message) -> Iterator[Json]:
    calls = []
    for block in message.content:
        if isinstance(block, c.ToolResultBlock):
            yield {"role": "tool", "tool_call_id": block.call_id, "content": block.text}
        elif isinstance(block, c.ToolCallBlock):
            function = {"name": block.name, "arguments": json.dumps(block.arguments)}
            calls.append({"id": block.id, "type": "function", "function": function})
    parts = [part for block in message.content if (part := _part(block))]
    if parts or calls:
        simple = len(parts) == 1 and parts[0]["type"] == "text"
        content = parts[0]["text"] if simple else parts or None
        yield {"role": message.role, "content": content, **present(tool_calls=calls)}


def encode(request: EndpointRequest) -> Json:
    system = "\n\n".join(block.text for block in request.system)
    messages = [{"role": "system", "content": system}] if system else []
    choice: object = request.tool_choice
    if isinstance(choice, c.NamedTool):
        choice = {"type": "function", "function": {"name": choice.name}}
    functions = [
        {"name": t.name, "description": t.description, "parameters": t.schema}
        for t in request.tools
    ]
    form = {"name": "answer", "strict": True, "schema": request.output_schema}
    return present(
        model=request.model,
        messages=messages + [entry for message in request.messages for entry in _messages(message)],
        **{request.limit_field: request.limit},
        stream=request.stream,
        stream_options={"include_usage": True} if request.stream and request.with_usage else None,
        temperature=request.params.get("temperature"),
        tools=[{"type": "function", "function": function} for function in functions],
        tool_choice=choice if choice != "auto" else None,
        stop=list(request.stop),
        reasoning_effort=request.thinking_effort,
        response_format=request.output_schema and {"type": "json_schema", "json_schema": form},
    )
