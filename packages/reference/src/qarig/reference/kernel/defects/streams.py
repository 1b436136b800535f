"""Defects in what a client is shown."""

import copy
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import Run
from qarig.reference.kernel.defects.registry import swap, variant
from qarig.reference.kernel.log import Log


@variant("history-newest-first", "basics.history-order")
def history_newest_first(app: FastAPI) -> None:
    class Reversed(Log):
        async def events(self, conversation_id: str, *, after: int = 0) -> list[Event]:
            return (await super().events(conversation_id, after=after))[::-1]

    # Only the routes get the copy: the runs still read the log in order.
    app.state.kernel = copy.copy(app.state.kernel)
    swap(app, Reversed)


@variant("buffered-text", "basics.live-text", hangs=True)
class Buffers(Log):
    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        if kind != "text_delta":
            await super().append(run, kind, **payload)


@variant("local-stream", "replicas.watch", hangs=True)
class StreamsOwnRunsOnly(Log):
    """As with an event bus in memory."""

    claimed: tuple[str, ...] = ()

    async def claim(self) -> Run | None:
        if run := await super().claim():
            self.claimed += (run.id,)
        return run

    async def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        async for events in super().follow(conversation_id, after):
            yield [event for event in events if event.run_id in self.claimed]


@variant("resume-repeats", "replicas.resume")
class RepeatsLastEvent(Log):
    def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        return super().follow(conversation_id, max(0, after - 1))


@variant("resume-without-replay", "replicas.resume", hangs=True)
class ReplaysNothing(Log):
    async def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        async for events in super().follow(
            conversation_id, len(await self.events(conversation_id))
        ):
            yield events
