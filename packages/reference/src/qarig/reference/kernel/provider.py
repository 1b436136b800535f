"""The default model provider: streamed chat completions."""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator
from typing import Any

import httpx

from qarig.kernel_testing.kit.client import exchange, read_events
from qarig.reference.kernel.contracts import Message, ModelError, ModelRequest, ToolCall


def _wire(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in message.tool_calls
        ]
    return wire


def _body(request: ModelRequest) -> dict[str, Any]:
    system = {"role": "system", "content": request.instructions}
    tools = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
        }
        for t in request.tools
    ]
    return {
        "model": request.model,
        "stream": True,
        "messages": [system, *map(_wire, request.messages)],
        **({"tools": tools} if tools else {}),
    }


class ChatProvider:
    """Calls a model through the Chat Completions API."""

    timeout = 120

    async def stream(self, request: ModelRequest) -> AsyncGenerator[str | ToolCall, None]:
        url = f"{request.endpoint.base_url.rstrip('/')}/chat/completions"
        headers = {"authorization": f"Bearer {request.endpoint.api_key}"}
        calls: dict[int, dict[str, str]] = defaultdict(lambda: defaultdict(str))
        finished = False
        try:
            async with exchange(
                "POST", url, json=_body(request), headers=headers, timeout=self.timeout
            ) as response:
                if response.status_code != 200:
                    raise ModelError(f"the model answered with status {response.status_code}")
                async for event in read_events(response):
                    if event.data == "[DONE]":
                        break
                    for choice in json.loads(event.data)["choices"]:
                        delta = choice.get("delta") or {}
                        finished = finished or bool(choice.get("finish_reason"))
                        if delta.get("content"):
                            yield delta["content"]
                        for part in delta.get("tool_calls") or ():
                            for key, text in {"id": part.get("id"), **part["function"]}.items():
                                calls[part["index"]][key] += text or ""
            if not finished:
                raise ModelError("the model's stream ended before its answer did")
            for call in calls.values():
                yield ToolCall(call["id"], call["name"], json.loads(call["arguments"] or "{}"))
        except (httpx.HTTPError, ValueError, KeyError) as error:
            raise ModelError(f"the model's stream broke: {type(error).__name__}") from None
