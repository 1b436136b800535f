"""How two runs differ."""

from collections import defaultdict
from typing import Literal, NamedTuple, get_args

from qarig.core.reports.identity import cause_of, without_ports
from qarig.core.reports.model import Report, Result, worst_of

Kind = Literal["new", "flaky", "fixed", "unchecked"]


class Change(NamedTuple):
    kind: Kind
    before: Result | None
    after: Result | None
    latest: Result


def _by_check(report: Report, with_target: set[str]) -> dict[tuple[str, str, str], Result]:
    results = defaultdict(list)
    for result in report.results:
        suite, target = report.source_of(result)
        target = without_ports(target) if suite in with_target else ""
        results[suite, target, result.id].append(result)
    return {key: worst_of(repeats) for key, repeats in results.items()}


def _suites_with_several_targets(report: Report) -> set[str]:
    suites = [suite for suite, _ in {report.source_of(result) for result in report.results}]
    return {suite for suite in suites if suites.count(suite) > 1}


def _has_new_cause(old: Result, new: Result) -> bool:
    if old.causes and new.causes:
        return not set(new.causes) <= set(old.causes)
    # A report from before causes were stored has only its words, which a release may change.
    return not (old.causes or new.causes) and cause_of(old.summary) != cause_of(new.summary)


def _kind(old: Result | None, new: Result | None) -> Kind | None:
    """A finding that was not checked again is `unchecked`, never `fixed`."""
    if not (new and new.judged):
        return "unchecked" if old and old.judged else None
    if new.is_finding and not (
        old and old.outcome in ("fail", new.outcome) and not _has_new_cause(old, new)
    ):
        return "new"
    if new.flaky or (old and old.flaky and old.outcome != new.outcome):
        return "flaky"
    return "fixed" if old and old.is_finding and new.outcome == "pass" else None


def changes(before: Report, after: Report) -> list[Change]:
    """Two runs of a suite may be on different targets. Several targets are paired by name."""
    several = _suites_with_several_targets(before) | _suites_with_several_targets(after)
    earlier, later = _by_check(before, several), _by_check(after, several)
    found = [
        Change(kind, earlier.get(key), later.get(key), latest)
        for key, latest in sorted((earlier | later).items())
        if (kind := _kind(earlier.get(key), later.get(key)))
    ]
    return sorted(found, key=lambda change: get_args(Kind).index(change.kind))
