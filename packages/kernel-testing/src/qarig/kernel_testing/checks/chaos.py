"""A seeded mix of users and faults. What it records is judged by the usual invariants.

The seed fixes the plan: who says what where, and which fault comes when and lasts how long.
How those interleave is up to the machine.
"""

import asyncio
import contextlib
import json
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass

from qarig.core import Checks, Finding, Inconclusive, Observed, Skip, WaitTimeoutError
from qarig.kernel_testing.checks.faults import cut_off, restart_postgres, uses_our_postgres
from qarig.kernel_testing.replicas.group import Replica
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.invariants import ends
from qarig.kernel_testing.suite.rig import Rig

checks = Checks[Rig]()

_USERS_AT_ONCE = 8
_MESSAGES_PER_USER = 10


@dataclass(frozen=True)
class Post:
    user: int
    at: int
    wait: float
    tool: bool
    cancel: bool


@dataclass(frozen=True)
class Round:
    posts: Sequence[Post]
    fault: str
    victim: int
    wait: float
    lasts: float


def plan(seed: int, messages: int, faults: int, replicas: int, kinds: Sequence[str]) -> list[Round]:
    """Every kind of fault comes before any comes again, and the first kind comes first."""
    chance = random.Random(seed)
    order = [kinds[0], *chance.sample(kinds[1:], len(kinds) - 1)]
    while len(order) < faults:
        order += chance.sample(kinds, len(kinds))
    posts = [
        Post(
            user=n // (_USERS_AT_ONCE * _MESSAGES_PER_USER) * _USERS_AT_ONCE + n % _USERS_AT_ONCE,
            at=chance.randrange(replicas),
            wait=chance.uniform(0, 0.5),
            tool=chance.random() < 0.4,
            cancel=chance.random() < 0.08,
        )
        for n in range(messages)
    ]
    return [
        Round(
            posts=posts[n * messages // faults : (n + 1) * messages // faults],
            fault=order[n],
            victim=chance.randrange(replicas),
            wait=chance.uniform(0, 0.4),
            lasts=chance.uniform(0.3, 3.0),
        )
        for n in range(faults)
    ]


async def _post(rig: Rig, talk: Dialogue, post: Post, under_way: asyncio.Event) -> None:
    """As a client would: after a refusal or an error, it writes again on another replica."""
    await asyncio.sleep(post.wait)
    limit = 2 * rig.promises.recovery + rig.timeout
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(limit):
            at = post.at
            while True:
                turn = talk.send(at=at, tool=post.tool, drip=0.04)
                with contextlib.suppress(WaitTimeoutError):
                    await talk.taken(turn, timeout=limit)
                if turn.posted in ("accepted", None):
                    break
                await talk.settle(timeout=0.3 if turn.posted == "failed" else limit)
                await asyncio.sleep(0.1)
                at = rig.other_than(at)
            under_way.set()
            if post.cancel:
                with contextlib.suppress(Skip):
                    await talk.cancel(turn, at=rig.other_than(at))


async def _fault(rig: Rig, round: Round, under_way: asyncio.Event) -> None:
    if round.posts:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(under_way.wait(), rig.timeout)
    await asyncio.sleep(round.wait)

    async def slow(replica: Replica) -> None:
        for link in replica.links.values():
            await link.delay(0.1)

    harms: dict[str, Callable[[Replica], Awaitable[None]]] = {
        "SIGKILL": Replica.kill,
        "SIGTERM": Replica.stop,
        "SIGSTOP": Replica.pause,
        "cut": cut_off,
        "silent cut": lambda replica: cut_off(replica, silent=True),
        "slow link": slow,
    }
    if round.fault in harms:
        await rig.harm(round.victim, round.fault, harms[round.fault])
        await asyncio.sleep(round.lasts if rig.replicas[round.victim].running else 0)
    else:
        await restart_postgres(rig, crash=round.fault == "Postgres crash")
    await rig.heal()


async def _drain(rig: Rig, talks: Sequence[Dialogue]) -> None:
    """A backlog may take its time, as long as some run ends within each recovery time."""
    waiting, ended_before = list(talks), -1
    while waiting and (ended := sum(len(ends(talk.items)) for talk in talks)) > ended_before:
        ended_before = ended
        for start in range(0, len(waiting), 2 * _USERS_AT_ONCE):
            batch = waiting[start : start + 2 * _USERS_AT_ONCE]
            await asyncio.gather(*(talk.settle(timeout=rig.promises.recovery) for talk in batch))
        waiting = [talk for talk in waiting if any(p.kind == "unended" for p in talk.problems())]


def _record(rig: Rig, talks: Sequence[Dialogue]) -> None:
    conversations = [
        {
            "messages": [
                {"marker": t.marker, "posted": t.posted, "effects": len(rig.effects.calls[t.note])}
                for t in talk.turns
            ],
            "history": [asdict(item) for item in talk.items if item.kind != "delta"],
        }
        for talk in talks
    ]
    record = {"schema": "qarig.chaos/1", "seed": rig.run.seed, "faults": rig.timeline}
    rig.run.write("chaos.json", json.dumps(record | {"conversations": conversations}))


@checks.must("chaos.mix", alone=True)
async def mix(rig: Rig) -> Observed:
    """Under a seeded mix of users, tools, cancels and faults, no accepted message is lost or
    doubled and every run ends once. It finds the races that no single fault is aimed at.
    """
    if rig.stuck:
        raise Inconclusive(f"runs already hang after {rig.stuck}; to run it anyway, use --only")
    kinds = ["SIGKILL", "SIGTERM", "SIGSTOP"]
    if any(link.used for replica in rig.replicas for link in replica.links.values()):
        kinds += ["cut", "silent cut", "slow link"]
    kinds += ["Postgres restart", "Postgres crash"] if uses_our_postgres(rig) else []
    settings, seed = rig.settings, rig.run.seed
    rounds = plan(seed, settings.chaos_messages, settings.chaos_faults, len(rig.urls), kinds)
    async with rig.faults(), contextlib.AsyncExitStack() as stack:
        tools, talks = await rig.tools_run(), list[Dialogue]()
        for round in rounds:
            while len(talks) <= max((post.user for post in round.posts), default=0):
                talks.append(await stack.enter_async_context(rig.dialogue(tool=tools)))
            async with asyncio.TaskGroup() as group:
                under_way = asyncio.Event()
                group.create_task(_fault(rig, round, under_way))
                for post in round.posts:
                    aimed = under_way if post.at == round.victim else asyncio.Event()
                    group.create_task(_post(rig, talks[post.user], post, aimed))
                if all(post.at != round.victim for post in round.posts):
                    under_way.set()
            # What is shown as ended now has to stay so.
            await asyncio.gather(*(talk.read() for talk in talks[-_USERS_AT_ONCE:]))
        await _drain(rig, talks)
        _record(rig, talks)
        return _verdict(rig, talks, rounds)


def _verdict(rig: Rig, talks: Sequence[Dialogue], rounds: Sequence[Round]) -> Observed:
    turns = [turn for talk in talks for turn in talk.turns]
    accepted = sum(turn.posted == "accepted" for turn in turns)
    counts = {
        "seed": rig.run.seed,
        "posts": Counter(turn.posted or "no answer" for turn in turns),
        "faults": Counter(round.fault for round in rounds),
        "runs": Counter(run[0].state or "ended" for talk in talks for run in ends(talk.items)),
        "tool_effects": sum(len(rig.effects.calls[turn.note]) for turn in turns),
    }
    summary = f"{accepted} accepted messages, {len(rounds)} faults, seed {rig.run.seed}"
    if broken := [(talk, found) for talk in talks if (found := talk.problems())]:
        kinds = Counter(problem.kind for _, found in broken for problem in found)
        tally = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        talk, found = broken[0]
        raise talk.finding(f"{summary}: {tally}. First: {found[0].text}", **counts)
    if accepted < rig.settings.chaos_messages:
        raise Finding(
            f"{summary}: the server stopped taking messages", **counts, timeline=rig.timeline[-100:]
        )
    return Observed(f"{summary}: none lost, none doubled", **counts)
