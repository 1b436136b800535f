"""Joins the reports of shards, suites and targets."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from qarig.core.reports.folders import new_run_id
from qarig.core.reports.model import SEVERITY, Report, Result, RunInfo


def _target_key(target: str) -> str:
    """Each shard may have started its own copy of the target, on its own port."""
    return re.sub(r"(?<=:)\d{4,5}\b|, model .*", "", target)


def require_every_shard(reports: Sequence[Report]) -> str | None:
    """What is missing, if anything."""
    seen: dict[tuple[str, str, int], set[int]] = defaultdict(set)
    for run in (report.run for report in reports if report.run.shard):
        index, count = map(int, (run.shard or "").split("/"))
        seen[run.suite, _target_key(run.target), count].add(index)
    missing = [
        f"shard {index}/{count} of {suite} is missing"
        for (suite, _, count), indexes in seen.items()
        for index in sorted(set(range(1, count + 1)) - indexes)
    ]
    return "; ".join(missing[:20]) or None


def _moved(result: Result, report: Report, folder: Path | None) -> Result:
    """Screenshots are named relative to the report, so a merged one has its own copies."""
    steps = result.evidence.get("steps")
    if not (folder and report.folder and isinstance(steps, list)):
        return result
    source, moved = report.folder.resolve(), []
    for step in steps:
        name = step.get("screenshot") if isinstance(step, dict) else None
        if isinstance(name, str) and (file := report.file(name)):
            if not file.is_relative_to(folder.resolve()):
                copy = (
                    folder / "parts" / f"{source.name}-{report.run.id}" / file.relative_to(source)
                )
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(file.read_bytes())
                file = copy.resolve()
            step = {**step, "screenshot": os.path.relpath(file, folder.resolve())}
        moved.append(step)
    return result.model_copy(update={"evidence": {**result.evidence, "steps": moved}})


def _worse(first: Result, second: Result) -> Result:
    """The same check on the same target twice is a repetition."""
    outcomes = [o for result in (first, second) for o in result.outcomes or [result.outcome]]
    worst = max(first, second, key=lambda result: SEVERITY[result.outcome])
    return worst.model_copy(update={"outcomes": outcomes})


def merge(
    reports: Sequence[Report], folder: Path | None, *, suite: str = "", partial: bool = False
) -> Report:
    """One report, to be written to `folder`. Unless `partial`, a missing shard is its error."""
    runs = [report.run for report in reports]
    kinds = dict.fromkeys((run.suite, _target_key(run.target)) for run in runs)
    mixed = len(kinds) > 1 or bool(suite)
    results: dict[object, Result] = {}
    for report in reports:
        for result in report.results:
            if mixed and not result.suite:
                where = {"suite": report.run.suite, "target": report.run.target}
                result = result.model_copy(update=where)
            key = (result.suite, _target_key(result.target or ""), result.id)
            result = _moved(result, report, folder)
            results[key] = _worse(results[key], result) if key in results else result
    problems: list[str | None] = [
        f"{run.suite}: {run.error}" if mixed else run.error for run in runs if run.error
    ]
    # A part in which nothing was checked must not hide behind the others. A shard may be empty.
    idle = [r.run for r in reports if not (r.checked or r.run.error or r.run.shard)]
    problems += [f"{run.suite}: nothing was checked" for run in idle]
    problems += [] if partial else [require_every_shard(reports)]
    suites = dict.fromkeys(run.suite for run in runs)
    info = RunInfo(
        id=new_run_id(),
        suite=suite or (runs[0].suite if len(suites) == 1 else "merged"),
        target=", ".join(suites)
        if len(suites) > 1
        else " and ".join({_target_key(r.target): r.target for r in runs}.values()),
        seed=runs[0].seed,
        shard=runs[0].shard if partial else None,
        strict=any(run.strict for run in runs),
        duration_ms=sum(run.duration_ms for run in runs),
        notices=list(dict.fromkeys(notice for run in runs for notice in run.notices)),
        error="\n".join(dict.fromkeys(filter(None, problems))) or None,
    )
    return Report(run=info, results=list(results.values()))
