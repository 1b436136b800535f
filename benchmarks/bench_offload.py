# /// script
# dependencies = ["agentscope[service]>=2.0.11"]
# ///
"""What offloading adds to a fast call, against AgentScope, and how it grows with its tasks."""

import asyncio
import gc
import statistics
import time
import tracemalloc
from collections.abc import AsyncIterator, Awaitable, Callable
from types import SimpleNamespace
from typing import Any

from agentscope.app._manager import BackgroundTaskManager
from agentscope.app.message_bus import InMemoryMessageBus
from agentscope.app.middleware import ToolOffloadMiddleware
from agentscope.tool import ToolResponse
from scoreboard import finish, score

from qarig.tool_offload import Conversation, Offloader, Tool

CHAT = Conversation("user", "session", "agent")
CALLS = 5000


async def per_call(work: Callable[[], Awaitable[object]]) -> float:
    started = time.perf_counter()
    for _ in range(CALLS):
        await work()
    return (time.perf_counter() - started) / CALLS


async def fast_calls() -> None:
    response, bus = ToolResponse(content=[]), InMemoryMessageBus()

    async def quick(**_: Any) -> AsyncIterator[Any]:
        yield response

    async def no_tool(name: str) -> None:
        return None

    async def drain(items: AsyncIterator[Any]) -> None:
        assert [item async for item in items] == [response]

    middleware = ToolOffloadMiddleware(BackgroundTaskManager(bus), bus, "user", "agent")
    agent = SimpleNamespace(toolkit=SimpleNamespace(get_tool=no_tool))
    call, tool = {"tool_call": SimpleNamespace(name="quick")}, Tool("quick", quick)
    async with Offloader() as offloader:
        works = (
            lambda: drain(quick()),
            lambda: drain(middleware.on_acting(agent, call, quick)),
            lambda: drain(offloader.stream(CHAT, tool, call_id="c")),
            lambda: offloader.call(CHAT, tool, call_id="c"),
        )
        rounds = [[await per_call(work) for work in works] for _ in range(7)]
    bare, theirs, *ours = (statistics.median(column) for column in zip(*rounds, strict=True))
    for name, own in zip(("stream", "call"), ours, strict=True):
        detail = f"{(own - bare) * 1e6:.0f} and {(theirs - bare) * 1e6:.0f} µs"
        score(
            f"time that {name} adds, over AgentScope's",
            (own - bare) / (theirs - bare),
            detail,
            at_most=0.5,
        )


async def background(count: int) -> tuple[float, int]:
    """Seconds from the first call to the last delivery, and the bytes held in between."""
    release = asyncio.Event()
    chats = [Conversation("user", str(number % 100), "agent") for number in range(count)]
    gc.collect()
    started = time.perf_counter()
    async with Offloader(deadline=0, max_tasks=count) as offloader:
        tool = Tool("slow", release.wait)
        await asyncio.gather(*(offloader.call(chat, tool, call_id="c") for chat in chats))
        held = tracemalloc.get_traced_memory()[0]
        release.set()
        assert len((await offloader.shutdown(drain=60)).drained) == count
    return time.perf_counter() - started, held


async def per_task() -> tuple[float, str]:
    small, large = [min([(await background(n))[0] for _ in range(5)]) / n for n in (1000, 10_000)]
    return large / small, f"{small * 1e6:.0f} and {large * 1e6:.0f} µs"


async def growth() -> None:
    score("time per task, 10,000 over 1,000", *await per_task(), at_most=1.5)
    # A full collection walks the whole heap, so this line shows how much of the growth is its own.
    gc.disable()
    ratio, detail = await per_task()
    print(f"        the same with the collector paused: {ratio:.2f} ({detail})")
    gc.enable()
    tracemalloc.start()
    small, large = [(await background(n))[1] / n for n in (1000, 10_000)]
    score(
        "memory per task, 10,000 over 1,000",
        large / small,
        f"{small:.0f} and {large:.0f} bytes",
        at_most=1.2,
    )


if __name__ == "__main__":
    asyncio.run(fast_calls())
    asyncio.run(growth())
    finish()
