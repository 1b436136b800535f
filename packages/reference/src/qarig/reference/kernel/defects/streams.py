"""Defects in what a client is shown."""

import asyncio
import copy
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import Run
from qarig.reference.kernel.defects.registry import defects, swap
from qarig.reference.kernel.log import Log


@defects.caught_by("basics.history-order", name="history-newest-first")
def history_newest_first(app: FastAPI) -> None:
    class Reversed(Log):
        async def events(self, conversation_id: str, *, after: int = 0) -> list[Event]:
            return (await super().events(conversation_id, after=after))[::-1]

    # Only the routes get the copy: the runs still read the log in order.
    app.state.kernel = copy.copy(app.state.kernel)
    swap(app, Reversed)


@defects.caught_by("basics.live-text", name="buffered-text", hangs=True)
class Buffers(Log):
    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        if kind != "text_delta":
            await super().append(run, kind, **payload)


@defects.caught_by("replicas.watch", name="local-stream", hangs=True)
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


@defects.caught_by("replicas.resume", name="resume-repeats")
class RepeatsLastEvent(Log):
    def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        return super().follow(conversation_id, max(0, after - 1))


@defects.caught_by("replicas.resume", name="resume-without-replay", hangs=True)
class ReplaysNothing(Log):
    async def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        async for events in super().follow(
            conversation_id, len(await self.events(conversation_id))
        ):
            yield events


@defects.caught_by("streams.two-watchers", name="one-queue-for-all-watchers", hangs=True)
class HandsOutEachEventOnce(Log):
    taken: frozenset[tuple[str, int]] = frozenset()

    async def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        async for events in super().follow(conversation_id, after):
            new = [event for event in events if (conversation_id, event.seq) not in self.taken]
            self.taken |= {(conversation_id, event.seq) for event in new}
            yield new


@defects.caught_by("streams.watcher-leaves", name="run-ends-with-its-stream")
class CancelsWhenLeft(Log):
    async def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        try:
            async for events in super().follow(conversation_id, after):
                yield events
        finally:
            self.cancelling = asyncio.create_task(self.cancel(conversation_id, None))
