"""A gateway whose upstream is slow, or that has more than one request to serve."""

import asyncio

from qarig.core import Checks, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.core.suites.slow_model import SLOW_SECONDS
from qarig.core.waiting import cancel_all, finish_all
from qarig.model_conformance.checks.gateway.bodies import changed, require_plain_replies
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_fake import Reply, ToolCall

checks = Checks[GatewayHarness](timeout=None, variants=list(DIALECTS))
_ONE_CLIENT = ("chat", "messages")
"""These checks take seconds, and a gateway's dialects mostly share the client that they test."""
_ERRORS = 110
"""Past the 100 connections in the pools of httpx and aiohttp."""


def _reply_about(city: str) -> Reply:
    call = ToolCall(name="get_weather", arguments={"city": f"{city} on the lake"})
    return Reply(text=f"About {city}.", tool_calls=(call,))


async def _overlap(harness: GatewayHarness) -> tuple[bool, Finding | None]:
    """Hold a stream inside a call. Whether a second one ends meanwhile, and what is garbled."""
    harness.require_streams()
    harness.script_upstream()
    gate = harness.upstream.hold(
        _reply_about("Bern"), after="inside_arguments", contains=harness.mark
    )
    sending = [asyncio.create_task(harness.send("held", harness.mark, tools=prompts.TOOLS))]
    try:
        held = await harness.held_at(gate, sending[0])
        harness.script_upstream(_reply_about("Oslo"))
        sending.append(asyncio.create_task(harness.send("beside it", tools=prompts.TOOLS)))
        limit = min(harness.crossing_timeout, harness.transport.timeout / 2)
        in_time, _ = await asyncio.wait(sending[1:], timeout=limit)
        gate.release()
        first, second = [await task for task in sending]
    finally:
        gate.release()
        await cancel_all(*sending)
    if second.status == 429:
        return False, None
    for response, exchange, foreign in (
        (first, held, "Oslo"),
        (second, harness.arrived(second), "Bern"),
    ):
        is_mixed = foreign in "".join(response.parsed.events)
        if problem := "holds the other's words" if is_mixed else changed(exchange, response):
            what = "when two streams overlap, a reply"
            return bool(in_time), response.finding(f"{what} {problem}").because(what)
    return bool(in_time), None


@checks.must("gateway.overlap")
async def overlap(harness: GatewayHarness) -> None:
    """A translator that streams share puts one user's text or call into the reply of another."""
    overlapped, finding = await _overlap(harness)
    if finding:
        harness.script_upstream(_reply_about("Bern"))
        alone = await harness.send("alone", tools=prompts.TOOLS)
        if problem := changed(harness.arrived(alone), alone):
            plain = alone.finding(f"a reply with text and a call {problem}")
            raise Inconclusive.blocked_by(f"{harness.dialect.name}.gateway.reply-calls", plain)
        raise finding
    if not overlapped:
        raise Skip("the gateway serves one request at a time")


@checks.should("gateway.side-by-side")
async def side_by_side(harness: GatewayHarness) -> None:
    """A sync client in async code, or one lock, makes every user wait for each slow reply."""
    overlapped, _ = await _overlap(harness)
    if not overlapped:
        raise harness.latest.finding("while one stream waits for the upstream, no other is served")


@checks.should("gateway.slow-upstream", variants=_ONE_CLIENT)
async def slow_upstream(harness: GatewayHarness) -> None:
    """Models think for longer than the default timeout of some HTTP clients."""
    await require_plain_replies(harness)
    harness.script_upstream(Reply(text="Worth the wait.", delay=SLOW_SECONDS))
    if harness.transport.timeout < 2 * SLOW_SECONDS:
        raise Skip(f"the timeout is too short to wait {SLOW_SECONDS} s for the upstream")
    sending = (harness.send("a slow upstream", stream=stream) for stream in (False, True))
    for response in (sent.result() for sent in await finish_all(sending)):
        if not (response.ok and "Worth the wait." in response.parsed.text):
            what = f"a reply that takes {SLOW_SECONDS} s does not come back"
            raise response.finding(f"{what}, {response.error_text}").because(what)


@checks.must("gateway.many-errors", variants=_ONE_CLIENT)
async def many_errors(harness: GatewayHarness) -> Observed:
    """A connection or a slot that an error does not give back stops the gateway in the end."""
    harness.require_streams()
    harness.script_upstream(Reply(error="invalid_request"))
    harness.arrived(await harness.send("an upstream 400"))
    for earlier in range(1, _ERRORS):
        last = harness.arrivals()[-1]
        response = await harness.send("an upstream 400")
        if harness.arrivals()[-1] is last:
            if not response.overdue:
                raise Skip(f"the gateway holds requests back after {count(earlier, 'error')}")
            summary = f"after {count(earlier, 'error')} of the upstream, the gateway hangs"
            raise response.finding(summary).because("after errors, the gateway hangs")
    return Observed(count(_ERRORS, "error"))
