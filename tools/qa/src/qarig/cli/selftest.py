"""`qa selftest`: every check must catch a planted defect, and report nothing healthy."""

import asyncio
import os
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from qarig.core import (
    CannotRunError,
    Report,
    Result,
    SelfTestCase,
    UsageError,
    registry,
    run_selftest_case,
)
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import new_run_id, remove_report
from qarig.core.reports.model import RunInfo
from qarig.core.reports.terminal import say
from qarig.core.running.command import run_until_signal
from qarig.core.running.selftest import CaseResult, cases_of, unproven


@dataclass(frozen=True)
class Score:
    results: list[CaseResult]
    unproven: list[str]

    def __str__(self) -> str:
        defects = [r.problem is None for r in self.results if r.case.catches]
        healthy = [r.problem is not None for r in self.results if not r.case.catches]
        return (
            f"caught {sum(defects)}/{len(defects)} defects, "
            f"blamed {sum(healthy)}/{len(healthy)} healthy targets"
        )


def _named(case: SelfTestCase, glob: str) -> bool:
    return fnmatchcase(case.name.lower(), glob.lower())


def _show(suite: str, result: CaseResult) -> None:
    case = result.case
    if result.problem:
        word = "MISSED" if case.catches else "BLAMED"
        say(f"{word:>8}  {suite}: {case.name}: {result.problem}", style="bold red")
    elif case.catches:
        say(f"  caught  {suite}: {case.name}  by {', '.join(case.catches)}")
    else:
        say(f"   clean  {suite}: {case.name}")


async def _score(name: str, cases: list[SelfTestCase], jobs: int, whole: bool) -> Score:
    suite, slots = registry.load_suite(name), asyncio.Semaphore(jobs)

    async def attempt(case: SelfTestCase) -> CaseResult:
        async with slots:
            result = await run_selftest_case(suite, case)
        _show(name, result)
        return result

    results = list(await asyncio.gather(*(attempt(c) for c in cases if not c.alone)))
    results += [await attempt(case) for case in cases if case.alone]
    missing = unproven(suite, results) if whole else []
    for check_id in missing:
        say(f"UNPROVEN  {name}: {check_id} caught no planted defect", style="bold red")
    return Score(results, missing)


def _report(scores: dict[str, Score], seconds: float) -> Report:
    rows = [
        (suite, result.case.name, result.problem)
        for suite, score in scores.items()
        for result in score.results
    ]
    rows += [
        (suite, check_id, "this check caught no planted defect")
        for suite, score in scores.items()
        for check_id in score.unproven
    ]
    results = [
        Result(
            id=f"{suite}: {name}",
            level="must",
            outcome="fail" if problem else "pass",
            summary=problem or "",
            reproduce=f"qa selftest {suite}",
        )
        for suite, name, problem in rows
    ]
    run = RunInfo(
        id=new_run_id(),
        suite="selftest",
        target=", ".join(scores),
        seed=7,
        duration_ms=round(seconds * 1000),
    )
    return Report(run=run, results=results)


def command(
    suite: Annotated[str | None, typer.Argument(help="One suite; all if left out.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Just the cases with such a name.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Cases side by side.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a report.")] = None,
) -> None:
    """Run the checks on planted defects and on healthy but unusual targets, and print the score."""
    if out:
        remove_report(out)
    started, scores = time.monotonic(), {}
    for name in [suite] if suite else registry.suites():
        offered = cases_of(registry.load_suite(name))
        cases = [c for c in offered if any(_named(c, g) for g in only or ["*"])]
        if cases or not only:
            width = jobs or min(os.cpu_count() or 1, 4)
            scores[name] = run_until_signal(_score(name, cases, width, whole=not only))
    total = Score([result for score in scores.values() for result in score.results], [])
    for glob in only or ():
        if not any(_named(result.case, glob) for result in total.results):
            raise UsageError(f"no case is named {glob!r}")
    if not total.results:
        raise CannotRunError(f"no case is installed; {registry.install_line()}")
    report = _report(scores, time.monotonic() - started)
    if out:
        write_report(report, out)
    say("")
    for name, score in scores.items():
        missing = f", {len(score.unproven)} checks never seen to fail" if score.unproven else ""
        say(f"{name}: {score}{missing}")
    say(str(total), style="bold red" if report.exit_status else "bold green")
    raise typer.Exit(report.exit_status)
