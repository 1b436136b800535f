"""`qa selftest`: every check must catch a planted defect, and blame nothing healthy."""

import asyncio
import os
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from qarig.core import CannotRunError, Report, Result, Trial, UsageError, registry, run_trial
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import new_run_id
from qarig.core.reports.model import RunInfo
from qarig.core.reports.terminal import say
from qarig.core.running.command import run_until_signal
from qarig.core.running.selftest import TrialResult, unproven


@dataclass(frozen=True)
class Score:
    results: list[TrialResult]
    unproven: list[str]

    def __str__(self) -> str:
        defects = [r.problem is None for r in self.results if r.trial.catches]
        healthy = [r.problem is not None for r in self.results if not r.trial.catches]
        return (
            f"caught {sum(defects)}/{len(defects)} defects, "
            f"blamed {sum(healthy)}/{len(healthy)} healthy targets"
        )


def _named(trial: Trial, glob: str) -> bool:
    return fnmatchcase(trial.name.lower(), glob.lower())


def _show(suite: str, result: TrialResult) -> None:
    trial = result.trial
    if result.problem:
        word = "MISSED" if trial.catches else "BLAMED"
        say(f"{word:>8}  {suite}: {trial.name}: {result.problem}", style="bold red")
    elif trial.catches:
        say(f"  caught  {suite}: {trial.name}  by {', '.join(trial.catches)}")
    else:
        say(f"   clean  {suite}: {trial.name}")


async def _score(name: str, trials: list[Trial], jobs: int, whole: bool) -> Score:
    suite, slots = registry.load_suite(name), asyncio.Semaphore(jobs)

    async def attempt(trial: Trial) -> TrialResult:
        async with slots:
            result = await run_trial(suite, trial)
        _show(name, result)
        return result

    results = list(await asyncio.gather(*(attempt(t) for t in trials if not t.alone)))
    results += [await attempt(trial) for trial in trials if trial.alone]
    missing = unproven(suite, results) if whole else []
    for check_id in missing:
        say(f"UNPROVEN  {name}: {check_id} caught no planted defect", style="bold red")
    return Score(results, missing)


def _report(scores: dict[str, Score], seconds: float) -> Report:
    rows = [
        (suite, result.trial.name, result.problem)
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
        list[str] | None, typer.Option(metavar="GLOB", help="Just the trials with such a name.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Trials side by side.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a report.")] = None,
) -> None:
    """Run the checks on planted defects and on healthy but unusual targets, and print the score."""
    started, scores = time.monotonic(), {}
    for name in [suite] if suite else registry.suites():
        registry.load_suite(name)
        trials = [t for t in registry.trials(name) if any(_named(t, g) for g in only or ["*"])]
        if trials or not only:
            width = jobs or min(os.cpu_count() or 1, 4)
            scores[name] = run_until_signal(_score(name, trials, width, whole=not only))
    total = Score([result for score in scores.values() for result in score.results], [])
    for glob in only or ():
        if not any(_named(result.trial, glob) for result in total.results):
            raise UsageError(f"no trial is named {glob!r}")
    if not total.results:
        raise CannotRunError(f"no trial is installed; {registry.install_line()}")
    report = _report(scores, time.monotonic() - started)
    if out:
        write_report(report, out)
    say("")
    for name, score in scores.items():
        missing = f", {len(score.unproven)} checks never seen to fail" if score.unproven else ""
        say(f"{name}: {score}{missing}")
    say(str(total), style="bold red" if report.exit_status else "bold green")
    raise typer.Exit(report.exit_status)
