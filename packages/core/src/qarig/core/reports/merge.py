"""Joins the reports of shards, suites and targets."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from qarig.core.errors import UsageError
from qarig.core.reports.folders import new_run_id
from qarig.core.reports.identity import without_ports
from qarig.core.reports.model import Report, Result, RunInfo, worst_of


def _setup(run: RunInfo) -> dict[str, str]:
    """All in which the shards of one run agree."""
    parts = (run.shard or "").partition("/")[2]
    return (run.setup or {}) | {"target": without_ports(run.target), "number of shards": parts}


def require_every_shard(reports: Sequence[Report]) -> str | None:
    """What is missing, if anything. Shards of different runs cannot stand in for each other."""
    shards = [report.run for report in reports if report.run.shard]
    missing = []
    for run in shards:
        setup, peers = _setup(run), [other for other in shards if other.suite == run.suite]
        total = int(setup["number of shards"])
        present = {other.shard for other in peers if _setup(other) == setup}
        for shard in (s for n in range(1, total + 1) if (s := f"{n}/{total}") not in present):
            for theirs in (_setup(other) for other in peers if other.shard == shard):
                keys = sorted(key for key in setup | theirs if setup.get(key) != theirs.get(key))
                raise UsageError(
                    f"shards {run.shard} and {shard} of {run.suite} are not of one run: "
                    f"they differ in {', '.join(keys)}"
                )
            missing.append(f"shard {shard} of {run.suite} is missing")
    return "; ".join([*dict.fromkeys(missing)][:20]) or None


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


def merge(
    reports: Sequence[Report], folder: Path | None, *, suite: str = "", partial: bool = False
) -> Report:
    """One report, to be written to `folder`. Unless `partial`, a missing shard is its error."""
    runs = [report.run for report in reports]
    problems = [] if partial else [require_every_shard(reports)]
    labels: dict[str, str] = {}
    for run in runs:
        labels.setdefault(without_ports(run.label or run.target), run.label or run.target)
    suites = dict.fromkeys(run.suite for run in runs)
    mixed = len(labels) > 1 or len(suites) > 1 or bool(suite)
    repeats: dict[object, list[Result]] = defaultdict(list)
    for report in reports:
        run = report.run
        for result in report.results:
            if mixed and not result.suite:
                label = labels[without_ports(run.label or run.target)]
                where = {"suite": run.suite, "target": run.target, "label": label}
                result = result.model_copy(update=where)
            name, label = report.source_of(result)
            repeats[name, without_ports(label), result.id].append(_moved(result, report, folder))
        if problem := report.run_problem:
            part = f"{run.suite} shard {run.shard}" if run.shard else run.suite * mixed
            problems.append(f"{part}: {problem}" if part else problem)
    targets = {without_ports(run.target): run.target for run in runs}.values()
    info = RunInfo(
        id=new_run_id(),
        suite=suite or (runs[0].suite if len(suites) == 1 else "merged"),
        target=", ".join(suites) if len(suites) > 1 else " and ".join(targets),
        label=None if mixed else runs[0].label,
        seed=runs[0].seed,
        shard=runs[0].shard if partial else None,
        setup=_joint_setup(runs) if partial and runs[0].shard else None,
        strict=any(run.strict for run in runs),
        duration_ms=sum(run.duration_ms for run in runs),
        conclusions={k: v for run in runs for k, v in (run.conclusions or {}).items()} or None,
        notices=list(dict.fromkeys(notice for run in runs for notice in run.notices)),
        error="\n".join(dict.fromkeys(filter(None, problems))) or None,
    )
    whole = Report(run=info, results=[worst_of(results) for results in repeats.values()])
    if not whole.exit_status:
        # A finding in one part must not excuse what another part could not judge.
        info.error = next((problem for report in reports for problem in report.problems), None)
    return whole


def _joint_setup(runs: Sequence[RunInfo]) -> dict[str, str]:
    return {f"{run.suite}.{key}": value for run in runs for key, value in _setup(run).items()}
