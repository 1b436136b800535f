"""Two traits of a server that would otherwise fail many checks for one cause."""

import asyncio
import contextlib

from qarig.core import WaitTimeoutError, wait_for
from qarig.kernel_testing.drivers.base import Denied
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.rig import SIDE_BY_SIDE, Rig


async def fit_to_sharing(rig: Rig, talk: Dialogue) -> None:
    """Go on with one replica if the second never shows a message that the first has kept."""
    turn = talk.turns[0]
    if len(rig.urls) < 2 or not (await talk.read(at=0) and turn.copies(talk.items)):
        return
    if await talk.until(lambda: turn.copies(talk.items), at=1):
        return
    if talk.unreadable and not isinstance(talk.unreadable, Denied):
        return
    rig.unshared = talk.finding(
        f"the replicas share no history: after {rig.timeout:g} s, replica 2 does not show "
        f"{turn}, which replica 1 has"
    )
    rig.urls = rig.urls[:1]
    rig.run.notice(
        "the replicas share no history, so only the first is checked. For a server that is "
        "meant to run as one process, give --replicas 1"
    )


async def fit_to_workers(rig: Rig) -> None:
    """Checks hold their runs. On a server with few workers, one would starve the others."""
    async with contextlib.AsyncExitStack() as stack:
        talks = [await stack.enter_async_context(rig.dialogue()) for _ in range(SIDE_BY_SIDE)]
        gates = [talk.send(hold="start").gate for talk in talks]

        def held() -> int:
            return sum(bool(gate and gate.arrivals) for gate in gates)

        with contextlib.suppress(WaitTimeoutError):
            await wait_for(lambda: held() == SIDE_BY_SIDE, timeout=rig.timeout / 2)
        workers = held()
        for talk in talks:
            talk.release()
        await asyncio.gather(*(talk.settle(at=0) for talk in talks))
    if 0 < workers < SIDE_BY_SIDE:
        # A check may need a second run beside the one that it holds.
        rig.slots = asyncio.Semaphore(max(1, workers - 1))
        rig.run.notice(
            f"a replica began only {workers} of {SIDE_BY_SIDE} runs at once, "
            "so the checks take turns"
        )
