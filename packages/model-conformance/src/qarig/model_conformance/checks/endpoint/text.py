"""Checks on text: what reaches the model, what comes back, and where it stops."""

import json
import re

from qarig.core import Checks, Inconclusive, Observed
from qarig.core.sanitize import excerpt
from qarig.model_conformance.checks.features import require_arrived
from qarig.model_conformance.grammar.options import OUTPUT_SCHEMA, STOP
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.protocol.parser import obj, parse_json

checks = Checks[EndpointHarness](timeout=None, variants=list(DIALECTS))
SHORT, LONGER = 16, 32
_FRUIT = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "enum": ["apple", "pear"]},
        "ripe": {"type": "boolean"},
    },
    "required": ["name", "ripe"],
    "additionalProperties": False,
}


async def plain(harness: EndpointHarness) -> list[RecordedResponse]:
    return await harness.fetch_both("text", prompts.PLAIN)


@checks.must("text.reply")
async def reply(harness: EndpointHarness) -> Observed:
    """The simplest request must get a reply, streamed and unstreamed."""
    bare = {"with_usage": harness.dialect.name != "chat"}
    responses = await plain(harness)
    for response in responses:
        response.require_reply("text")
    responses.append(await harness.fetch("text, no options", prompts.PLAIN, **bare))
    for response in responses:
        parsed = response.require_reply("text")
        if not parsed.text.strip():
            written = parsed.usage.output_tokens - parsed.reasoning_tokens if parsed.usage else 0
            if written > 2 and not parsed.thoughts and parsed.stop == "end_turn":
                raise response.finding(f"{written} tokens were written, but the reply has no text")
            if not any(response.has_reply for response in responses):
                raise response.blocked("every reply to the simplest request is empty")
            raise Inconclusive("the model wrote no text; if it reasons first, raise --max-tokens")
    return Observed(f"{excerpt(parsed.text, 60)!r}")


@checks.must("text.unicode")
async def unicode(harness: EndpointHarness) -> None:
    """Text in the wrong encoding reaches every user outside ASCII as garbage."""
    garbled = [
        word.encode().decode(codec, "ignore")
        for word in ("é", "ö", "你")
        for codec in ("latin-1", "cp1252")
    ]
    garbled += ["h?llo", "h\\u00e9llo", "\\u4f60", "hllo wrld"]
    responses = await harness.fetch_both("non-ASCII text", f"Repeat after me: {prompts.FOREIGN}")
    for response in responses:
        text = response.require_reply("text").text
        if any(form in text for form in garbled):
            raise response.finding(f"{prompts.FOREIGN!r} came back as {excerpt(text, 100)!r}")
    if not all(prompts.FOREIGN in response.parsed.text for response in responses):
        raise Inconclusive("the model did not repeat the text exactly")


async def _counting(harness: EndpointHarness, limit: int) -> list[RecordedResponse]:
    return await harness.fetch_both(f"limit of {limit}", prompts.COUNT, max_output_tokens=limit)


@checks.must("finish.length")
async def length(harness: EndpointHarness) -> None:
    """A reply cut by the token limit that claims to be whole is used as if it were."""
    options = {"tools": [prompts.NOTE], "max_output_tokens": SHORT}
    for response in await harness.fetch_both(
        "arguments cut by the limit", prompts.LONG_NOTE, **options
    ):
        parsed = response.parsed
        if not response.ok or parsed.invalidated("stop", "calls"):
            continue
        cut = parsed.at_limit and parsed.calls and parsed.calls[-1].arguments is None
        if cut and parsed.stop != "max_tokens":
            raise response.finding(f"arguments cut by the limit finish with {parsed.raw_stop!r}")
    seen = False
    for short, longer in zip(
        await _counting(harness, SHORT), await _counting(harness, LONGER), strict=True
    ):
        first, second = short.require_reply("stop"), longer.require_reply("stop")
        # Ending exactly at one limit can be chance. At two, or with more to say, it is not.
        had_more = second.text.startswith(first.text) and len(second.text) > len(first.text) + 8
        if first.stop != "max_tokens" and first.at_limit and (had_more or second.at_limit):
            raise short.finding(f"a reply cut at {SHORT} tokens finishes with {first.raw_stop!r}")
        seen |= first.stop == "max_tokens"
    if not seen:
        raise Inconclusive("the model stopped before the limit")


async def _stopped(harness: EndpointHarness) -> tuple[str, str, list[RecordedResponse]]:
    """The model's own earlier words give a stop sequence that it is going to write again."""
    text = (await _counting(harness, LONGER))[0].prerequisite_reply("text").text
    # A word's first use, and far enough in to leave a reply before it.
    words = [m for m in re.finditer(r"\w+", text) if text.find(m[0]) == m.start() > 6]
    if not words:
        raise Inconclusive("the model wrote too little to choose a stop sequence from")
    stop, before = words[0][0], text[: words[0].start()]
    responses = await harness.fetch_both(
        "stop sequence", prompts.COUNT, max_output_tokens=LONGER, stop=[stop]
    )
    return stop, before, responses


@checks.must("stop.sequence", variants=("chat", "messages", "gemini"))
async def stop_sequence(harness: EndpointHarness) -> None:
    """Clients that parse up to a stop sequence get text that they never expected."""
    stop, before, responses = await _stopped(harness)
    for response in responses:
        if stop in response.require_reply("text", optional="stop sequences").text:
            await require_arrived(harness, STOP)
            finding = response.finding(f"the reply holds the stop sequence {stop!r}")
            raise finding.because("the reply holds the stop sequence")
    if not any(response.parsed.text.strip() == before.strip() for response in responses):
        raise Inconclusive("the model did not come to the stop sequence")


@checks.must("stop.reason", variants=("messages",))
async def stop_reason(harness: EndpointHarness) -> None:
    """Clients learn from `stop_reason` and `stop_sequence` which sequence ended the reply."""
    stop, before, responses = await _stopped(harness)
    for response in responses:
        parsed = response.prerequisite_reply("text", "stop")
        if parsed.text.strip() != before.strip():
            raise Inconclusive("the reply did not end at the stop sequence")
        if (said := (parsed.raw_stop, parsed.stop_sequence)) != ("stop_sequence", stop):
            raise response.finding(f"a reply that ended at {stop!r} reports {said}")


@checks.should("output.schema")
async def output_schema(harness: EndpointHarness) -> None:
    """A client that asked for a JSON schema, and got a 200, parses the reply without a net."""
    for response in await harness.fetch_both(
        "structured output", prompts.FRUIT, output_schema=_FRUIT
    ):
        parsed = response.require_reply("text", optional="structured output")
        if not parsed.text.strip() or (parsed.stop != "end_turn" and "{" in parsed.text):
            raise Inconclusive("the reply is empty or was cut")
        try:
            value = obj(parse_json(parsed.text))
        except ValueError:
            value = {}
        fits = value.get("name") in ("apple", "pear") and isinstance(value.get("ripe"), bool)
        if not fits or len(value) != 2:
            await require_arrived(harness, OUTPUT_SCHEMA)
            summary = f"the schema was accepted, but the reply is {excerpt(parsed.text, 80)!r}"
            raise response.finding(summary, schema=json.dumps(_FRUIT))
