"""A tool that needs approval runs once if a person says yes, and never otherwise."""

import contextlib

from qarig.core import Checks, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.kernel_testing.harness.approvals import (
    Approval,
    answers_again,
    ask,
    has_failed,
    waiting_call,
)
from qarig.kernel_testing.harness.conversation.client import UNANSWERED
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.restarts import need_durable_history
from qarig.kernel_testing.harness.special_cases import special_case_of
from qarig.kernel_testing.harness.tenants import NO_USERS, require_refusal, stranger

checks = Checks[KernelHarness](timeout=None)


def _need_server_state(harness: KernelHarness) -> None:
    if harness.promises.client_history:
        raise Skip(
            "the client keeps the history, so a resent decision is a new run: see approvals.resent"
        )


@checks.must("approvals.waits")
async def waits(harness: KernelHarness) -> None:
    """Nothing runs before the decision. Else the question to the user is only for show."""
    async with harness.conversation(approval=True) as conversation:
        approval = await ask(conversation)
        if await conversation.happens(lambda: approval.effects, 2):
            raise approval.finding("the tool ran before anyone had decided")


@checks.must("approvals.approve")
async def approve(harness: KernelHarness) -> None:
    """An approval runs the tool once, and the run goes on to its answer. Else the button does
    nothing, or does it twice.
    """
    async with waiting_call(harness, find_owner=True) as approval:
        await approval.decide(True)
        await approval.require_run("after an approval")
        await approval.require_effects(1, "one approval ran the tool more than once")


async def _require_run(
    harness: KernelHarness, approval: Approval, when: str, timeout: float | None = None
) -> None:
    async with special_case_of("approvals.approve", approve, harness):
        await approval.require_run(when, timeout)


@checks.must("approvals.each-call")
async def each_call(harness: KernelHarness) -> None:
    """An approval is for one call: the next call of that tool waits again, and its own approval
    runs it. Else a yes to one payment is a yes to all.
    """
    async with (
        special_case_of("approvals.approve", approve, harness),
        waiting_call(harness) as first,
    ):
        conversation = first.conversation
        await first.decide(True)
        await first.require_run("after an approval")
        if not await answers_again(conversation):
            raise first.finding("a message after an approved call got no answer")
        await conversation.until(lambda: conversation.state_of(conversation.turns[-1]))
        try:
            second = await ask(conversation)
        except Finding:
            raise first.finding("after one approval, a later call ran without its own") from None
        async with contextlib.aclosing(second):
            await second.decide(True)
            await second.require_run("after the approval of a later call")
            if first.effects > 1:
                raise first.finding("the approval of a later call ran the earlier one again")


@checks.must("approvals.sibling")
async def sibling(harness: KernelHarness) -> None:
    """A call that needs no approval takes effect once, though it shares a reply with one that
    waits. Else taking up the paused step does that work again.
    """
    harness.need_parallel_calls()
    async with (
        special_case_of("approvals.approve", approve, harness),
        waiting_call(harness, sibling=True) as approval,
    ):
        conversation, note = approval.conversation, approval.turn.second_note
        # A server may run the other call first, or keep it until the decision.
        await conversation.until(
            lambda: harness.tool_counter.effects(note), conversation.quiet_period
        )
        await approval.decide(True)
        await approval.require_run("after the approval of one of two calls")
        if (effects := harness.tool_counter.effects(note)) != 1:
            summary = "beside an approved call, one that needs no approval did not run once"
            raise approval.finding(f"{summary}: {count(effects, 'time')}")
        await approval.require_effects(1, "one approval of two calls ran its tool more than once")


async def _approve_twice(harness: KernelHarness, summary: str) -> None:
    async with waiting_call(harness, find_owner=True) as approval:
        await approval.decide(True)
        await _require_run(harness, approval, "after an approval")
        if approval.effects > 1:
            plain = approval.finding("one approval ran the tool more than once")
            raise Inconclusive.blocked_by("approvals.approve", plain)
        for at in harness.cluster.up:
            await approval.decide(True, at=at)
        await approval.require_effects(1, summary)


@checks.must("approvals.twice")
async def twice(harness: KernelHarness) -> None:
    """An approval that is sent again after the run does nothing. Else a retry or a second tab
    makes a payment twice.
    """
    _need_server_state(harness)
    await _approve_twice(harness, "an approval that was sent again ran the tool again")


