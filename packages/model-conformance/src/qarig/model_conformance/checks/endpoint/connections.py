"""Checks on connections: dropped, reused, and side by side."""

import re
import time
from functools import partial
from itertools import pairwise

from qarig.core import Checks, Observed
from qarig.core.waiting import finish_all
from qarig.model_conformance.checks.endpoint.text import SHORT, plain
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.recorded import BUSY, RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS

checks = Checks[EndpointHarness](timeout=None, variants=list(DIALECTS))
REUSES = 12
_KEPT = 4
_RECOVERY = 5.0
_MARKS = ("ALBATROSS", "BUTTERCUP", "CINNAMON", "DRIFTWOOD")
_UNIX_TIME = re.compile(r"(?<!\d)(\d{10})(?:\d{3})?(?!\d)")
"""In seconds or milliseconds."""
_DAY = 24 * 60 * 60
_ROUNDS = 64
_LONGEST_ROUNDS = 10.0


async def _healthy(harness: EndpointHarness) -> None:
    (await plain(harness))[1].prerequisite_reply()


def _require_new_id(response: RecordedResponse, ids: set[str]) -> None:
    if (own := response.parsed.id) in ids:
        raise response.finding(f"two responses have the same id, {own!r}")
    if own:
        ids.add(own)


def _without_time(own: str) -> str:
    """Only a time near now counts: a padded counter can have as many digits."""
    return _UNIX_TIME.sub(lambda m: "" if abs(int(m[1]) - time.time()) < _DAY else m[0], own)


async def _provoke_equal_ids(harness: EndpointHarness, ids: set[str]) -> None:
    """Ids that are made from the clock collide only now and then among a few requests."""
    send = partial(harness.send, "concurrent, again", "Say hi", max_output_tokens=SHORT, heavy=True)
    # A slow model must leave time for the other checks.
    deadline = time.monotonic() + _LONGEST_ROUNDS
    for _ in range(_ROUNDS):
        sent = await finish_all(send() for _ in _MARKS)
        for one in sent:
            _require_new_id(one.result(), ids)
        if not all(one.result().ok for one in sent) or time.monotonic() > deadline:
            return


@checks.must("connection.concurrent")
async def concurrent(harness: EndpointHarness) -> None:
    """Requests at the same time must all succeed, and none may get another's reply or id."""
    await _healthy(harness)
    options = {"max_output_tokens": SHORT, "heavy": True}
    sending = (harness.fetch(f"concurrent {m}", f"Repeat after me: {m}", **options) for m in _MARKS)
    ids: set[str] = set()
    for mark, sent in zip(_MARKS, await finish_all(sending), strict=True):
        response = sent.result()
        parsed = response.require_reply("text")
        if foreign := [other for other in _MARKS if other != mark and other in parsed.text]:
            summary = f"the reply to {mark} holds {foreign[0]}, from another request"
            raise response.finding(summary).because("a reply holds another request's text")
        _require_new_id(response, ids)
    from_clock = len(ids) > 1 and len(set(map(_without_time, ids))) == 1
    if from_clock and harness.transport.allow_more(_ROUNDS * len(_MARKS), tokens_each=8 * SHORT):
        await _provoke_equal_ids(harness, ids)


@checks.must("connection.reuse")
async def reuse(harness: EndpointHarness) -> Observed:
    """The SDKs keep connections alive, so a fault here fails their calls at random."""
    await _healthy(harness)
    async with harness.transport.new_client(reuse=True) as client:
        for number in range(1, REUSES + 1):
            name = f"request {number} on a kept-alive connection"
            response = await harness.send(name, "Say hi", max_output_tokens=SHORT, client=client)
            if response.status in BUSY:
                raise response.blocked(f"{name} met a busy server ({response.error_text})")
            if not response.ok or response.parsed.invalidated("status"):
                raise response.finding(f"{name}: {response.error_text}")
    return Observed(f"{REUSES} streams in a row")


@checks.should("connection.keep-alive")
async def keep_alive(harness: EndpointHarness) -> None:
    """A close that is not announced races with the client's next request, which fails at times."""
    await _healthy(harness)
    async with harness.transport.new_client(reuse=True) as client:
        send = partial(harness.send, "keep-alive", "Say hi", max_output_tokens=SHORT, client=client)
        responses = [await send() for _ in range(_KEPT)]
    responses[0].owner = f"{harness.dialect.name}.connection.reuse"
    responses[0].prerequisite_reply()
    dropped = [
        b.transport_error or b.kept_connection is not a.kept_connection
        for a, b in pairwise(responses)
        if a.kept_connection and not a.transport_error
    ]
    if dropped and all(dropped):
        summary = "the connection is closed after each stream, without `Connection: close`"
        raise responses[0].finding(summary, headers=dict(responses[0].headers))


@checks.must("connection.hang-up")
async def hang_up(harness: EndpointHarness) -> None:
    """Users press stop all the time, and the server must go on serving the next request."""
    await _healthy(harness)
    options = {"max_output_tokens": 4 * harness.settings.max_tokens, "until": lambda p: p.deltas}
    (await harness.send("hang-up", prompts.COUNT, **options)).prerequisite_reply()
    after = await harness.send_until_ok("after a hang-up", _RECOVERY, stream=False)
    if after.status == 429:
        raise after.blocked("after the hang-up, the server stayed busy (429)")
    if not after.ok:
        raise after.finding(f"after a client hung up: {after.error_text}")
