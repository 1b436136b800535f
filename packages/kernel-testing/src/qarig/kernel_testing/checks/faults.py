"""A replica or a store fails in the middle of a run.

Recovery is three questions: was the accepted message kept, did its run end, and is the
conversation usable? A run may end as failed. Nothing may happen twice.
"""

import asyncio
import contextlib
import time
from functools import partial

from qarig.core import Checks, Finding, Inconclusive, Observed, Skip
from qarig.kernel_testing.checks.basics import QUIET
from qarig.kernel_testing.checks.tenants import maybe_watch
from qarig.kernel_testing.replicas.group import Replica
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.rig import Rig
from qarig.kernel_testing.suite.turn import Turn

checks = Checks[Rig]()

_BRIEF_TRY = 2.5


async def cut_off(replica: Replica, *, silent: bool = False) -> None:
    for link in replica.links.values():
        await link.cut(silent=silent)


async def restart_postgres(rig: Rig, *, crash: bool = False) -> None:
    assert rig.postgres
    rig.note("postgres", "crashes" if crash else "restarts")
    await asyncio.to_thread(rig.postgres.restart, crash=crash)


def uses_our_postgres(rig: Rig) -> bool:
    return rig.postgres is not None and any(r.links["DATABASE_URL"].used for r in rig.replicas)


async def _victim(talk: Dialogue, turn: Turn) -> int:
    if (owner := await talk.held(turn)) is None:
        raise Inconclusive(
            "the call came from no process of ours. Start the worker under `processes`, "
            "and not in a container"
        )
    return owner


