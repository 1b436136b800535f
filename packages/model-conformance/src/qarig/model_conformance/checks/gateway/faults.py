"""What a gateway makes of an upstream that fails, and of a client that leaves."""

import asyncio

from qarig.core import Checks, Finding, Inconclusive, WaitTimeoutError, wait_for
from qarig.core.waiting import cancel_all
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.response import names_overflow, retry_after
from qarig.model_fake import Reply

checks = Checks[GatewayHarness](timeout=None, variants=list(DIALECTS))
_TEXT = "alpha beta gamma delta"


async def _fail_with(
    harness: GatewayHarness, reply: Reply, *, stream: bool = False
) -> RecordedResponse:
    await harness.recover()
    harness.script_upstream(reply)
    response = await harness.send(f"upstream {reply.error or reply.fault}", stream=stream)
    if response.refusal:
        harness.arrived(response)
    if not harness.arrivals():
        raise response.blocked(f"the request did not reach the upstream ({response.error_text})")
    return response


def _changed_status(harness: GatewayHarness, response: RecordedResponse) -> Finding:
    upstream = harness.arrivals()[-1].status
    return response.finding(f"an upstream {upstream} became {response.error_text}")


@checks.must("gateway.errors")
async def errors(harness: GatewayHarness) -> None:
    """Clients decide by the status whether to retry, so an error must keep its class."""
    wanted = {"invalid_request": (400, 422), "rate_limit": (429,), "server": range(500, 600)}
    for kind, statuses in wanted.items():
        for stream in (False, True):
            reply = Reply.model_validate({"error": kind, "retry_after": 0})
            response = await _fail_with(harness, reply, stream=stream)
            if response.status not in statuses:
                raise _changed_status(harness, response)


@checks.should("gateway.error-kind")
async def error_kind(harness: GatewayHarness) -> None:
    """Agents compact on a context overflow and back off on an overload, if they can tell them."""
    response = await _fail_with(harness, Reply(error="context_overflow"))
    error = response.parsed.error or {}
    if {harness.dialect.name, harness.arrivals()[-1].request.dialect} <= {"chat", "responses"}:
        if error.get("code") != "context_length_exceeded":
            raise response.finding(f"the code context_length_exceeded became {error.get('code')!r}")
    elif not names_overflow(error):
        raise response.finding("a context overflow can no longer be told from another error")
    response = await _fail_with(harness, Reply(error="overloaded", retry_after=0))
    if response.status not in (503, 529):
        raise _changed_status(harness, response)


@checks.must("gateway.retry-after")
async def wait_passed_on(harness: GatewayHarness) -> None:
    """The SDKs wait as long as `retry-after` says. Without it they hammer a limited upstream."""
    response = await _fail_with(harness, Reply(error="rate_limit", retry_after=2))
    if response.status != 429:
        raise Inconclusive.blocked_by(
            f"{harness.dialect.name}.gateway.errors", _changed_status(harness, response)
        )
    if retry_after(response.headers) is None and "retryDelay" not in str(response.parsed.error):
        renamed = [name for name in response.headers if "retry-after" in name.replace("_", "-")]
        fate = f"renamed to {renamed[0]!r}" if renamed else "dropped"
        raise response.finding(f"the upstream's `retry-after` is {fate}")


@checks.must("gateway.cut-stream")
async def cut_stream(harness: GatewayHarness) -> None:
    """Half an answer that ends like a whole one is stored and acted on."""
    faults = {"cut": "broke off", "truncate": "closed early", "stream_error": "failed"}
    for fault, how in faults.items():
        reply = Reply.model_validate({"text": _TEXT, "fault": fault, "after": 2})
        response = await _fail_with(harness, reply, stream=True)
        if response.overdue:
            raise response.finding(f"an upstream stream that {how} leaves the client waiting")
        whole = response.parsed.ended and response.parsed.stop in ("end_turn", "tool_use")
        if response.ok and whole and _TEXT not in response.parsed.text:
            raise response.finding(f"an upstream stream that {how} ends as a success")


@checks.must("gateway.retry-glue")
async def retry_glue(harness: GatewayHarness) -> None:
    """A retry that is appended to the part already sent shows the user two answers as one."""
    harness.script_upstream(Reply(text=_TEXT, fault="cut", after=2), Reply(text="omega psi chi"))
    response = await harness.send("upstream cut, then healthy")
    harness.arrived(response)
    if all(word in "".join(response.parsed.events) for word in ("alpha", "omega")):
        raise response.finding("a second attempt is glued to the stream that was cut")


@checks.must("gateway.first-delta")
async def first_delta(harness: GatewayHarness) -> None:
    """A gateway that buffers makes users stare at nothing until the whole answer is done."""
    harness.require_streams()
    limit = harness.crossing_timeout
    gate = harness.upstream.hold(_TEXT, after=3, contains=harness.mark)
    sending = asyncio.create_task(harness.send("held upstream", until=lambda parsed: parsed.deltas))
    try:
        await asyncio.wait([sending], timeout=limit)
        in_time = sending.done()
    finally:
        gate.release()
    response = await sending
    harness.arrived(response)
    if not in_time or response.overdue:
        raise response.finding(f"no delta came in {limit:.0f} s, while the upstream had sent three")
    if not response.parsed.deltas:
        raise response.finding(f"the reply ended before its first delta ({response.error_text})")


@checks.must("gateway.hang-up")
async def hang_up(harness: GatewayHarness) -> None:
    """An upstream that is not told of a hang-up goes on writing, and billing, for nobody."""
    harness.require_streams()
    limit = harness.crossing_timeout
    for after, moment in ((3, "in the middle of a stream"), (None, "before the first byte")):
        harness.script_upstream()
        gate = harness.upstream.hold(_TEXT, after=after, contains=harness.mark)
        sending = asyncio.create_task(harness.send("hang-up"))
        try:
            exchange = await harness.held_at(gate, sending)
            sending.cancel()
            await wait_for(lambda: exchange.hung_up, timeout=limit)  # noqa: B023
        except WaitTimeoutError:
            summary = f"a hang-up {moment} did not reach the upstream in {limit:.0f} s"
            raise harness.latest.finding(summary) from None
        finally:
            gate.release()
            await cancel_all(sending)
