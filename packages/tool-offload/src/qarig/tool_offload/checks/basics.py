"""What any offloading runtime does."""

import asyncio
import json
import re
from dataclasses import asdict

from qarig.core import Checks, Finding
from qarig.tool_offload.harness import (
    NO_HINT,
    REAL_RESULT,
    RUNS_ON,
    OffloadHarness,
    bad_placeholder,
)
from qarig.tool_offload.runtime.agent_messages import hint_text

checks = Checks[OffloadHarness]()


@checks.must("basics.fast-result")
async def fast_result(harness: OffloadHarness) -> None:
    """A call that ends in time must return its real result, and leave nothing behind."""
    result = await harness.quick_call()
    if (result.call_id, result.text, result.is_error) != ("call-1", REAL_RESULT, False):
        raise Finding(f"a fast call gave {result}")

    async def left() -> object:
        target, conversation = harness.target, harness.conversation
        return await target.tasks(conversation) or await target.hints(conversation)

    await harness.never(left, "a fast call left a task or a hint")


@checks.must("basics.fast-error")
async def fast_error(harness: OffloadHarness) -> None:
    """The agent can only correct a call if it sees the tool's real error."""
    held, tool = harness.held(ValueError("the real error"))
    held.released.set()
    result = await harness.call(tool)
    if not result.is_error or "the real error" not in result.text:
        raise Finding(f"a tool that raised at once gave {result}")


@checks.must("basics.placeholder")
async def placeholder(harness: OffloadHarness) -> None:
    """A slow call must free the agent, with a placeholder under its call id that names the task."""
    held, tool = harness.held()
    result = await harness.call(tool, "call-1")
    named = await harness.task_id_in(result.text)
    if result.call_id != "call-1" or not (
        named and re.search(harness.wording.placeholder, result.text)
    ):
        raise bad_placeholder(result)
    if held.cancelled:
        raise Finding("the task that the placeholder names was cancelled")


@checks.must("basics.hint")
async def hint(harness: OffloadHarness) -> None:
    """The late result must reach the conversation's inbox once, in the shape that UIs read."""
    held, tool = harness.held()
    await harness.offload(tool, "call-1")
    held.released.set()
    first, *_ = await harness.hints(missing=NO_HINT)
    wording = harness.wording
    try:
        text = hint_text(first)
        source = json.loads(first["source"]) if wording.source else None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Finding("a hint needs `hint` blocks, and `source` as JSON text", hint=first) from None
    labelled = re.search(wording.source, json.dumps(source, ensure_ascii=False, sort_keys=True))
    if not (
        first.get("type") == "hint"
        and first.get("id")
        and labelled
        and re.search(wording.notification, text)
    ):
        raise Finding("the hint's type, id, source or tags are wrong", hint=first)
    if str(held.result) not in text:
        raise Finding("the hint lacks the result", hint=first)

    async def more() -> object:
        return (await harness.target.hints(harness.conversation))[1:]

    await harness.never(more, "one result was delivered twice")


@checks.must("basics.wakeup")
async def wakeup(harness: OffloadHarness) -> None:
    """An idle conversation sees its late result only if it is woken, with all three ids."""
    held, tool = harness.held()
    await harness.offload(tool)
    held.released.set()
    await harness.hints()
    first, *_ = await harness.expect(
        lambda: harness.target.wakeups(harness.conversation), "no wakeup was queued"
    )
    if not asdict(harness.conversation).items() <= first.items():
        raise Finding("the wakeup lacks the user, session or agent id", wakeup=first)


@checks.must("basics.stop")
async def stop(harness: OffloadHarness) -> None:
    """`ToolStop` must really cancel the task, and take it out of the registry."""
    held, tool = harness.held()
    task_id = await harness.offload(tool)
    answer = await harness.target.stop(harness.conversation, task_id)
    if not re.search(harness.wording.stopped, answer):
        raise Finding(f"ToolStop answered {answer!r}")
    await harness.expect(lambda: held.cancelled, RUNS_ON)

    async def unregistered() -> bool:
        return task_id not in await harness.target.tasks(harness.conversation)

    await harness.expect(unregistered, "a stopped task stays registered")


@checks.must("basics.live-state")
async def live_state(harness: OffloadHarness) -> None:
    """A tool that uses the agent's live state must not run beside the agent."""
    held, tool = harness.held(uses_live_state=True)
    call = harness.start(tool)
    await asyncio.wait([call], timeout=2 * harness.deadline)
    held.released.set()
    await harness.expect(call.done, "a foreground call never returned")
    if call.result().text != held.result:
        raise Finding(f"a tool that uses live state gave {call.result()}")