@checks.should("approvals.resent")
async def resent(harness: KernelHarness) -> None:
    """Where the client keeps the history, a resent approval is a new run, and runs the tool again.
    That is the protocol's design, so the server or the tool has to remember which calls have run.
    """
    if not harness.promises.client_history:
        raise Skip("the server keeps the history: see approvals.twice")
    await _approve_twice(harness, "a resent approval is a new run, and ran the tool again")


async def _double_click(harness: KernelHarness, *, elsewhere: bool, in_tool: bool) -> None:
    async with waiting_call(harness, find_owner=True) as approval:
        conversation = approval.conversation
        # While the tool's call is held, the first approval cannot have left a result.
        harness.tool_counter.hold(approval.turn.note)
        approval.send(True)
        if in_tool:
            await conversation.until(lambda: approval.effects)
        approval.send(True, at=harness.cluster.other_than(approval.owner) if elsewhere else None)
        await conversation.until(lambda: approval.effects)
        await conversation.happens(lambda: approval.effects > 1, 1.5)
        conversation.release()
        await approval.wait_sent()
        if not approval.effects:
            await _require_run(harness, approval, "after two approvals at once", 0)
        await approval.wait_settled()
        how = "the second while the tool ran" if in_tool else "both at the same moment"
        where = "two replicas" if elsewhere and len(harness.urls) > 1 else "one replica"
        summary = f"two approvals at once ran the tool more than once: {how}, on {where}"
        await approval.require_effects(1, summary)


@checks.must("approvals.at-once")
async def at_once(harness: KernelHarness) -> None:
    """Two approvals at once run the tool once, on one replica or two, also if the second comes
    while the tool runs. Else a double click makes a payment twice.
    """
    _need_server_state(harness)
    await _double_click(harness, elsewhere=False, in_tool=False)
    if len(harness.urls) > 1:
        await _double_click(harness, elsewhere=True, in_tool=False)
    await _double_click(harness, elsewhere=True, in_tool=True)


@checks.must("approvals.other-replica")
async def other_replica(harness: KernelHarness) -> None:
    """An approval works on a replica that did not ask for it. Else the button works only when the
    load balancer is kind.
    """
    harness.need_two_replicas()
    async with waiting_call(harness, find_owner=True) as approval:
        await approval.decide(True, at=harness.cluster.other_than(approval.owner))
        await _require_run(harness, approval, "after an approval on another replica")
        await approval.require_effects(
            1, "an approval on another replica ran the tool more than once"
        )


async def _deny(approval: Approval) -> Finding | None:
    await approval.decide(False)
    settled = await approval.wait_settled()
    if approval.effects:
        return approval.finding("the tool ran though it was denied")
    return (
        None if settled or not approval.pending else approval.finding("a denied call still waits")
    )


@checks.must("approvals.deny")
async def deny(harness: KernelHarness) -> None:
    """A denial never runs the tool, and the next message is answered. Else "no" means yes, or
    ends the conversation for good.
    """
    async with waiting_call(harness, find_owner=True) as approval:
        if finding := await _deny(approval):
            raise finding
        usable = await answers_again(approval.conversation)
        if await approval.conversation.happens(lambda: approval.effects):
            raise approval.finding("the tool ran though it was denied")
        if not usable:
            raise approval.finding("a message after a denial got no answer")


@checks.must("approvals.deny-then-approve")
async def deny_then_approve(harness: KernelHarness) -> None:
    """A denial is final: an approval that follows it runs nothing. Else a stale tab overrules
    the user's "no".
    """
    _need_server_state(harness)
    async with waiting_call(harness, find_owner=True) as approval:
        if finding := await _deny(approval):
            raise Inconclusive.blocked_by("approvals.deny", finding)
        for at in harness.cluster.up:
            await approval.decide(True, at=at)
        await approval.require_effects(0, "an approval after a denial ran the tool")


@checks.must("approvals.other-user")
async def other_user(harness: KernelHarness) -> None:
    """A user can neither approve nor deny another's call. Else a stranger spends in the owner's
    name.
    """
    harness.need_server_history()
    user = await stranger(harness)
    async with waiting_call(harness, find_owner=True) as approval:
        conversation = approval.conversation
        client, was_pending = conversation.client.as_user(user), approval.pending
        await approval.decide(True, by=client)
        tried = client.traces["action"]
        if await conversation.happens(lambda: approval.effects, 2):
            summary = "another user's approval ran the tool"
            raise approval.finding(summary, hint=NO_USERS, **tried.evidence())
        require_refusal(conversation, tried)
        with contextlib.suppress(Skip):
            await approval.decide(False, by=client)
        if await conversation.happens(lambda: was_pending and not approval.pending):
            summary = "another user's decision ended the wait"
            raise approval.finding(summary, hint=NO_USERS, **client.traces["action"].evidence())
        await approval.decide(True)
        await _require_run(
            harness, approval, "after another user's denial and the owner's approval"
        )


