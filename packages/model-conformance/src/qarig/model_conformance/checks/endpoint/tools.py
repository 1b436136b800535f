"""Checks on tool calls, and on the thinking that comes with them."""

import re
from typing import Any

from qarig.core import Checks, Inconclusive, Observed
from qarig.core.sanitize import excerpt
from qarig.model_conformance.checks.features import require_arrived
from qarig.model_conformance.contract import NamedTool
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.prompts import CLOCK, WEATHER, with_results
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.parser import ResponseParser

checks = Checks[EndpointHarness](timeout=None, variants=list(DIALECTS))
_RAW_CALL = re.compile(
    r"(?:<tool_call>|\[TOOL_CALLS\]|<\|[\w.]*(?:call|tag)[\w.]*\|>)\s*\[?\s*"
    r'\{\s*"name":\s*"get_weather",\s*"(?:arguments|parameters)":\s*\{\s*"city":\s*"[^"]*"\s*\}\s*\}'
    r"(?:\s*</tool_call>|\s*\]|\s*$)|<function=get_weather>.*</function>",
    re.DOTALL,
)
"""A whole and well-formed call in a model's own markup, which a server should have parsed."""
_NO_CALL = "the model called no tool"


def _thinking(harness: EndpointHarness) -> dict[str, Any]:
    return prompts.thinking_options(harness.settings.max_tokens)


def _usable_calls(parsed: ResponseParser) -> int:
    return sum(c.name == WEATHER.name and c.arguments is not None for c in parsed.calls)


def _require_parsed(response: RecordedResponse) -> None:
    if raw := _RAW_CALL.search(response.parsed.text):
        raise response.finding(f"a call comes as text, in the model's markup: {excerpt(raw[0])!r}")


async def one_tool(harness: EndpointHarness) -> list[RecordedResponse]:
    return await harness.fetch_both("one tool", prompts.ONE_TOOL, tools=[WEATHER])


async def bare_call(harness: EndpointHarness) -> RecordedResponse:
    return await harness.fetch("a tool without arguments", prompts.LIST, tools=[prompts.NOTES])


@checks.must("tools.call")
async def call(harness: EndpointHarness) -> Observed:
    """No agent can run if offering a tool fails the request, or if a call comes as text."""
    responses = await one_tool(harness)
    await bare_call(harness)  # For the rules to judge.
    for response in responses:
        parsed = response.require_reply("calls", optional="tools")
        _require_parsed(response)
        if not parsed.calls:
            raise Inconclusive(_NO_CALL)
        if not _usable_calls(parsed):
            raise Inconclusive("the call names another tool, or its arguments are no JSON object")
    return Observed(f"{parsed.calls[0].name}({parsed.calls[0].text})")


@checks.must("tools.parallel")
async def parallel(harness: EndpointHarness) -> None:
    """Agents fan out through several calls in one reply."""
    single = await one_tool(harness)
    single[0].prerequisite_reply()
    limit = 2 * harness.settings.max_tokens
    responses = await harness.fetch_both(
        "parallel tools", prompts.TWO_TOOLS, tools=[WEATHER], max_output_tokens=limit
    )
    if all(response.parsed.calls for response in single):
        for response in responses:
            _require_parsed(response)
    if min([_usable_calls(response.require_reply("calls")) for response in responses]) < 2:
        raise Inconclusive("the model did not make two usable calls")


async def _with_choice(
    harness: EndpointHarness, name: str, prompt: str, choice: object
) -> list[RecordedResponse]:
    able = (await one_tool(harness))[0].prerequisite_reply().calls
    responses = await harness.fetch_both(
        f"tool_choice {name}", prompt, tools=[WEATHER, CLOCK], tool_choice=choice
    )
    for response in responses:
        response.require_reply("calls", what=f"`tool_choice` {name}")
    await require_arrived(harness, f"`tool_choice` {name}")
    if not able and not any(response.parsed.calls for response in responses):
        raise Inconclusive(f"{_NO_CALL}, with any tool_choice")
    return responses


