"""Scenarios about connections: dropped, reused, and side by side."""

import asyncio
from itertools import pairwise

from qarig.core import Inconclusive, Observed, WaitTimeoutError, wait_for
from qarig.model_conformance import prompts
from qarig.model_conformance.endpoint.probe import BUSY, answered, blame, borrowed
from qarig.model_conformance.endpoint.scenario import Scenarios
from qarig.model_conformance.endpoint.session import Session
from qarig.model_conformance.endpoint.text import SHORT, plain

SCENARIOS = Scenarios()
REUSES = 12
_KEPT = 4
_RECOVERY = 3.0
_MARKS = ("ALBATROSS", "BUTTERCUP", "CINNAMON", "DRIFTWOOD")


async def _healthy(session: Session) -> None:
    borrowed((await plain(session))[1])


@SCENARIOS.add("connection.concurrent")
async def concurrent(session: Session) -> None:
    """Requests at the same time must all succeed, and none may get another's reply."""
    await _healthy(session)
    asks = {m: session.ask(f"Repeat after me: {m}", max_output_tokens=SHORT) for m in _MARKS}
    outcomes = await asyncio.gather(
        *(session.probe(f"concurrent {mark}", ask, heavy=True) for mark, ask in asks.items()),
        return_exceptions=True,
    )
    ids = set()
    for mark, probe in zip(_MARKS, outcomes, strict=True):
        if isinstance(probe, BaseException):
            raise probe
        reading = answered(probe, "text")
        if foreign := [other for other in _MARKS if other != mark and other in reading.text]:
            raise blame(probe, f"the reply to {mark} holds {foreign[0]}, from another request")
        if reading.id and reading.id in ids:
            raise blame(probe, f"two responses have the same id, {reading.id!r}")
        ids.add(reading.id)


@SCENARIOS.add("connection.reuse")
async def reuse(session: Session) -> Observed:
    """The SDKs keep connections alive, so a fault here fails their calls at random."""
    await _healthy(session)
    ask = session.ask("Say hi", max_output_tokens=SHORT)
    async with session.transport.new_client(reuse=True) as client:
        for number in range(1, REUSES + 1):
            probe = await session.send(f"request {number} on one connection", ask, client=client)
            if probe.slow or probe.status in BUSY:
                raise Inconclusive(f"request {number} was not served in time ({probe.complaint})")
            if not probe.ok or probe.reading.spoiled("status"):
                summary = f"request {number} on a kept-alive connection: {probe.complaint}"
                raise blame(probe, summary)
    return Observed(f"{REUSES} streams in a row")


@SCENARIOS.add("connection.keep-alive", level="should")
async def keep_alive(session: Session) -> None:
    """A close that is not announced races with the client's next request, which fails at times."""
    await _healthy(session)
    ask = session.ask("Say hi", max_output_tokens=SHORT)
    async with session.transport.new_client(reuse=True) as client:
        probes = [await session.send("keep-alive", ask, client=client) for _ in range(_KEPT)]
    borrowed(probes[0])
    promised = [(a, b) for a, b in pairwise(probes) if a.kept_connection and not a.trouble]
    if promised and all(
        b.trouble or b.kept_connection is not a.kept_connection for a, b in promised
    ):
        summary = "the connection is closed after each stream, without `Connection: close`"
        raise blame(probes[0], summary, headers=dict(probes[0].headers))


@SCENARIOS.add("connection.hang-up")
async def hang_up(session: Session) -> None:
    """Users press stop all the time, and the server must go on serving the next request."""
    await _healthy(session)
    ask = session.ask(prompts.COUNT, max_output_tokens=4 * session.settings.max_tokens)
    if (await session.send("hang-up", ask, until=lambda reading: reading.deltas)).status != 200:
        raise Inconclusive("the stream to hang up on did not start")
    after = session.ask(prompts.PLAIN, stream=False)
    probes = [await session.send("after a hang-up", after)]

    async def recovered() -> bool:
        probes.append(await session.send("after a hang-up", after))
        return probes[-1].ok

    try:
        if not probes[0].ok:
            await wait_for(recovered, timeout=_RECOVERY, interval=1)
    except WaitTimeoutError:
        if probes[-1].status == 429:
            raise Inconclusive("after the hang-up, the server stayed busy (429)") from None
        raise blame(probes[-1], f"after a client hung up: {probes[-1].complaint}") from None
