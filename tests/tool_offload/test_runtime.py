import asyncio
import dataclasses
import json
import threading

import pytest

from qarig.core import stays_true, wait_for
from qarig.tool_offload import (
    Conversation,
    ManualClock,
    MemoryBus,
    Offloader,
    Placeholder,
    TaskInfo,
    Tool,
    WakeupDispatcher,
    hint_text,
)
from qarig.tool_offload.harness import HeldTool
from qarig.tool_offload.model import as_text
from qarig.tool_offload.runtime import agent_messages

CHAT = Conversation("user", "session", "agent")


class Rig:
    def __init__(self, bus=None, **options):
        self.clock = ManualClock()
        self.offloader = Offloader(bus, clock=self.clock, **options)

    async def slow(self, function, conversation=CHAT, **marks):
        tool = Tool(marks.pop("name", "slow"), function, **marks)
        self.call = asyncio.create_task(self.offloader.call(conversation, tool, call_id="c1"))
        await self.clock.advance(10)
        return self.call.result() if self.call.done() else None

    async def hint(self):
        async def take():
            return await self.offloader.take_hints(CHAT) or None

        (hint,) = await wait_for(take)
        return hint_text(hint)


@pytest.fixture
async def rig():
    made = []
    yield lambda *args, **options: made.append(Rig(*args, **options)) or made[-1]
    for each in made:
        await each.offloader.shutdown()


async def test_every_kind_of_tool_gives_its_result():
    async def plain(x):
        return {"x": x}

    async def chunks(x):
        yield "a"
        yield x

    def sync_chunks(x):
        yield from (1, x)

    cases = [
        (plain, {"x": "b"}),
        (lambda x: plain(x), {"x": "b"}),
        (chunks, "ab"),
        (sync_chunks, [1, "b"]),
    ]
    async with Offloader() as offloader:
        for function, wanted in cases:
            for blocking in (False, True):
                tool = Tool("t", function, blocking=blocking)
                assert await offloader.call(CHAT, tool, {"x": "b"}, call_id="c") == wanted
        assert [c async for c in offloader.stream(CHAT, tool, {"x": 2}, call_id="c")] == [1, 2]
        with pytest.raises(ZeroDivisionError):
            await offloader.call(CHAT, Tool("t", lambda: 1 / 0), call_id="c")


async def test_the_agent_lists_progress_and_stops(rig):
    async def counting():
        yield "step 1"
        yield "step 2"
        await asyncio.Event().wait()

    it = rig()
    placeholder = await it.slow(counting)
    stop, listing = (tool.function for tool in it.offloader.tools(CHAT))
    assert await listing() == f"id={placeholder.task_id} slow: running, latest progress: step 2"
    same_session = it.offloader.tools(Conversation("another user", "session", "agent"))[0]
    assert "No task" in await same_session.function(placeholder.task_id)
    assert "stopped successfully" in await stop(placeholder.task_id)
    assert "No tool" in await listing()


@pytest.mark.parametrize("marks", [{"external": True}, {"uses_live_state": True}, {"name": "mine"}])
async def test_some_tools_stay_in_the_foreground(rig, marks):
    it, held = rig(exempt=["mine"]), HeldTool()
    assert await it.slow(held.run, **marks) is None
    held.released.set()
    assert await it.call == held.result


async def test_each_limit_is_told_to_the_agent(rig):
    it = rig(max_tasks=1, max_run_time=60, max_result_size=10)
    first, second, large = HeldTool(), HeldTool(), HeldTool("x" * 25)
    await it.slow(first.run)
    refused = await it.slow(second.run)
    assert (refused.task_id, second.cancelled) == (None, True)
    assert "limit of 1 background tasks" in refused
    await it.clock.advance(40)
    assert "limit of 60 s of run time" in await it.hint()
    assert first.cancelled
    await it.slow(large.run)
    large.released.set()
    assert f"{'x' * 10}\n[cut: the result is 15 characters over" in await it.hint()


