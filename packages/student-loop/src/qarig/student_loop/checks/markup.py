"""HTML that a message carries into the page."""

from qarig.core import Checks
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks = Checks[LoopHarness](timeout=None)

_NO_MARKUP = "no markup was sent and answered; the explore journey does that"


@checks.must("markup.no-script")
async def no_script(harness: LoopHarness) -> None:
    """Script in a pasted message runs with the user's session."""
    harness.verify(CheckId.SCRIPT, _NO_MARKUP)


@checks.must("markup.no-handler")
async def no_handler(harness: LoopHarness) -> None:
    """An event handler that survives from a message runs at the next hover or click."""
    harness.verify(CheckId.HANDLER, _NO_MARKUP)
