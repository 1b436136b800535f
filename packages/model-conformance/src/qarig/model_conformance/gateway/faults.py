"""What a gateway makes of an upstream that fails, and of a client that leaves."""

import asyncio

from qarig.core import Finding, Inconclusive, WaitTimeoutError, wait_for
from qarig.model_conformance.endpoint.probe import Probe, blame
from qarig.model_conformance.gateway.link import CHECKS, PATIENCE, Link
from qarig.model_conformance.wire.response import names_overflow, retry_after
from qarig.model_fake import Reply

_TEXT = "alpha beta gamma delta"


async def _fail_with(link: Link, reply: Reply, *, stream: bool = False) -> Probe:
    await link.recover()
    link.will(reply)
    probe = await link.send(f"upstream {reply.error or reply.fault}", stream=stream)
    if not link.arrivals():
        raise Inconclusive(f"the request did not reach the upstream ({probe.complaint})")
    return probe


@CHECKS.must("gateway.errors")
async def errors(link: Link) -> None:
    """Clients decide by the status whether to retry, so an error must keep its class."""
    wanted = {"invalid_request": (400, 422), "rate_limit": (429,), "server": range(500, 600)}
    for kind, statuses in wanted.items():
        for stream in (False, True):
            reply = Reply.model_validate({"error": kind, "retry_after": 0})
            probe = await _fail_with(link, reply, stream=stream)
            if probe.status not in statuses:
                raise blame(
                    probe, f"an upstream {link.arrivals()[-1].status} became {probe.complaint}"
                )


@CHECKS.should("gateway.error-kind")
async def error_kind(link: Link) -> None:
    """Agents compact on a context overflow and back off on an overload, if they can tell them."""
    probe = await _fail_with(link, Reply(error="context_overflow"))
    error, ours = probe.reading.error or {}, link.session.dialect.name in ("chat", "responses")
    if ours and link.arrivals()[-1].request.dialect in ("chat", "responses"):
        if error.get("code") != "context_length_exceeded":
            raise blame(probe, f"the code context_length_exceeded became {error.get('code')!r}")
    elif not names_overflow(error):
        raise blame(probe, "a context overflow can no longer be told from another error")
    probe = await _fail_with(link, Reply(error="overloaded", retry_after=0))
    if probe.status not in (503, 529):
        raise blame(probe, f"an upstream {link.arrivals()[-1].status} became {probe.status}")


@CHECKS.must("gateway.retry-after")
async def wait_passed_on(link: Link) -> None:
    """The SDKs wait as long as `retry-after` says. Without it they hammer a limited upstream."""
    probe = await _fail_with(link, Reply(error="rate_limit", retry_after=2))
    if probe.status != 429:
        raise Inconclusive(f"see {link.session.dialect.name}.gateway.errors")
    if retry_after(probe.headers) is None and "retryDelay" not in str(probe.reading.error):
        renamed = [name for name in probe.headers if "retry-after" in name.replace("_", "-")]
        fate = f"renamed to {renamed[0]!r}" if renamed else "dropped"
        raise blame(probe, f"the upstream's `retry-after` is {fate}")


def _looks_whole(probe: Probe) -> bool:
    return probe.ok and probe.reading.ended and probe.reading.stop in ("end_turn", "tool_use")


@CHECKS.must("gateway.cut-stream")
async def cut_stream(link: Link) -> None:
    """Half an answer that ends like a whole one is stored and acted on."""
    for fault, how in (
        ("cut", "broke off"),
        ("truncate", "closed early"),
        ("stream_error", "failed"),
    ):
        reply = Reply.model_validate({"text": _TEXT, "fault": fault, "after": 2})
        probe = await _fail_with(link, reply, stream=True)
        if probe.overdue:
            raise blame(probe, f"an upstream stream that {how} leaves the client waiting")
        if _looks_whole(probe) and _TEXT not in probe.reading.text:
            raise blame(probe, f"an upstream stream that {how} ends as a success")


@CHECKS.must("gateway.retry-glue")
async def retry_glue(link: Link) -> None:
    """A retry that is appended to the part already sent shows the user two answers as one."""
    link.will(Reply(text=_TEXT, fault="cut", after=2), Reply(text="omega psi chi"))
    probe = await link.send("upstream cut, then healthy")
    link.arrived(probe)
    if all(word in "".join(probe.reading.events) for word in ("alpha", "omega")):
        raise blame(probe, "a second attempt is glued to the stream that was cut")


@CHECKS.must("gateway.first-delta")
async def first_delta(link: Link) -> None:
    """A gateway that buffers makes users stare at nothing until the whole answer is done."""
    gate = link.upstream.hold(_TEXT, after=3, contains=link.mark)
    sending = asyncio.create_task(link.send("held upstream", until=lambda reading: reading.deltas))
    try:
        await asyncio.wait([sending], timeout=PATIENCE)
        in_time = sending.done()
    finally:
        gate.release()
    probe = await sending
    link.arrived(probe)
    if not in_time:
        raise blame(probe, f"no delta came in {PATIENCE:g} s, while the upstream had sent three")
    if not probe.reading.deltas:
        raise blame(probe, f"the reply ended before its first delta ({probe.complaint})")


@CHECKS.must("gateway.hang-up")
async def hang_up(link: Link) -> None:
    """An upstream that is not told of a hang-up goes on writing, and billing, for nobody."""
    for after, moment in ((3, "in the middle of a stream"), (None, "before the first byte")):
        link.will()
        gate = link.upstream.hold(_TEXT, after=after, contains=link.mark)
        sending = asyncio.create_task(link.send("hang-up"))
        try:
            exchange = await gate.arrived(timeout=2 * PATIENCE)
            sending.cancel()
            await wait_for(lambda: exchange.hung_up, timeout=PATIENCE)  # noqa: B023
        except WaitTimeoutError:
            if not gate.arrivals:
                raise Inconclusive("the request did not reach the upstream") from None
            raise Finding(
                f"a hang-up {moment} did not reach the upstream in {PATIENCE:g} s"
            ) from None
        finally:
            gate.release()
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
