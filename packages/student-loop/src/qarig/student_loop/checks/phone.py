"""The chat on a small screen."""

from qarig.core import Checks
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks = Checks[LoopHarness](timeout=None)

_NO_PHONE = "the journey has no phone step on a page with a chat"


@checks.must("phone.input-in-reach")
async def input_in_reach(harness: LoopHarness) -> None:
    """A user on a phone cannot write or send."""
    harness.verify(CheckId.REACH, _NO_PHONE)


@checks.should("phone.no-overflow")
async def no_overflow(harness: LoopHarness) -> None:
    """A user on a phone has to scroll sideways to read."""
    harness.verify(CheckId.OVERFLOW, _NO_PHONE)
