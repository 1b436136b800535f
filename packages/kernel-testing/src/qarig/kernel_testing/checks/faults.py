"""A replica or a store fails in the middle of a run.

Recovery is three questions: was the accepted message kept, did its run end, and is the
conversation usable? A run may end as failed. Nothing may happen twice.
"""

import asyncio
import contextlib
import time
from functools import partial
from typing import Any

from qarig.core import Blocked, Checks, Finding, Observed, Skip
from qarig.kernel_testing.harness.channel import chat_platform, require_one_card, wait_connected
from qarig.kernel_testing.harness.cluster import cut_off
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.restarts import history_lost_in_restart, need_durable_history
from qarig.kernel_testing.replicas.group import Replica

checks = Checks[KernelHarness](timeout=None)


async def _hold_run(conversation: UserConversation, **script: Any) -> tuple[Turn, int]:
    """A paused run, and the replica to inject the fault into."""
    turn, owner = await conversation.hold_run(**script)
    if owner is None:
        raise Skip(
            "the call came from no process of ours. Start the worker under `processes`, "
            "and not in a container"
        )
    return turn, owner


async def _usable(conversation: UserConversation, seconds: float) -> bool:
    """A pool's dead connections may cost a first try, as they would cost a user one."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        try:
            turn = await conversation.post_until_accepted(
                at=conversation.turns[-1].number % len(conversation.cluster.urls), timeout=left
            )
        except (Finding, Blocked):
            break
        await conversation.until(partial(conversation.state_of, turn), left)
        if turn.answered(conversation.items):
            return True
        if conversation.script.refusal([turn]):
            break  # the next try would send the same
    return False


async def _recovers(conversation: UserConversation, fault: str, since: float = 0) -> Observed:
    since = since or time.monotonic()
    cluster, recovery = conversation.cluster, conversation.promises.recovery
    conversation.release()
    await cluster.restore()
    # The time that a replica took to start again is no part of the promise.
    restored = time.monotonic()
    deadline = max(since + recovery, restored + recovery / 2)
    quiet = await conversation.wait_idle(deadline - restored)
    now, before = time.monotonic(), conversation.problems()
    took, late = now - since, quiet and now > deadline
    usable = await _usable(conversation, conversation.timeout * (2 if quiet else 0.25))
    if quiet and usable:
        await conversation.wait_idle()
    found = conversation.problems() if quiet else before
    kinds = {problem.kind for problem in before}
    answers = {"kept": "lost" not in kinds, "ended": "unended" not in kinds, "usable": usable}
    # A run that hangs may hold up the next by design, so that is no second cause.
    texts = [problem.text for problem in found] or ["a new message got no answer"] * (not usable)
    if late and not texts:
        texts = [f"the run had only just ended: promises.recovery is {recovery:g} s"]
    if texts:
        summaries = [f"{took:.0f} s after {fault}, {text}" for text in texts]
        raise conversation.findings(summaries, recovery=answers)
    end = conversation.describe_end(conversation.turns[0])
    start = f", of which the restart took {restored - since:.1f} s" if took > recovery else ""
    return Observed(f"{end}, {took:.1f} s after {fault}{start}", recovery=answers)


@checks.must("faults.kill-model", alone=True)
async def kill_model(harness: KernelHarness) -> Observed:
    """When the replica that talks to the model is killed, the run ends once, and a watcher on
    another replica sees that. Else every crash leaves conversations that hang for good.
    """
    harness.need_server_history()
    if finding := await history_lost_in_restart(harness):
        raise finding
    async with harness.faults() as cluster, harness.conversation() as conversation:
        _, victim = await _hold_run(conversation)
        async with conversation.watch_if_offered(at=cluster.other_than(victim)) as watcher:
            await cluster.inject(victim, "SIGKILL", Replica.kill)
            observed = await _recovers(conversation, "a SIGKILL in a model call")
            if watcher and len(harness.urls) > 1 and not harness.promises.run_in_request:
                with contextlib.suppress(Skip):
                    # A stream that is closed makes its client reconnect, which is as good.
                    if not await watcher.hears_an_end() and not watcher.ended:
                        summary = "the run ended, but a watcher on another replica never heard so"
                        raise conversation.finding(summary, **watcher.evidence())
        return observed


@checks.must("faults.kill-accepted", alone=True)
async def kill_accepted(harness: KernelHarness) -> None:
    """A message that was accepted outlives the replica that took it. Else messages that wait in
    its memory vanish, though their senders were told otherwise.
    """
    harness.need_detached_runs()
    harness.need_server_history()
    await need_durable_history(harness)
    async with harness.faults() as cluster, harness.conversation() as conversation:
        first, owner = await _hold_run(conversation)
        if not await conversation.until(lambda: first.posted, harness.timeout / 2):
            raise Skip("the server accepts a message only when its run has ended")
        turn = conversation.start_post(at=cluster.other_than(owner), hold="start")
        await conversation.until(lambda: turn.posted)
        if turn.posted == "busy":
            await conversation.finish("lost", "unended")
            turn = await conversation.post_until_accepted(at=turn.at, hold="start")
        if not await conversation.until(lambda: turn.posted == "accepted"):
            raise conversation.blocked(f"the post of {turn} gave {turn.posted or 'no answer'}")
        await cluster.inject(turn.at, "SIGKILL", Replica.kill)
        conversation.release()
        await cluster.restore()
        await conversation.until(lambda: turn.copies(conversation.items), harness.promises.recovery)
        conversation.verify("lost", "doubled")


@checks.must("faults.kill-tool", alone=True)
async def kill_tool(harness: KernelHarness) -> Observed:
    """When a replica is killed after its tool took effect and before the result came, the run
    ends and the tool is not run again. Else a payment is made twice.
    """
    await need_durable_history(harness)
    async with harness.faults() as cluster, harness.conversation(tool=True) as conversation:
        _, victim = await _hold_run(conversation, tool=True, hold="tool")
        await cluster.inject(victim, "SIGKILL", Replica.kill)
        return await _recovers(conversation, "a SIGKILL in a tool call")


@checks.must("faults.stop", alone=True)
async def stop(harness: KernelHarness) -> Observed:
    """On SIGTERM, a replica finishes its runs or hands them over. Else every deploy drops some."""
    harness.need_server_history()
    await need_durable_history(harness)
    async with harness.faults() as cluster, harness.conversation() as conversation:
        _, victim = await _hold_run(conversation)
        since, grace = time.monotonic(), harness.promises.recovery
        async with asyncio.TaskGroup() as group:
            stopping = group.create_task(
                cluster.inject(victim, "SIGTERM", lambda r: r.stop(grace=grace))
            )
            # The model goes on after a while, for a replica that waits for its runs.
            await asyncio.wait([stopping], timeout=grace / 4)
            conversation.release()
        return await _recovers(conversation, "a SIGTERM in a model call", since)


@checks.must("faults.pause", alone=True)
async def pause(harness: KernelHarness) -> Observed:
    """A replica that was frozen past its lease does nothing more for the run that it lost. Else
    a long garbage collection or a moved VM doubles the reply and the tool's effect.
    """
    harness.need_detached_runs()
    harness.need_two_replicas()
    async with (
        harness.faults() as cluster,
        harness.conversation(tool=await harness.tools_run()) as conversation,
    ):
        turn, victim = await _hold_run(conversation, tool=True, hold="start")
        await cluster.inject(victim, "SIGSTOP", Replica.pause)
        conversation.release()
        taken_over = await conversation.wait_idle(harness.promises.recovery)
        await cluster.restore()
        since = time.monotonic()
        if taken_over:
            await conversation.until(conversation.problems, 1.5 * conversation.quiet_period)
        await _recovers(conversation, "a frozen replica went on", since)
        if not taken_over:
            raise Skip(
                f"no lease ran out in {harness.promises.recovery:g} s, so the frozen replica kept "
                "its run. Shorten the lease for tests, or raise promises.recovery"
            )
        return Observed(f"{conversation.describe_end(turn)}, on another replica")


@checks.must("faults.cut", alone=True)
async def cut(harness: KernelHarness) -> Observed:
    """A replica that is cut from its stores accepts nothing that it cannot keep, and its runs
    end once. Else a network blip loses messages.
    """
    harness.need_server_history()
    if harness.cluster.replicas and not harness.cluster.uses_links:
        raise Skip("the server does not use the DATABASE_URL or REDIS_URL that it was given")
    async with harness.faults() as cluster, harness.conversation() as conversation:
        turn, victim = await _hold_run(conversation)
        await cluster.inject(victim, "cut from its stores", cut_off)
        during = conversation.start_post(at=victim)
        conversation.release()
        outage = harness.promises.recovery / 2
        await conversation.until(lambda: during.posted and conversation.state_of(turn), outage)
        return await _recovers(conversation, "a cut from the stores")


@checks.must("faults.postgres-restart", alone=True)
async def postgres_restart(harness: KernelHarness) -> Observed:
    """After Postgres restarts, the runs end and new messages work. Else each failover of the
    database needs a person to restart the servers.
    """
    if harness.cluster.replicas and not harness.cluster.uses_our_postgres:
        raise Skip("the server does not use a PostgreSQL that qarig started")
    async with harness.faults() as cluster, harness.conversation() as conversation:
        await conversation.hold_run()
        await cluster.restart_postgres()
        return await _recovers(conversation, "a restart of Postgres")


@checks.must("faults.channel-failover", alone=True)
async def failover(harness: KernelHarness) -> Observed:
    """When the replica with the chat connection is killed, another takes it up. Else the bot is
    silent until someone notices.
    """
    platform = chat_platform(harness)
    harness.need_two_replicas()
    async with harness.faults() as cluster, harness.conversation() as conversation:
        await wait_connected(conversation, platform)
        ports = set(platform.peer_ports)
        if (holder := await cluster.owner_of(min(ports))) is None:
            raise Skip("the chat connection comes from no process of ours")
        await cluster.inject(holder, "SIGKILL", Replica.kill)
        await conversation.until(lambda: not ports <= set(platform.peer_ports))
        await wait_connected(conversation, platform)
        await require_one_card(conversation, platform)
        return Observed(f"the connection moved on from replica {holder + 1}")
