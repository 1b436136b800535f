"""Restarts idle conversations whose inbox has something new."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import Self

from qarig.core.waiting import cancel_all
from qarig.tool_offload.buses.bus import Bus
from qarig.tool_offload.model import LOGGER, WAKEUPS, Conversation, Entry, TaskInfo
from qarig.tool_offload.runtime import agent_messages


class WakeupDispatcher:
    """Calls `wake(conversation)`, which runs the agent so that it takes its hints.

    Wrap the agent's other runs in `running`. A wakeup waits in its queue while its conversation
    runs, so a result that lands as a run ends is never lost. If `wake` raises or returns `False`,
    as when another replica has the conversation, it is tried again after `interval` seconds.
    If the process dies in `wake`, another one gets the hints and the wakeup after `lease` seconds.
    """

    def __init__(
        self,
        bus: Bus,
        wake: Callable[[Conversation], Awaitable[object]],
        *,
        interval: float = 1.0,
        lease: float = 20.0,
    ) -> None:
        self._bus, self._wake, self._interval = bus, wake, interval
        self._lease = lease
        self._waking: dict[str, TaskInfo] = {}
        self._busy: Counter[str] = Counter()
        self._news = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    @contextlib.contextmanager
    def running(self, conversation: Conversation) -> Iterator[None]:
        """Mark the conversation as not idle."""
        key = conversation.key
        self._busy[key] += 1
        try:
            yield
        finally:
            self._busy[key] -= 1
            if not self._busy[key]:
                del self._busy[key]
            self._news.set()

    async def __aenter__(self) -> Self:
        self._tasks |= {asyncio.create_task(self._dispatch()), asyncio.create_task(self._keep_up())}
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel_all(*self._tasks)

    async def _dispatch(self) -> None:
        with self._bus.subscribe(WAKEUPS, lambda _: self._news.set()):
            while True:
                self._news.clear()
                try:
                    for payload in await self._bus.peek(WAKEUPS):
                        self._consider(Conversation(**payload))
                except Exception as error:
                    LOGGER.warning("the wakeup queue could not be read: %r", error)
                # Messages are best effort, so the queue is also read without one.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._interval):
                        await self._news.wait()

    async def _keep_up(self) -> None:
        """Renew our own wakeups, and queue those of dead processes again."""
        while True:
            try:
                if ours := list(self._waking.values()):
                    await self._bus.renew(ours, self._lease)
                for task in await self._bus.expired():
                    if task.conversation == agent_messages.WAKING and task.id not in self._waking:
                        await self._bus.settle(task.id, agent_messages.after_death(task))
            except Exception as error:
                LOGGER.warning("the bus could not renew the wakeups: %r", error)
            await asyncio.sleep(self._lease / 4)

    def _consider(self, conversation: Conversation) -> None:
        if conversation.key not in self._busy:
            mark = contextlib.ExitStack()
            mark.enter_context(self.running(conversation))
            self._tasks.add(task := asyncio.create_task(self._serve(conversation)))
            task.add_done_callback(lambda _: mark.close())
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, conversation: Conversation) -> None:
        task, done = agent_messages.waking(conversation, []), False
        try:
            task = agent_messages.waking(conversation, await self._bus.peek(conversation.inbox))
            # Registered before it is taken, so that the wakeup is on the bus at every moment.
            self._waking[task.id] = task
            await self._bus.register(task, self._lease)
            taken = await self._bus.take(WAKEUPS, conversation.key)
            needed = taken and await self._bus.peek(conversation.inbox)
            done = not needed or await self._wake(conversation) is not False
        except Exception as error:
            LOGGER.warning("waking %s failed: %r", conversation.session_id, error)
        finally:
            await self._finish(task, [] if done else [agent_messages.wakeup(conversation)])
        if not done:
            await asyncio.sleep(self._interval)

    async def _finish(self, task: TaskInfo, again: list[Entry]) -> None:
        """If the bus stays down, the lease runs out and the wakeup comes again."""
        for _ in range(10):
            with contextlib.suppress(Exception):
                await self._bus.settle(task.id, again)
                break
            await asyncio.sleep(self._interval)
        self._waking.pop(task.id, None)
