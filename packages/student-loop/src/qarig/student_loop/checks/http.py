"""The page's requests."""

from qarig.core import Checks
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks = Checks[LoopHarness](timeout=None)


@checks.must("http.server-errors")
async def server_errors(harness: LoopHarness) -> None:
    """A 5xx answer is a request that the user loses."""
    harness.verify(CheckId.SERVER_ERROR)


@checks.must("http.client-errors")
async def client_errors(harness: LoopHarness) -> None:
    """A 4xx answer that the policy does not expect means that page and server disagree."""
    harness.verify(CheckId.CLIENT_ERROR)


@checks.must("http.failed-requests")
async def failed_requests(harness: LoopHarness) -> None:
    """A request that breaks off loses what it carried."""
    harness.verify(CheckId.FAILED_REQUEST)


@checks.must("http.blocked-requests")
async def blocked_requests(harness: LoopHarness) -> None:
    """A request beyond the allowed origins tells a third party about the user, and fails where
    that party cannot be reached.
    """
    harness.verify(CheckId.BLOCKED_REQUEST)


@checks.should("http.unnoticed-errors")
async def unnoticed_errors(harness: LoopHarness) -> None:
    """A probe or a stylesheet that is not found costs a request, and hides real errors in logs."""
    harness.verify(CheckId.UNNOTICED)
