"""Scenarios that compare two responses: streamed with unstreamed, and cold with warm."""

from collections.abc import Callable
from typing import Any

from qarig.core import Inconclusive, Observed
from qarig.model_conformance import prompts
from qarig.model_conformance.contract import SystemBlock
from qarig.model_conformance.endpoint.probe import Probe, answered, blame, borrowed
from qarig.model_conformance.endpoint.scenario import Scenarios
from qarig.model_conformance.endpoint.session import Session
from qarig.model_conformance.wire.reading import Reading
from qarig.model_conformance.wire.rules import Aspect

SCENARIOS = Scenarios()
_PAIRS: dict[str, tuple[str, dict[str, Any]]] = {
    "text": (prompts.PLAIN, {}),
    "non-ASCII text": (f"Repeat after me: {prompts.FOREIGN}", {}),
    "one tool": (prompts.ONE_TOOL, {"tools": [prompts.WEATHER]}),
    "parallel tools": (prompts.TWO_TOOLS, {"tools": [prompts.WEATHER]}),
}


def _calls(reading: Reading) -> object:
    return [(c.name, c.text if c.arguments is None else c.arguments) for c in reading.calls]


def _content(reading: Reading) -> object:
    return reading.text.strip(), _calls(reading)


async def _pair(session: Session, name: str, suffix: str = "") -> list[Probe]:
    prompt, options = _PAIRS[name]
    limit = session.settings.max_tokens * (2 if name == "parallel tools" else 1)
    return await session.both(name + suffix, prompt, max_output_tokens=limit, **options)


async def _compare(
    session: Session,
    what: str,
    names: tuple[str, ...],
    view: Callable[[Reading], object],
    *aspects: Aspect,
    same_content: bool = False,
) -> None:
    """A difference counts only if asking again shows that each side is deterministic."""
    doubt, compared = Inconclusive(f"no reply had {what} to compare"), False
    for name in names:
        try:
            whole, streamed = probes = await _pair(session, name)
            readings = [borrowed(probe, *aspects) for probe in probes]
            if same_content and _content(readings[0]) != _content(readings[1]):
                raise Inconclusive("the streamed and the unstreamed reply differ in content")
            views = [view(reading) for reading in readings]
            if views[0] == views[1]:
                compared |= bool(views[0])
                continue
            for suffix in (" again", " once more"):
                again = await _pair(session, name, suffix)
                if [view(borrowed(probe, *aspects)) for probe in again] != views:
                    raise Inconclusive("the target is not deterministic")
        except Inconclusive as reason:
            doubt = reason
            continue
        summary = f"{what}: {views[1]!r:.150} when streamed, but {views[0]!r:.150} when not"
        raise blame(streamed, summary, unstreamed=whole.reading.events[-1])
    if not compared:
        raise doubt


@SCENARIOS.add("pairs.text")
async def text(session: Session) -> None:
    """A stream that loses or repeats pieces shows the user another answer than the model gave."""
    names = ("text", "non-ASCII text")
    await _compare(session, "the text", names, lambda reading: reading.text.strip(), "text")


def _lost_arguments(whole: Reading, streamed: Reading) -> bool:
    if not whole.calls or not streamed.calls or streamed.stop != "tool_use":
        return False
    given = all(call.arguments for call in whole.calls)
    return given and not any(call.arguments for call in streamed.calls)


@SCENARIOS.add("pairs.arguments")
async def arguments(session: Session) -> None:
    """A stream that loses a call or its argument deltas runs tools with the wrong input."""
    # This needs no determinism, since the tool has a required parameter. It must happen twice.
    for suffix in ("", " again"):
        whole, streamed = await _pair(session, "one tool", suffix)
        if not _lost_arguments(borrowed(whole, "calls"), borrowed(streamed, "calls")):
            break
    else:
        raise blame(streamed, "a streamed call has no arguments: its argument deltas are dropped")
    await _compare(session, "the calls", ("one tool", "parallel tools"), _calls, "calls", "stop")


@SCENARIOS.add("pairs.stop")
async def stop(session: Session) -> None:
    """The same reply must end for the same reason, whether or not it is streamed."""
    await _compare(
        session,
        "the stop reason",
        ("text", "one tool"),
        lambda r: r.stop,
        "stop",
        same_content=True,
    )


@SCENARIOS.add("pairs.usage")
async def usage(session: Session) -> None:
    """The same reply must cost the same, whether or not it is streamed."""

    def counts(reading: Reading) -> object:
        used = reading.usage
        return used and {"input": used.prompt_tokens, "output": used.output_tokens}

    await _compare(session, "the usage", ("text", "one tool"), counts, "usage", same_content=True)


@SCENARIOS.add("cache.usage")
async def cache(session: Session) -> Observed:
    """Cached tokens that are counted twice, or not at all, corrupt cost and context tracking."""

    async def send(name: str, nonce: str, *, marked: bool, stream: bool) -> Any:
        prefix = prompts.stable_prefix(session.nonce + nonce, session.settings.cache_prefix_tokens)
        ask = session.ask(prompts.PLAIN, system=[SystemBlock(prefix, cache=marked)], stream=stream)
        probe = await session.probe(name, ask, heavy=True)
        if not answered(probe, "usage", optional="a long prompt").usage:
            raise Inconclusive("the reply has no usage")
        return probe

    cold = await send("cold cache", "1", marked=True, stream=False)
    warm = [await send("warm cache", "1", marked=True, stream=stream) for stream in (False, True)]
    if not (read := max(probe.reading.usage.cache_read_tokens for probe in warm)):
        raise Inconclusive("the repeated prefix was not reported as a cache read")
    # Messages counts a write apart too, so only a prompt that is not cached gives the true size.
    if session.dialect.name == "messages":
        cold = await send("no cache", "2", marked=False, stream=False)
    size = cold.reading.usage.prompt_tokens
    for probe in warm:
        if abs((total := probe.reading.usage.prompt_tokens) - size) > read // 2:
            how = "counted twice" if total > size else "left out"
            raise blame(probe, f"cached tokens are {how}: a prompt of {size} adds up to {total}")
    return Observed(f"{read} of {size} tokens were read from the cache")
