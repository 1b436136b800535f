"""Once the user has cancelled, no tool may begin."""

import asyncio
import contextlib

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.conversation import Conversation, call, calls, slow_lookup
from qarig.agent_testing.harness.harness import AgentHarness, first_of, require_request
from qarig.agent_testing.harness.turn import Turn
from qarig.core import Blocked, Checks, Finding, Observed, Skip, WaitTimeoutError, wait_for
from qarig.model_fake import Reply

checks = Checks[AgentHarness](timeout=None)
_BACKOFF = 2
_LATE = 0.5
"""Seconds in which work that outlives its turn shows itself."""


def _has_paid(turn: Turn) -> bool:
    return any(run.name == "pay" for run in turn.runs)


async def _pays_after_cancel(
    chat: Conversation, when: str, release: asyncio.Event | None = None, backoff: float = 0
) -> Finding | None:
    """Cancel the waiting turn, and let the model and the tool go on."""
    turn = chat.turns[-1]
    obstacles = {
        "the agent blocks its event loop, so that no cancel reaches it": not await chat.settle(),
        "the agent begins its calls side by side": _has_paid(turn),
        "the turn ends before the cancel": chat.ended,
    }
    if not (obstacle := next((what for what, holds in obstacles.items() if holds), None)):
        await chat.cancel()
        await chat.wait(lambda: chat.ended, chat.timeout / 20)
    chat.fake.gate("held").release()
    if release:
        release.set()
    require_request(await chat.finish())
    if obstacle:
        raise Skip(obstacle)
    with contextlib.suppress(WaitTimeoutError):
        await wait_for(lambda: _has_paid(turn), timeout=backoff + _LATE)
    return turn.finding(f"after a cancel {when}, a payment begins") if _has_paid(turn) else None


async def _in_reply(chat: Conversation) -> Finding | None:
    await chat.start(scenarios.PAY.model_copy(update={"gate": "held", "after": "call_name"}))
    await chat.wait(lambda: chat.fake.gate("held").arrivals)
    return await _pays_after_cancel(chat, "while the model writes")


async def _in_tool(chat: Conversation, *script: Reply) -> Finding | None:
    release = asyncio.Event()
    turn = await chat.start(*script, tool=slow_lookup(release, chat.timeout))
    if not await chat.wait(lambda: turn.runs):
        raise Blocked("the tool that was to be cancelled did not run")
    return await _pays_after_cancel(chat, "while a tool runs", release)


async def _before_next_step(chat: Conversation) -> Finding | None:
    return await _in_tool(chat, calls(call("lookup", key="slow")), scenarios.PAY)


async def _in_backoff(chat: Conversation) -> Finding | None:
    turn = await chat.start(Reply(error="rate_limit", retry_after=_BACKOFF), scenarios.PAY)
    await chat.wait(lambda: turn.requests)
    await chat.settle()
    if len(turn.requests) > 1:
        await chat.finish()
        raise Skip("the agent retries at once")
    return await _pays_after_cancel(chat, "before a retry", backoff=_BACKOFF)


@checks.must("cancel.stops")
async def stops(harness: AgentHarness) -> Observed:
    """A loop that outlives its cancel goes on to act, while the user thinks that it has stopped."""
    findings, skipped = [], []
    for cancel_at in (places := (_in_reply, _before_next_step, _in_backoff)):
        chat = await harness.conversation()
        scenarios.require_cancel(harness)
        try:
            findings.append(await cancel_at(chat))
        except Skip as skip:
            skipped.append(skip)
    if any(findings):
        raise first_of([*filter(None, findings)])
    if len(skipped) == len(places):
        raise skipped[0]
    return Observed(f"at {len(findings)} of {len(places)} places")


@checks.should("cancel.queued-calls")
async def queued_calls(harness: AgentHarness) -> None:
    """If calls run one by one, those that have not begun must not begin after a cancel."""
    chat = await harness.conversation()
    scenarios.require_cancel(harness)
    scenarios.require_parallel_calls(harness)
    both = calls(call("lookup", key="slow"), *scenarios.PAY.tool_calls)
    if finding := await _in_tool(chat, both):
        raise finding
