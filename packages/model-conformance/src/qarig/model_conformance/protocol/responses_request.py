"""Writes a request of OpenAI Responses."""

import json
from collections.abc import Iterator

from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.request import (
    EndpointRequest,
    Json,
    data_url,
    own_data,
    present,
)


def _items(message: c.Message) -> Iterator[Json]:
    parts: list[Json] = []
    for block in message.content:
        match block:
            case c.TextBlock() if message.role == "assistant":
                yield {"type": "message", "role": "assistant", "content": block.text}
            case c.TextBlock():
                parts.append({"type": "input_text", "text": block.text})
            case c.ThinkingBlock() if data := own_data(block, "openai"):
                yield dict(data)
            case c.ToolCallBlock():
                call = {"name": block.name, "arguments": json.dumps(block.arguments)}
                yield {"type": "function_call", "call_id": block.id, **call}
            case c.ToolResultBlock():
                yield {
                    "type": "function_call_output",
                    "call_id": block.call_id,
                    "output": block.text,
                }
            case c.ImageBlock():
                parts.append(
                    {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
                )
            case c.DocumentBlock():
                file = {"filename": block.name, "file_data": data_url(block)}
                parts.append({"type": "input_file", **file})
    if parts:
        yield {"type": "message", "role": message.role, "content": parts}


def encode(request: EndpointRequest) -> Json:
    choice: object = request.tool_choice
    if isinstance(choice, c.NamedTool):
        choice = {"type": "function", "name": choice.name}
    form = {
        "type": "json_schema",
        "name": "answer",
        "strict": True,
        "schema": request.output_schema,
    }
    effort = request.thinking_effort
    return present(
        model=request.model,
        instructions="\n\n".join(block.text for block in request.system) or None,
        input=[item for message in request.messages for item in _items(message)],
        max_output_tokens=request.limit,
        stream=request.stream,
        store=False,
        temperature=None if effort else request.params.get("temperature"),
        tools=[
            {
                "type": "function",
                "name": t.name,
                "description": t.description,
                "parameters": t.schema,
            }
            for t in request.tools
        ],
        tool_choice=choice if choice != "auto" else None,
        reasoning=effort and {"effort": effort, "summary": "auto"},
        include=effort and ["reasoning.encrypted_content"],
        text=request.output_schema and {"format": form},
    )
