"""What the page logs and throws."""

from qarig.core import Checks
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks = Checks[LoopHarness](timeout=None)


@checks.must("console.errors")
async def errors(harness: LoopHarness) -> None:
    """A logged error means that part of the page did not do its work."""
    harness.verify(CheckId.CONSOLE)


@checks.must("console.exceptions")
async def exceptions(harness: LoopHarness) -> None:
    """An uncaught exception leaves the page half updated."""
    harness.verify(CheckId.EXCEPTION)
