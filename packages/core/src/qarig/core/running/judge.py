"""Runs one check and turns what happened into a redacted result."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, NamedTuple

from qarig.core.errors import QarigError
from qarig.core.reports.identity import cause_of
from qarig.core.reports.model import Outcome, Result
from qarig.core.reports.text import count
from qarig.core.running.command_lines import curl_line
from qarig.core.suites.checks import Blocked, Check, Finding, Inconclusive, Observed, Skip
from qarig.core.suites.evidence import HttpRequest
from qarig.core.suites.suite import Run
from qarig.core.waiting import OverdueError, finish_within

_EVENTS_AROUND = 8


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


def _outcome(check: Check[Any], seen: object) -> tuple[Outcome, str, dict[str, object]]:
    match seen:
        case None:
            return "pass", "", {}
        case Observed():
            return "pass", seen.summary, seen.evidence
        case Finding():
            return "fail" if check.level == "must" else "warn", seen.summary, seen.evidence
        case Skip() | Inconclusive():
            return "skip" if isinstance(seen, Skip) else "inconclusive", seen.summary, seen.evidence
        case BaseException():
            return "error", *explain(seen)
    # `return False` must never read as a pass.
    return "error", f"the check returned {seen!r}: raise Finding, or return None or Observed", {}


def _causes(finding: Finding, run: Run) -> Iterator[str]:
    cause = run.sanitizer.text(finding.cause or finding.summary)
    yield cause if finding.cause else cause_of(cause)
    for other in finding.others:
        yield from _causes(other, run)


def _around_the_mark(stream: dict[str, Any], run: Run) -> dict[str, Any]:
    """Redacted whole first, since a secret may be split over events."""
    events, marked = run.sanitizer.value(stream["events"], cut=False), stream.get("marked")
    centre = marked if isinstance(marked, int) else len(events) - _EVENTS_AROUND
    start, end = max(centre - _EVENTS_AROUND, 0), centre + _EVENTS_AROUND + 1
    before = [f"[cut {count(start, 'event')}]"] * (start > 0)
    after = [f"[cut {count(len(events) - end, 'event')}]"] * (end < len(events))
    marked = centre - start + len(before) if isinstance(marked, int) else None
    return stream | {"events": [*before, *events[start:end], *after], "marked": marked}


def _result(check_id: str, rule: Check[Any], seen: object, run: Run) -> Result:
    outcome, summary, evidence = _outcome(rule, seen)
    curl = None
    if isinstance(request := evidence.get("request"), HttpRequest):
        sent = {key: value for key, value in request._asdict().items() if key != "ca_bundle"}
        evidence = evidence | {"request": sent}
        curl = curl_line(request, check_id, run) if isinstance(seen, Finding | Blocked) else None
    if isinstance(stream := evidence.get("stream"), dict) and type(stream.get("events")) is list:
        evidence = evidence | {"stream": _around_the_mark(stream, run)}
    return Result(
        id=check_id,
        level=rule.level,
        outcome=outcome,
        summary=run.sanitizer.text(summary),
        evidence=run.sanitizer.value(evidence),
        doc=run.sanitizer.redact(rule.doc),
        causes=[*dict.fromkeys(_causes(seen, run))] if isinstance(seen, Finding) else None,
        curl=curl,
        blocked=isinstance(seen, Blocked) or None,
    )


class Attempt(NamedTuple):
    result: Result
    violation: Result | None = None
    """The result instead, should the check that it is blocked by report no finding."""
    timed_out: bool = False


async def judge(
    check: Check[Any],
    call: Callable[[], Awaitable[Observed | None]],
    available: Mapping[str, Check[Any]],
    run: Run,
) -> Attempt:
    started, timed_out = time.monotonic(), False
    seen: object
    try:
        seen = await finish_within(_conclude(call), check.timeout)
    except OverdueError:
        seen = QarigError(f"the check did not end within its limit of {check.timeout:g} s")
        timed_out = True
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        seen = QarigError("the check was cancelled from inside")
    duration_ms = round((time.monotonic() - started) * 1000)
    blocker, violation = seen.blocker if isinstance(seen, Blocked) else None, None
    if blocker and blocker not in available:
        seen, blocker = (
            QarigError(f"it names {blocker!r} as its cause, which is no check here"),
            None,
        )
    elif blocker and isinstance(seen, Blocked) and seen.violation:
        violation = _result(check.id, available[blocker], seen.violation, run)
    result = _result(check.id, check, seen, run)
    for each in filter(None, (result, violation)):
        each.duration_ms, each.blocked_by = duration_ms, blocker
    return Attempt(result, violation, timed_out)


def resolve(attempts: Mapping[str, Attempt]) -> dict[str, Result]:
    """The results of one pass. A violation that its own check did not report is reported once."""
    results = {check_id: attempt.result for check_id, attempt in attempts.items()}
    found = {check_id for check_id, result in results.items() if result.is_finding}
    reporters: dict[tuple[str, ...], str] = {}
    for check_id, (result, violation, _) in attempts.items():
        if violation and violation.rule not in found:
            first = reporters.setdefault((violation.rule, *(violation.causes or ())), check_id)
            pointer = result.model_copy(update={"summary": f"not judged: see {first}"})
            results[check_id] = violation if first == check_id else pointer
    return results
