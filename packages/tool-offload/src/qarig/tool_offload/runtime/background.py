"""Looks after the tasks in the background.

Invariant: a task ends by `Bus.settle`, which removes it from the registry and queues its messages
in one step. Completion, a stop, a time limit and the sweep for lost tasks all race for that, on any
replica, and exactly one wins.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qarig.core.waiting import cancel_all
from qarig.tool_offload.buses.bus import Bus
from qarig.tool_offload.model import LOGGER, STOPS, WAKEUPS, Entry, Shutdown, TaskInfo
from qarig.tool_offload.runtime import agent_messages
from qarig.tool_offload.runtime.clock import Timer
from qarig.tool_offload.runtime.job import Job

_BUS_LIMIT = 10.0
_FIRST_RETRY, _LONGEST_RETRY = 0.05, 5.0


def _future() -> "asyncio.Future[Any]":
    return asyncio.get_running_loop().create_future()


@dataclass(slots=True)
class Watch:
    """A job in the background, and the three moments that its supervisor waits for or announces."""

    info: TaskInfo
    job: Job
    registered: "asyncio.Future[bool]" = field(default_factory=_future)
    promised: "asyncio.Future[bool]" = field(default_factory=_future)
    """Whether the agent got the placeholder. If not, nothing may be delivered."""
    over: "asyncio.Future[str | None]" = field(default_factory=_future)
    """How the notification ends, or `None` for no notification."""
    timer: Timer | None = None
    supervisor: "asyncio.Task[None] | None" = None

    def end(self, ending: str | None) -> None:
        if not self.over.done():
            self.over.set_result(ending)

    def finish(self, _: object) -> None:
        self.end(self.job.ending())

    def now(self) -> TaskInfo:
        state = "delivering" if self.over.done() else "waiting" if self.job.waiting else "running"
        return replace(self.info, state=state, progress=self.job.progress)  # type: ignore[arg-type]


class Background:
    def __init__(self, bus: Bus, lease: float, max_result_size: int) -> None:
        self.watches: dict[str, Watch] = {}
        self._bus, self._lease, self._size = bus, lease, max_result_size
        self._upkeep: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._upkeep = self._upkeep or asyncio.create_task(self._keep_up())

    def adopt(self, info: TaskInfo, job: Job) -> Watch:
        self.start()
        self.watches[info.id] = watch = Watch(info, job)
        watch.supervisor = asyncio.create_task(self._supervise(watch))
        return watch

    def drop(self, task_id: object) -> None:
        """The task has been settled elsewhere, so it only has to stop."""
        if isinstance(task_id, str) and (watch := self.watches.get(task_id)):
            watch.end(None)

    async def close(self, drain_for: float) -> Shutdown:
        watches = list(self.watches.values())
        if watches and drain_for:
            await asyncio.wait([watch.over for watch in watches], timeout=drain_for)
        cancelled = {watch.info.id for watch in watches if not watch.over.done()}
        for watch in watches:
            watch.end("was cancelled, because the server shut down.")
        tasks = [watch.supervisor for watch in watches if watch.supervisor]
        if tasks:
            await asyncio.wait(tasks, timeout=_BUS_LIMIT)
        # What the bus did not take by now stays registered, and is reported as lost later.
        cancelled |= set(self.watches)
        await cancel_all(*tasks, *filter(None, [self._upkeep]))
        ids = [watch.info.id for watch in watches]
        return Shutdown([i for i in ids if i not in cancelled], [i for i in ids if i in cancelled])

    async def _supervise(self, watch: Watch) -> None:
        job, ending = watch.job, None
        try:
            try:
                async with asyncio.timeout(_BUS_LIMIT):
                    await self._bus.register(watch.now(), self._lease)
                watch.registered.set_result(True)
            except Exception as error:
                LOGGER.warning(
                    "%r stays in the foreground: the bus failed: %r", job.tool.name, error
                )
                watch.registered.set_result(False)
            if await watch.promised:
                job.limit(self._size)
                job.task.add_done_callback(watch.finish)
                ending = await watch.over
                job.discard()
            await self._settle(
                watch.info, agent_messages.notification(watch.info, ending) if ending else ()
            )
        finally:
            del self.watches[watch.info.id]
            if watch.timer:
                watch.timer.cancel()
            if not watch.registered.done():
                watch.registered.set_result(False)

    async def _settle(self, task: TaskInfo, entries: Sequence[Entry]) -> None:
        """A push that failed after it took effect finds the task gone, and so adds nothing."""
        pause = _FIRST_RETRY
        while True:
            try:
                async with asyncio.timeout(_BUS_LIMIT):
                    await self._bus.settle(task.id, entries)
                    return await self._bus.publish(WAKEUPS, {}) if entries else None
            except Exception as error:
                level = logging.INFO if pause == _FIRST_RETRY else logging.WARNING
                LOGGER.log(level, "the bus did not take task %s, trying again: %r", task.id, error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_RETRY)

    async def _keep_up(self) -> None:
        with self._bus.subscribe(STOPS, lambda message: self.drop(message.get("task_id"))):
            while True:
                try:
                    async with asyncio.timeout(_BUS_LIMIT):
                        await self._renew_and_sweep()
                except Exception as error:
                    LOGGER.warning("the bus could not renew the leases: %r", error)
                await asyncio.sleep(self._lease / 4)

    async def _renew_and_sweep(self) -> None:
        ours = [watch.now() for watch in self.watches.values() if watch.registered.done()]
        if ours:
            # This also catches a stop whose message was missed.
            for task_id in {task.id for task in ours} - await self._bus.renew(ours, self._lease):
                self.drop(task_id)
        for task in await self._bus.expired():
            if task.id not in self.watches:
                await self._settle(task, agent_messages.after_death(task))
