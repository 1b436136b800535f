"""Checks on connections: dropped, reused, and side by side."""

import asyncio
from itertools import pairwise

from qarig.core import Checks, Inconclusive, Observed, WaitTimeoutError, wait_for
from qarig.model_conformance.checks.endpoint.text import SHORT, plain
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.recorded import BUSY
from qarig.model_conformance.protocol.dialects import DIALECTS

checks = Checks[EndpointHarness](timeout=None, variants=list(DIALECTS))
REUSES = 12
_KEPT = 4
_RECOVERY = 3.0
_MARKS = ("ALBATROSS", "BUTTERCUP", "CINNAMON", "DRIFTWOOD")


async def _healthy(harness: EndpointHarness) -> None:
    (await plain(harness))[1].prerequisite_reply()


@checks.must("connection.concurrent")
async def concurrent(harness: EndpointHarness) -> None:
    """Requests at the same time must all succeed, and none may get another's reply."""
    await _healthy(harness)
    requests = {
        m: harness.request(f"Repeat after me: {m}", max_output_tokens=SHORT) for m in _MARKS
    }
    outcomes = await asyncio.gather(
        *(
            harness.fetch(f"concurrent {mark}", request, heavy=True)
            for mark, request in requests.items()
        ),
        return_exceptions=True,
    )
    ids = set()
    for mark, response in zip(_MARKS, outcomes, strict=True):
        if isinstance(response, BaseException):
            raise response
        parsed = response.require_reply("text")
        if foreign := [other for other in _MARKS if other != mark and other in parsed.text]:
            raise response.finding(f"the reply to {mark} holds {foreign[0]}, from another request")
        if parsed.id and parsed.id in ids:
            raise response.finding(f"two responses have the same id, {parsed.id!r}")
        ids.add(parsed.id)


@checks.must("connection.reuse")
async def reuse(harness: EndpointHarness) -> Observed:
    """The SDKs keep connections alive, so a fault here fails their calls at random."""
    await _healthy(harness)
    request = harness.request("Say hi", max_output_tokens=SHORT)
    async with harness.transport.new_client(reuse=True) as client:
        for number in range(1, REUSES + 1):
            response = await harness.send(
                f"request {number} on one connection", request, client=client
            )
            if response.slow or response.status in BUSY:
                raise Inconclusive(
                    f"request {number} was not served in time ({response.error_text})"
                )
            if not response.ok or response.parsed.invalidated("status"):
                summary = f"request {number} on a kept-alive connection: {response.error_text}"
                raise response.finding(summary)
    return Observed(f"{REUSES} streams in a row")


@checks.should("connection.keep-alive")
async def keep_alive(harness: EndpointHarness) -> None:
    """A close that is not announced races with the client's next request, which fails at times."""
    await _healthy(harness)
    request = harness.request("Say hi", max_output_tokens=SHORT)
    async with harness.transport.new_client(reuse=True) as client:
        responses = [await harness.send("keep-alive", request, client=client) for _ in range(_KEPT)]
    responses[0].prerequisite_reply()
    promised = [
        (a, b) for a, b in pairwise(responses) if a.kept_connection and not a.transport_error
    ]
    if promised and all(
        b.transport_error or b.kept_connection is not a.kept_connection for a, b in promised
    ):
        summary = "the connection is closed after each stream, without `Connection: close`"
        raise responses[0].finding(summary, headers=dict(responses[0].headers))


@checks.must("connection.hang-up")
async def hang_up(harness: EndpointHarness) -> None:
    """Users press stop all the time, and the server must go on serving the next request."""
    await _healthy(harness)
    request = harness.request(prompts.COUNT, max_output_tokens=4 * harness.settings.max_tokens)
    if (await harness.send("hang-up", request, until=lambda parsed: parsed.deltas)).status != 200:
        raise Inconclusive("the stream to hang up on did not start")
    after = harness.request(prompts.PLAIN, stream=False)
    responses = [await harness.send("after a hang-up", after)]

    async def recovered() -> bool:
        responses.append(await harness.send("after a hang-up", after))
        return responses[-1].ok

    try:
        if not responses[0].ok:
            await wait_for(recovered, timeout=_RECOVERY, interval=1)
    except WaitTimeoutError:
        if responses[-1].status == 429:
            raise Inconclusive("after the hang-up, the server stayed busy (429)") from None
        raise responses[-1].finding(f"after a client hung up: {responses[-1].error_text}") from None
