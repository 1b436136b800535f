"""Everything that `qa` says to a person goes through here, and so is redacted."""

import asyncio
import json
import os
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.segment import Segment, Segments
from rich.text import Text

from qarig.core.reports import events
from qarig.core.reports.groups import findings_by_cause, not_judged
from qarig.core.reports.model import Report, Result
from qarig.core.reports.text import count, printable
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
_ONLY_IN_THE_REPORT = ("steps", "timeline", "coverage", "untrusted_page")
_EVENTS_AROUND = 3
_IDS_SHOWN = 4
_PROGRESS_INTERVAL = 10.0


class _Console(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, soft_wrap=True, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        """rich would exit with status 1, which reads as a finding."""
        self.quiet = True
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())


def _safe(text: str, style: str = "") -> Text:
    return Text(printable(current_sanitizer().redact_message(text)), style)


def say(text: str, *, style: str = "", err: bool = False) -> None:
    """Print a message, redacted and with its control characters made visible."""
    _Console(stderr=err).print(_safe(text, style))


def write(text: str) -> None:
    """Print what was made from a report, which is redacted already."""
    # As one segment, since rich is slow to lay out a long text line by line.
    _Console().print(Segments([Segment(printable(text))]))


def _evidence_lines(evidence: dict[str, Any]) -> list[str]:
    """The evidence is redacted already, so it may be cut."""
    lines: list[str] = []
    for name, value in evidence.items():
        if name == "stream" and isinstance(value, dict) and isinstance(value.get("events"), list):
            marked = value.get("marked")
            centre = marked if isinstance(marked, int) else len(value["events"]) - _EVENTS_AROUND
            for index, event in enumerate(value["events"]):
                if abs(index - centre) <= _EVENTS_AROUND:
                    lines.append(
                        f"{'>' if index == marked else ' '} {' '.join(str(event).split())}"
                    )
        elif isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            lines += [f"{name}:", *(f"  {' '.join(item.split())}" for item in value)]
        elif name == "problems" and isinstance(value, list) and len(value) == 1:
            continue  # the summary has said it
        elif name not in _ONLY_IN_THE_REPORT and value not in (None, "", [], {}):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines += f"{name}: {text}".splitlines()
    if (more := len(lines) - _EVIDENCE_LINES) > 1:
        lines[_EVIDENCE_LINES:] = [f"… {more} more lines are in the report"]
    # Events of one stream start alike, so their end is what tells them apart.
    return [x if len(x) <= 260 else f"{x[:50]} … {x[-200:]}" for x in lines]


def _ids(results: Sequence[Result], *, whole: bool = False) -> str:
    shown = results if whole or len(results) <= _IDS_SHOWN + 1 else results[:_IDS_SHOWN]
    more = f" and {len(results) - len(shown)} more" if len(shown) < len(results) else ""
    return ", ".join(result.id for result in shown) + more


def finding_lines(group: Sequence[Result]) -> Iterator[Text]:
    """What happened, what breaks, the evidence, and how to see it again."""
    first, *others = group
    marks = "".join(f" [{mark}]" for mark in first.marks)
    where = f" ({first.suite}: {first.target})" if first.suite else ""
    yield _safe(f"{first.outcome.upper()} {first.id}{marks}{where}", STYLES[first.outcome])
    yield _safe(textwrap.indent(first.summary, "  "))
    for cause in first.new_causes or ():
        yield _safe(f"  not in the baseline: {cause}")
    if others:
        yield _safe(f"  the same cause: {_ids(others)}")
    if first.outcome != "error":
        yield _safe(f"  why it matters: {first.doc}", "dim")
    evidence = {k: v for k, v in first.evidence.items() if not (k == "request" and first.curl)}
    yield from (_safe(f"    {line}") for line in _evidence_lines(evidence))
    # These were redacted word by word. As a whole, a rule would take the rest of the line.
    yield from (Text(printable(f"  $ {x}"), "dim") for x in (first.curl, first.reproduce) if x)