def _require_call(response: RecordedResponse, what: str) -> None:
    if not response.parsed.calls:
        if response.parsed.stop != "end_turn" or response.parsed.at_limit:
            raise Inconclusive("the reply was cut before any call; raise --max-tokens")
        raise response.finding(f"{what} is ignored: the reply is a 200 without a call")


@checks.must("tools.choice-none")
async def choice_none(harness: EndpointHarness) -> None:
    """An agent that forbids tools to get a final answer loops for ever if a call still comes."""
    for response in await _with_choice(harness, "none", prompts.ONE_TOOL, "none"):
        if response.parsed.calls:
            raise response.finding("tool_choice none is ignored: the reply has a call")


@checks.must("tools.choice-required")
async def choice_required(harness: EndpointHarness) -> None:
    """A client that requires a call reads it without checking that there is one."""
    for response in await _with_choice(harness, "required", prompts.NO_TOOL, "required"):
        _require_call(response, "tool_choice required")


@checks.must("tools.choice-named")
async def choice_named(harness: EndpointHarness) -> None:
    """Frameworks get structured output by forcing one tool, and fail on any other answer."""
    for response in await _with_choice(harness, "named", prompts.ONE_TOOL, NamedTool(CLOCK.name)):
        _require_call(response, "a named tool_choice")
        if others := [c.name for c in response.parsed.calls if c.name != CLOCK.name]:
            raise response.finding(f"a named tool_choice is ignored: {others[0]!r} was called")


@checks.must("tools.round-trip")
async def round_trip(harness: EndpointHarness) -> None:
    """An agent's second step sends the server its own call back, with the result."""
    first = (await one_tool(harness))[0].prerequisite_reply("calls")
    if not first.calls or first.stop != "tool_use":
        raise Inconclusive(_NO_CALL)
    history = with_results(prompts.ONE_TOOL, first.content)
    response = await harness.fetch("tool result", history, tools=[WEATHER], stream=False)
    response.require_reply("text", what="the server's own call with its result")


async def _thought(harness: EndpointHarness) -> RecordedResponse:
    """A model that does not think would write up to the whole limit, so it is hung up on."""
    (await one_tool(harness))[0].prerequisite_reply()
    response = await harness.fetch(
        "thinking", prompts.HARD, until=prompts.rambles, **_thinking(harness)
    )
    parsed = response.require_reply("thinking", "calls", optional="thinking")
    if not parsed.thoughts and not parsed.reasoning_tokens:
        raise Inconclusive("the model did not think")
    return response


@checks.must("thinking.replay")
async def thinking_replay(harness: EndpointHarness) -> None:
    """A reasoning agent cannot go on if the server refuses the thinking that it sent itself."""
    await _thought(harness)
    for response in await harness.fetch_both("thinking", prompts.HARD, **_thinking(harness)):
        first = response.require_reply("thinking", "calls")
        if first.stop != "tool_use":
            raise Inconclusive(_NO_CALL)
        history = with_results(prompts.HARD, first.content)
        options = {**_thinking(harness), "stream": first.request.stream}
        (await harness.fetch("thinking replayed", history, **options)).require_reply()


@checks.must("thinking.signature-only", variants=("messages",))
async def signature_only(harness: EndpointHarness) -> None:
    """A thinking block with no text still carries the signature that the next turn needs."""
    await _thought(harness)
    options = {**_thinking(harness), "hide_thinking": True}
    for name in ("hidden thinking", "hidden thinking again"):
        whole, streamed = await harness.fetch_both(name, prompts.HARD, **options)
        whole_thoughts, streamed_thoughts = (
            response.require_reply("thinking", optional="hidden thinking").thoughts
            for response in (whole, streamed)
        )
        if streamed_thoughts:
            return
        if not whole_thoughts:
            other = "gateway.thinking" if harness.settings.start else "gateway mode"
            raise Inconclusive(f"no such block came; {other} can tell whether one was dropped")
    raise streamed.finding("a thinking block with only a signature is dropped from the stream")
