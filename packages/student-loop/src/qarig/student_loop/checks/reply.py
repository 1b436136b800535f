"""The reply to each message."""

from qarig.core import Blocked, Checks, Observed
from qarig.core.reports.text import count
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks = Checks[LoopHarness](timeout=None)

_NO_REPLY = "no reply was seen; a journey needs an ask step for this"


@checks.must("reply.arrives")
async def arrives(harness: LoopHarness) -> Observed | None:
    """The user asks, and gets an error or nothing."""
    replies = harness.verify(CheckId.MISSING_REPLY, _NO_REPLY)
    if not (times := harness.timings()):
        return None
    first, full = times["first_text_ms"]["median"], times["full_reply_ms"]["median"]
    summary = (
        f"{count(replies, 'reply', 'replies')}; median {first} ms to first text, {full} ms in full"
    )
    return Observed(summary, **times)


@checks.must("reply.not-empty")
async def not_empty(harness: LoopHarness) -> None:
    """An empty reply gives neither an answer nor a reason."""
    harness.verify(CheckId.EMPTY_REPLY, _NO_REPLY)


@checks.must("reply.once")
async def once(harness: LoopHarness) -> None:
    """A reply that is shown twice makes the history untrue."""
    harness.verify(CheckId.DOUBLED_REPLY, _NO_REPLY)


@checks.must("reply.whole")
async def whole(harness: LoopHarness) -> None:
    """A reply that is cut, garbled or meant for another question is not what the model said."""
    if harness.model_unused:
        raise Blocked(harness.model_unused)
    harness.verify(
        CheckId.GARBLED_REPLY,
        "what the model said is known only if an app from --start passes the message to the fake",
    )


@checks.must("reply.stops")
async def stops(harness: LoopHarness) -> None:
    """A stop button that does not stop keeps the user waiting, and the model billing."""
    harness.verify(
        CheckId.STOP,
        "no reply was stopped; that needs a stop button and a reply that takes a while",
    )
