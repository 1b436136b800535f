"""Scenarios about tool calls, and about the thinking that comes with them."""

from typing import Any

from qarig.core import Inconclusive, Observed
from qarig.model_conformance import prompts
from qarig.model_conformance.contract import NamedTool
from qarig.model_conformance.endpoint.probe import Probe, answered, blame, borrowed
from qarig.model_conformance.endpoint.scenario import Scenarios
from qarig.model_conformance.endpoint.session import Session
from qarig.model_conformance.endpoint.text import reached_model
from qarig.model_conformance.prompts import CLOCK, WEATHER, with_results
from qarig.model_conformance.wire.reading import Reading

SCENARIOS = Scenarios()
THINKING_TOKENS = 5000
_LONGEST_PREAMBLE = 100
_NO_CALL = "the model called no tool"


def _thinking(session: Session) -> dict[str, Any]:
    limit = max(THINKING_TOKENS, session.settings.max_tokens)
    return {"tools": [WEATHER], "params": {"thinking": "on"}, "max_output_tokens": limit}


def _usable_calls(reading: Reading) -> int:
    return sum(c.name == WEATHER.name and c.arguments is not None for c in reading.calls)


async def one_tool(session: Session) -> list[Probe]:
    return await session.both("one tool", prompts.ONE_TOOL, tools=[WEATHER])


@SCENARIOS.add("tools.call")
async def call(session: Session) -> Observed:
    """Offering a tool must not fail the request, or no agent can run."""
    for probe in await one_tool(session):
        reading = answered(probe, "calls", optional="tools")
        if not reading.calls:
            raise Inconclusive(_NO_CALL)
        if not _usable_calls(reading):
            raise Inconclusive("the call names another tool, or its arguments are no JSON object")
    return Observed(f"{reading.calls[0].name}({reading.calls[0].text})")


@SCENARIOS.add("tools.parallel")
async def parallel(session: Session) -> None:
    """Agents fan out through several calls in one reply."""
    borrowed((await one_tool(session))[0])
    limit = 2 * session.settings.max_tokens
    probes = await session.both(
        "parallel tools", prompts.TWO_TOOLS, tools=[WEATHER], max_output_tokens=limit
    )
    if min([_usable_calls(answered(probe, "calls")) for probe in probes]) < 2:
        raise Inconclusive("the model did not make two usable calls")


async def _with_choice(session: Session, name: str, prompt: str, choice: object) -> list[Probe]:
    able = borrowed((await one_tool(session))[0]).calls
    probes = await session.both(
        f"tool_choice {name}", prompt, tools=[WEATHER, CLOCK], tool_choice=choice
    )
    for probe in probes:
        answered(probe, "calls", optional=f"tool_choice {name}")
    if not able and not any(probe.reading.calls for probe in probes):
        raise Inconclusive(f"{_NO_CALL}, with any tool_choice")
    return probes


def _require_call(probe: Probe, what: str) -> None:
    if not probe.reading.calls:
        if probe.reading.stop != "end_turn" or probe.reading.at_limit:
            raise Inconclusive("the reply was cut before any call; raise --max-tokens")
        raise blame(probe, f"{what} is ignored: the reply is a 200 without a call")


@SCENARIOS.add("tools.choice-none")
async def choice_none(session: Session) -> None:
    """An agent that forbids tools to get a final answer loops for ever if a call still comes."""
    for probe in await _with_choice(session, "none", prompts.ONE_TOOL, "none"):
        if probe.reading.calls:
            raise blame(probe, "tool_choice none is ignored: the reply has a call")


@SCENARIOS.add("tools.choice-required")
async def choice_required(session: Session) -> None:
    """A client that requires a call reads it without checking that there is one."""
    for probe in await _with_choice(session, "required", prompts.NO_TOOL, "required"):
        _require_call(probe, "tool_choice required")


@SCENARIOS.add("tools.choice-named")
async def choice_named(session: Session) -> None:
    """Frameworks get structured output by forcing one tool, and fail on any other answer."""
    for probe in await _with_choice(session, "named", prompts.ONE_TOOL, NamedTool(CLOCK.name)):
        _require_call(probe, "a named tool_choice")
        if others := [c.name for c in probe.reading.calls if c.name != CLOCK.name]:
            raise blame(probe, f"a named tool_choice is ignored: {others[0]} was called instead")


@SCENARIOS.add("tools.round-trip")
async def round_trip(session: Session) -> None:
    """An agent's second step sends the server its own call back, with the result."""
    first = borrowed((await one_tool(session))[0], "calls")
    if not first.calls or first.stop != "tool_use":
        raise Inconclusive(_NO_CALL)

    async def follow_up(name: str, padding: str) -> Probe:
        history = with_results(prompts.ONE_TOOL, first.content, padding=padding)
        return await session.probe(name, session.ask(history, tools=[WEATHER], stream=False))

    probe = await follow_up("tool result", prompts.PADDING)
    if "sunny" not in answered(probe, "text").text.lower():
        without = await follow_up("shorter tool result", "")
        await reached_model(session, probe, prompts.RESULT_MARK, "the tool result", without)


def _rambles(reading: Reading) -> bool:
    return not reading.thoughts and len(reading.events) > _LONGEST_PREAMBLE


async def _thought(session: Session) -> Probe:
    """A model that does not think would write up to the whole limit, so it is hung up on."""
    borrowed((await one_tool(session))[0])
    ask = session.ask(prompts.HARD, **_thinking(session))
    probe = await session.probe("thinking", ask, heavy=True, until=_rambles)
    reading = answered(probe, "thinking", "calls", optional="thinking")
    if not reading.thoughts and not reading.reasoning_tokens:
        raise Inconclusive("the model did not think")
    return probe


@SCENARIOS.add("thinking.replay")
async def thinking_replay(session: Session) -> None:
    """A reasoning agent cannot go on if the server refuses the thinking that it sent itself."""
    await _thought(session)
    for probe in await session.both("thinking", prompts.HARD, heavy=True, **_thinking(session)):
        first = answered(probe, "thinking", "calls")
        if first.stop != "tool_use":
            raise Inconclusive(_NO_CALL)
        history = with_results(prompts.HARD, first.content)
        ask = session.ask(history, stream=first.ask.stream, **_thinking(session))
        answered(await session.probe("thinking replayed", ask, heavy=True))


@SCENARIOS.add("thinking.signature-only", dialects=("messages",))
async def signature_only(session: Session) -> None:
    """A thinking block with no text still carries the signature that the next turn needs."""
    await _thought(session)
    options = {**_thinking(session), "hide_thinking": True, "heavy": True}
    for name in ("hidden thinking", "hidden thinking again"):
        whole, streamed = await session.both(name, prompts.HARD, **options)
        whole_thoughts, streamed_thoughts = (
            answered(probe, "thinking", optional="hidden thinking").thoughts
            for probe in (whole, streamed)
        )
        if streamed_thoughts:
            return
        if not whole_thoughts:
            raise Inconclusive("no such block came; gateway mode can tell whether one was dropped")
    raise blame(streamed, "a thinking block with only a signature is dropped from the stream")
