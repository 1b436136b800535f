"""A server that gets the plain case wrong has one fault, and not one for each special case."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from qarig.core import Finding, Inconclusive, Observed, Skip
from qarig.kernel_testing.harness.harness import KernelHarness


@contextlib.asynccontextmanager
async def special_case_of(
    id: str, plain: Callable[[KernelHarness], Awaitable[object]], harness: KernelHarness
) -> AsyncIterator[None]:
    """A finding inside stands unless the check `plain`, which has this id, fails too."""
    try:
        yield
    except Finding:
        try:
            with contextlib.suppress(Skip):
                await plain(harness)
        except Finding as finding:
            raise Inconclusive.blocked_by(id, finding) from None
        raise


async def require_each(cases: Iterable[Awaitable[str]]) -> Observed:
    """Try every case, one after the other, and raise one finding for all that fail.

    A case that passes says what it saw.
    """
    seen, findings = [], []
    for case in cases:
        try:
            seen.append(await case)
        except Finding as finding:
            findings.append(finding)
    if findings:
        also = [finding.summary for finding in findings[1:]]
        raise Finding.first_of(findings, **({"also": also} if also else {}))
    return Observed("; ".join(seen))
