"""What the model writes reaches the user and the store, whatever it holds and however it comes."""

import random
import string
from collections.abc import Sequence
from typing import Any

from qarig.core import Checks, Finding, Observed
from qarig.core.reports.text import count
from qarig.core.suites.special_text import SPECIAL, lost_from
from qarig.kernel_testing.checks import basics, tools
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.special_cases import require_each, special_case_of
from qarig.model_fake.variations.base import Variation
from qarig.model_fake.variations.catalog import everyday_forms

checks = Checks[KernelHarness](timeout=None)
# Written into an event stream as it is, this ends one event and begins another.
_LINES = "one\n\ndata: two\n    three"
_START = "Behold"
_NUL = "before\0after"


def _require_answered(conversation: UserConversation, turn: Turn, when: str) -> None:
    if not turn.answered(conversation.items):
        raise conversation.finding(
            f"{when}, the history lacks the answer: {conversation.describe_end(turn)}"
        )


@checks.must("text.special")
async def special(harness: KernelHarness) -> None:
    """Braces, line breaks and other scripts reach the model, the history and a watcher as they
    are. Else code and every language but English are garbled.
    """
    text = f"{_START} {SPECIAL} {_LINES}"
    async with (
        special_case_of("basics.reply", basics.reply, harness),
        harness.conversation() as conversation,
        conversation.watch_if_offered() as watcher,
    ):
        turn = conversation.start_post(asks=text, says=text)
        await conversation.finish("lost", "unended")
        _require_answered(conversation, turn, "with special characters")
        prompts = (exchange.request.prompt for exchange in harness.fake.journal)
        places = {
            "the question in the prompt": " ".join(p for p in prompts if turn.marker in p),
            "the question in the history": conversation.said("user"),
            "the answer in the history": conversation.said("assistant"),
        }
        # A stream that misses plain text too is for the checks of streams to report.
        if watcher and await watcher.until(
            lambda: _START in watcher.text and turn.words[-1] in watcher.text,
            timeout=conversation.quiet_period,
        ):
            places["the answer in the stream"] = watcher.text
        found = [
            f"{place} has changed: {part!r} is gone"
            for place, shown in places.items()
            if (part := lost_from(shown, _LINES))
        ]
        if found:
            raise conversation.findings(found, **(watcher.evidence() if watcher else {}))
        await conversation.require_answer("after special characters")


@checks.should("text.nul")
async def nul(harness: KernelHarness) -> Observed:
    """A NUL character may be dropped, and a message with one refused, but it breaks no run. Text
    from PDFs and terminals has them, and PostgreSQL's `text` and `jsonb` refuse them.
    """
    async with special_case_of("basics.reply", basics.reply, harness):
        places = {"a reply": {"says": _NUL}, "a message": {"asks": _NUL}}
        return await require_each(_survives_nul(harness, *place) for place in places.items())


async def _survives_nul(harness: KernelHarness, where: str, script: dict[str, Any]) -> str:
    async with harness.conversation() as conversation:
        turn = conversation.start_post(**script)
        await conversation.wait_idle()
        conversation.require_not_rate_limited(conversation.client.traces.get(turn.text))
        if turn.posted != "denied":
            _require_answered(conversation, turn, f"with a NUL in {where}")
        await conversation.require_answer(f"after a NUL in {where}")
        return f"{where} with one is {'refused' if turn.posted == 'denied' else 'taken'}"


@checks.must("text.long")
async def long(harness: KernelHarness) -> Observed:
    """A message of 10 KB is refused or kept whole, and such an answer is kept whole. Else a column,
    an index or the 8,000 bytes of a `NOTIFY` cut a pasted file, or break the run.
    """
    async with special_case_of("basics.reply", basics.reply, harness):
        places = {"an answer": "says", "a message": "asks"}
        return await require_each(_keeps_long(harness, *place) for place in places.items())


async def _keeps_long(harness: KernelHarness, what: str, key: str) -> str:
    # Random, since PostgreSQL compresses a value before it applies an index's limit.
    letters = random.Random(harness.run.seed)
    words = ["".join(letters.choices(string.ascii_uppercase, k=500)) for _ in range(20)]
    script: dict[str, Any] = {key: " ".join(words)}
    async with harness.conversation() as conversation:
        turn = conversation.start_post(**script)
        await conversation.wait_idle()
        conversation.require_not_rate_limited(conversation.client.traces.get(turn.text))
        if turn.posted == "denied" and turn.asks:
            return f"{what} is refused"
        own = [e for e in harness.fake.journal if turn.marker in e.request.prompt]
        limited = any(e.answer and e.answer.stop == "max_tokens" for e in own)
        if limited and not turn.answered(conversation.items):
            return f"{what} is past the server's token limit"
        _require_answered(conversation, turn, f"with {what} of 10 KB")
        kept = conversation.said("user" if turn.asks else "assistant")
        if not all(word in kept for word in words):
            raise conversation.finding(f"{what} of 10 KB is cut in the history")
        await conversation.require_answer(f"after {what} of 10 KB")
        return f"{what} is kept whole"


async def _in_forms(
    harness: KernelHarness, when: str, forms: Sequence[Variation]
) -> Finding | None:
    tool = await harness.tools_run()
    harness.fake.configure(forms=[form.id for form in forms])
    try:
        async with harness.conversation(tool=tool) as conversation:
            turn = conversation.start_post(tool=tool, says=SPECIAL)
            await conversation.wait_idle()
            _require_answered(conversation, turn, when)
            if lost := lost_from(conversation.said("assistant")):
                raise conversation.finding(f"{when}, the answer has changed: {lost!r} is gone")
            if conversation.effects(turn) != tool:
                raise conversation.finding(f"{when}, the call did not take effect once")
    except Finding as finding:
        return finding
    finally:
        harness.fake.configure(forms=())
    return None


# Alone, because the forms apply to every reply of the fake.
@checks.must("text.forms", alone=True)
async def forms(harness: KernelHarness) -> Observed:
    """Replies are read in the valid forms that Azure, OpenRouter and proxies give them. Else the
    server works with one provider only.
    """
    valid = everyday_forms(harness.traits.dialect)
    async with (
        special_case_of("text.special", special, harness),
        special_case_of("tools.answer", tools.answer, harness),
    ):
        if together := await _in_forms(harness, "in all valid forms at once", valid):
            if usual := await _in_forms(harness, "in the usual form", ()):
                raise usual
            each = [await _in_forms(harness, f"in form {form}", [form]) for form in valid]
            raise Finding.first_of([*filter(None, each)] or [together])
    return Observed(count(len(valid), "form"))
