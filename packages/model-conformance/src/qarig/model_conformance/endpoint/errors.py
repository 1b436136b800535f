"""Scenarios about the model list, and about requests that must be refused."""

from qarig.core import Finding, Inconclusive, Observed, Skip
from qarig.model_conformance import prompts
from qarig.model_conformance.endpoint.probe import Probe, blame, trusted
from qarig.model_conformance.endpoint.scenario import Scenarios
from qarig.model_conformance.endpoint.session import Session
from qarig.model_conformance.wire.reading import obj, objs, string

SCENARIOS = Scenarios()
LOCAL_OVERFLOW = 300_000
_LIST_FIELDS = {
    "chat": ("data", "id"),
    "responses": ("data", "id"),
    "messages": ("data", "id"),
    "gemini": ("models", "name"),
}


@SCENARIOS.add("models.list")
async def models(session: Session) -> Observed:
    """Apps fill their model pickers from this list, and check a name against it at start."""
    status, body = await session.transport.get_json(f"{session.base}/models", session.headers)
    if status is None:
        raise Inconclusive("the model list did not arrive")
    if 400 <= status < 500 or status == 501:
        raise Skip(f"the target has no model list here ({status})")
    holder, name = _LIST_FIELDS[session.dialect.name]
    entries = obj(body).get(holder)
    if (
        status != 200
        or type(entries) is not list
        or not all(string(e.get(name)) for e in objs(entries))
    ):
        summary = f'the list is not a 200 with `{{"{holder}": [{{"{name}": "..."}}]}}`'
        raise Finding(summary, status=status, body=body)
    return Observed(f"{len(entries)} listed")


def _refused(probe: Probe, what: str) -> None:
    trusted(probe)
    if probe.status == 200 and probe.reading.error:
        raise blame(probe, f"{what} gets a 200, and fails only inside the stream")
    if probe.status == 200:
        raise blame(probe, f"{what} is accepted with a 200")
    if not 400 <= (probe.status or 0) < 500:
        raise blame(probe, f"{what} gets {probe.complaint}")


@SCENARIOS.add("errors.bad-request")
async def bad_request(session: Session) -> None:
    """Clients retry a 5xx and trust a 200, so their own mistakes must come back as a 4xx."""
    field, probes = session.dialect.conversation_field, {}
    for stream in (False, True):
        ask = session.ask(prompts.PLAIN, stream=stream)
        body = session.dialect.encode(ask)
        cases: dict[str, object] = {f"a request whose `{field}` is a number": {**body, field: 7}}
        if not stream:
            cases[f"a request without `{field}`"] = {k: v for k, v in body.items() if k != field}
            cases["a body that is not JSON"] = b'{"model": '
        for what, bad in cases.items():
            probes[what + " (streamed)" * stream] = await session.probe(what, ask, body=bad)
    for what, probe in probes.items():
        _refused(probe, what)


@SCENARIOS.add("errors.unknown-model", level="should")
async def unknown_model(session: Session) -> None:
    """A misspelled model that is silently served by another goes unnoticed."""
    for probe in await session.both("unknown model", prompts.PLAIN, model="qarig-does-not-exist"):
        _refused(probe, "a model that does not exist")


@SCENARIOS.add("errors.context-overflow")
async def context_overflow(session: Session) -> Observed:
    """Agents compact on this 4xx. A 5xx is retried, and a silent cut loses facts."""
    if not session.transport.local and not session.settings.context_window:
        raise Skip("on a remote endpoint this could cost much; set context_window to enable it")
    words = min((session.context_window or LOCAL_OVERFLOW) * 11 // 10 + 100, 3_000_000)
    ask = session.ask("word " * words, stream=False)
    probe = await session.probe("context overflow", ask, heavy=True)
    trusted(probe, "usage")
    if probe.ok:
        if (usage := probe.reading.usage) and usage.prompt_tokens < words // 2:
            raise blame(probe, f"{words:,} words were silently cut to {usage.prompt_tokens} tokens")
        raise Inconclusive(f"a prompt of {words:,} words fits; set context_window")
    _refused(probe, "a prompt past the context window")
    return Observed(probe.complaint)
