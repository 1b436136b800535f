"""The self-test: every check must catch a planted defect, and report nothing healthy."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from qarig.core.documents.sections import Section
from qarig.core.errors import UsageError, suggest
from qarig.core.registry import selftest_cases
from qarig.core.reports.model import Report
from qarig.core.running.judge import explain
from qarig.core.running.runner import run_suite
from qarig.core.running.selection import catalog, matches
from qarig.core.suites.defects import SelfTestCase
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite


@dataclass(frozen=True)
class CaseResult:
    case: SelfTestCase
    problem: str | None
    """Why the defect counts as missed, or the healthy target as a false positive."""
    report: Report | None = None

    @property
    def trial(self) -> SelfTestCase:
        """The old name of `case`."""
        return self.case


def cases_of(suite: Suite[Any, Any]) -> list[SelfTestCase]:
    """The cases that plugins offer. One that names an unknown check is refused."""
    ids, cases = [check.id for check in catalog(suite)], selftest_cases(suite.name)
    for case in cases:
        for wanted in case.catches:
            if wanted not in ids and not any(matches(check_id, wanted) for check_id in ids):
                problem = f"{suite.name} has no check {wanted!r}; {suggest(wanted, ids)}"
                raise UsageError(f"the self-test case {case.name!r}: {problem}")
    return cases


def _problem(case: SelfTestCase, report: Report) -> str | None:
    if report.run.error:
        return f"could not run: {report.run.error}"
    for wanted in case.catches:
        results = [result for result in report.results if matches(result.id, wanted)]
        if not any(result.is_finding and result.rule == result.id for result in results):
            seen = "; ".join(f"{r.outcome} {r.summary}".strip() for r in results) or "not run"
            return f"{wanted}: {seen}"
    forbidden = ("error",) if case.catches else ("error", "fail", "warn")
    for result in report.results:
        foreign = result.is_finding and not any(matches(result.id, c) for c in case.catches)
        if result.outcome in forbidden or (case.one_finding and foreign):
            return f"{result.id}: {result.outcome} {result.summary}"
    return None if case.catches else next(iter(report.problems), None)


async def run_selftest_case(
    suite: Suite[Any, Any], trial: SelfTestCase, *, seed: int = 7
) -> CaseResult:
    """Run the suite on one case. The `problem` of the result is `None` if all is as declared."""
    only = tuple(trial.catches if trial.only is None else trial.only)
    options = RunOptions(only=only, seed=seed, policy=trial.policy)
    try:
        async with AsyncExitStack() as stack:
            settings = trial.settings
            if not isinstance(settings, Section):
                settings = await stack.enter_async_context(settings())
            report = await run_suite(suite, settings, options, keep=False)
    except Exception as error:
        return CaseResult(trial, f"could not run: {explain(error)[0]}")
    return CaseResult(trial, _problem(trial, report), report)


def unproven(suite: Suite[Any, Any], results: Sequence[CaseResult]) -> list[str]:
    """The checks that were not seen to fail on a defect that was planted for them."""
    proven = {
        result.id
        for outcome in results
        if outcome.report
        for result in outcome.report.results
        if result.is_finding
        and result.rule == result.id
        and any(matches(result.id, wanted) for wanted in outcome.case.catches)
    }
    return [check.id for check in catalog(suite) if check.id not in proven]
