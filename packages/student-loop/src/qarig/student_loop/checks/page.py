"""What the page shows at the end of each step."""

from qarig.core import Checks
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks = Checks[LoopHarness](timeout=None)


@checks.must("page.not-empty")
async def not_empty(harness: LoopHarness) -> None:
    """An empty page leaves the user with nothing to do."""
    harness.verify(CheckId.EMPTY_PAGE)


@checks.must("page.not-stuck")
async def not_stuck(harness: LoopHarness) -> None:
    """A page that stays loading, busy or frozen takes no further message."""
    harness.verify(CheckId.STUCK)


@checks.must("page.agrees-with-api")
async def agrees_with_api(harness: LoopHarness) -> None:
    """A page that contradicts its API shows the user a state that is not theirs."""
    harness.verify(
        CheckId.CONTRADICTION, "nothing was compared; a journey needs a compare step for this"
    )


@checks.must("page.no-leak")
async def no_leak(harness: LoopHarness) -> None:
    """A secret, a forbidden term or a server's path is shown to every visitor."""
    harness.verify(CheckId.LEAK)
