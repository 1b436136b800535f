"""A seeded mix of users and faults. What it records is judged by the usual invariants.

The seed fixes the plan: who says what where, and which fault comes when and lasts how long.
How those interleave is up to the machine.
"""

import asyncio
import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from qarig.core import (
    Blocked,
    Checks,
    Finding,
    Inconclusive,
    Observed,
    Skip,
    WaitTimeoutError,
    evidence,
)
from qarig.core.suites.evidence import Moment
from qarig.kernel_testing.harness.approvals import Approval, approvals_work, waiting_call
from qarig.kernel_testing.harness.chaos_plan import USERS_AT_ONCE, Decision, Post, Round, plan
from qarig.kernel_testing.harness.cluster import Fault, cut_off
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.invariants import ends
from qarig.kernel_testing.harness.restarts import need_durable_history
from qarig.kernel_testing.replicas.group import Replica

checks = Checks[KernelHarness](timeout=None)


async def _post(
    harness: KernelHarness, conversation: UserConversation, post: Post, under_way: asyncio.Event
) -> Turn | None:
    """As a client would: after a refusal or an error, it writes again on another replica.

    Returns the message that got through, if one did.
    """
    await asyncio.sleep(post.wait)
    sent = None
    limit = 2 * harness.promises.recovery + harness.timeout
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(limit):
            at = post.at
            while True:
                turn = conversation.start_post(at=at, tool=post.tool, drip=0.04)
                with contextlib.suppress(WaitTimeoutError):
                    await conversation.wait_accepted(turn, timeout=limit)
                if turn.posted in ("accepted", None):
                    break
                await conversation.wait_idle(0.3 if turn.posted == "failed" else limit)
                await asyncio.sleep(0.1)
                at = harness.cluster.other_than(at)
            sent = turn
            under_way.set()
            if post.cancel:
                with contextlib.suppress(Skip):
                    await conversation.cancel(turn, at=harness.cluster.other_than(at))
    return sent


async def _post_broken_again(
    harness: KernelHarness,
    conversations: Sequence[UserConversation],
    sent: Sequence[tuple[Post, asyncio.Task[Turn | None]]],
) -> None:
    """Where a run lives in its request, a kill can turn an accepted post into a failed one."""
    broken = [post for post, task in sent if (turn := task.result()) and turn.posted == "failed"]
    async with asyncio.TaskGroup() as group:
        for post in broken:
            group.create_task(_post(harness, conversations[post.user], post, asyncio.Event()))
    await _drain(harness, [conversations[user] for user in {post.user for post in broken}])


async def _decide(
    approval: Approval, decisions: Sequence[Decision], allowed: dict[str, int]
) -> None:
    """`allowed` is told how often the tool may have run."""
    note, denied = approval.turn.note, False
    allowed[note] = 0
    for decision in decisions:
        await asyncio.sleep(decision.wait)
        if decision.approve and not denied:
            allowed[note] = 1
        approval.send(decision.approve, at=decision.at)
        if not decision.approve:
            # A denial that a fault has swallowed binds nobody, so only one that shows counts.
            denied = await approval.conversation.until(
                lambda: approval.turn.answered(approval.conversation.items),
                2 * approval.conversation.quiet_period,
            )


async def _fault(harness: KernelHarness, round: Round, under_way: asyncio.Event) -> None:
    if round.posts:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(under_way.wait(), harness.timeout)
    await asyncio.sleep(round.wait)

    async def slow(replica: Replica) -> None:
        for link in replica.links.values():
            await link.delay(0.1)

    faults: dict[str, Fault] = {
        "SIGKILL": Replica.kill,
        "SIGTERM": Replica.stop,
        "SIGSTOP": Replica.pause,
        "cut": cut_off,
        "silent cut": lambda replica: cut_off(replica, silent=True),
        "slow link": slow,
    }
    if round.fault in faults:
        await harness.cluster.inject(round.victim, round.fault, faults[round.fault])
        await asyncio.sleep(round.lasts if harness.cluster.replicas[round.victim].running else 0)
    else:
        await harness.cluster.restart_postgres(crash=round.fault == "Postgres crash")
    await harness.cluster.restore()


async def _wait_for_runs(conversation: UserConversation) -> None:
    """A message that is missing once every run has ended gets only a little more time."""

    def all_ended() -> bool:
        return all(problem.kind != "unended" for problem in conversation.problems())

    if await conversation.until(all_ended, conversation.promises.recovery):
        await conversation.wait_idle(conversation.timeout / 2)


async def _drain(harness: KernelHarness, conversations: Sequence[UserConversation]) -> None:
    """A backlog may take its time, as long as some run ends within each recovery time."""
    waiting, ended_before = list(conversations), -1
    while waiting and (ended := sum(len(ends(one.items)) for one in conversations)) > ended_before:
        ended_before = ended
        for start in range(0, len(waiting), 2 * USERS_AT_ONCE):
            batch = waiting[start : start + 2 * USERS_AT_ONCE]
            await asyncio.gather(*map(_wait_for_runs, batch))
        waiting = [one for one in waiting if any(p.kind == "unended" for p in one.problems())]


