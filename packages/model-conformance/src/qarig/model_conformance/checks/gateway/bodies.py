"""Bodies as the vendors and agents really send them: compressed, or large."""

from qarig.core import Checks, Finding, Inconclusive, Skip
from qarig.model_conformance.grammar.replies import difference
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.response import names_overflow
from qarig.model_fake import Exchange, Reply, ToolCall

checks = Checks[GatewayHarness](timeout=None, variants=list(DIALECTS))
_TEXT, _REASON = "alpha beta gamma", "The upstream gives this reason"
_LARGE_REQUEST = 1_200_000
"""Characters: past Express's 100 KB, and the 1 MiB of nginx, Fastify and aiohttp."""
_LARGE_EVENT = 100_000
"""Past the 64 KiB at which Go's Scanner and asyncio's readline give up."""


def changed(exchange: Exchange, response: RecordedResponse) -> str | None:
    """How the upstream's reply failed to come back."""
    if not response.ok:
        return f"becomes an error, {response.error_text}"
    found = difference(exchange, response.parsed)
    return found and f"does not come back: {found[0]}"


async def _text_failure(harness: GatewayHarness, what: str, *, stream: bool) -> Finding | None:
    harness.script_upstream(Reply(text=_TEXT))
    response = await harness.send(what, stream=stream)
    problem = changed(harness.arrived(response), response)
    return response.finding(f"{what} {problem}").because(what) if problem else None


async def require_plain_replies(harness: GatewayHarness) -> None:
    for stream in (False, True):
        if plain := await _text_failure(harness, "a plain reply", stream=stream):
            raise Inconclusive.blocked_by(f"{harness.dialect.name}.gateway.reply-text", plain)


async def _error_failure(harness: GatewayHarness, what: str) -> Finding | None:
    harness.script_upstream(Reply(error="invalid_request", message=_REASON))
    response = await harness.send(what, stream=False)
    harness.arrived(response)
    if _REASON in response.message:
        return None
    return response.finding(f"{what} loses its message, {response.error_text}").because(what)


@checks.must("gateway.compressed")
async def compressed(harness: GatewayHarness) -> None:
    """Vendors compress. A body that is passed on under the wrong headers cannot be read."""
    await require_plain_replies(harness)
    if "gzip" not in harness.arrivals()[-1].headers.get("accept-encoding", ""):
        raise Skip("the gateway does not ask the upstream for gzip")
    keeps_errors = not await _error_failure(harness, "a plain error")
    await harness.recover()
    harness.upstream.configure(forms=["L19"])
    try:
        found = [
            await _text_failure(harness, "a compressed reply", stream=False),
            await _text_failure(harness, "a compressed stream", stream=True),
            await _error_failure(harness, "a compressed error") if keeps_errors else None,
        ]
    finally:
        harness.upstream.configure(forms=())
    if findings := [*filter(None, found)]:
        raise Finding.first_of(findings)


@checks.should("gateway.large-request")
async def large_request(harness: GatewayHarness) -> None:
    """A session with a few files or a screenshot passes the size limit of many web frameworks."""
    harness.script_upstream(Reply(text=_TEXT))
    text = f"{harness.mark} {'and so on ' * (_LARGE_REQUEST // 10)}end"
    harness.upstream.configure(context_window=_LARGE_REQUEST)
    try:
        response = await harness.send("a large request", text, stream=False)
    finally:
        harness.upstream.configure(context_window=harness.settings.context_window)
    if response.status == 400 and names_overflow(response.parsed.error or {}):
        raise Skip("the gateway holds a prompt to the model's context window")
    if not response.ok:
        summary = "a request of 1.2 MB fails"
        raise response.finding(f"{summary}, {response.error_text}").because(summary)
    if text not in harness.arrived(response).request.prompt:
        raise response.finding("a request of 1.2 MB does not arrive whole")


async def _call_failure(harness: GatewayHarness, size: int) -> Finding | None:
    arguments = f'{{"text": "{"a" * size}"}}'
    harness.script_upstream(Reply(tool_calls=(ToolCall(name="save_note", fragments=(arguments,)),)))
    response = await harness.send(
        "a call in one event", tools=prompts.TOOLS, max_output_tokens=8000
    )
    exchange = harness.arrived(response)
    if (answer := exchange.answer) and answer.stop == "max_tokens":
        raise Skip("the gateway lowers the token limit below the size of the call")
    what, problem = f"a call of {size:,} characters in one event", changed(exchange, response)
    return response.finding(f"{what} {problem}").because(what) if problem else None


@checks.must("gateway.large-event")
async def large_event(harness: GatewayHarness) -> None:
    """Some servers send a whole call in one event, and a reader with a line limit ends there."""
    if finding := await _call_failure(harness, _LARGE_EVENT):
        if small := await _call_failure(harness, 10):
            raise Inconclusive.blocked_by(f"{harness.dialect.name}.gateway.reply-calls", small)
        raise finding
