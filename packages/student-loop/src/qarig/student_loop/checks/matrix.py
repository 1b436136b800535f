"""The scenarios of `--matrix` and `--scenario`."""

from qarig.core import Blocked, CannotRunError, Checks, Finding, Observed, Skip, evidence
from qarig.core.reports.text import count
from qarig.student_loop.harness.harness import LoopHarness
from qarig.student_loop.record import CheckId

checks = Checks[LoopHarness](timeout=None)

_NO_FAULT = "no fault took effect"


@checks.must("matrix.controlled-errors")
async def controlled_errors(harness: LoopHarness) -> None:
    """When the model or the network fails, the user sees nothing, or a programmer's error."""
    harness.verify(CheckId.UNCONTROLLED, _NO_FAULT)


@checks.must("matrix.recovers")
async def recovers(harness: LoopHarness) -> None:
    """After a passing fault, the chat stays broken."""
    harness.verify(CheckId.NO_RECOVERY, _NO_FAULT)


@checks.must("matrix.closes")
async def complete(harness: LoopHarness) -> Observed:
    """Some mix of state, screen and fault breaks the app."""
    if not (coverage := harness.coverage):
        raise Blocked("the matrix was cut off")
    scenarios = [record for record in harness.records if record.scenario]
    unclean = [record for record in harness.records if record.failures]
    seen = evidence.coverage(coverage.table())
    seen |= {"scenarios": len(scenarios), "cycles": coverage.cycles}
    if coverage.broken_probes:
        raise CannotRunError(f"a planted probe was missed: {'; '.join(coverage.broken_probes)}")
    if unclean:
        failed = [f"{r.scenario or 'the journey'}: {r.failures[0].check}" for r in unclean]
        summary = f"{count(len(unclean), 'scenario')} had a finding"
        causes = dict.fromkeys(problem.check for r in unclean for problem in r.failures)
        findings = [Finding(summary).because(f"a scenario fails {check}") for check in causes]
        raise Finding.first_of(findings, failed=failed, **seen)
    if reason := coverage.why_open():
        verdict = Skip if coverage.is_too_short else Blocked
        raise verdict(f"the matrix is not complete: {reason}", **seen)
    return Observed(f"complete: {len(scenarios)} scenarios; {coverage.tally()}", **seen)
