"""`qa selftest`: every check must catch a planted defect, and report nothing healthy."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import typer

from qarig.cli import side_by_side
from qarig.core import (
    CannotRunError,
    Report,
    Result,
    SelfTestCase,
    UsageError,
    registry,
    run_selftest_case,
    temp_folder,
)
from qarig.core.reports.files import write_report
from qarig.core.reports.folders import new_run_id, remove_report
from qarig.core.reports.model import RunInfo
from qarig.core.reports.terminal import say
from qarig.core.running.command import run_until_signal
from qarig.core.running.selftest import CaseResult, cases_of, unproven

_FAULTY = ("MISSED", "BLAMED", "UNPROVEN")


@dataclass(frozen=True)
class Row:
    """One planted defect, one healthy target, or one check that no defect made fail."""

    kind: Literal["defect", "healthy", "unproven"]
    name: str
    problem: str | None


def _tally(rows: list[Row]) -> str:
    defects = [row.problem is None for row in rows if row.kind == "defect"]
    healthy = [row.problem is not None for row in rows if row.kind == "healthy"]
    return (
        f"caught {sum(defects)}/{len(defects)} defects, "
        f"blamed {sum(healthy)}/{len(healthy)} healthy targets"
    )


def _named(name: str, glob: str) -> bool:
    return fnmatchcase(name.lower(), glob.lower())


def _say_line(line: str) -> None:
    say(line, style="bold red" if line.lstrip().startswith(_FAULTY) else "")


def _show(suite: str, result: CaseResult) -> None:
    case = result.case
    if result.problem:
        word = "MISSED" if case.catches else "BLAMED"
        _say_line(f"{word:>8}  {suite}: {case.name}: {result.problem}")
    elif case.catches:
        _say_line(f"  caught  {suite}: {case.name}  by {', '.join(case.catches)}")
    else:
        _say_line(f"   clean  {suite}: {case.name}")


async def _score(name: str, only: Sequence[str], jobs: int) -> list[Row]:
    suite, slots = registry.load_suite(name), asyncio.Semaphore(jobs)
    cases = [case for case in cases_of(suite) if any(_named(case.name, g) for g in only or ["*"])]

    async def attempt(case: SelfTestCase) -> CaseResult:
        async with slots:
            result = await run_selftest_case(suite, case)
        _show(name, result)
        return result

    results = list(await asyncio.gather(*(attempt(c) for c in cases if not c.alone)))
    results += [await attempt(case) for case in cases if case.alone]
    rows = [Row("defect" if r.case.catches else "healthy", r.case.name, r.problem) for r in results]
    for check_id in () if only else unproven(suite, results):
        _say_line(f"UNPROVEN  {name}: {check_id} caught no planted defect")
        rows.append(Row("unproven", check_id, "this check caught no planted defect"))
    return rows


async def _score_side_by_side(names: Sequence[str], jobs: int) -> dict[str, list[Row]]:
    with temp_folder("selftest") as folder:

        async def score(name: str) -> None:
            module = [__name__, name, str(jobs), str(folder / name)]
            await side_by_side.run_module(f"qa selftest {name}", module, _say_line)

        await side_by_side.for_each(map(registry.load_suite, names), score)
        return {
            name: [Row(*row) for row in json.loads((folder / name).read_text())] for name in names
        }


def _report(scores: dict[str, list[Row]], seconds: float) -> Report:
    results = [
        Result(
            id=f"{suite}: {row.name}",
            level="must",
            outcome="fail" if row.problem else "pass",
            summary=row.problem or "",
            reproduce=f"qa selftest {suite}",
        )
        for suite, rows in scores.items()
        for row in rows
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
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1, help="Cases side by side in each suite. With 1, suites take turns too."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a report.")] = None,
) -> None:
    """Run the checks on planted defects and on healthy but unusual targets, and print the score."""
    if out:
        remove_report(out)
    started, names = time.monotonic(), [suite] if suite else list(registry.suites())
    width = jobs or min(os.cpu_count() or 1, 4)
    if len(names) > 1 and not only and jobs != 1:
        scores = run_until_signal(_score_side_by_side(names, width))
    else:
        scores = {name: run_until_signal(_score(name, only or (), width)) for name in names}
        scores = {name: rows for name, rows in scores.items() if rows or not only}
    cases = [row for rows in scores.values() for row in rows if row.kind != "unproven"]
    for glob in only or ():
        if not any(_named(case.name, glob) for case in cases):
            raise UsageError(f"no case is named {glob!r}")
    if not cases:
        raise CannotRunError(f"no case is installed; {registry.install_line()}")
    report = _report(scores, time.monotonic() - started)
    if out:
        write_report(report, out)
    say("")
    for name, rows in scores.items():
        missing = sum(row.kind == "unproven" for row in rows)
        say(f"{name}: {_tally(rows)}" + f", {missing} checks never seen to fail" * bool(missing))
    say(_tally(cases), style="bold red" if report.exit_status else "bold green")
    raise typer.Exit(report.exit_status)


if __name__ == "__main__":
    _name, _jobs, _file = sys.argv[1:]
    _rows = run_until_signal(_score(_name, (), int(_jobs)))
    Path(_file).write_text(json.dumps([astuple(row) for row in _rows]))
