"""Defects of a kernel that has only met plain English, from one provider."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import Any

from fastapi import FastAPI

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import Message, ModelRequest, Run, ToolCall
from qarig.reference.kernel.defects.registry import defects
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.provider import ChatProvider
from qarig.reference.kernel.runner import Runner


@defects.caught_by("text.special", name="line-breaks-not-streamed")
class StreamsOneLine(Log):
    """As when a delta is written after `data:` as it is."""

    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        if kind == "text_delta":
            payload["text"] = payload["text"].replace("\n", "")
        await super().append(run, kind, **payload)


@defects.caught_by("text.special", name="message-in-template")
class FormatsTheMessage(Runner):
    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        *earlier, last = super().messages(run, events)
        if last.role == "user":
            last = replace(last, text=("{who}: " + last.text).format(who="The user"))
        return [*earlier, last]


@defects.caught_by("text.nul", name="events-as-jsonb")
class StoresJsonb(Log):
    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        await self.sql.value("select $1::json::jsonb is null", payload)
        await super().append(run, kind, **payload)


@defects.caught_by("text.forms", name="blank-deltas-dropped")
def blank_deltas_dropped(app: FastAPI) -> None:
    class DropsBlank(ChatProvider):
        async def stream(self, request: ModelRequest) -> AsyncGenerator[str | ToolCall, None]:
            async for part in super().stream(request):
                if isinstance(part, ToolCall) or part.strip():
                    yield part

    app.state.kernel.provider = DropsBlank()


@defects.caught_by("basics.empty-reply", name="empty-reply-sent-as-null")
class SendsNullContent(Runner):
    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        null: Any = None
        return [replace(m, text=m.text or null) for m in super().messages(run, events)]


@defects.caught_by("text.long", name="events-in-notify")
class NotifiesWithTheEvent(Log):
    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        await self.sql.value("select pg_notify('events', $1::json::text)", payload)
        await super().append(run, kind, **payload)


@defects.caught_by("text.long", name="message-cut-to-fit")
class CutsMessages(Log):
    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        return await super().post(conversation_id, text[:4000], **options)


@defects.caught_by("basics.same-message", name="same-text-dropped", hangs=True)
class TakesSameTextForRetry(Log):
    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        for event in await self.events(conversation_id):
            if event.type == "user_message" and event.payload["text"] == text:
                return event.seq
        return await super().post(conversation_id, text, **options)
