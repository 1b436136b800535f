"""The route that gives a conversation as a wire log."""

import asyncio
import json
from collections.abc import Sequence

from fastapi import APIRouter, Response

from qarig.core import current_sanitizer
from qarig.kernel_testing.kit.rows import Event
from qarig.reference.composed.late_results import task_of
from qarig.reference.kernel import CurrentConversation, CurrentKernel
from qarig.reference.kernel.transcript import transcript
from qarig.wire_log import AppendLog, MemoryStorage, Recorder

router = APIRouter()

_SCOPE, _KEY = "export", "wire.jsonl"


def _wire_log(events: Sequence[Event]) -> bytes:
    """What the model would be sent now, without the secrets that a user may have typed."""
    redact = current_sanitizer().redact
    late = {event.payload["text"] for event in events if task_of(event)}
    with AppendLog(MemoryStorage()) as log:
        with Recorder(log, _SCOPE, key=_KEY) as recorder:
            for message in transcript(events, events[-1].seq if events else 0):
                calls = [
                    {
                        "type": "function",
                        "id": call.id,
                        "name": call.name,
                        "arguments": redact(json.dumps(call.arguments)),
                    }
                    for call in message.tool_calls
                ]
                recorder.append_message(
                    message.role,
                    redact(message.text) or None,
                    toolCalls=calls,
                    toolCallId=message.call_id,
                    origin={"kind": "injection"} if message.text in late else None,
                )
        return b"".join(log.chunks(_SCOPE, _KEY))


@router.get("/orgs/{org}/conversations/{conversation}/wire")
async def export(id: CurrentConversation, kernel: CurrentKernel) -> Response:
    body = await asyncio.to_thread(_wire_log, await kernel.log.events(id))
    return Response(body, media_type="application/x-ndjson")
