"""An AG-UI route that keeps no state, and its defects."""

import json
import os
import uuid
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI
from fastapi.responses import StreamingResponse

from qarig.kernel_testing.kit.client import exchange
from qarig.reference.kernel.contracts import (
    Endpoint,
    Message,
    ModelError,
    ModelRequest,
    ToolCall,
    ToolSpec,
)
from qarig.reference.kernel.defects.registry import defects
from qarig.reference.kernel.provider import ChatProvider

Json = dict[str, Any]

_TOOL = "send_note"
_SETTINGS: Json = {
    "driver": "auto",
    "options": {"path": "/agent"},
    "approval_tool": _TOOL,
    "replicas": 1,
}


def _calls(message: Json) -> list[ToolCall]:
    return [
        ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("toolCalls", ())
    ]


def _prompt(messages: list[Json], results: dict[str, str]) -> list[Message]:
    results = results | {m["toolCallId"]: m["content"] for m in messages if m["role"] == "tool"}
    prompt = []
    for message in (message for message in messages if message["role"] != "tool"):
        prompt.append(Message(message["role"], message.get("content", ""), _calls(message)))
        for call in _calls(message):
            prompt.append(Message("tool", results.get(call.id, "Not run."), call_id=call.id))
    return prompt


class Route:
    finishes_after_error = False

    def __init__(self) -> None:
        self.decided: set[str] = set()

    @classmethod
    def mount(cls, app: FastAPI) -> None:
        app.post("/agent")(cls().respond)

    async def respond(self, given: Json) -> StreamingResponse:
        frames = (f"data: {json.dumps(event)}\n\n" async for event in self.run(given))
        return StreamingResponse(frames, media_type="text/event-stream")

    async def run(self, given: Json) -> AsyncIterator[Json]:
        ids = {"threadId": given["threadId"], "runId": given["runId"]}
        yield {"type": "RUN_STARTED", **ids}
        results, interrupts = {}, []
        for answer in given.get("resume", ()):
            id = answer["interruptId"]
            call = next(c for m in given["messages"] for c in _calls(m) if c.id == id)
            results[id] = await self.decide(call, answer["payload"]["approved"])
            result = {"messageId": f"result-{id}", "toolCallId": id, "content": results[id]}
            yield {"type": "TOOL_CALL_RESULT", **result}
        try:
            async for event in self.reply(_prompt(given["messages"], results)):
                if event["type"] == "TOOL_CALL_CHUNK":
                    interrupts.append({"id": event["toolCallId"], "reason": "tool_call"})
                yield event
        except ModelError as error:
            yield {"type": "RUN_ERROR", "message": str(error)}
            if not self.finishes_after_error:
                return
        outcome = (
            {"type": "interrupt", "interrupts": interrupts} if interrupts else {"type": "success"}
        )
        yield {"type": "RUN_FINISHED", **ids, "outcome": outcome}

    async def decide(self, call: ToolCall, approved: bool) -> str:
        first = call.id not in self.decided
        self.decided.add(call.id)
        if not (approved and first):
            return "Not run."
        async with exchange("POST", os.environ["TOOL_URL"], json=call.arguments) as response:
            return (await response.aread()).decode()

    async def reply(self, prompt: list[Message]) -> AsyncIterator[Json]:
        endpoint = Endpoint(os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"])
        message = {"messageId": str(uuid.uuid4())}
        yield {"type": "TEXT_MESSAGE_START", **message, "role": "assistant"}
        request = ModelRequest(endpoint, "any", "Keep notes.", prompt, [ToolSpec(_TOOL)])
        async for part in ChatProvider().stream(request):
            if isinstance(part, ToolCall):
                call = {"toolCallId": part.id, "toolCallName": part.name}
                yield {"type": "TOOL_CALL_CHUNK", **call, "delta": json.dumps(part.arguments)}
            else:
                yield {"type": "TEXT_MESSAGE_CONTENT", **message, "delta": part}
        yield {"type": "TEXT_MESSAGE_END", **message}


class _FinishesInFinally(Route):
    finishes_after_error = True


class _TrustsTheClient(Route):
    async def decide(self, call: ToolCall, approved: bool) -> str:
        self.decided.clear()
        return await super().decide(call, approved)


class _RefusesInTheStream(Route):
    refusal = "RUN_ERROR"

    def __init__(self) -> None:
        super().__init__()
        self.running: set[str] = set()

    async def run(self, given: Json) -> AsyncIterator[Json]:
        if (thread := given["threadId"]) in self.running:
            yield {"type": "RUN_STARTED"}
            yield {"type": self.refusal, "message": "This thread has a run under way."}
            return
        self.running.add(thread)
        try:
            async for event in super().run(given):
                yield event
        finally:
            self.running.discard(thread)


class _DropsInSilence(_RefusesInTheStream):
    refusal = "RUN_FINISHED"


_POSTS = "basics.concurrent-posts"
_REJECTS: Json = _SETTINGS | {"promises": {"concurrency": "reject"}}
_ONLY = ("basics", "tenants", "replicas", "approvals", "prompt", "streams")
defects.add("healthy-ag-ui", Route.mount, only=_ONLY, **_SETTINGS)
defects.add("finished-after-error", _FinishesInFinally.mount, "streams.order", **_SETTINGS)
defects.add("resent-approval-runs", _TrustsTheClient.mount, "approvals.resent", **_SETTINGS)
defects.add("healthy-busy-in-the-stream", _RefusesInTheStream.mount, only=[_POSTS], **_REJECTS)
defects.add("busy-run-called-finished", _DropsInSilence.mount, _POSTS, **_REJECTS)
