"""Runs tools, and moves those that pass the deadline to the background."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

from qarig.tool_offload.buses.bus import Bus
from qarig.tool_offload.buses.memory import MemoryBus
from qarig.tool_offload.model import STOPS, Conversation, Placeholder, Shutdown, TaskInfo, Tool
from qarig.tool_offload.runtime import agent_messages
from qarig.tool_offload.runtime.background import Background
from qarig.tool_offload.runtime.clock import Clock
from qarig.tool_offload.runtime.job import Job

_NO_ARGUMENTS: Mapping[str, Any] = {}


class Offloader:
    """Use it with `async with`, or call `shutdown`. Times are in seconds.

    `exempt` names tools that stay in the foreground, and `blocking` async tools that need a
    thread. A task whose process has not renewed it for `lease` is reported as lost.
    """

    def __init__(
        self,
        bus: Bus | None = None,
        *,
        deadline: float = 10.0,
        max_tasks: int = 1000,
        max_run_time: float = 3600.0,
        max_result_size: int = 100_000,
        exempt: Collection[str] = (),
        blocking: Collection[str] = (),
        lease: float = 20.0,
        clock: Clock | None = None,
    ) -> None:
        if deadline < 0 or min(max_tasks, max_run_time, max_result_size, lease) <= 0:
            raise ValueError("the deadline must not be negative, and each limit must be positive")
        self.bus = MemoryBus() if bus is None else bus
        self._deadline, self._max_tasks, self._max_run_time = deadline, max_tasks, max_run_time
        self._exempt, self._blocking = {*exempt, "ToolStop", "ToolList"}, blocking
        self._clock = clock
        self._background = Background(self.bus, lease, max_result_size)
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._closing = False

    async def call(
        self,
        conversation: Conversation,
        tool: Tool,
        arguments: Mapping[str, Any] = _NO_ARGUMENTS,
        *,
        call_id: str,
    ) -> Any:
        """The tool's own result or error, or past the deadline a `Placeholder`.

        A streaming tool's result is its chunks: joined if they are text, or else as a list.
        """
        job = self._start(conversation, tool, arguments)
        if await job.ends_at_once():
            return job.task.result()
        async with contextlib.aclosing(self._follow(conversation, job, call_id)) as items:
            async for item in items:
                if isinstance(item, Placeholder):
                    return item
        return job.task.result()

    async def stream(
        self,
        conversation: Conversation,
        tool: Tool,
        arguments: Mapping[str, Any] = _NO_ARGUMENTS,
        *,
        call_id: str,
    ) -> AsyncGenerator[Any, None]:
        """The tool's chunks as they come, and past the deadline a `Placeholder`, last.

        A tool that does not stream gives its result as the only chunk.
        """
        job = self._start(conversation, tool, arguments)
        item = None
        if await job.ends_at_once():
            for item in job.chunks or [job.task.result()]:
                yield item
            job.task.result()
            return
        async with contextlib.aclosing(self._follow(conversation, job, call_id)) as items:
            async for item in items:
                yield item
        if not isinstance(item, Placeholder):
            result = job.task.result()
            if not job.chunks:
                yield result

    async def stop(self, conversation: Conversation, task_id: str) -> bool:
        """Cancel a task of this conversation, on any replica. It then delivers nothing."""
        own = any(task.id == task_id for task in await self.bus.tasks(conversation))
        if not own or not await self.bus.settle(task_id, ()):
            return False
        self._background.drop(task_id)
        # The task's owner also finds out when it next renews its leases.
        with contextlib.suppress(Exception):
            await self.bus.publish(STOPS, {"task_id": task_id})
        return True

    async def tasks(self, conversation: Conversation) -> list[TaskInfo]:
        """The conversation's tasks on every replica, oldest first."""
        local = self._background.watches
        return [
            local[t.id].now() if t.id in local else t for t in await self.bus.tasks(conversation)
        ]

    async def take_hints(self, conversation: Conversation) -> list[dict[str, Any]]:
        """Empty the conversation's inbox. Show each hint's text to the model."""
        return await self.bus.take(conversation.inbox)

    def tools(self, conversation: Conversation) -> list[Tool]:
        """`ToolStop` and `ToolList` for the agent. Their functions' docstrings describe them."""

        async def stop(task_id: str) -> str:
            """Stop a tool that runs in the background, by the id that you were given for it."""
            if await self.stop(conversation, task_id.strip().removeprefix("id=")):
                return f"Task {task_id} stopped successfully."
            return f"No task {agent_messages.inert(task_id)} is running in this conversation."

        async def listing() -> str:
            """List the tools that run in the background, with their state and latest progress."""
            return agent_messages.listing(await self.tasks(conversation))

        return [Tool("ToolStop", stop), Tool("ToolList", listing)]

    async def shutdown(self, *, drain: float = 0.0) -> Shutdown:
        """Give the tasks `drain` seconds to end. The rest are cancelled, and their agents told."""
        self._closing = True
        return await self._background.close(drain)

    async def __aenter__(self) -> Self:
        self._background.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    def _start(self, conversation: Conversation, tool: Tool, arguments: Mapping[str, Any]) -> Job:
        # Always in this order, so that two calls cannot wait for each other.
        locks: Sequence[asyncio.Lock] = ()
        if not tool.concurrency_safe:
            locks = [self._locks.setdefault(k, asyncio.Lock()) for k in (conversation, tool.name)]
        blocking = tool.blocking or tool.name in self._blocking
        return Job(tool, arguments, locks, blocking, self._clock)

    async def _follow(
        self, conversation: Conversation, job: Job, call_id: str
    ) -> AsyncGenerator[Any, None]:
        """The chunks until the job has ended, or until a placeholder takes its place."""
        tool, due = job.tool, job.started + self._deadline
        movable = not (tool.uses_live_state or tool.external or tool.name in self._exempt)
        timer = job.clock.call_at(due, job.notify) if movable else None
        job.task.add_done_callback(job.notify)
        shown, moved = 0, None
        try:
            while not (job.task.done() and shown == len(job.chunks)):
                # An event loop may fire a timer up to its resolution early.
                late = job.clock.time() >= due - 1e-3
                if movable and late and not job.task.done():
                    movable, moved = False, await self._move(conversation, job, call_id)
                    if moved is not None:
                        yield moved
                        return
                elif shown < len(job.chunks):
                    shown += 1
                    yield job.chunks[shown - 1]
                else:
                    job.news = job.task.get_loop().create_future()
                    await job.news
        finally:
            if timer:
                timer.cancel()
            if moved is None or moved.task_id is None:
                job.discard()

    async def _move(self, conversation: Conversation, job: Job, call_id: str) -> Placeholder | None:
        """`None` if the bus is down: the call then stays in the foreground, and loses nothing."""
        info = TaskInfo(f"task-{secrets.token_hex(8)}", conversation, job.tool.name, call_id)
        if self._closing or len(self._background.watches) >= self._max_tasks:
            full = f"the limit of {self._max_tasks} background tasks is reached; try again later"
            reason = "the server is shutting down" if self._closing else full
            return agent_messages.no_room(info, self._deadline, reason)
        watch, promised = self._background.adopt(info, job), False
        try:
            promised = await asyncio.shield(watch.registered)
        finally:
            if not watch.promised.done():
                watch.promised.set_result(promised)
        if not promised:
            return None
        ending = f"was cancelled: it passed the limit of {self._max_run_time:g} s of run time."
        limit = job.started + self._max_run_time
        watch.timer = job.clock.call_at(limit, partial(watch.end, ending))
        return agent_messages.placeholder(info, self._deadline)
