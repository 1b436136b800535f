import asyncio
import random
import re
import sys
from collections import Counter

import pytest

from qarig.core import CannotRunError, Child, free_port, run_suite, wait_for
from qarig.core.processes.postgres import throwaway_postgres
from qarig.tool_offload import (
    SUITE,
    Conversation,
    Offloader,
    PostgresBus,
    Settings,
    Tool,
    hint_text,
)
from qarig.tool_offload.harness import HeldTool

REPLICA = """
import asyncio, random, sys
from qarig.tool_offload import Conversation, Offloader, PostgresBus, Tool

async def main(dsn, session):
    bus = PostgresBus(dsn, pool_size=2)
    async with bus, Offloader(bus, deadline=0.005, lease=1) as offloader:
        while True:
            tool = Tool("nap", lambda: asyncio.sleep(random.uniform(0.01, 0.3), "rested"))
            result = await offloader.call(Conversation("u", session, "a"), tool, call_id="c")
            print(getattr(result, "task_id", "fast"), flush=True)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def postgres():
    with throwaway_postgres() as server:
        yield server


@pytest.mark.parametrize("kind", ["target", "bus"])
@pytest.mark.parametrize("name", ["memory", "postgres"])
async def test_ours_pass_every_check(kind, name):
    chosen = "reference" if (kind, name) == ("target", "memory") else name
    report = await run_suite(SUITE, Settings(**{kind: chosen}), keep=False)
    assert [result for result in report.results if result.outcome != "pass"] == []


async def test_a_stop_from_another_replica_and_a_result_across_a_restart(postgres):
    chat, stopped, kept = Conversation("u", "two replicas", "a"), HeldTool(), HeldTool()
    async with (
        PostgresBus(postgres.url) as first,
        PostgresBus(postgres.url) as second,
        Offloader(first, deadline=0.01) as owner,
        Offloader(second) as other,
    ):
        doomed, _ = [await owner.call(chat, Tool("t", h.run), call_id="c") for h in (stopped, kept)]
        assert await other.stop(chat, doomed.task_id)
        await wait_for(lambda: stopped.cancelled)
        await asyncio.to_thread(postgres.stop)
        kept.released.set()
        await asyncio.to_thread(postgres.start)

        async def delivered():
            return await other.take_hints(chat) or None

        hints = await wait_for(delivered, timeout=30, retry_on=Exception)
    assert [kept.result in hint_text(hint) for hint in hints] == [True]


async def test_a_wrong_dsn_is_one_clear_error():
    with pytest.raises(CannotRunError, match="cannot use PostgreSQL") as raised:
        await PostgresBus(f"postgresql://u:hunter2@127.0.0.1:{free_port()}/x").__aenter__()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.long)])
async def test_killed_replicas_deliver_or_lose_each_task_once(postgres, kills):
    chat, rng, promised = Conversation("u", f"kills {kills}", "a"), random.Random(7), []

    async def replica():
        for _ in range(kills // 2):
            async with Child(
                [sys.executable, "-c", REPLICA, postgres.url, chat.session_id]
            ) as child:
                wanted = rng.randrange(3, 40)
                await wait_for(lambda: child.output.count("task-") >= wanted, timeout=60)  # noqa: B023
                await asyncio.to_thread(child.kill)
                promised.extend(re.findall(r"(?m)^task-\w+$", child.output))

    await asyncio.gather(replica(), replica())
    async with PostgresBus(postgres.url) as bus, Offloader(bus, lease=1) as survivor:

        async def swept():
            return not await survivor.tasks(chat)

        await wait_for(swept, timeout=60)
        hints = await survivor.take_hints(chat)
    seen = Counter(hint["id"] for hint in hints)
    lost = sum("was lost" in hint_text(hint) for hint in hints)
    print(f"{len(promised)} promised, {len(hints) - lost} delivered, {lost} reported lost")
    assert set(promised) <= seen.keys()
    assert set(seen.values()) == {1}
    assert lost
