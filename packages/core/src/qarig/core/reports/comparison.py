"""How two runs differ."""

from typing import Literal, NamedTuple, get_args

from qarig.core.reports.model import SEVERITY, Report, Result

Kind = Literal["new", "flaky", "fixed", "unchecked"]


class Change(NamedTuple):
    kind: Kind
    before: Result | None
    after: Result | None
    latest: Result


def _worst_by_check(report: Report) -> dict[tuple[str, str], Result]:
    mildest_first = sorted(report.results, key=lambda result: SEVERITY[result.outcome])
    return {(result.suite or report.run.suite, result.id): result for result in mildest_first}


def _kind(old: Result | None, new: Result | None) -> Kind | None:
    """A finding that was not checked again is `unchecked`, never `fixed`."""
    before, after = (result.outcome if result else None for result in (old, new))
    if new and (new.flaky or (old and old.flaky and before != after)):
        return "flaky"
    if after in ("fail", "warn"):
        return None if before in ("fail", after) else "new"
    if after == "pass":
        return "fixed" if before in ("fail", "warn") else None
    return "unchecked" if before in ("pass", "fail", "warn") else None


def changes(before: Report, after: Report) -> list[Change]:
    earlier, later = _worst_by_check(before), _worst_by_check(after)
    found = [
        Change(kind, earlier.get(key), later.get(key), latest)
        for key, latest in sorted((earlier | later).items())
        if (kind := _kind(earlier.get(key), later.get(key)))
    ]
    return sorted(found, key=lambda change: get_args(Kind).index(change.kind))
