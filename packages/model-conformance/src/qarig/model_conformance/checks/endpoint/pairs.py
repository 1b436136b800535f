"""Checks that compare two responses: streamed with unstreamed, and cold with warm."""

import secrets
from collections.abc import Callable
from typing import Any

from qarig.core import Blocked, Checks, Inconclusive, Observed, Skip
from qarig.model_conformance.contract import SystemBlock
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.parser import ResponseParser, shown
from qarig.model_conformance.protocol.rules import Aspect

checks = Checks[EndpointHarness](timeout=None, variants=list(DIALECTS))
_PAIRS: dict[str, tuple[str, dict[str, Any]]] = {
    "text": (prompts.PLAIN, {}),
    "non-ASCII text": (f"Repeat after me: {prompts.FOREIGN}", {}),
    "one tool": (prompts.ONE_TOOL, {"tools": [prompts.WEATHER]}),
    "parallel tools": (prompts.TWO_TOOLS, {"tools": [prompts.WEATHER]}),
}


def _calls(parsed: ResponseParser) -> object:
    return [(c.name, c.text if c.arguments is None else c.arguments) for c in parsed.calls]


def _content(parsed: ResponseParser) -> object:
    return parsed.text.strip(), _calls(parsed)


async def _pair(harness: EndpointHarness, name: str, suffix: str = "") -> list[RecordedResponse]:
    prompt, options = _PAIRS[name]
    limit = harness.settings.max_tokens * (2 if name == "parallel tools" else 1)
    return await harness.fetch_both(name + suffix, prompt, max_output_tokens=limit, **options)


async def _compare(
    harness: EndpointHarness,
    what: str,
    names: tuple[str, ...],
    view: Callable[[ResponseParser], object],
    *aspects: Aspect,
    same_content: bool = False,
) -> None:
    """A difference counts only if asking again shows that each side is deterministic."""
    doubt: Exception = Inconclusive(f"no reply had {what} to compare")
    compared = False
    for name in names:
        try:
            whole, streamed = responses = await _pair(harness, name)
            replies = [response.prerequisite_reply(*aspects) for response in responses]
            if same_content and _content(replies[0]) != _content(replies[1]):
                raise Inconclusive("the streamed and the unstreamed reply differ in content")
            views = [view(parsed) for parsed in replies]
            if views[0] == views[1]:
                compared |= bool(views[0])
                continue
            for suffix in (" again", " once more"):
                again = await _pair(harness, name, suffix)
                if [view(response.prerequisite_reply(*aspects)) for response in again] != views:
                    raise Inconclusive("the target is not deterministic")
        except (Inconclusive, Skip) as reason:
            doubt = doubt if isinstance(doubt, Blocked) else reason
            continue
        summary = (
            f"{what}: {shown(views[1], 150)} when streamed, but {shown(views[0], 150)} when not"
        )
        raise streamed.finding(summary, unstreamed=whole.parsed.events[-1]).because(
            f"{what} differs when streamed"
        )
    if not compared:
        raise doubt


@checks.must("pairs.text")
async def text(harness: EndpointHarness) -> None:
    """A stream that loses or repeats pieces shows the user another answer than the model gave."""
    names = ("text", "non-ASCII text")
    await _compare(harness, "the text", names, lambda parsed: parsed.text.strip(), "text")


def _lost_arguments(whole: ResponseParser, streamed: ResponseParser) -> bool:
    if not whole.calls or not streamed.calls or streamed.stop != "tool_use":
        return False
    given = all(call.arguments for call in whole.calls)
    return given and not any(call.arguments for call in streamed.calls)


@checks.must("pairs.arguments")
async def arguments(harness: EndpointHarness) -> None:
    """A stream that loses a call or its argument deltas runs tools with the wrong input."""
    # This needs no determinism, since the tool has a required parameter. It must happen twice.
    for suffix in ("", " again"):
        _, streamed = pair = await _pair(harness, "one tool", suffix)
        if not _lost_arguments(*(response.prerequisite_reply("calls") for response in pair)):
            break
    else:
        raise streamed.finding("a streamed call has no arguments: its argument deltas are dropped")
    await _compare(harness, "the calls", ("one tool", "parallel tools"), _calls, "calls", "stop")


@checks.must("pairs.stop")
async def stop(harness: EndpointHarness) -> None:
    """The same reply must end for the same reason, whether or not it is streamed."""
    names = ("text", "one tool")
    await _compare(harness, "the stop reason", names, lambda r: r.stop, "stop", same_content=True)


@checks.must("pairs.usage")
async def usage(harness: EndpointHarness) -> None:
    """The same reply must cost the same, whether or not it is streamed."""

    def counts(parsed: ResponseParser) -> object:
        used = parsed.usage
        return used and {"input": used.prompt_tokens, "output": used.output_tokens}

    await _compare(harness, "the usage", ("text", "one tool"), counts, "usage", same_content=True)


@checks.must("cache.usage")
async def cache(harness: EndpointHarness) -> Observed:
    """Cached tokens that are counted twice, or not at all, corrupt cost and context tracking."""
    fresh = secrets.token_hex(8)  # Not from the seed: the cache must be cold in every run.

    async def send(name: str, nonce: str, *, marked: bool, stream: bool) -> Any:
        prefix = prompts.stable_prefix(fresh + nonce, harness.settings.cache_prefix_tokens)
        system = [SystemBlock(prefix, cache=marked)]
        response = await harness.fetch(
            name, prompts.PLAIN, system=system, stream=stream, heavy=True
        )
        if not response.require_reply("usage", optional="a long prompt").usage:
            raise response.blocked("the reply has no usage")
        return response

    cold = await send("cold cache", "1", marked=True, stream=False)
    warm = [await send("warm cache", "1", marked=True, stream=stream) for stream in (False, True)]
    if not (read := max(response.parsed.usage.cache_read_tokens for response in warm)):
        raise Skip("the target reports no cache read for a repeated prefix")
    # Messages counts a write apart too, so only a prompt that is not cached gives the true size.
    if harness.dialect.name == "messages":
        cold = await send("no cache", "2", marked=False, stream=False)
    size = cold.parsed.usage.prompt_tokens
    for response in warm:
        if abs((total := response.parsed.usage.prompt_tokens) - size) > read // 2:
            how = "counted twice" if total > size else "left out"
            raise response.finding(
                f"cached tokens are {how}: a prompt of {size} adds up to {total}"
            )
    return Observed(f"{read} of {size} tokens were read from the cache")