def tally(report: Report) -> str:
    parts = [f"{number} {outcome}" for outcome, number in report.counts.items()]
    known = sum(result.excused for result in report.results)
    judged = sum(result.judged for result in report.results)
    outcomes = ", ".join(parts) + (f" ({known} known)" if known else "")
    return outcomes and f"{outcomes}; judged {judged} of {count(len(report.results), 'check')}"


def conclude(report: Report) -> None:
    """The last lines of a run: why it cannot pass, the verdict, and where the report is."""
    say("")
    for problem in report.problems:
        say(f"qa: {problem}", style="bold red", err=True)
    style = "bold green" if report.exit_status == 0 else "bold red"
    seconds = report.run.duration_ms / 1000
    say(f"{report.verdict}: {tally(report) or 'no checks'} in {seconds:.1f} s", style=style)
    if report.folder:
        page = report.folder / "report.html"
        say(f"report: {min(str(page), os.path.relpath(page), key=len)}", style="dim")


class TerminalReporter:
    """Progress, then the findings, then what was not judged, then the verdict."""

    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose, self._console = verbose, _Console()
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
        self._started = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None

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
                if self._progress.disable:
                    self._schedule_progress_line()
            case events.Notice(text):
                self._print(f"note: {text}", "yellow")
            case events.CheckStarted(check_id):
                self._progress.update(self._task, description=check_id)
            case events.CheckFinished(result):
                self._progress.advance(self._task)
                if self._verbose:
                    self._line(result)
            case events.RunFinished(report):
                self._stop()
                self._close(report)

    def _schedule_progress_line(self) -> None:
        """A log of CI cannot show a bar."""

        def show() -> None:
            task, seconds = self._progress.tasks[0], time.monotonic() - self._started
            done = f"{task.completed:.0f} of {task.total:.0f} checks"
            self._print(f"  {seconds:.0f} s: {done}, now {task.description}", "dim")
            self._schedule_progress_line()

        self._timer = asyncio.get_running_loop().call_later(_PROGRESS_INTERVAL, show)

    def _stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._progress.live.is_started:
            self._progress.stop()

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(_safe(text, style))

    def _line(self, result: Result) -> None:
        summary = "".join(f"[{mark}] " for mark in result.marks) + result.summary.split("\n")[0]
        self._console.print(
            Text.assemble(
                (f"{result.outcome:>12}", STYLES[result.outcome]),
                f"  {result.id}",
                _safe(f"  {summary[:200]}".rstrip(), "dim" if result.outcome == "pass" else ""),
            )
        )

    def _close(self, report: Report) -> None:
        for group in findings_by_cause(report):
            self._console.print(Text(), *finding_lines(group), sep="\n")
        if known := [result for result in report.results if result.excused]:
            self._print(f"\nKnown from the baseline: {_ids(known, whole=self._verbose)}", "dim")
        if fixed := [result for result in report.results if result.baseline == "fixed"]:
            ids = _ids(fixed, whole=True)
            self._print(f"\nnow passing, so remove from the baseline: {ids}", "green")
        for heading, fails_run, reasons in not_judged(report):
            total = sum(map(len, reasons.values()))
            self._print(f"\n{heading} ({total})", "bold red" if fails_run else "bold")
            for reason, results in reasons.items():
                ids = _ids(results, whole=self._verbose)
                self._console.print(_safe(f"  {reason[:200]}"), _safe(f"({ids})", "dim"))
        if rows := report.run.conclusions:
            width = max(map(len, rows))
            self._print("".join(f"\n{subject:{width}}  {text}" for subject, text in rows.items()))
        conclude(report)


def show_report(report: Report) -> None:
    """What a run in another process would have printed."""
    say(f"\nqa {report.run.suite}: {report.run.target}", style="bold")
    terminal = TerminalReporter()
    for notice in report.run.notices:
        terminal(events.Notice(notice))
    terminal(events.RunFinished(report))