def _record(
    harness: KernelHarness, conversations: Sequence[UserConversation], faults: Sequence[Moment]
) -> None:
    calls, run = harness.tool_counter.calls, harness.run
    entries = [
        {
            "messages": [
                {"marker": t.marker, "posted": t.posted, "effects": len(calls[t.note])}
                for t in conversation.turns
            ],
            "history": [asdict(item) for item in conversation.items if item.kind != "delta"],
        }
        for conversation in conversations
    ]
    record = {"schema": "qarig.chaos/1", "seed": run.seed, "faults": faults}
    run.write("chaos.json", json.dumps(record | {"conversations": entries}))


@checks.must("chaos.mix", alone=True)
async def mix(harness: KernelHarness) -> Observed:
    """Under a seeded mix of users, tools, approvals, cancels and faults, no accepted message is
    lost or doubled and every run ends once. It finds the races that no single fault is aimed at.
    """
    harness.need_server_history()
    await need_durable_history(harness)
    if harness.cluster.stuck_in:
        raise Inconclusive.blocked_by(harness.cluster.stuck_in)
    kinds = ["SIGKILL", "SIGTERM", "SIGSTOP"]
    if harness.cluster.uses_links:
        kinds += ["cut", "silent cut", "slow link"]
    kinds += ["Postgres restart", "Postgres crash"] if harness.cluster.uses_our_postgres else []
    settings, seed = harness.settings, harness.run.seed
    rounds = plan(seed, settings.chaos_messages, settings.chaos_faults, len(harness.urls), kinds)
    async with harness.faults(), contextlib.AsyncExitStack() as stack:
        tools, conversations = await harness.tools_run(), list[UserConversation]()
        approves, approvals = await approvals_work(harness), list[Approval]()
        allowed: dict[str, int] = {}
        sent: list[tuple[Post, asyncio.Task[Turn | None]]] = []
        earlier_faults = len(harness.cluster.timeline)
        for round in rounds:
            asked = []
            for decisions in round.approvals if approves else ():
                # Right after a fault, a call may fail to come about. That is judged by the posts.
                with contextlib.suppress(Blocked):
                    approvals.append(await stack.enter_async_context(waiting_call(harness)))
                    asked.append((approvals[-1], decisions))
            while len(conversations) <= max((post.user for post in round.posts), default=0):
                conversations.append(
                    await stack.enter_async_context(harness.conversation(tool=tools))
                )
            async with asyncio.TaskGroup() as group:
                under_way = asyncio.Event()
                group.create_task(_fault(harness, round, under_way))
                for approval, decisions in asked:
                    group.create_task(_decide(approval, decisions, allowed))
                for post in round.posts:
                    aimed = under_way if post.at == round.victim else asyncio.Event()
                    posting = _post(harness, conversations[post.user], post, aimed)
                    sent.append((post, group.create_task(posting)))
                if all(post.at != round.victim for post in round.posts):
                    under_way.set()
            # What is shown as ended now has to stay so.
            await asyncio.gather(*(one.read() for one in conversations[-USERS_AT_ONCE:]))
        await _drain(harness, conversations)
        await _post_broken_again(harness, conversations, sent)
        faults = harness.cluster.timeline[earlier_faults:]
        await asyncio.gather(*(one.conversation.read() for one in approvals))
        _record(harness, [*conversations, *(one.conversation for one in approvals)], faults)
        overrun = [
            one.finding(f"under faults, a tool ran more often than it was approved: {one.turn}")
            for one in approvals
            if one.effects > allowed[one.turn.note]
        ]
        try:
            seen = _verdict(harness, conversations, rounds, faults)
        except Finding as finding:
            raise Finding.first_of([finding, *overrun]) from None
        if overrun:
            raise Finding.first_of(overrun, seed=seed)
        return Observed(seen.summary, **seen.evidence, approvals=len(approvals))


def _verdict(
    harness: KernelHarness,
    conversations: Sequence[UserConversation],
    rounds: Sequence[Round],
    faults: Sequence[Moment],
) -> Observed:
    turns = [turn for conversation in conversations for turn in conversation.turns]
    accepted = sum(turn.posted == "accepted" for turn in turns)
    counts = {
        "seed": harness.run.seed,
        "posts": Counter(turn.posted or "no answer" for turn in turns),
        "faults": Counter(round.fault for round in rounds),
        "runs": Counter(
            run[0].state or "ended" for one in conversations for run in ends(one.items)
        ),
        "tool_effects": sum(len(harness.tool_counter.calls[turn.note]) for turn in turns),
    }
    summary = f"{accepted} accepted messages, {len(rounds)} faults, seed {harness.run.seed}"
    if broken := [(one, found) for one in conversations if (found := one.problems())]:
        kinds = Counter(problem.kind for _, found in broken for problem in found)
        tally = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        conversation, found = broken[0]
        first = conversation.finding(f"{summary}: {tally}. First: {found[0].text}", **counts)
        causes = [f"under faults: {kind}" for kind in kinds]
        raise Finding.first_of([first.because(causes[0]), *map(Finding, causes[1:])])
    if accepted < harness.settings.chaos_messages:
        raise Finding(
            f"{summary}: the server stopped taking messages",
            **counts,
            **evidence.timeline(faults),
        )
    return Observed(f"{summary}: none lost, none doubled", **counts)
