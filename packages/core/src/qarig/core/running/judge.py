"""Runs one check and turns what happened into a sanitized result."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Container
from typing import Any

from qarig.core.errors import QarigError
from qarig.core.reports.model import Outcome, Result
from qarig.core.sanitize import Sanitizer
from qarig.core.suites.checks import Check, Finding, Inconclusive, Observed, Skip
from qarig.core.suites.evidence import HttpRequest
from qarig.core.waiting import OverdueError, finish_within


def explain(error: BaseException) -> tuple[str, dict[str, object]]:
    """An expected error is its message. Any other also gets the end of its traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, QarigError):
        return str(error), {}
    frames = "".join(traceback.format_exception(error, limit=-6))
    return f"{type(error).__name__}: {error}", {"traceback": frames}


async def _conclude(call: Callable[[], Awaitable[Observed | None]]) -> object:
    """What the check returned or raised. Of several exceptions, a finding counts."""
    try:
        return await call()
    except (Exception, SystemExit) as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup):
            error = next(
                (e for e in error.exceptions if isinstance(e, Finding)), error.exceptions[0]
            )
        return error


def _outcome(
    check: Check[Any], seen: object, known_ids: Container[str]
) -> tuple[Outcome, str, dict[str, object]]:
    match seen:
        case None:
            return "pass", "", {}
        case Observed():
            return "pass", seen.summary, seen.evidence
        case Finding():
            return "fail" if check.level == "must" else "warn", seen.summary, seen.evidence
        case Inconclusive(blocker=str(blocker)) if blocker not in known_ids:
            return "error", f"it names {blocker!r} as its cause, which is no check of this run", {}
        case Skip() | Inconclusive():
            return "skip" if isinstance(seen, Skip) else "inconclusive", seen.summary, seen.evidence
        case BaseException():
            return "error", *explain(seen)
    # `return False` must never read as a pass.
    return "error", f"the check returned {seen!r}: raise Finding, or return None or Observed", {}


async def judge(
    check: Check[Any],
    call: Callable[[], Awaitable[Observed | None]],
    known_ids: Container[str],
    sanitizer: Sanitizer,
) -> Result:
    started = time.monotonic()
    seen: object
    try:
        seen = await finish_within(_conclude(call), check.timeout)
    except OverdueError:
        seen = QarigError(f"the check did not end within its limit of {check.timeout:g} s")
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        seen = QarigError("the check was cancelled from inside")
    outcome, summary, evidence = _outcome(check, seen, known_ids)
    if isinstance(request := evidence.get("request"), HttpRequest):
        evidence = evidence | {"request": request._asdict()}
    return Result(
        id=check.id,
        level=check.level,
        outcome=outcome,
        summary=sanitizer.text(summary),
        duration_ms=round((time.monotonic() - started) * 1000),
        evidence=sanitizer.value(evidence),
        doc=sanitizer.redact(check.doc),
        blocked_by=seen.blocker if isinstance(seen, Inconclusive) else None,
    )
