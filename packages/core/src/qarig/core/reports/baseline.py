"""The stored format `qarig.baseline/1`: failures that are known, and do not fail a run."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from qarig.core.documents import read_document
from qarig.core.reports.model import Report, Result
from qarig.core.sections import Section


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
    def of(cls, report: Report) -> "Baseline":
        """The baseline under which this report's findings are all known."""
        known = {
            (r.suite, r.id): Known(
                id=r.id,
                suite=r.suite or report.run.suite,
                note=r.summary,
                unstable=r.flaky or r.baseline == "unstable",
            )
            for r in report.results
            if r.outcome in ("fail", "warn") or r.baseline == "unstable"
        }
        return cls(known=tuple(known.values()))

    def mark(self, result: Result, suite: str) -> Result:
        for known in self.known:
            if known.id.strip().lower() == result.id and (known.suite or suite).lower() == suite:
                marks = {"fail": "known", "warn": "known", "pass": "fixed"}
                mark = "unstable" if known.unstable else marks.get(result.outcome)
                return result.model_copy(update={"baseline": mark})
        return result
