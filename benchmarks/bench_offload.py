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
CHATS = [Conversation("user", str(number % 100), "agent") for number in range(10_000)]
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
        rounds = [[await per_call(work) for work in works] for _ in range(21)]
    bare, theirs, *ours = (statistics.median(column) for column in zip(*rounds, strict=True))
    for name, own in zip(("stream", "call"), ours, strict=True):
        detail = f"{(own - bare) * 1e6:.1f} and {(theirs - bare) * 1e6:.1f} µs"
        score(
            f"time that {name} adds, over AgentScope's",
            (own - bare) / (theirs - bare),
            detail,
            at_most=0.5,
        )


async def background(count: int) -> int:
    """From the first call to the last delivery. Returns the bytes held in between."""
    release = asyncio.Event()
    async with Offloader(deadline=0, max_tasks=count) as offloader:
        tool = Tool("slow", release.wait)
        await asyncio.gather(*(offloader.call(chat, tool, call_id="c") for chat in CHATS[:count]))
        held = tracemalloc.get_traced_memory()[0]
        release.set()
        assert len((await offloader.shutdown(drain=60)).drained) == count
    return held


async def bare_tasks(count: int) -> None:
    release = asyncio.Event()

    async def call() -> asyncio.Task[object]:
        return asyncio.create_task(release.wait())

    tasks = await asyncio.gather(*(call() for _ in range(count)))
    release.set()
    await asyncio.wait(tasks)


async def per_task(work: Callable[[int], Awaitable[object]], total: int) -> tuple[float, str]:
    """`total` tasks or one batch, whichever is more, in batches of each size."""

    async def timed(size: int) -> float:
        batches = max(total // size, 1)
        gc.collect()
        started = time.perf_counter()
        for _ in range(batches):
            await work(size)
        return (time.perf_counter() - started) / (size * batches)

    rounds = [[await timed(size) for size in (1000, 10_000)] for _ in range(5)]
    small, large = (statistics.median(column) for column in zip(*rounds, strict=True))
    return large / small, f"{small * 1e6:.0f} and {large * 1e6:.0f} µs"


async def growth() -> None:
    # Python puts off a full collection until enough objects have aged. One batch of 1,000 ends
    # before it has paid for any, so both sizes do the same number of tasks.
    score(
        "time per task, 10,000 at once over 1,000", *await per_task(background, 30_000), at_most=1.5
    )
    for name, work in ("ours", background), ("bare asyncio tasks", bare_tasks):
        ratio, detail = await per_task(work, 0)
        print(f"        one batch after a collection, {name}: {ratio:.2f} ({detail})")
    tracemalloc.start()
    small, large = [await background(n) / n for n in (1000, 10_000)]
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
