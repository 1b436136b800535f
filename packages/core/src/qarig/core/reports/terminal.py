"""Everything that `qa` says to a person goes through here, and so through the gate."""

import json
import os
import sys
from collections import Counter
from typing import Any, Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from qarig.core.reports import events
from qarig.core.reports.model import Report, Result
from qarig.core.reports.text import printable
from qarig.core.sanitize import current_sanitizer

STYLES = {
    "pass": "green",
    "fail": "bold red",
    "warn": "yellow",
    "skip": "dim",
    "inconclusive": "cyan",
    "error": "bold magenta",
}
_EVIDENCE_LINES = 12
_SAME_REASON_SHOWN = 2


def _safe(text: str, style: str = "") -> Text:
    return Text(printable(current_sanitizer().redact_message(text)), style)


def say(text: str, *, style: str = "", err: bool = False) -> None:
    """Print a message, redacted and with its control characters made visible."""
    Console(stderr=err, soft_wrap=True).print(_safe(text, style))


def _evidence_lines(evidence: dict[str, Any]) -> list[str]:
    lines: list[str] = []
    for name, value in evidence.items():
        if name == "stream" and isinstance(value, dict) and isinstance(value.get("events"), list):
            for index, event in enumerate(value["events"]):
                lines.append(f"{'>' if index == value.get('marked') else ' '} {event}")
        elif name not in ("steps", "timeline", "coverage"):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines += f"{name}: {text}".splitlines()
    # Events of one stream start alike, so their end is what tells them apart.
    return [x if len(x) <= 260 else f"{x[:50]} … {x[-200:]}" for x in lines[:_EVIDENCE_LINES]]


def tally(report: Report) -> str:
    parts = [f"{count} {outcome}" for outcome, count in report.counts.items()]
    known = sum(result.excused for result in report.results)
    return ", ".join(parts) + (f" ({known} known)" if known else "")


def conclude(report: Report) -> None:
    """The last lines of a run: why it could not finish, the verdict, and where the report is."""
    if report.run.error:
        say(f"qa: {report.run.error}", style="bold red", err=True)
    style = "bold green" if report.exit_status == 0 else "bold red"
    seconds = report.run.duration_ms / 1000
    say(f"\n{report.verdict}: {tally(report) or 'no checks'} in {seconds:.1f} s", style=style)
    if report.folder:
        page = report.folder / "report.html"
        say(f"report: {min(str(page), os.path.relpath(page), key=len)}", style="dim")


class TerminalReporter:
    """A line per result as it comes, a progress bar on a terminal, and the findings at the end."""

    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)
        self._progress = Progress(
            SpinnerColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not sys.stdout.isatty(),
        )
        self._task = self._progress.add_task("starting")
        self._reasons: Counter[tuple[str, str]] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(suite, target, total):
                self._print(f"qa {suite}: {target}", "bold")
                self._progress.reset(self._task, total=total, description="starting")
                self._progress.start()
            case events.Notice(text):
                self._print(f"note: {text}", "yellow")
            case events.CheckStarted(check_id):
                self._progress.update(self._task, description=check_id)
            case events.CheckFinished(result):
                self._progress.advance(self._task)
                self._line(result)
            case events.RunFinished(report):
                self._stop()
                self._close(report)

    def _stop(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(_safe(text, style))

    def _line(self, result: Result) -> None:
        if result.outcome in ("skip", "inconclusive"):
            self._reasons[result.outcome, result.summary] += 1
            if self._reasons[result.outcome, result.summary] > _SAME_REASON_SHOWN:
                return
        summary = "".join(f"[{mark}] " for mark in result.marks) + result.summary.split("\n")[0]
        self._console.print(
            Text.assemble(
                (f"{result.outcome:>12}", STYLES[result.outcome]),
                f"  {result.id}",
                _safe(f"  {summary[:200]}".rstrip(), "dim" if result.outcome == "pass" else ""),
            )
        )

    def _close(self, report: Report) -> None:
        for (outcome, reason), count in self._reasons.items():
            if count > _SAME_REASON_SHOWN:
                self._print(f"{outcome:>12}  {count - _SAME_REASON_SHOWN} more: {reason}", "dim")
        self._reasons.clear()
        for result in report.results:
            if result.urgent:
                self._print(f"\n{result.outcome.upper()} {result.id}", STYLES[result.outcome])
                self._print("\n".join(f"  {line}" for line in result.summary.splitlines()))
                self._print(f"  why it matters: {result.doc}", "dim")
                for line in _evidence_lines(result.evidence):
                    self._print(f"    {line}")
                self._print(f"  $ {result.reproduce}", "dim")
        if fixed := [result.id for result in report.results if result.baseline == "fixed"]:
            self._print(f"\nnow passing, so remove from the baseline: {', '.join(fixed)}", "green")
        conclude(report)
