"""The stored format `qarig.baseline/1`: failures that are known, and do not fail a run."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from qarig.core.documents.reading import read_document
from qarig.core.documents.sections import Section
from qarig.core.reports.model import Report, Result


class Known(Section):
    id: str
    suite: str | None = None
    """Unset, the id counts in any suite."""
    note: str = ""
    unstable: bool = False
    """It may pass or fail, and neither is reported."""


class Baseline(Section):
    schema_: Literal["qarig.baseline/1"] = Field("qarig.baseline/1", alias="schema")
    known: tuple[Known, ...] = ()

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        return read_document(path).parse(cls)

    @classmethod
    def of(cls, report: Report, *, earlier: "Baseline | None" = None) -> "Baseline":
        """The baseline under which this report's findings are all known.

        An earlier entry stays, with its note, unless its check now passes.
        """
        known = {(k.suite or report.run.suite, k.id): k for k in earlier.known} if earlier else {}
        for result in sorted(report.results, key=lambda r: r.outcome != "pass"):
            suite = result.suite or report.run.suite
            entry = known.get(
                (suite, result.id), Known(id=result.id, suite=suite, note=result.summary)
            )
            if result.outcome in ("fail", "warn"):
                known[suite, result.id] = entry.model_copy(
                    update={"unstable": entry.unstable or result.flaky}
                )
            elif result.outcome == "pass" and not entry.unstable:
                known.pop((suite, result.id), None)
        return cls(known=tuple(known[key] for key in sorted(known)))

    def mark(self, result: Result, suite: str) -> Result:
        for known in self.known:
            if (
                known.id.strip().lower() == result.id
                and (known.suite or suite).strip().lower() == suite
            ):
                marks = {"fail": "known", "warn": "known", "pass": "fixed"}
                mark = "unstable" if known.unstable else marks.get(result.outcome)
                return result.model_copy(update={"baseline": mark})
        return result
