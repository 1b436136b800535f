"""Calls to each operation, event and task, and their answers."""

from collections.abc import Callable

from qarig.core import Blocked, Checks, Inconclusive, Observed, Skip
from qarig.plugin_platform.harness.cases import CASES, handlers
from qarig.plugin_platform.harness.harness import PluginsHarness
from qarig.plugin_platform.harness.lifecycle import Attempt, LifecycleRecord
from qarig.plugin_platform.packages.manifest import HandlerSpec
from qarig.plugin_platform.packages.schemas import Schema, as_json

checks = Checks[PluginsHarness]()

_PROGRAMMING_ERRORS = {
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "NotImplementedError",
    "RecursionError",
    "UnboundLocalError",
}
"""No input, however odd, excuses one of these."""
_REPORTERS = {
    "timeout": "calls.time-limit",
    "memory": "calls.memory-limit",
    "crash": "calls.survive",
    "encoding": "calls.serializable",
    "denied": "declared.permissions",
}
"""By the code of a call's error."""
_GIVE_CASES = f"give inputs in inputSchema.examples or in {CASES}"


def _attempts(harness: PluginsHarness) -> list[Attempt]:
    records = harness.started
    if not any(handlers(record.package) for record in records):
        raise Skip("the manifest declares no operation, event or task")
    if not (attempts := [attempt for record in records for attempt in record.attempts]):
        _require_answers(harness, lambda _: True)
    return attempts


def _none_failed_with(harness: PluginsHarness, code: str) -> Observed:
    attempts = _attempts(harness)
    harness.require_none([a.error for a in attempts if a.error and a.error.code == code])
    return Observed(f"calls made: {len(attempts)}")


def _require_answers(harness: PluginsHarness, wanted: Callable[[object], bool]) -> int:
    """Each wanted handler must have answered once. Gives their number."""
    specs = [(r, spec) for r in harness.started for _, spec in handlers(r.package) if wanted(spec)]
    reasons = [reason for pair in specs if (reason := _why_unanswered(harness, *pair))]
    if reasons:
        # A reason that no finding explains must not hide behind one that a finding does.
        raise min(reasons, key=lambda reason: reason.blocker is not None)
    return len(specs)


def _why_unanswered(
    harness: PluginsHarness, record: LifecycleRecord, spec: HandlerSpec
) -> Blocked | None:
    attempts = [attempt for attempt in record.attempts if attempt.planned.spec is spec]
    if any(not attempt.error for attempt in attempts):
        return None
    if spec.key in record.missing_handlers:
        return Inconclusive.blocked_by(
            "handlers.present", harness.finding([_missing(record, spec)])
        )
    for attempt in attempts:
        assert attempt.error
        if check := _reporter(attempt):
            return Inconclusive.blocked_by(check, harness.finding([attempt.error]))
    errors = [str(attempt.error) for attempt in attempts]
    return Blocked(f"{spec.key} never answered; {_GIVE_CASES}", errors=errors)


def _reporter(attempt: Attempt) -> str | None:
    """The check that reports the attempt's error, if any does."""
    assert attempt.error
    if _should_have_worked(attempt):
        return "calls.work"
    if attempt.error.code == "output":
        is_message = getattr(attempt.planned.spec, "event_name", "") == "message"
        return "schemas.message-answer" if is_message else "schemas.output"
    if attempt.error.code == "handler" and _is_vouched_for(attempt):
        return "calls.valid-input"
    return _REPORTERS.get(attempt.error.code)


def _is_vouched_for(attempt: Attempt) -> bool:
    return attempt.planned.origin != "guess" and not (attempt.error and attempt.host_failed)


def _missing(record: LifecycleRecord, spec: HandlerSpec) -> str:
    method = f"the method {spec.handler_name}, which is missing"
    return f"plugin {record.package.key}: {spec.key} names {method}"


def _should_have_worked(attempt: Attempt) -> bool:
    planned, _, error, host_failed = attempt
    if error is None or error.code not in ("handler", "input"):
        return False
    if planned.case or error.details.get("type") in _PROGRAMMING_ERRORS:
        return True
    # A case can script the host's answers, and a schema's example cannot.
    return planned.origin == "author" and not host_failed


