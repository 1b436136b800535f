"""The monkey: seeded random sequences of actions. One that fails is shrunk, and saved."""

import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from qarig.student_loop.actions.catalog import ACTIONS
from qarig.student_loop.harness.launch import BrowserEnvironment
from qarig.student_loop.harness.shared_app import SharedApp
from qarig.student_loop.journeys.playing import play
from qarig.student_loop.journeys.student import Student
from qarig.student_loop.record import Record

_ASKING = 4
"""How many times likelier a plain question is than any other action."""
_MOST_REPLAYS = 40


def sequence(rng: random.Random, length: int) -> list[str]:
    """It ends with a question, whose prompt shows what the actions before it have left."""
    weights = [_ASKING if name == "ask" else 1 for name in ACTIONS]
    return ["ask", *rng.choices(list(ACTIONS), weights, k=max(length - 2, 0)), "ask"][-length:]


async def shrink(
    actions: Sequence[str], fails: Callable[[list[str]], Awaitable[bool]]
) -> list[str]:
    """Leave out ever smaller runs of actions, until no single one can go."""
    kept, size, tried = list(actions), max(len(actions) // 2, 1), set[tuple[str, ...]]()
    while size and len(tried) < _MOST_REPLAYS:
        for start in range(0, len(kept), size):
            fewer = kept[:start] + kept[start + size :]
            if fewer and tuple(fewer) not in tried:
                tried.add(tuple(fewer))
                if await fails(fewer):
                    kept = fewer
                    break
        else:
            size //= 2
    return kept


def journey_file(actions: Sequence[str]) -> str:
    steps = "".join(f'  {{ act = "{name}" }},\n' for name in actions)
    return f"version = 2\nsteps = [\n{steps}]\n"


async def _act(actions: Sequence[str], student: Student) -> None:
    for name in actions:
        await student.act(name)


def _kind(record: Record) -> tuple[str, str] | None:
    """The fault without the action that it followed, which shrinking may change."""
    if not record.failures:
        return None
    return record.failures[0].check, record.failures[0].cause.rpartition(", ")[2]


async def run_monkey(environment: BrowserEnvironment, app: SharedApp) -> list[Record]:
    """Gives the records of the sequences that passed, and that of the smallest failure."""
    run, settings = environment.run, environment.settings

    async def replay(name: str, actions: Sequence[str]) -> Record:
        record = Record(name)
        async with app.use() as running, environment.user(running, record) as user:
            await play(partial(_act, actions), user.student)
        app.is_spoiled |= record.lost_reply
        return record

    rng, records = random.Random(run.seed), []
    for number in range(1, settings.sequences + 1):
        actions = sequence(rng, settings.sequence_length)
        records.append(record := await replay(f"sequence-{number}", actions))
        if record.obstacle:
            break
        if not (kind := _kind(record)):
            continue

        async def fails(fewer: list[str], kind: tuple[str, str] = kind) -> bool:
            if same := _kind(again := await replay("shrinking", fewer)) == kind:
                records[-1] = again
            return same

        # The first step opens the page.
        smallest = await shrink(actions[: len(record.steps) - 1], fails)
        path = run.write("monkey.toml", journey_file(smallest or ["ask"]))
        run.notice(f"the shortest failing sequence is {', '.join(smallest)}: --journey {path}")
        break
    return records