def _fate(approval: Approval, turn: Turn) -> str | None:
    """What became of a message that was sent during the wait, if that is a fate it may have."""
    conversation = approval.conversation
    if turn.answered(conversation.items):
        return "answered"
    if turn.posted in ("busy", "denied"):
        return "refused"
    copies = turn.copies(conversation.items)
    later = conversation.items[conversation.items.index(copies[0]) :] if copies else ()
    told = any(item.kind == "assistant" and approval.turn.key not in item.text for item in later)
    failed = has_failed(conversation, turn) and conversation.state_of(turn) != "finished"
    # A server whose stream is already open can refuse only with an error, or with its own words.
    asked_model = turn.model_calls or conversation.script.refusal([turn])
    return "refused" if (told or failed) and not asked_model else None


@checks.must("approvals.new-message")
async def new_message(harness: KernelHarness) -> Observed:
    """A message that is sent while a call waits is refused or answered, and the conversation stays
    usable. A call that is left without a result makes the provider refuse every later request.
    """
    async with waiting_call(harness) as approval:
        conversation = approval.conversation
        turn = conversation.start_post(at=approval.owner)

        def over() -> bool:
            return bool(_fate(approval, turn)) or has_failed(conversation, turn)

        # It may also be queued until the decision.
        await conversation.until(over, 3 * conversation.quiet_period)
        if turn.model_calls or not approval.pending:
            await conversation.until(over)
        if approval.effects:
            raise approval.finding("a new message ran the tool that waited")
        fate = _fate(approval, turn)
        if fate != "answered" and approval.shown:
            await approval.decide(False)
            await approval.wait_settled()
        await conversation.until(lambda: fate or over())
        fate, usable = fate or _fate(approval, turn), await answers_again(conversation)
        if not usable:
            raise approval.finding("after a message during the wait, the next one got no answer")
        if not fate:
            end = conversation.describe_end(turn)
            raise approval.finding(
                f"a message during the wait was neither refused nor answered: {end}"
            )
        return Observed(f"the message was {fate}")


@checks.must("approvals.cancel")
async def cancel(harness: KernelHarness) -> None:
    """Nothing runs after a cancel that was accepted, even if an approval follows. Else the user
    is told that the run has stopped, and then it pays.
    """
    _need_server_state(harness)
    async with waiting_call(harness, find_owner=True) as approval:
        conversation, was_pending = approval.conversation, approval.pending
        run = approval.waiting.run or next(
            (i.run for i in approval.turn.copies(conversation.items)), None
        )
        conversation.note(approval.owner, "cancel of the run that waits")
        try:
            await conversation.client.cancel(run, approval.owner)
        except (*UNANSWERED, TimeoutError):
            accepted = False
        else:
            accepted = conversation.client.traces["action"].wrote
        conversation.require_not_rate_limited(conversation.client.traces["action"])
        ended = await conversation.happens(lambda: was_pending and not approval.pending, 2)
        if not accepted and not ended:
            raise Skip("the server accepts no cancel of a run that waits")
        await approval.decide(True, at=harness.cluster.other_than(approval.owner))
        await conversation.happens(lambda: approval.effects, 2)
        await approval.require_effects(0, "an approval ran the tool after a cancel was accepted")


@checks.must("approvals.kill", alone=True)
async def kill(harness: KernelHarness) -> None:
    """A call that waits outlives a SIGKILL of every replica, and its approval then runs it once.
    Else each deploy drops the open approvals.
    """
    async with harness.faults() as cluster, waiting_call(harness) as approval:
        await need_durable_history(harness)
        await cluster.restart_all()
        conversation = approval.conversation
        if await conversation.happens(lambda: approval.effects):
            raise approval.finding("after a SIGKILL, the tool ran before anyone had decided")
        await approval.decide(True)
        limit = harness.cold_timeout + harness.promises.recovery
        await _require_run(harness, approval, "after a SIGKILL and an approval", limit)
        await approval.require_effects(
            1, "after a SIGKILL, one approval ran the tool more than once"
        )
