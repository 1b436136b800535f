"""Adapter checks on an upstream that fails, is cut, or answers in an unusual but valid form."""

import asyncio
from typing import Any

from qarig.core import (
    Blocked,
    Checks,
    Finding,
    Inconclusive,
    Observed,
    Skip,
    WaitTimeoutError,
    wait_for,
)
from qarig.core.waiting import cancel_all
from qarig.model_conformance import contract as c
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.provider import Call, ProviderHarness, text_of
from qarig.model_conformance.protocol.parser import shown
from qarig.model_fake import Reply, ToolCall

checks = Checks[ProviderHarness](timeout=None)
_TEXT = f"alpha beta {prompts.FOREIGN}"
_WAIT = 2
_ERRORS: dict[c.ErrorKind, dict[str, Any]] = {
    "rate_limited": {"error": "rate_limit", "retry_after": _WAIT},
    "overloaded": {"error": "overloaded", "retry_after": _WAIT},
    "server": {"error": "server"},
    "auth": {"error": "auth"},
    "invalid_request": {"error": "invalid_request"},
    "context_overflow": {"error": "context_overflow"},
    "network": {"text": _TEXT, "fault": "cut"},
    "timeout": {"text": _TEXT, "fault": "stall"},
}
# These change what the reply holds, so each has a case of its own.
_LOSSY_FORMS = ("L10", "L12", "L17")


def _expect_error(call: Call, kind: c.ErrorKind) -> c.ProviderError:
    if not isinstance(call.error, c.ProviderError) or call.error.kind != kind or call.complete:
        raise call.finding(f"a ProviderError of kind {kind} was due, but came {call.ending}")
    return call.error


def _error_check(kind: c.ErrorKind, reply: dict[str, Any]) -> None:
    async def check(harness: ProviderHarness) -> None:
        harness.fixture().rule(Reply(**reply))
        if kind == "timeout" and (harness.target.timeout or harness.timeout) >= harness.timeout:
            raise Skip(
                f"give the provider a timeout below {harness.timeout:g} s, and say so in the target"
            )
        error = _expect_error(await harness.call(harness.request(prompts.PLAIN)), kind)
        if "retry_after" in reply and error.retry_after != _WAIT:
            raise Finding(
                f"the upstream asked for {_WAIT} s, but retry_after is {error.retry_after}"
            )

    action = "retries, after the wait that it carries," if kind in c.RETRYABLE else "gives up"
    check.__doc__ = f"The caller {action} on `{kind}`, so this failure must be raised as that kind."
    checks.must(f"provider.errors.{kind.replace('_', '-')}")(check)


for _kind, _reply in _ERRORS.items():
    _error_check(_kind, _reply)


@checks.must("provider.no-retry")
async def no_retry(harness: ProviderHarness) -> None:
    """Retries belong to the caller. An adapter's own multiply with them, and hide the failure."""
    fake = harness.fixture()
    for reply in (
        Reply(error="rate_limit", retry_after=0),
        Reply(error="server"),
        Reply(fault="cut"),
    ):
        fake.reset()
        fake.rule(reply, times=1)
        call = await harness.call(harness.request(prompts.PLAIN))
        if not fake.journal or call.refusal:
            raise call.blocked() if call.error or call.hung else Blocked("it sent no request")
        if len(fake.journal) > 1:
            raise Finding(f"after {reply.error or 'a cut'}, it sent {len(fake.journal)} requests")


@checks.must("provider.cut-stream")
async def cut_stream(harness: ProviderHarness) -> None:
    """Half an answer that is completed like a whole one is stored and acted on."""
    fake = harness.fixture()
    for fault, how in (("truncate", "closes early"), ("stream_error", "reports an error")):
        fake.rule(Reply.model_validate({"text": _TEXT, "fault": fault, "after": 2}), times=1)
        call = await harness.call(harness.request(prompts.PLAIN))
        if call.complete or not (isinstance(call.error, c.ProviderError) and call.error.retryable):
            raise call.finding(
                f"a stream that {how} ends with {call.ending}, not a retryable error"
            )


