"""Who says what where in the chaos check, and which fault comes when. No I/O."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

USERS_AT_ONCE = 8
_MESSAGES_PER_USER = 10
_DECISIONS = ((True,), (True, True), (False,), (False, True))


@dataclass(frozen=True)
class Post:
    user: int
    at: int
    wait: float
    tool: bool
    cancel: bool


class Decision(NamedTuple):
    approve: bool
    at: int
    wait: float


@dataclass(frozen=True)
class Round:
    posts: Sequence[Post]
    fault: str
    victim: int
    wait: float
    lasts: float
    approvals: Sequence[Sequence[Decision]]
    """The decisions about each call that waits when the round begins."""


def plan(seed: int, messages: int, faults: int, replicas: int, kinds: Sequence[str]) -> list[Round]:
    """Every kind of fault comes before any comes again, and the first kind comes first."""
    chance, deciding = random.Random(seed), random.Random(f"approvals {seed}")
    order = [kinds[0], *chance.sample(kinds[1:], len(kinds) - 1)]
    while len(order) < faults:
        order += chance.sample(kinds, len(kinds))
    posts = [
        Post(
            user=n // (USERS_AT_ONCE * _MESSAGES_PER_USER) * USERS_AT_ONCE + n % USERS_AT_ONCE,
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
            approvals=[
                [
                    Decision(yes, deciding.randrange(replicas), deciding.uniform(0, 0.5))
                    for yes in answers
                ]
                for answers in deciding.sample(_DECISIONS, 2)
            ],
        )
        for n in range(faults)
    ]
