"""Checks on the model list, and on requests that must be refused."""

from qarig.core import Blocked, Checks, Finding, Inconclusive, Observed, Skip
from qarig.model_conformance.checks.features import judge_of
from qarig.model_conformance.grammar import FEATURES
from qarig.model_conformance.grammar.conversation import PARTS
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.recorded import BUSY, RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.parser import obj, objs, string

checks = Checks[EndpointHarness](timeout=None, variants=list(DIALECTS))


@checks.must("models.list")
async def models(harness: EndpointHarness) -> Observed:
    """Apps fill their model pickers from this list, and check a name against it at start."""
    url, transport = f"{harness.base}/models", harness.transport
    transport.require_running(harness.dialect.name)
    status, body = await transport.get_json(url, harness.headers, transport.timeout)
    sent = transport.evidence(url, harness.headers, None)
    if status is None or status in BUSY:
        raise Blocked(f"the model list did not arrive ({status or 'no answer'})", **sent)
    if 400 <= status < 500 or status == 501:
        raise Skip(f"the target has no model list here ({status})")
    holder, name = ("models", "name") if harness.dialect.name == "gemini" else ("data", "id")
    entries = obj(body).get(holder)
    named = type(entries) is list and all(string(entry.get(name)) for entry in objs(entries))
    if status != 200 or not named:
        summary = f'the list is not a 200 with `{{"{holder}": [{{"{name}": "..."}}]}}`'
        raise Finding(summary, **sent, status=status, body=body)
    return Observed(f"{len(objs(entries))} listed")


def _refused(response: RecordedResponse, what: str) -> None:
    response.require_usable()
    if response.status == 200 and response.parsed.error:
        raise response.finding(f"{what} gets a 200, and fails only inside the stream")
    if response.status == 200:
        raise response.finding(f"{what} is accepted with a 200")
    if not 400 <= (response.status or 0) < 500:
        raise response.finding(f"{what} gets {response.error_text}")


@checks.must("errors.bad-request")
async def bad_request(harness: EndpointHarness) -> None:
    """Clients retry a 5xx and trust a 200, so their own mistakes must come back as a 4xx."""
    field, responses = harness.dialect.conversation_field, {}
    for stream in (False, True):
        body = harness.dialect.encode(harness.request(prompts.PLAIN, stream=stream))
        cases: dict[str, object] = {f"a request whose `{field}` is a number": {**body, field: 7}}
        if not stream:
            cases[f"a request without `{field}`"] = {k: v for k, v in body.items() if k != field}
            cases["a body that is not JSON"] = b'{"model": '
        for what, bad in cases.items():
            response = await harness.fetch(what, prompts.PLAIN, stream=stream, body=bad)
            responses[what + " (streamed)" * stream] = response
    for what, response in responses.items():
        _refused(response, what)


@checks.should("errors.unknown-model")
async def unknown_model(harness: EndpointHarness) -> None:
    """A misspelled model that is silently served by another goes unnoticed."""
    for response in await harness.fetch_both(
        "unknown model", prompts.PLAIN, model=prompts.UNKNOWN_MODEL
    ):
        _refused(response, "a model that does not exist")


@checks.must("errors.context-overflow")
async def context_overflow(harness: EndpointHarness) -> Observed:
    """Agents compact on this 4xx. A 5xx is retried, and a silent cut loses facts."""
    if not harness.transport.local and not harness.settings.context_window:
        raise Skip("on a remote endpoint this could cost much; set context_window to enable it")
    words = min((harness.context_window or prompts.LOCAL_OVERFLOW) * 11 // 10 + 100, 3_000_000)
    response = await harness.fetch("context overflow", "word " * words, stream=False, heavy=True)
    response.require_usable("usage")
    if response.ok:
        if (usage := response.parsed.usage) and usage.prompt_tokens < words // 2:
            # A prompt that is lost at any length is no matter of the window.
            judge = judge_of(harness)
            for report in judge.reports(await judge.outcome(FEATURES[PARTS])):
                raise Inconclusive.blocked_by(*report)
            raise response.finding(
                f"{words:,} words were silently cut to {usage.prompt_tokens} tokens"
            )
        raise Skip(f"a prompt of {words:,} words fits; set context_window")
    _refused(response, "a prompt past the context window")
    return Observed(response.error_text)
