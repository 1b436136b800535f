"""Our own runtime and buses, as targets."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any, cast

from qarig.tool_offload.buses.bus import Bus
from qarig.tool_offload.buses.memory import MemoryBus
from qarig.tool_offload.drivers.base import BUILT_IN_WORDING, CallResult
from qarig.tool_offload.model import WAKEUPS, Conversation, Entry, Placeholder, Tool
from qarig.tool_offload.runtime.offloader import Offloader


class _Unreliable:
    def __init__(self, bus: Bus) -> None:
        self._bus, self.failing = bus, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bus, name)

    async def settle(self, task_id: str, entries: Sequence[Entry]) -> bool:
        if self.failing and entries:
            self.failing = False
            raise ConnectionError("a planted failure of the bus")
        return await self._bus.settle(task_id, entries)


class BuiltInDriver:
    wording = BUILT_IN_WORDING

    def __init__(self, bus: Bus, deadline: float) -> None:
        self.bus = _Unreliable(bus)
        self.offloader = Offloader(cast(Bus, self.bus), deadline=deadline)

    async def call(
        self, conversation: Conversation, tool: Tool, call_id: str
    ) -> AsyncIterator[str | CallResult]:
        text = ""
        try:
            async with aclosing(
                self.offloader.stream(conversation, tool, call_id=call_id)
            ) as items:
                async for item in items:
                    if isinstance(item, Placeholder):
                        call_id, text = item.call_id, item
                    else:
                        text += item
                        yield item
        except Exception as error:
            yield CallResult(call_id, str(error), is_error=True)
        else:
            yield CallResult(call_id, text)

    async def stop(self, conversation: Conversation, task_id: str) -> str:
        answer: str = await self.offloader.tools(conversation)[0].function(task_id)
        return answer

    async def tasks(self, conversation: Conversation) -> list[str]:
        return [task.id for task in await self.offloader.tasks(conversation)]

    async def hints(self, conversation: Conversation) -> list[dict[str, Any]]:
        return await self.offloader.bus.peek(conversation.inbox)

    async def wakeups(self, conversation: Conversation) -> list[dict[str, Any]]:
        waiting = await self.offloader.bus.peek(WAKEUPS)
        return [entry for entry in waiting if entry["session_id"] == conversation.session_id]

    def fail_next_push(self) -> None:
        self.bus.failing = True


@asynccontextmanager
async def memory_bus() -> AsyncIterator[Bus]:
    yield MemoryBus()


@asynccontextmanager
async def postgres_bus() -> AsyncIterator[Bus]:
    from qarig.core.processes.postgres import throwaway_postgres
    from qarig.tool_offload.buses.postgres import PostgresBus

    async with AsyncExitStack() as stack:
        server = await asyncio.to_thread(stack.enter_context, throwaway_postgres())
        yield await stack.enter_async_context(PostgresBus(server.url))


@asynccontextmanager
async def in_memory(
    deadline: float, kind: type[BuiltInDriver] = BuiltInDriver
) -> AsyncIterator[BuiltInDriver]:
    async with (target := kind(MemoryBus(), deadline)).offloader:
        yield target


@asynccontextmanager
async def on_postgres(deadline: float) -> AsyncIterator[BuiltInDriver]:
    async with postgres_bus() as bus, (target := BuiltInDriver(bus, deadline)).offloader:
        yield target