def _answers_fit(
    harness: PluginsHarness, promises: Callable[[object], bool], lack: str
) -> Observed:
    """For the handlers whose spec `promises` a shape. `lack` is the reason to skip without any."""
    records = harness.started
    if not any(promises(spec) for record in records for _, spec in handlers(record.package)):
        raise Skip(lack)
    attempts = [a for record in records for a in record.attempts if promises(a.planned.spec)]
    harness.require_none([a.error for a in attempts if a.error and a.error.code == "output"])
    return Observed(f"handlers seen: {_require_answers(harness, promises)}")


@checks.must("handlers.present")
async def handlers_present(harness: PluginsHarness) -> None:
    """Every call to a declared handler that has no method fails."""
    harness.require_none(
        [
            _missing(record, spec)
            for record in harness.started
            for _, spec in handlers(record.package)
            if spec.key in record.missing_handlers
        ]
    )


@checks.must("calls.work")
async def calls_work(harness: PluginsHarness) -> Observed:
    """A handler that fails its author's own cases, or uses a name that it lacks, serves nobody."""
    attempts = _attempts(harness)
    harness.require_none([a.error for a in attempts if a.error and _should_have_worked(a)])
    for planned, answer, error, _ in attempts:
        if error or not planned.case or "output" not in planned.case.model_fields_set:
            continue
        # Compared as JSON: for Python, 1 is True.
        if Schema({"const": planned.case.output}).breach(answer):
            problem = f"{planned.spec.key} did not give the output in {CASES}"
            harness.require_none([problem], expected=planned.case.output, answer=as_json(answer))
    return Observed(f"handlers that answered: {_require_answers(harness, lambda _: True)}")


@checks.should("calls.valid-input")
async def valid_input(harness: PluginsHarness) -> None:
    """A caller, often a model, trusts the input schema, and gets an error for what it allows."""
    attempts = _attempts(harness)
    if all(attempt.planned.origin == "guess" for attempt in attempts):
        raise Skip("no handler has an input schema that says what it takes")
    if not (vouched := list(filter(_is_vouched_for, attempts))):
        raise Blocked(f"each call failed after a host call did; script the host in {CASES}")
    failed = [a for a in vouched if a.error and a.error.code == "handler"]
    harness.require_none([a.error for a in failed], inputs=[a.planned.input for a in failed])


@checks.must("calls.time-limit")
async def time_limit(harness: PluginsHarness) -> Observed:
    """A call that passes its `timeoutMs` fails, and one that spins costs the whole worker."""
    return _none_failed_with(harness, "timeout")


@checks.must("calls.memory-limit")
async def memory_limit(harness: PluginsHarness) -> Observed:
    """A worker that passes its `memoryMb` is ended, with every call that it was serving."""
    return _none_failed_with(harness, "memory")


@checks.must("calls.survive")
async def survive(harness: PluginsHarness) -> Observed:
    """A worker that exits or crashes loses its state and every call that it was serving."""
    return _none_failed_with(harness, "crash")


@checks.must("calls.serializable")
async def serializable(harness: PluginsHarness) -> Observed:
    """An answer that is not made of JSON values and bytes never reaches the caller."""
    return _none_failed_with(harness, "encoding")


@checks.must("schemas.output")
async def output_schemas(harness: PluginsHarness) -> Observed:
    """The host refuses an answer that breaks the operation's `outputSchema`."""
    lack = "no operation has an outputSchema"
    return _answers_fit(harness, lambda spec: bool(getattr(spec, "output_schema", None)), lack)


@checks.must("schemas.message-answer")
async def message_answers(harness: PluginsHarness) -> Observed:
    """The host cannot act on an answer to a message that is not `{handled, replies}`."""
    lack = "no handler takes message events"
    return _answers_fit(harness, lambda spec: getattr(spec, "event_name", "") == "message", lack)
