import asyncio
import gc
import itertools
import os
import random
import signal
from collections import Counter

import psutil
import pytest

from qarig.core import wait_for
from qarig.plugin_platform import Limits, PluginCrashError, Worker


def held():
    gc.collect()
    us = psutil.Process()
    return us.num_fds(), {child.pid for child in us.children(recursive=True)}


@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=pytest.mark.long)])
async def test_every_call_gets_one_answer_and_nothing_leaks(package, kills):
    folder = package(runtime={"maxConcurrency": 8})
    async with Worker(folder):
        pass  # The watchdog starts with the first worker, and stays.
    before, rng = held(), random.Random(7)
    numbers, outcomes, killed = itertools.count(), Counter(), []

    async def load():
        while len(killed) < kills:
            number = next(numbers)
            try:
                assert await worker.call("echo", number) == number
                outcomes["answered"] += 1
            except PluginCrashError:
                outcomes["crashed"] += 1

    async with Worker(folder, limits=Limits(backoff=0.001)) as worker:
        callers = asyncio.gather(*(load() for _ in range(32)))
        for _ in range(kills):
            goal = outcomes["answered"] + rng.randrange(16, 200)

            def busy(goal=goal):
                return outcomes["answered"] > goal and worker.pid not in killed and worker.pid

            killed.append(await wait_for(busy, timeout=120, interval=0.002))
            os.kill(killed[-1], signal.SIGKILL)
        await asyncio.wait_for(callers, 120)
        await wait_for(lambda: worker.restarts == kills, timeout=120)
    print(dict(outcomes))
    assert outcomes.total() == next(numbers)
    assert 0 < outcomes["crashed"] <= 8 * kills
    await wait_for(lambda: held()[0] <= before[0] and held()[1] <= before[1], timeout=30)
