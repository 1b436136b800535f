"""Results in the groups that a person reads: findings by cause, and the rest by reason."""

from collections import defaultdict
from typing import NamedTuple

from qarig.core.reports.identity import cause_of
from qarig.core.reports.model import SEVERITY, Report, Result

_HEADINGS = {
    "lost": "Passed in the baseline, and no longer judged",
    "blocked": "Could not be judged",
    "covered": "Not judged because of a finding",
    "inconclusive": "Not shown by this model or run",
    "skip": "Does not apply",
}


class NotJudged(NamedTuple):
    heading: str
    fails_run: bool
    reasons: dict[str, list[Result]]


def findings_by_cause(report: Report) -> list[list[Result]]:
    """The findings and errors that the baseline does not excuse, the gravest first."""
    groups = defaultdict(list)
    for result in report.results:
        if result.urgent:
            cause = (result.new_causes or result.causes or [cause_of(result.summary)])[0]
            groups[report.source_of(result), result.outcome, cause].append(result)
    return sorted(groups.values(), key=lambda group: -SEVERITY[group[0].outcome])


def not_judged(report: Report) -> list[NotJudged]:
    """The skipped and inconclusive checks by kind and reason, the gravest kind first."""
    unexplained = {id(result) for result in report.unjudged}
    kinds: dict[str, dict[str, list[Result]]] = {kind: {} for kind in _HEADINGS}
    first_words: dict[str, str] = {}
    for result in report.results:
        if result.outcome not in ("skip", "inconclusive"):
            continue
        kind: str = "covered" if result.blocked else result.outcome
        if id(result) in unexplained:
            kind = "blocked" if result.blocked else "lost"
        reason = result.summary.partition("\n")[0]
        kinds[kind].setdefault(first_words.setdefault(cause_of(reason), reason), []).append(result)
    return [
        NotJudged(_HEADINGS[kind], kind in ("lost", "blocked"), reasons)
        for kind, reasons in kinds.items()
        if reasons
    ]
