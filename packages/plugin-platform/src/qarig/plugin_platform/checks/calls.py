"""Calls to each operation, event and task, and their answers."""

from collections.abc import Callable

from qarig.core import Checks, Inconclusive, Observed, Skip
from qarig.plugin_platform.harness.cases import CASES, handlers
from qarig.plugin_platform.harness.harness import PluginsHarness
from qarig.plugin_platform.harness.lifecycle import Attempt, LifecycleRecord
from qarig.plugin_platform.packages.schemas import Schema, as_json

checks = Checks[PluginsHarness](timeout=None)

_PROGRAMMING_ERRORS = {
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
    "NotImplementedError",
    "RecursionError",
    "UnboundLocalError",
}
"""No input, however odd, excuses one of these."""
_GIVE_CASES = f"give inputs in inputSchema.examples or in {CASES}"


async def _attempts(harness: PluginsHarness) -> list[Attempt]:
    records = await harness.started()
    if not any(handlers(record.package) for record in records):
        raise Skip("the manifest declares no operation, event or task")
    if attempts := [attempt for record in records for attempt in record.attempts]:
        return attempts
    raise Inconclusive(f"no handler could be called; {_GIVE_CASES}")


async def _none_failed_with(harness: PluginsHarness, code: str) -> Observed:
    attempts = await _attempts(harness)
    harness.require_none([a.error for a in attempts if a.error and a.error.code == code])
    return Observed(f"calls made: {len(attempts)}")


def _require_calls_ended(records: list[LifecycleRecord]) -> None:
    if cut := [record.package.key for record in records if record.cut_short]:
        raise Inconclusive(f"the run ended during a call to {cut[0]}; raise --time-limit")


def _should_have_worked(attempt: Attempt) -> bool:
    planned, _, error, host_failed = attempt
    if error is None or error.code not in ("handler", "input"):
        return False
    if planned.case or error.details.get("type") in _PROGRAMMING_ERRORS:
        return True
    # A case can script the host's answers, and a schema's example cannot.
    return planned.origin == "author" and not host_failed


async def _answers_fit(
    harness: PluginsHarness, promises: Callable[[object], bool], lack: str
) -> Observed:
    """For the handlers whose spec `promises` a shape. `lack` is the reason to skip without any."""
    records = await harness.started()
    wanted = {
        spec.key for record in records for _, spec in handlers(record.package) if promises(spec)
    }
    if not wanted:
        raise Skip(lack)
    attempts = [a for record in records for a in record.attempts if promises(a.planned.spec)]
    harness.require_none([a.error for a in attempts if a.error and a.error.code == "output"])
    if unseen := sorted(wanted - {a.planned.spec.key for a in attempts if not a.error}):
        raise Inconclusive(f"no answer was seen from {', '.join(unseen)}; {_GIVE_CASES}")
    return Observed(f"handlers seen: {len(wanted)}")


@checks.must("handlers.present")
async def handlers_present(harness: PluginsHarness) -> None:
    """Every call to a declared handler that has no method fails."""
    harness.require_none(
        [
            f"plugin {record.package.key}: {spec.key} names the method {spec.handler_name}, "
            "which is missing"
            for record in await harness.started()
            for _, spec in handlers(record.package)
            if spec.key in record.missing_handlers
        ]
    )


@checks.must("calls.work")
async def calls_work(harness: PluginsHarness) -> Observed:
    """A handler that fails its author's own cases, or uses a name that it lacks, serves nobody."""
    attempts = await _attempts(harness)
    harness.require_none([a.error for a in attempts if a.error and _should_have_worked(a)])
    for planned, answer, error, _ in attempts:
        if error or not planned.case or "output" not in planned.case.model_fields_set:
            continue
        # Compared as JSON: for Python, 1 is True.
        if Schema({"const": planned.case.output}).breach(answer):
            problem = f"{planned.spec.key} did not give the output in {CASES}"
            harness.require_none([problem], expected=planned.case.output, answer=as_json(answer))
    _require_calls_ended(await harness.started())
    wanted = {
        spec.key for record in await harness.started() for _, spec in handlers(record.package)
    }
    if unseen := sorted(wanted - {a.planned.spec.key for a in attempts if not a.error}):
        errors = [str(attempt.error) for attempt in attempts if attempt.error]
        raise Inconclusive(f"{', '.join(unseen)} never answered; {_GIVE_CASES}", errors=errors)
    return Observed(f"handlers that answered: {len(wanted)}")


@checks.should("calls.valid-input")
async def valid_input(harness: PluginsHarness) -> None:
    """A caller, often a model, trusts the input schema, and gets an error for what it allows."""
    attempts = await _attempts(harness)
    vouched = [a for a in attempts if a.planned.origin != "guess" and not a.host_failed]
    if not vouched:
        raise Inconclusive("no input schema gave an input that could be tried")
    failed = [a for a in vouched if a.error and a.error.code == "handler"]
    harness.require_none([f"{a.error}, for the input {a.planned.input}" for a in failed])


@checks.must("calls.time-limit")
async def time_limit(harness: PluginsHarness) -> Observed:
    """A call that passes its `timeoutMs` fails, and one that spins costs the whole worker."""
    seen = await _none_failed_with(harness, "timeout")
    _require_calls_ended(await harness.started())
    return seen


@checks.must("calls.memory-limit")
async def memory_limit(harness: PluginsHarness) -> Observed:
    """A worker that passes its `memoryMb` is ended, with every call that it was serving."""
    return await _none_failed_with(harness, "memory")


@checks.must("calls.survive")
async def survive(harness: PluginsHarness) -> Observed:
    """A worker that exits or crashes loses its state and every call that it was serving."""
    return await _none_failed_with(harness, "crash")


@checks.must("calls.serializable")
async def serializable(harness: PluginsHarness) -> Observed:
    """An answer that is not made of JSON values and bytes never reaches the caller."""
    return await _none_failed_with(harness, "encoding")


@checks.must("schemas.output")
async def output_schemas(harness: PluginsHarness) -> Observed:
    """The host refuses an answer that breaks the operation's `outputSchema`."""
    lack = "no operation has an outputSchema"
    return await _answers_fit(
        harness, lambda spec: bool(getattr(spec, "output_schema", None)), lack
    )


@checks.must("schemas.message-answer")
async def message_answers(harness: PluginsHarness) -> Observed:
    """The host cannot act on an answer to a message that is not `{handled, replies}`."""
    lack = "no handler takes message events"
    return await _answers_fit(
        harness, lambda spec: getattr(spec, "event_name", "") == "message", lack
    )
