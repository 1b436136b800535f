import asyncio
import random
from collections import Counter

import pytest

from qarig.tool_offload import Conversation, ManualClock, MemoryBus, Offloader, Placeholder, Tool
from qarig.tool_offload.harness import HeldTool

CHAT = Conversation("user", "session", "agent")


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


class Jittery(MemoryBus):
    """Other tasks run before and after each step, as they do around a database's."""

    def __init__(self, rng):
        super().__init__()
        for name in ("register", "settle", "tasks"):
            setattr(self, name, self._around(getattr(self, name), rng))

    @staticmethod
    def _around(step, rng):
        async def slow(*arguments):
            await turns(rng.randrange(3))
            result = await step(*arguments)
            await turns(rng.randrange(3))
            return result

        return slow


async def race(seed):
    rng, clock, held, stops = random.Random(seed), ManualClock(), HeldTool(), []
    bus = Jittery(rng)
    async with Offloader(bus, clock=clock) as offloader:
        tool = Tool("t", held.run, concurrency_safe=rng.random() < 0.5)
        call = asyncio.create_task(offloader.call(CHAT, tool, call_id="c"))

        def stop():
            if call.done() and not call.cancelled() and isinstance(call.result(), Placeholder):
                stops.append(asyncio.create_task(offloader.stop(CHAT, call.result().task_id)))

        moves = [lambda: clock.jump(10), held.released.set, stop, stop]
        moves += [call.cancel] * (rng.random() < 0.4)
        for move in rng.sample(moves, len(moves)):
            await turns(rng.choice([0, 1, 2, 3, 5, 12]))
            move()
        await turns(60)
        outcomes = ["stopped" for task in stops if task.result()]
        outcomes += ["delivered" for _ in await offloader.take_hints(CHAT)]
        if call.cancelled():
            outcomes.append("cancelled")
        elif not isinstance(call.result(), Placeholder):
            outcomes.append("returned")
        assert await bus.tasks(CHAT) == [], seed
    assert len(outcomes) == 1, (seed, outcomes)
    return outcomes[0]


@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.long)])
async def test_each_call_has_exactly_one_outcome(count):
    before, seen = asyncio.all_tasks(), Counter()
    for seed in range(count):
        seen[await race(seed)] += 1
        assert asyncio.all_tasks() == before, seed
    print(dict(seen))
    assert seen.keys() == {"returned", "delivered", "stopped", "cancelled"}
