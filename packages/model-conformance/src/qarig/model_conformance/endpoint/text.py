"""Scenarios about text: what reaches the model, what comes back, and where it stops."""

import json
import re

from qarig.core import Inconclusive, Observed
from qarig.model_conformance import prompts
from qarig.model_conformance.contract import SystemBlock
from qarig.model_conformance.endpoint.probe import Probe, answered, blame, borrowed
from qarig.model_conformance.endpoint.scenario import Scenarios
from qarig.model_conformance.endpoint.session import Session
from qarig.model_conformance.media import SAMPLES_BY_KIND, MediaSample
from qarig.model_conformance.prompts import assistant, user
from qarig.model_conformance.wire.reading import obj, parse_json

SCENARIOS = Scenarios()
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


async def plain(session: Session) -> list[Probe]:
    return await session.both("text", prompts.PLAIN)


@SCENARIOS.add("text.reply")
async def reply(session: Session) -> Observed:
    """The simplest request must get a reply, streamed and unstreamed."""
    bare = session.ask(prompts.PLAIN, with_usage=session.dialect.name != "chat")
    for probe in [*await plain(session), await session.probe("text, no options", bare)]:
        reading = answered(probe, "text")
        if not reading.text.strip():
            written = reading.usage.output_tokens - reading.reasoning_tokens if reading.usage else 0
            if written > 2 and not reading.thoughts and reading.stop == "end_turn":
                raise blame(probe, f"{written} tokens were written, but the reply has no text")
            raise Inconclusive("the model wrote no text; if it reasons first, raise --max-tokens")
    return Observed(f"{reading.text!r:.60}")


@SCENARIOS.add("text.unicode")
async def unicode(session: Session) -> None:
    """Text in the wrong encoding reaches every user outside ASCII as garbage."""
    garbled = [
        word.encode().decode(codec, "ignore")
        for word in ("é", "ö", "你")
        for codec in ("latin-1", "cp1252")
    ]
    garbled += ["h?llo", "h\\u00e9llo", "\\u4f60", "hllo wrld"]
    probes = await session.both("non-ASCII text", f"Repeat after me: {prompts.FOREIGN}")
    for probe in probes:
        text = answered(probe, "text").text
        if any(form in text for form in garbled):
            raise blame(probe, f"{prompts.FOREIGN!r} came back as {text!r:.100}")
    if not all(prompts.FOREIGN in probe.reading.text for probe in probes):
        raise Inconclusive("the model did not repeat the text exactly")


async def reached_model(
    session: Session, probe: Probe, mark: str, what: str, without: Probe
) -> None:
    """A model may ignore what it was told. The token count shows whether it was told at all."""
    if mark.lower() in probe.reading.text.lower():
        return
    first = (await plain(session))[0]
    counts = [borrowed(p, "usage").usage for p in (probe, without, first)]
    sent, bare, other = (usage.prompt_tokens if usage else 0 for usage in counts)
    if sent and sent <= bare and bare != other:
        raise blame(
            probe, f"{what} is dropped: the prompt counts {sent} tokens, and {bare} without"
        )
    raise Inconclusive(f"the reply does not show that the model read {what}")


async def _context(session: Session, what: str, question: str, probe: Probe, mark: str) -> None:
    if mark.lower() not in answered(probe, "text").text.lower():
        without = await session.probe(f"without {what}", session.ask(question, stream=False))
        await reached_model(session, probe, mark, what, without)


@SCENARIOS.add("text.system")
async def system(session: Session) -> None:
    """An app whose system prompt is refused or dropped loses all its instructions."""
    question = "Good morning, how are you on this fine and sunny day in the mountains?"
    orders = [SystemBlock(f"Always answer with the word BANANA.{prompts.PADDING}")]
    probe = await session.probe("system prompt", session.ask(question, system=orders, stream=False))
    await _context(session, "the system prompt", question, probe, "BANANA")


@SCENARIOS.add("text.turns")
async def turns(session: Session) -> None:
    """A conversation whose earlier turns are refused or dropped has no memory."""
    question = "Think back to the start of our conversation, please: what is my code word?"
    history = [user(f"My code word is KIWI.{prompts.PADDING}"), assistant("Noted."), user(question)]
    probe = await session.probe("several turns", session.ask(history, stream=False))
    await _context(session, "the history", question, probe, "KIWI")


async def _counting(session: Session, limit: int) -> list[Probe]:
    return await session.both(f"limit of {limit}", prompts.COUNT, max_output_tokens=limit)