@checks.must("provider.abort")
async def abort(harness: ProviderHarness) -> None:
    """When the user presses stop, the stream must end at once and the upstream stop billing."""
    gate = harness.fake and harness.fake.hold(_TEXT, after=2)
    call, signal = Call(), asyncio.Event()
    running = asyncio.create_task(harness.call(harness.request(prompts.COUNT, abort=signal), call))
    try:
        await wait_for(lambda: bool(call.events) or running.done(), timeout=2 * harness.timeout + 5)
        if running.done():
            harness.require_available(call)
            if gate and gate.arrivals:
                raise Skip("the adapter gives no delta while the stream is open")
            raise Inconclusive("the reply ended at once") if call.complete else call.blocked()
        signal.set()
        if not (await asyncio.wait([running], timeout=harness.brief_timeout))[0]:
            raise call.finding("the stream goes on after the abort")
        _expect_error(call, "aborted")
        if gate:
            await wait_for(
                lambda: (gate.arrivals and gate.arrivals[0].hung_up) or None,
                timeout=harness.brief_timeout,
            )
    except WaitTimeoutError:
        raise Finding("the upstream connection stays open after the abort") from None
    finally:
        await cancel_all(running)


def _seen(call: Call) -> object:
    if not (reply := call.complete) or call.error:
        return call.ending
    calls = [b.arguments for b in reply.content if isinstance(b, c.ToolCallBlock)]
    return text_of(reply.content), calls, reply.stop_reason, reply.usage


@checks.must("provider.legal-forms")
async def legal_forms(harness: ProviderHarness) -> Observed:
    """Real servers and proxies answer in these forms, and the reply must read the same in each."""
    fake, requests = harness.fixture(), [harness.request("text")]
    fake.rule(_TEXT, text="text")
    if harness.info.capabilities.tools:
        calls = [ToolCall(name=prompts.WEATHER.name, arguments={"city": city}) for city in "AB"]
        fake.rule(Reply(text="Checking.", tool_calls=tuple(calls)), text="two")
        fake.rule(Reply(text="Checking.", tool_calls=tuple(calls[:1])), text="one")
        forced = c.NamedTool(prompts.WEATHER.name)
        requests += [
            harness.request("two", tools=[prompts.WEATHER]),
            harness.request("one", tools=[prompts.WEATHER], tool_choice=forced),
        ]
    usual = [await harness.call(request) for request in requests]
    if failed := next((call for call in usual if call.error or not call.complete), None):
        raise failed.blocked("provider.text" if failed is usual[0] else "provider.tool-round-trip")
    plain = [_seen(call) for call in usual]
    forms = [f"L{number:02}" for number in range(1, 19)]
    for form in (form for form in forms if form not in _LOSSY_FORMS):
        fake.configure(forms=[form])
        for request, wanted in zip(requests, plain, strict=True):
            if (got := _seen(call := await harness.call(request))) != wanted:
                finding = call.finding(f"in form {form}, {shown(wanted)} reads as {shown(got)}")
                raise finding.because(f"a reply reads differently in form {form}")
    fake.configure(forms=["L10", "L17"])
    for prompt, tools in ((prompts.COUNT, []), (prompts.ONE_TOOL, requests[-1].tools)):
        call = await harness.call(harness.request(prompt, tools=tools, max_output_tokens=16))
        if not call.complete:
            raise call.finding(f"in forms L10 and L17, a cut reply ends with {call.ending}")
    fake.configure(forms=["L12", "L15"])
    if not isinstance((call := await harness.call(requests[0])).error, c.ProviderError):
        raise call.finding(f"in forms L12 and L15, a failed stream ends with {call.ending}")
    return Observed(f"{len(forms)} forms")
