"""What the checks are given: all that the journey saw, or the app to use by themselves."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from qarig.core import Blocked, Finding, Inconclusive, Skip
from qarig.student_loop.harness.findings import finding
from qarig.student_loop.harness.matrix.coverage import Coverage
from qarig.student_loop.record import CheckId, Problem, Record, Step


@dataclass(frozen=True)
class LoopHarness:
    """One record for the journey, and one for each scenario of the matrix."""

    records: Sequence[Record]
    coverage: Coverage | None = None
    unfinished: str | None = None
    """Why the journey was cut off. What it had not yet found cannot pass."""
    model_unused: str | None = None
    """What to do about it, if the app should have asked the fake model and never did."""

    @property
    def saw_main_job(self) -> bool:
        """A reply came. A journey that asks nothing needs only a step that worked."""
        if any(record.replies or record.judged[CheckId.MISSING_REPLY] for record in self.records):
            return any(record.answered for record in self.records) and not self.model_unused
        return any(
            step.status in ("pass", "warn") for record in self.records for step in record.steps
        )

    def problems(self, check: str) -> list[tuple[Record, Problem]]:
        return [(r, p) for r in self.records for p in r.problems if p.check == check]

    def verify(self, check: CheckId, unjudged: str = "no page was seen") -> int:
        """Raise what was recorded for a check, or else say how often it had something to judge."""
        if found := self.problems(check):
            raise self.finding(found)
        if count := sum(record.judged[check] for record in self.records):
            return count
        for record in self.records:
            if record.aborted or record.obstacle:
                raise self.ended_early(record)
        raise Skip(unjudged)

    def ended_early(self, record: Record) -> Blocked:
        """Why a check had nothing to judge in a visit that gave up a step."""
        if record.obstacle:
            return Blocked("no chat was found")
        failure = record.aborted or record.failures[-1]
        return Inconclusive.blocked_by(str(failure.check), self.finding([(record, failure)]))

    def finding(
        self, found: Sequence[tuple[Record, Problem]], *, steps: Sequence[Step] = ()
    ) -> Finding:
        """The first problem as the summary, and the page as it was then."""
        return finding(found, steps=steps)

    @property
    def steps(self) -> list[Step]:
        """Those of the journey, or of the one scenario that ran in its place."""
        plain = [record for record in self.records if not record.scenario]
        alone = len(self.records) - len(plain) == 1
        return [step for record in (self.records if alone else plain) for step in record.steps]

    def timings(self) -> dict[str, dict[str, int]]:
        replies = [
            reply for record in self.records if not record.scenario for reply in record.replies
        ]
        series = {
            "first_text_ms": [r.first_text_ms for r in replies if r.first_text_ms is not None],
            "full_reply_ms": [r.full_reply_ms for r in replies if r.full_reply_ms is not None],
        }
        return {
            name: {"median": round(statistics.median(times)), "max": max(times)}
            for name, times in series.items()
            if times
        }