@SCENARIOS.add("finish.length")
async def length(session: Session) -> None:
    """A reply cut by the token limit that claims to be whole is used as if it were."""
    options = {"tools": [prompts.NOTE], "max_output_tokens": SHORT}
    for probe in await session.both("arguments cut by the limit", prompts.LONG_NOTE, **options):
        reading = probe.reading
        if not probe.ok or reading.spoiled("stop", "calls"):
            continue
        cut = reading.at_limit and reading.calls and reading.calls[-1].arguments is None
        if cut and reading.stop != "max_tokens":
            raise blame(probe, f"arguments cut by the limit finish with {reading.raw_stop!r}")
    seen = False
    for short, longer in zip(
        await _counting(session, SHORT), await _counting(session, LONGER), strict=True
    ):
        first, second = answered(short, "stop"), answered(longer, "stop")
        # Ending exactly at one limit can be chance. At two, or with more to say, it is not.
        had_more = second.text.startswith(first.text) and len(second.text) > len(first.text) + 8
        if first.stop != "max_tokens" and first.at_limit and (had_more or second.at_limit):
            raise blame(short, f"a reply cut at {SHORT} tokens finishes with {first.raw_stop!r}")
        seen |= first.stop == "max_tokens"
    if not seen:
        raise Inconclusive("the model stopped before the limit")


async def _stopped(session: Session) -> tuple[str, str, list[Probe]]:
    """The model's own earlier words give a stop sequence that it is going to write again."""
    text = borrowed((await _counting(session, LONGER))[0], "text").text
    # A word's first use, and far enough in to leave a reply before it.
    words = [m for m in re.finditer(r"\w+", text) if text.find(m[0]) == m.start() > 6]
    if not words:
        raise Inconclusive("the model wrote too little to choose a stop sequence from")
    stop, before = words[0][0], text[: words[0].start()]
    probes = await session.both(
        "stop sequence", prompts.COUNT, max_output_tokens=LONGER, stop=[stop]
    )
    return stop, before, probes


@SCENARIOS.add("stop.sequence", dialects=("chat", "messages", "gemini"))
async def stop_sequence(session: Session) -> None:
    """Clients that parse up to a stop sequence get text that they never expected."""
    stop, before, probes = await _stopped(session)
    for probe in probes:
        if stop in answered(probe, "text", optional="stop sequences").text:
            raise blame(probe, f"the reply holds the stop sequence {stop!r}")
    if not any(probe.reading.text.strip() == before.strip() for probe in probes):
        raise Inconclusive("the model did not come to the stop sequence")


@SCENARIOS.add("stop.reason", dialects=("messages",))
async def stop_reason(session: Session) -> None:
    """Clients learn from `stop_reason` and `stop_sequence` which sequence ended the reply."""
    stop, before, probes = await _stopped(session)
    for probe in probes:
        reading = borrowed(probe, "text", "stop")
        if reading.text.strip() != before.strip():
            raise Inconclusive("the reply did not end at the stop sequence")
        if (said := (reading.raw_stop, reading.stop_sequence)) != ("stop_sequence", stop):
            raise blame(probe, f"a reply that ended at {stop!r} reports {said}")


@SCENARIOS.add("output.schema", level="should")
async def output_schema(session: Session) -> None:
    """A client that asked for a JSON schema, and got a 200, parses the reply without a net."""
    for probe in await session.both("structured output", "Describe a fruit.", output_schema=_FRUIT):
        reading = answered(probe, "text", optional="structured output")
        if not reading.text.strip() or (reading.stop != "end_turn" and "{" in reading.text):
            raise Inconclusive("the reply is empty or was cut")
        try:
            value = obj(parse_json(reading.text))
        except ValueError:
            value = {}
        fits = value.get("name") in ("apple", "pear") and isinstance(value.get("ripe"), bool)
        if not fits or len(value) != 2:
            summary = f"the schema was accepted, but the reply is {reading.text!r:.80}"
            raise blame(probe, summary, schema=json.dumps(_FRUIT))


def _media(kind: str, sample: MediaSample) -> None:
    async def play(session: Session) -> None:
        ask = session.ask([user(sample.block, sample.question)], stream=False)
        reading = answered(await session.probe(kind, ask), "text", optional=sample.media_type)
        if not sample.answered_by(reading.text):
            raise Inconclusive(f"the model did not answer {sample.answer!r}")

    play.__doc__ = f"A 5xx for {sample.media_type} makes clients retry what can never succeed."
    SCENARIOS.add(f"media.{kind}")(play)


for _kind, _sample in SAMPLES_BY_KIND.items():
    _media(_kind, _sample)
