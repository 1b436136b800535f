"""Restarts idle conversations whose inbox has something new."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import Self

from qarig.tool_offload.buses.bus import Bus
from qarig.tool_offload.model import LOGGER, WAKEUPS, Conversation
from qarig.tool_offload.runtime import agent_messages


class WakeupDispatcher:
    """Calls `wake(conversation)`, which runs the agent so that it takes its hints.

    Wrap the agent's other runs in `running`. A wakeup waits in its queue while its conversation
    runs, so a result that lands as a run ends is never lost. If `wake` raises or returns `False`,
    as when another replica has the conversation, it is tried again after `interval` seconds.
    """

    def __init__(
        self, bus: Bus, wake: Callable[[Conversation], Awaitable[object]], *, interval: float = 1.0
    ) -> None:
        self._bus, self._wake, self._interval = bus, wake, interval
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
        self._tasks.add(asyncio.create_task(self._dispatch()))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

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

    def _consider(self, conversation: Conversation) -> None:
        if conversation.key not in self._busy:
            mark = contextlib.ExitStack()
            mark.enter_context(self.running(conversation))
            self._tasks.add(task := asyncio.create_task(self._serve(conversation)))
            task.add_done_callback(lambda _: mark.close())
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, conversation: Conversation) -> None:
        done = False
        try:
            taken = await self._bus.take(WAKEUPS, conversation.key)
            needed = taken and await self._bus.peek(conversation.inbox)
            done = not needed or await self._wake(conversation) is not False
        except Exception as error:
            LOGGER.warning("waking %s failed: %r", conversation.session_id, error)
        finally:
            if not done:
                await self._put_back(conversation)
        if not done:
            await asyncio.sleep(self._interval)

    async def _put_back(self, conversation: Conversation) -> None:
        for _ in range(10):
            with contextlib.suppress(Exception):
                await self._bus.push([agent_messages.wakeup(conversation)])
                return
            await asyncio.sleep(self._interval)
        LOGGER.error("the wakeup of %s is lost; its hints wait", conversation.session_id)
