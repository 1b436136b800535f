"""The stored format `qarig.baseline/2`: known findings, and the checks that passed.

Version 1 is the same without `target`, `causes` and `passing`.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from qarig.core.documents.reading import read_document
from qarig.core.documents.sections import Section
from qarig.core.reports.identity import without_ports
from qarig.core.reports.model import Report, Result


class Known(Section):
    id: str
    suite: str | None = None
    """Unset, the id counts in any suite."""
    target: str | None = None
    """Unset, it counts for any target."""
    causes: tuple[str, ...] | None = None
    """Unset, any finding of the check is known."""
    note: str = ""
    unstable: bool = False
    """It may pass or fail, and neither is reported."""

    def covers(self, check_id: str, suite: str, target: str | None) -> bool:
        return (
            self.id.strip().lower() == check_id
            and (self.suite or suite).strip().lower() == suite
            and self.target in (None, target)
        )


class Passing(Section):
    suite: str
    target: str
    ids: tuple[str, ...]


def _results_by_target(reports: Sequence[Report]) -> dict[tuple[str, str], list[Result]]:
    found: dict[tuple[str, str], list[Result]] = defaultdict(list)
    shards: dict[str, str] = {}
    for report in reports:
        for result in report.results:
            suite, target = report.source_of(result)
            if report.run.shard:
                target = shards.setdefault(without_ports(target), target)
            found[suite, target].append(result)
    return found


class Baseline(Section):
    schema_: Literal["qarig.baseline/1", "qarig.baseline/2"] = Field(
        "qarig.baseline/2", alias="schema"
    )
    known: tuple[Known, ...] = ()
    passing: tuple[Passing, ...] = ()

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        return read_document(path).parse(cls)

    def targets(self, suite: str) -> list[str]:
        entries: Sequence[Known | Passing] = (*self.known, *self.passing)
        return sorted({e.target for e in entries if e.target and e.suite in (None, suite)})

    def target_for(self, suite: str, *names: str, taken: Collection[str] = ()) -> str | None:
        """The target with one of these names, or else the only one that differs just in ports."""
        targets = self.targets(suite)
        for name in names:
            alike = [t for t in targets if without_ports(t) == without_ports(name)]
            if name in alike or (len(alike) == 1 and alike[0] not in taken):
                return name if name in alike else alike[0]
        return None

    def mark(self, result: Result, suite: str, target: str | None = None) -> Result:
        """The result with what this baseline makes of it. `target` is from `target_for`."""
        entries = [known for known in self.known if known.covers(result.rule, suite, target)]
        unstable = any(known.unstable for known in entries)
        mark, new = None, None
        if entries and result.is_finding:
            if all(known.causes is not None for known in entries):
                causes = {cause for known in entries for cause in known.causes or ()}
                new = [cause for cause in result.causes or () if cause not in causes] or None
            mark = "changed" if new else "unstable" if unstable else "known"
        elif entries and (unstable or result.outcome == "pass"):
            mark = "unstable" if unstable else "fixed"
        elif not result.judged and any(
            (passing.suite, passing.target) == (suite, target) and result.id in passing.ids
            for passing in self.passing
        ):
            mark = "lost"
        return result.model_copy(update={"baseline": mark, "new_causes": new}) if mark else result

    def updated(self, reports: Sequence[Report]) -> "Baseline":
        """The baseline under which these reports pass. Notes and `unstable` marks are kept."""
        by_target = _results_by_target(reports)
        known: list[Known] = []
        passing: list[Passing] = []
        replaced: set[Known | Passing] = set()
        for (suite, target), results in by_target.items():
            old = self.target_for(suite, target, taken=[t for s, t in by_target if s == suite])
            earlier = [k for k in self.known if k.covers(k.id.strip().lower(), suite, old)]
            known += _known(suite, target, results, earlier)
            seen = {result.rule for result in results if result.judged}
            replaced |= {k for k in earlier if k.target or k.id.strip().lower() in seen}
            before = [p for p in self.passing if (p.suite, p.target) == (suite, old)]
            replaced |= set(before)
            ids = {i for p in before for i in p.ids} | {result.id for result in results}
            ids -= {result.id for result in results if result.outcome != "pass"}
            ids -= {k.id for k in known if (k.suite, k.target) == (suite, target)}
            passing.append(Passing(suite=suite, target=target, ids=tuple(sorted(ids))))
        known += [entry for entry in self.known if entry not in replaced]
        passing += [entry for entry in self.passing if entry not in replaced]
        return Baseline(
            known=tuple(sorted(known, key=lambda k: (k.suite or "", k.target or "", k.id))),
            passing=tuple(sorted(passing, key=lambda p: (p.suite, p.target))),
        )


def _known(suite: str, target: str, results: list[Result], earlier: list[Known]) -> list[Known]:
    """One target's entries. An earlier one stays unless its check now passes."""
    before = {entry.id.strip().lower(): entry for entry in earlier}
    entries = []
    for rule in {*before, *(result.rule for result in results if result.is_finding)}:
        own = [result for result in results if result.rule == rule and result.judged]
        findings = [result for result in own if result.is_finding]
        entry = before.get(rule) or Known(id=rule, causes=(), note=findings[0].summary)
        update: dict[str, object] = {"suite": suite, "target": target}
        if findings:
            unstable = entry.unstable or len(findings) < len(own) or any(r.flaky for r in own)
            causes = {cause for result in findings for cause in result.causes or ()}
            causes |= set(entry.causes or ()) if unstable else set()
            update |= {"causes": tuple(sorted(causes)) or None, "unstable": unstable}
        if findings or (entry.unstable if own else entry.target):
            entries.append(entry.model_copy(update=update))
    return entries
