"""Reports as Markdown, in which a target's text stays text."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from qarig.core import Report, Result
from qarig.core.reports.comparison import Change
from qarig.core.reports.groups import not_judged
from qarig.core.reports.model import SEVERITY
from qarig.core.reports.terminal import tally
from qarig.core.reports.text import printable

_MOST_ROWS = 200
_LONGEST_CELL = 300


def _escaped(text: str) -> str:
    """A report's text is redacted already, so it may be cut."""
    flat = printable(" ".join(text.split()))[:_LONGEST_CELL]
    return re.sub(r"[\\`*_\[\]<>|&~@$!]|:(?=//)", lambda match: f"\\{match[0]}", flat)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[*map(_escaped, head)], ["---"] * len(head), *([*map(_escaped, r)] for r in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _name(result: Result) -> str:
    return f"{result.suite}: {result.id}" if result.suite else result.id


def _outcome(result: Result | None) -> str:
    return result.outcome if result else "absent"


def summary(report: Report) -> str:
    text = f"### qa {_escaped(report.run.suite)}: {report.verdict}\n\n"
    text += f"{_escaped(report.run.target)}: {tally(report) or 'no checks'}\n"
    text += "".join(f"\n> {_escaped(n)}\n" for n in (*report.problems, *report.run.notices))
    found = [r for r in report.results if SEVERITY[r.outcome] >= SEVERITY["warn"] or r.flaky]
    found.sort(key=lambda result: (result.excused, -SEVERITY[result.outcome]))
    rows = [(" ".join([r.outcome, *r.marks]), _name(r), r.summary) for r in found[:_MOST_ROWS]]
    text += "\n" + table(("Outcome", "Check", "Finding"), rows) if rows else ""
    if left_out := len(found) - len(rows):
        text += f"\n{left_out} more are in the report.\n"
    # In a block, where nothing is escaped or cut, so that a line can be pasted.
    if commands := [r.reproduce for r in found[:_MOST_ROWS] if r.urgent and r.reproduce]:
        text += (
            "\nTo reproduce:\n\n" + textwrap.indent(printable("\n".join(commands)), "    ") + "\n"
        )
    reasons = [
        (heading, str(len(results)), reason)
        for heading, _, by_reason in not_judged(report)
        for reason, results in by_reason.items()
    ]
    text += "\n" + table(("Not judged", "Checks", "Why"), reasons[:_MOST_ROWS]) if reasons else ""
    return text


def comparison_table(changes: Sequence[Change]) -> str:
    if not changes:
        return "No change.\n"
    rows = [
        (kind, _name(latest), _outcome(before), _outcome(after), latest.summary)
        for kind, before, after, latest in changes
    ]
    return table(("Change", "Check", "Before", "After", "Summary"), rows)


def target_table(reports: Sequence[Report], *, everything: bool) -> str:
    columns = [{_name(r): r.outcome for r in report.results} for report in reports]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, "absent") for column in columns)] for name in names]
    shown = [row for row in rows if everything or len(set(row[1:])) > 1]
    totals = ["verdict", *(f"{report.verdict}: {tally(report)}" for report in reports)]
    return table(["Check", *(report.run.target for report in reports)], [totals, *shown])