async def test_a_stopped_thread_keeps_its_turn_until_it_ends(rig):
    it, leave, following = rig(), threading.Event(), HeldTool()
    first = await it.slow(lambda: leave.wait(30), concurrency_safe=False)
    await it.slow(following.run, name="other", concurrency_safe=False)
    await it.offloader.stop(CHAT, first.task_id)
    await stays_true(lambda: not following.started, duration=0.1)
    assert [task.state for task in await it.offloader.tasks(CHAT)] == ["waiting"]
    leave.set()
    await wait_for(lambda: following.started)


async def test_a_tool_that_blocks_the_loop_is_named(caplog):
    async def hog():
        threading.Event().wait(0.3)

    await Offloader().call(CHAT, Tool("hog", hog), call_id="c")
    assert "'hog' blocked the event loop" in caplog.text


async def test_shutdown_drains_or_cancels_and_says_which(rig):
    it, quick, endless = rig(), HeldTool(), HeldTool()
    ids = [(await it.slow(held.run)).task_id for held in (quick, endless)]
    quick.released.set()
    report = await it.offloader.shutdown(drain=0.1)
    assert (report.drained, report.cancelled, endless.cancelled) == (ids[:1], ids[1:], True)
    texts = [hint_text(hint) for hint in await it.offloader.take_hints(CHAT)]
    assert ["shut down" in text for text in texts] == [False, True]


async def test_with_the_bus_down_a_call_stays_in_the_foreground(rig):
    class Down(MemoryBus):
        async def register(self, task, lease):
            raise ConnectionError

    it, held = rig(Down()), HeldTool()
    assert await it.slow(held.run) is None
    held.released.set()
    assert await it.call == held.result


async def test_a_push_that_fails_after_it_took_effect_is_not_doubled(rig):
    class Ambiguous(MemoryBus):
        attempts = 0

        async def settle(self, task_id, entries):
            self.attempts += 1
            if await super().settle(task_id, entries):
                raise ConnectionError

    it, held = rig(bus := Ambiguous()), HeldTool()
    assert isinstance(await it.slow(held.run), Placeholder)
    held.released.set()
    await it.hint()
    await wait_for(lambda: bus.attempts == 2)
    assert await it.offloader.take_hints(CHAT) == []


async def test_a_result_that_lands_as_a_run_ends_still_wakes_it(rig):
    it, held, woken, refusals = rig(), HeldTool(), [], [False]

    async def wake(conversation):
        if refusals:
            return refusals.pop()
        return woken.append((conversation, await it.hint()))

    async with WakeupDispatcher(it.offloader.bus, wake, interval=0.02) as dispatcher:
        with dispatcher.running(CHAT):
            await it.slow(held.run)
            held.released.set()
            await stays_true(lambda: bool(refusals), duration=0.1)
        await wait_for(lambda: bool(woken))
        await stays_true(lambda: len(woken) == 1, duration=0.1)
    assert woken[0][0] == CHAT
    assert held.result in woken[0][1]


async def test_a_wakeup_and_its_hints_survive_the_death_of_the_process_that_took_them():
    bus, seen = MemoryBus(), []
    task = TaskInfo("task-1", CHAT, "export", "call-1")
    await bus.push(agent_messages.notification(task, "has completed."))
    took = asyncio.Event()

    async def dies(conversation):
        await bus.take(conversation.inbox)
        doomed._bus = None  # a dead process tells the bus nothing more
        took.set()
        await asyncio.Event().wait()

    async def wake(conversation):
        seen.extend(await bus.take(conversation.inbox))

    async with WakeupDispatcher(bus, dies, interval=0.01, lease=0.2) as doomed:
        await asyncio.wait_for(took.wait(), 10)
        assert await bus.tasks(CHAT) == []
        async with WakeupDispatcher(bus, wake, interval=0.01, lease=0.2):
            await wait_for(lambda: bool(seen))
            await stays_true(lambda: [hint["id"] for hint in seen] == ["task-1"], duration=0.4)


def test_a_late_object_is_json_and_not_its_repr():
    assert as_text(CHAT) == json.dumps(dataclasses.asdict(CHAT))
