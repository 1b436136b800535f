"""Stopping a run."""

import contextlib
from collections.abc import AsyncIterator

from qarig.core import Checks, Inconclusive, Skip
from qarig.kernel_testing.checks.basics import QUIET, require_answer
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.rig import Rig
from qarig.kernel_testing.suite.turn import Turn

checks = Checks[Rig]()


@contextlib.asynccontextmanager
async def _cancelled(rig: Rig, *, elsewhere: bool = False) -> AsyncIterator[tuple[Dialogue, Turn]]:
    """A run that was asked to stop while its model is held."""
    if elsewhere:
        rig.need_two_replicas()
    async with rig.dialogue() as talk:
        turn = await talk.say(hold="midway")
        owner = await talk.held(turn) or turn.at
        turn.cancel_hung = not await talk.cancel(
            turn, at=rig.other_than(owner) if elsewhere else owner
        )
        yield talk, turn


def _patience(talk: Dialogue, turn: Turn) -> float:
    """A cancel that got no answer has had its time already."""
    return QUIET if turn.cancel_hung else talk.rig.timeout


async def _require_stopped(talk: Dialogue, turn: Turn) -> None:
    if not await talk.until(lambda: talk.state_of(turn), timeout=_patience(talk, turn)):
        unanswered = ", which got no answer" * turn.cancel_hung
        raise talk.finding(
            f"the run had not ended {talk.rig.timeout:g} s after its cancel{unanswered}"
        )
    if (state := talk.state_of(turn)) not in ("aborted", "ended"):
        raise talk.finding(f"the cancelled run ended as {state}")
    talk.release()
    if await talk.until(lambda: turn.replies(talk.items), timeout=2 * QUIET):
        raise talk.finding("the cancelled run went on, and stored the rest of its answer")


@checks.must("basics.cancel")
async def cancel(rig: Rig) -> None:
    """A cancel ends the run as aborted while the model is still talking, and the next message
    works. Else the stop button does nothing.
    """
    async with _cancelled(rig) as (talk, turn):
        await _require_stopped(talk, turn)
        await require_answer(talk, "after a cancel")


@checks.should("basics.cancel-hangs-up")
async def cancel_hangs_up(rig: Rig) -> None:
    """A cancel closes the connection to the model. Else tokens that nobody reads are paid for."""
    async with _cancelled(rig) as (talk, turn):
        assert turn.gate
        call = turn.gate.arrivals[0]
        if not await talk.until(lambda: call.hung_up, timeout=_patience(talk, turn)):
            raise talk.finding(f"the model call was still open {rig.timeout:g} s after the cancel")


@checks.must("basics.cancel-in-tool")
async def cancel_in_tool(rig: Rig) -> None:
    """After a cancel in the middle of a tool call, a new message is answered. A call that is left
    without a result makes the provider refuse every later request.
    """
    async with rig.dialogue(tool=True) as talk:
        turn = await talk.say(tool=True, hold="tool")
        await talk.cancel(turn, at=await talk.held(turn) or turn.at)
        # A server may let a tool end before it stops the run.
        await talk.until(lambda: talk.state_of(turn), timeout=2 * QUIET)
        await talk.finish("unended", "lost")
        await require_answer(talk, "after a cancel during a tool call")
        talk.verify("effect")


@checks.must("replicas.cancel")
async def cancel_elsewhere(rig: Rig) -> None:
    """A cancel on one replica stops the run on another. Else the stop button works only when the
    load balancer is kind.
    """
    async with _cancelled(rig, elsewhere=True) as (talk, turn):
        await _require_stopped(talk, turn)


@checks.must("replicas.terminal-final")
async def terminal_final(rig: Rig) -> None:
    """A run that has ended keeps its state, even if the replica that ran it hears of the cancel
    too late. Else two clients disagree for ever on what happened.
    """
    async with _cancelled(rig, elsewhere=True) as (talk, turn):
        if not await talk.until(lambda: talk.state_of(turn)):
            raise Inconclusive("the cancel did not end the run", **talk.evidence())
        if talk.state_of(turn) == "ended":
            raise Skip("the driver does not say how a run ended: set `state` on its terminal items")
        talk.release()
        await talk.until(
            lambda: any(kind == "terminal" for kind, _ in talk.problems()), timeout=3 * QUIET
        )
        talk.verify("terminal")
