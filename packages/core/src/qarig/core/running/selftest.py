"""The self-test: every check must catch a planted defect, and blame nothing healthy."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qarig.core.documents.sections import Section
from qarig.core.reports.model import Report
from qarig.core.running.judge import explain
from qarig.core.running.runner import run_suite
from qarig.core.running.selection import matches
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


@dataclass(frozen=True)
class Trial:
    """One target of the self-test: a planted defect, or a healthy target if `catches` is empty."""

    name: str
    settings: Section | Callable[[], AbstractAsyncContextManager[Section]]
    """The suite's settings for this target, or a context that starts it and gives them."""
    catches: Sequence[str] = ()
    """The ids of the checks that must each report the defect."""
    only: Sequence[str] | None = None
    """Globs of the checks to run. Unset: those in `catches`, or all for a healthy target."""
    policy: Path | None = None
    alone: bool = False
    """No other trial runs at the same time."""


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    problem: str | None
    """Why the defect counts as missed, or the healthy target as blamed."""
    report: Report | None = None


def _problem(trial: Trial, report: Report) -> str | None:
    if report.run.error:
        return f"could not run: {report.run.error}"
    for wanted in trial.catches:
        results = [result for result in report.results if matches(result.id, wanted)]
        if not any(result.outcome in ("fail", "warn") for result in results):
            seen = "; ".join(f"{r.outcome} {r.summary}".strip() for r in results) or "not run"
            return f"{wanted}: {seen}"
    forbidden = ("error",) if trial.catches else ("error", "fail", "warn")
    for result in report.results:
        if result.outcome in forbidden:
            return f"{result.id}: {result.outcome} {result.summary}"
    return None if report.checked else "nothing was checked"


async def run_trial(suite: Suite[Any, Any], trial: Trial, *, seed: int = 7) -> TrialResult:
    only = tuple(trial.catches if trial.only is None else trial.only)
    options = RunOptions(only=only, seed=seed, policy=trial.policy)
    try:
        async with AsyncExitStack() as stack:
            settings = trial.settings
            if not isinstance(settings, Section):
                settings = await stack.enter_async_context(settings())
            report = await run_suite(suite, settings, options, keep=False)
    except Exception as error:
        return TrialResult(trial, f"could not run: {explain(error)[0]}")
    return TrialResult(trial, _problem(trial, report), report)


def unproven(suite: Suite[Any, Any], results: Sequence[TrialResult]) -> list[str]:
    """The checks that were not seen to fail on a defect that was planted for them."""
    proven = {
        result.id
        for outcome in results
        if outcome.report
        for result in outcome.report.results
        if result.outcome in ("fail", "warn")
        and any(matches(result.id, wanted) for wanted in outcome.trial.catches)
    }
    return [check.id for check in suite.catalog() if check.id not in proven]
