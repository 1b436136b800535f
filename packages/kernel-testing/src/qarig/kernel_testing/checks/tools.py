"""Runs with tools: whatever the model calls, the run ends and the conversation goes on."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from qarig.core import Checks, Observed
from qarig.core.reports.text import count
from qarig.kernel_testing.checks import basics
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import Calls, Turn
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.special_cases import require_each, special_case_of
from qarig.model_fake import Reply, ToolCall

checks = Checks[KernelHarness](timeout=None)


async def _run(conversation: UserConversation, calls: Calls, **script: Any) -> Turn:
    # A server that answers within the request may fail the post instead of the run.
    turn = conversation.start_post(calls=calls, **script)
    await conversation.finish("lost", "unended")
    conversation.require_no_approval()
    conversation.require_tool_called(turn)
    return turn


async def _require_whole_turn(
    conversation: UserConversation, what: str, calls: Calls, *, both: bool = False
) -> None:
    turn = await _run(conversation, calls)
    if not turn.answered(conversation.items):
        raise conversation.finding(
            f"a run with {what} gave no answer: {conversation.describe_end(turn)}"
        )
    await conversation.require_answer(f"after a run with {what}")
    for note in (turn.note, turn.second_note)[: 1 + both]:
        if (effects := conversation.script.tool_counter.effects(note)) != 1:
            summary = f"with {what}, a call did not take effect once: {count(effects, 'time')}"
            raise conversation.finding(summary)
    conversation.verify("reply", "terminal")


@checks.must("tools.answer")
async def answer(harness: KernelHarness) -> None:
    """A run in which the model speaks and then calls a tool gets its answer, and so does the next
    message. A call that is stored in the wrong shape makes the provider refuse every later request.
    """
    async with (
        special_case_of("basics.reply", basics.reply, harness),
        special_case_of("basics.tool-once", basics.tool_once, harness),
        harness.conversation(tool=True) as conversation,
    ):
        call = conversation.script.call
        await _require_whole_turn(
            conversation,
            "text before a call",
            lambda turn: [Reply(text="Let me see.", tool_calls=(call(turn.note),))],
        )


@contextlib.asynccontextmanager
async def _special_case(harness: KernelHarness) -> AsyncIterator[UserConversation]:
    async with (
        special_case_of("tools.answer", answer, harness),
        harness.conversation(tool=True) as conversation,
    ):
        yield conversation


@checks.must("tools.parallel")
async def parallel(harness: KernelHarness) -> None:
    """Two calls in one reply each take effect once, and the conversation goes on. Else half of the
    work is left undone, or the provider refuses a history with a result too few.
    """
    harness.need_parallel_calls()
    async with _special_case(harness) as conversation:
        call = conversation.script.call
        await _require_whole_turn(
            conversation,
            "two calls in one reply",
            lambda turn: [Reply(tool_calls=(call(turn.note), call(turn.second_note)))],
            both=True,
        )


@checks.should("tools.steps")
async def steps(harness: KernelHarness) -> None:
    """A call that follows another call's result takes effect too. Else any task of two steps ends
    without an answer.
    """
    async with _special_case(harness) as conversation:
        call = conversation.script.call
        await _require_whole_turn(
            conversation,
            "one call after another",
            lambda turn: [Reply(tool_calls=(call(n),)) for n in (turn.note, turn.second_note)],
            both=True,
        )


@checks.must("tools.error")
async def error(harness: KernelHarness) -> Observed:
    """When a tool raises, the run ends, and the next message is answered. A call that is left
    without a result makes the provider refuse every later request.
    """
    async with _special_case(harness) as conversation:

        def failing(turn: Turn) -> list[Reply]:
            harness.tool_counter.fail(turn.note)
            return [Reply(tool_calls=(conversation.script.call(turn.note),))]

        turn = await _run(conversation, failing)
        if not conversation.effects(turn):
            raise conversation.finding("the model's call did not run the tool")
        await conversation.require_answer("after a tool's error")
        return Observed(conversation.describe_end(turn))


@checks.must("tools.bad-call")
async def bad_call(harness: KernelHarness) -> Observed:
    """After a call of an unknown tool, or with broken arguments, the run ends and the next message
    is answered. Else one slip of the model ends the conversation for good.
    """
    wrong: dict[str, dict[str, Any]] = {
        "a call of an unknown tool": {"name": "qa_no_such_tool", "arguments": {}},
        "a call without its argument": {"arguments": {}},
    }
    if harness.traits.dialect != "gemini":  # whose arguments are never text
        wrong["a call with invalid JSON"] = {"arguments": '{"note": "a" "b"}'}
    async with special_case_of("tools.answer", answer, harness):
        return await require_each(
            _survives(harness, what, fields) for what, fields in wrong.items()
        )


async def _survives(harness: KernelHarness, what: str, fields: dict[str, Any]) -> str:
    async with harness.conversation(tool=True) as conversation:
        call = ToolCall(**{"name": conversation.script.tool_name, **fields})
        turn = await _run(conversation, lambda _: [Reply(tool_calls=(call,))], times=1)
        await conversation.require_answer(f"after {what}")
        return f"after {what}, {conversation.describe_end(turn)}"
