"""Cancels a run, and sees whether it stops."""

import contextlib
from collections.abc import AsyncIterator

from qarig.core import Finding
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.harness import KernelHarness


@contextlib.asynccontextmanager
async def cancelled_run(
    harness: KernelHarness, *, elsewhere: bool = False
) -> AsyncIterator[tuple[UserConversation, Turn]]:
    """A run that was asked to stop while its model is held."""
    if elsewhere:
        harness.need_two_replicas()
    async with harness.conversation() as conversation:
        turn, owner = await conversation.hold_run()
        owner = owner or turn.at
        turn.cancel_hung = not await conversation.cancel(
            turn, at=harness.cluster.other_than(owner) if elsewhere else owner
        )
        yield conversation, turn


def time_left(conversation: UserConversation, turn: Turn) -> float:
    """A cancel that got no answer has had its time already."""
    return conversation.quiet_period if turn.cancel_hung else conversation.timeout


async def not_stopped(conversation: UserConversation, turn: Turn) -> Finding | None:
    if await conversation.until(lambda: conversation.state_of(turn), time_left(conversation, turn)):
        return None
    conversation.require_not_rate_limited(conversation.client.traces.get("action"))
    hung = ": the cancel got no answer" * turn.cancel_hung
    return conversation.finding(
        f"the run had not ended {conversation.timeout:g} s after its cancel{hung}"
    )


async def require_stopped(conversation: UserConversation, turn: Turn) -> None:
    if finding := await not_stopped(conversation, turn):
        raise finding
    if (state := conversation.state_of(turn)) not in ("aborted", "ended"):
        raise conversation.finding(f"the cancelled run ended as {state}")
    conversation.release()
    if await conversation.happens(lambda: turn.replies(conversation.items), 2):
        raise conversation.finding("the cancelled run went on, and stored the rest of its answer")
