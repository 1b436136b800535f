"""The ways in which offloading runtimes are known to go wrong."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator
from functools import partial

from qarig.core import Blocked, Checks, Finding, Inconclusive
from qarig.tool_offload.harness import RUNS_ON, OffloadHarness
from qarig.tool_offload.model import Tool

_TRIES = 5
"""For what must happen before the deadline, which a loaded machine can miss."""

checks = Checks[OffloadHarness]()


@checks.must("faults.caller-cancel")
async def caller_cancel(harness: OffloadHarness) -> None:
    """A tool whose caller was cancelled must not run on where nobody can see or stop it."""
    for _ in range(_TRIES):
        held, tool = harness.held()
        call = harness.start(tool)
        await harness.expect(partial(getattr, held, "started"), Blocked("the tool did not start"))
        if call.cancel():
            break
    else:
        raise Blocked("the deadline passed before the caller could be cancelled; raise --deadline")
    await harness.expect(lambda: held.cancelled, "the tool runs on after its caller was cancelled")


@checks.must("faults.streaming")
async def streaming(harness: OffloadHarness) -> None:
    """A streaming tool's chunks must reach the user as they come, and not all at the end."""
    seen_in_time: list[bool] = []

    async def chunks() -> AsyncIterator[str]:
        """Give one chunk, and another once the first has been seen."""
        yield "first"
        until = asyncio.get_running_loop().time() + harness.deadline / 2
        await harness.expect(
            lambda: harness.chunks or asyncio.get_running_loop().time() > until, ""
        )
        seen_in_time.append(bool(harness.chunks))
        yield "second"

    for _ in range(_TRIES):
        seen_in_time.clear()
        harness.chunks.clear()
        await harness.call(Tool("chunks", chunks))
        if all(await harness.expect(lambda: seen_in_time, "the tool was cut off")):
            return
    raise Finding("the first chunk was held back until the tool had ended")


@checks.must("faults.late-failure")
async def late_failure(harness: OffloadHarness) -> None:
    """An agent that is told that a failed tool completed goes on as if it had worked."""
    error = ValueError("the disk is full")
    text = await harness.notification(error, missing="a late failure is never reported")
    own, found, _ = text.partition(str(error))
    like_success = (await harness.notification(str(error))).partition(str(error))[0] == own
    if not found or like_success or not re.search(harness.wording.failed, own):
        raise Finding("a late failure is not reported as a failure", hint=text)


@checks.must("faults.stopped-delivers")
async def stopped_delivers(harness: OffloadHarness) -> None:
    """A stopped task that still delivers wakes the agent for a result that it gave up."""
    held, tool = harness.held()
    await harness.target.stop(harness.conversation, await harness.offload(tool))
    await harness.expect(
        lambda: held.cancelled, Inconclusive.blocked_by("basics.stop", Finding(RUNS_ON))
    )

    async def delivered() -> object:
        target, conversation = harness.target, harness.conversation
        return await target.hints(conversation) or await target.wakeups(conversation)

    await harness.never(delivered, "a stopped task still delivers a hint or a wakeup")


@checks.must("faults.notification-id")
async def notification_id(harness: OffloadHarness) -> None:
    """The agent matches a notification to its task, and to `ToolStop`, by one and the same id."""
    if "TASK" not in (text := await harness.notification("done")):
        raise Finding("the notification lacks the id that the placeholder gave", hint=text)


@checks.must("faults.failed-push", alone=True)
async def failed_push(harness: OffloadHarness) -> None:
    """One hiccup of the bus must not lose the result of minutes of work."""
    held, tool = harness.held()
    await harness.offload(tool)
    harness.target.fail_next_push()
    held.released.set()
    await harness.hints(missing="one failed push to the bus lost the result")


@checks.must("faults.overlap")
async def overlap(harness: OffloadHarness) -> None:
    """A tool that is not concurrency-safe corrupts its state if a second call starts meanwhile."""
    first, tool = harness.held(concurrency_safe=False)
    second, again = harness.held(concurrency_safe=False, name=tool.name)
    await harness.offload(tool)
    await asyncio.wait([harness.start(again)], timeout=2 * harness.deadline)
    if second.started:
        raise Finding("a second call started while the first ran in the background")
    first.released.set()


@checks.must("faults.wakeup-merge")
async def wakeup_merge(harness: OffloadHarness) -> None:
    """Each surplus wakeup is a paid run of the model over an empty inbox."""
    tools = [harness.held() for _ in range(5)]
    await asyncio.gather(*(harness.offload(tool) for _, tool in tools))
    for held, _ in tools:
        held.released.set()
    await harness.hints(5)

    async def surplus() -> object:
        return (await harness.target.wakeups(harness.conversation))[1:]

    await harness.never(surplus, "five results queued more than one wakeup")


@checks.must("faults.blocking", alone=True)
async def blocking(harness: OffloadHarness) -> None:
    """An async tool that blocks the event loop freezes every conversation, deadline or not."""
    harness.require_mark("blocking")
    done = threading.Event()

    async def stuck() -> str:
        """Block without awaiting."""
        done.wait(harness.timeout / 2)
        done.set()
        return "finished"

    try:
        await harness.call(Tool("stuck", stuck, blocking=True))
        if done.is_set():
            raise Finding("the agent waited for the end of a tool that is marked as blocking")
    finally:
        done.set()
