"""Runs one check and turns what happened into a sanitized result."""

import asyncio
import time
import traceback
from typing import Any

from qarig.core.errors import QarigError
from qarig.core.reports.model import Outcome, Result
from qarig.core.sanitize import Sanitizer
from qarig.core.suites.checks import Check, Finding, Inconclusive, Observed, Skip
from qarig.core.waiting import OverdueError, finish_within


def explain(error: BaseException) -> tuple[str, dict[str, object]]:
    """An expected error is its message. Any other also gets the end of its traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, QarigError):
        return str(error), {}
    frames = "".join(traceback.format_exception(error, limit=-6))
    return f"{type(error).__name__}: {error}", {"traceback": frames}


async def _conclude(check: Check[Any], target: object) -> tuple[Outcome, str, dict[str, object]]:
    try:
        seen = await check.function(target)
    except (Exception, SystemExit) as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup):
            error = next(
                (e for e in error.exceptions if isinstance(e, Finding)), error.exceptions[0]
            )
        if isinstance(error, Finding):
            return "fail" if check.level == "must" else "warn", error.summary, error.evidence
        if isinstance(error, Skip | Inconclusive):
            outcome: Outcome = "skip" if isinstance(error, Skip) else "inconclusive"
            return outcome, error.summary, error.evidence
        return "error", *explain(error)
    if seen is None:
        return "pass", "", {}
    if isinstance(seen, Observed):
        return "pass", seen.summary, seen.evidence
    # `return False` must never read as a pass.
    return "error", f"the check returned {seen!r}: raise Finding, or return None or Observed", {}


async def judge(check: Check[Any], target: object, sanitizer: Sanitizer) -> Result:
    started = time.monotonic()
    outcome: Outcome = "error"
    evidence: dict[str, object] = {}
    try:
        outcome, summary, evidence = await finish_within(_conclude(check, target), check.timeout)
    except OverdueError:
        summary = f"the check did not end within its limit of {check.timeout:g} s"
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        summary = "the check was cancelled from inside"
    return Result(
        id=check.id,
        level=check.level,
        outcome=outcome,
        summary=sanitizer.text(summary),
        duration_ms=round((time.monotonic() - started) * 1000),
        evidence=sanitizer.value(evidence),
        doc=sanitizer.redact(check.doc),
    )