async def _usable(talk: Dialogue, seconds: float) -> bool:
    """A pool's dead connections may cost a first try, as they would cost a user one."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        try:
            turn = await talk.say(at=talk.turns[-1].number % len(talk.rig.urls), timeout=left)
        except Finding:
            break
        await talk.until(partial(talk.state_of, turn), timeout=left)
        if turn.answered(talk.items):
            return True
    return False


async def _recovers(talk: Dialogue, fault: str, *, since: float) -> Observed:
    rig, recovery = talk.rig, talk.rig.promises.recovery
    talk.release()
    await rig.heal()
    quiet = await talk.settle(timeout=max(since + recovery - time.monotonic(), recovery / 2))
    took, before = time.monotonic() - since, talk.problems()
    usable = await _usable(talk, rig.timeout if quiet else _BRIEF_TRY)
    if quiet and usable:
        await talk.settle()
    found = talk.problems() if quiet else before
    kinds = {problem.kind for problem in before}
    answers = {"kept": "lost" not in kinds, "ended": "unended" not in kinds, "usable": usable}
    if not quiet:
        rig.stuck = rig.stuck or fault
    if found or not usable:
        texts = [problem.text for problem in found[:3]]
        texts += [] if usable else ["a new message got no answer"]
        raise talk.finding(f"{took:.0f} s after {fault}: {'; '.join(texts)}", recovery=answers)
    fate = talk.fate_of(talk.turns[0])
    return Observed(f"{fate}, {took:.1f} s after {fault}", recovery=answers)


@checks.must("faults.kill-model", alone=True)
async def kill_model(rig: Rig) -> Observed:
    """When the replica that talks to the model is killed, the run ends once, and a watcher on
    another replica sees that. Else every crash leaves conversations that hang for good.
    """
    async with rig.faults(), rig.dialogue() as talk:
        turn = await talk.say(hold="midway")
        victim = await _victim(talk, turn)
        async with maybe_watch(talk, at=rig.other_than(victim)) as watcher:
            await rig.harm(victim, "SIGKILL", Replica.kill)
            observed = await _recovers(talk, "a SIGKILL in a model call", since=time.monotonic())
            if watcher and len(rig.urls) > 1:
                with contextlib.suppress(Skip):
                    # A stream that is closed makes its client reconnect, which is as good.
                    if not await watcher.hears_an_end() and not watcher.ended:
                        summary = "the run ended, but a watcher on another replica never heard so"
                        raise talk.finding(summary, **watcher.evidence())
        return observed


@checks.must("faults.kill-accepted", alone=True)
async def kill_accepted(rig: Rig) -> None:
    """A message that was accepted outlives the replica that took it. Else messages that wait in
    its memory vanish, though their senders were told otherwise.
    """
    async with rig.faults(), rig.dialogue() as talk:
        first = await talk.say(hold="midway")
        turn = talk.send(at=rig.other_than(await _victim(talk, first)), hold="start")
        await talk.until(lambda: turn.posted, timeout=rig.timeout if first.posted else QUIET)
        if turn.posted == "busy":
            await talk.finish("lost", "unended")
            turn = await talk.say(at=turn.at, hold="start")
        if turn.posted != "accepted":
            raise Inconclusive("the server accepts a message only when its run has ended")
        await rig.harm(turn.at, "SIGKILL", Replica.kill)
        talk.release()
        await rig.heal()
        await talk.until(lambda: turn.copies(talk.items), timeout=rig.promises.recovery)
        talk.verify("lost", "doubled")


@checks.must("faults.kill-tool", alone=True)
async def kill_tool(rig: Rig) -> Observed:
    """When a replica is killed after its tool took effect and before the result came, the run
    ends and the tool is not run again. Else a payment is made twice.
    """
    async with rig.faults(), rig.dialogue(tool=True) as talk:
        victim = await _victim(talk, await talk.say(tool=True, hold="tool"))
        await rig.harm(victim, "SIGKILL", Replica.kill)
        return await _recovers(talk, "a SIGKILL in a tool call", since=time.monotonic())


@checks.must("faults.stop", alone=True)
async def stop(rig: Rig) -> Observed:
    """On SIGTERM, a replica finishes its runs or hands them over. Else every deploy drops some."""
    async with rig.faults(), rig.dialogue() as talk:
        victim, since = await _victim(talk, await talk.say(hold="midway")), time.monotonic()
        grace = rig.promises.recovery
        async with asyncio.TaskGroup() as group:
            stopping = group.create_task(rig.harm(victim, "SIGTERM", lambda r: r.stop(grace=grace)))
            # The model goes on after a while, for a replica that waits for its runs.
            await asyncio.wait([stopping], timeout=grace / 4)
            talk.release()
        return await _recovers(talk, "a SIGTERM in a model call", since=since)


@checks.must("faults.pause", alone=True)
async def pause(rig: Rig) -> Observed:
    """A replica that was frozen past its lease does nothing more for the run that it lost. Else
    a long garbage collection or a moved VM doubles the reply and the tool's effect.
    """
    rig.need_two_replicas()
    async with rig.faults(), rig.dialogue(tool=await rig.tools_run()) as talk:
        turn = await talk.say(tool=True, hold="start")
        victim = await _victim(talk, turn)
        await rig.harm(victim, "SIGSTOP", Replica.pause)
        talk.release()
        taken_over = await talk.settle(timeout=rig.promises.recovery)
        await rig.heal()
        since = time.monotonic()
        if taken_over:
            await talk.until(talk.problems, timeout=1.5 * QUIET)
        await _recovers(talk, "a frozen replica went on", since=since)
        if not taken_over:
            raise Inconclusive(
                f"no lease ran out in {rig.promises.recovery:g} s, so the frozen replica kept its "
                "run. Shorten the lease for tests, or raise promises.recovery"
            )
        return Observed(f"{talk.fate_of(turn)}, on another replica")


@checks.must("faults.cut", alone=True)
async def cut(rig: Rig) -> Observed:
    """A replica that is cut from its stores accepts nothing that it cannot keep, and its runs
    end once. Else a network blip loses messages.
    """
    if rig.replicas and not any(link.used for link in rig.replicas[0].links.values()):
        raise Skip("the server does not use the DATABASE_URL or REDIS_URL that it was given")
    async with rig.faults(), rig.dialogue() as talk:
        turn = await talk.say(hold="midway")
        victim = await _victim(talk, turn)
        await rig.harm(victim, "cut from its stores", cut_off)
        during = talk.send(at=victim)
        talk.release()
        outage = rig.promises.recovery / 2
        await talk.until(lambda: during.posted and talk.state_of(turn), timeout=outage)
        return await _recovers(talk, "a cut from the stores", since=time.monotonic())


@checks.must("faults.postgres-restart", alone=True)
async def postgres_restart(rig: Rig) -> Observed:
    """After Postgres restarts, the runs end and new messages work. Else each failover of the
    database needs a person to restart the servers.
    """
    if rig.replicas and not uses_our_postgres(rig):
        raise Skip("the server does not use a PostgreSQL that qarig started")
    async with rig.faults(), rig.dialogue() as talk:
        await talk.held(await talk.say(hold="midway"))
        await restart_postgres(rig)
        return await _recovers(talk, "a restart of Postgres", since=time.monotonic())
