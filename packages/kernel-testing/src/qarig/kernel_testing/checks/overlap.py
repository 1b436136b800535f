"""Two conversations of one user, whose runs are under way at the same time."""

import contextlib
from collections.abc import AsyncIterator

from qarig.core import Checks, Skip
from qarig.kernel_testing.checks import basics
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.special_cases import special_case_of

checks = Checks[KernelHarness](timeout=None)


@contextlib.asynccontextmanager
async def _both_held(
    harness: KernelHarness,
) -> AsyncIterator[tuple[UserConversation, UserConversation]]:
    """Each is in the middle of the model's text."""
    async with (
        special_case_of("basics.reply", basics.reply, harness),
        harness.conversation() as first,
        harness.conversation(beside=first) as second,
    ):
        await first.hold_run()
        turn = second.start_post(hold="midway")
        await second.until(
            lambda: second.script.held_ports(turn) or turn.posted not in (None, "accepted")
        )
        if turn.posted == "failed":
            raise second.finding("while another conversation has a run, a post fails")
        if not second.script.held_ports(turn):
            raise Skip("the server works on one run of a user at a time")
        yield first, second


@checks.must("overlap.answers")
async def answers(harness: KernelHarness) -> None:
    """Runs that overlap each store and stream their own answer. Else a buffer or a channel that
    they share writes one chat's words into another.
    """
    async with _both_held(harness) as (first, second), second.watch_if_offered() as watcher:
        for conversation in (first, second):
            await conversation.finish("lost", "unended")
        if watcher:
            await watcher.until(lambda: watcher.terminals, timeout=second.quiet_period)
            if first.turns[-1].key in watcher.text:
                summary = "a watcher hears the answer of another conversation"
                raise second.finding(summary, **watcher.evidence())
        for own, other in ((first, second), (second, first)):
            await own.read()
            if other.turns[-1].key in own.said("assistant"):
                raise own.finding("the history has the answer of another conversation")
            if not own.turns[-1].answered(own.items):
                end = own.describe_end(own.turns[-1])
                raise own.finding(f"beside another run, a run lost its answer: {end}")


@checks.must("overlap.cancel")
async def cancel(harness: KernelHarness) -> None:
    """A cancel stops the run of its own conversation alone. Else Stop in one tab ends the work
    in every other.
    """
    async with (
        special_case_of("overlap.answers", answers, harness),
        _both_held(harness) as (first, second),
    ):
        cancelled, turn = first.turns[-1], second.turns[-1]
        await first.cancel(cancelled, at=cancelled.at)
        await first.until(lambda: first.state_of(cancelled), 2 * first.quiet_period)
        await second.finish("lost", "unended")
        if not turn.answered(second.items):
            end = second.describe_end(turn)
            raise second.finding(f"a cancel in another conversation cost a run its answer: {end}")
