"""Checks of how a package behaves when it is started, called and stopped."""

from collections.abc import Callable

from qarig.core import Checks, Inconclusive, Observed, Skip
from qarig.plugin_platform.checking.cases import CASES, handlers
from qarig.plugin_platform.checking.declarations import undeclared
from qarig.plugin_platform.checking.probe import Attempt, Life
from qarig.plugin_platform.checking.subject import Subject, report
from qarig.plugin_platform.errors import PluginError
from qarig.plugin_platform.packages.schemas import Schema, as_json

checks = Checks[Subject]()

# Any check may be the one that waits for the plugins to run. The run's own limit bounds that.
_LIMIT = 24 * 3600.0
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


def _report_errors(errors: list[PluginError]) -> None:
    traceback = errors[0].details.get("traceback") if errors else None
    report(errors, **({"traceback": traceback} if traceback else {}))


async def _attempts(subject: Subject) -> list[Attempt]:
    lives = await subject.started()
    if not any(handlers(life.package) for life in lives):
        raise Skip("the manifest declares no operation, event or task")
    if attempts := [attempt for life in lives for attempt in life.attempts]:
        return attempts
    raise Inconclusive(f"no handler could be called; {_GIVE_CASES}")


async def _none_failed_with(subject: Subject, code: str) -> Observed:
    attempts = await _attempts(subject)
    _report_errors([a.error for a in attempts if a.error and a.error.code == code])
    return Observed(f"calls made: {len(attempts)}")


def _require_calls_ended(lives: list[Life]) -> None:
    if cut := [life.package.key for life in lives if life.cut_short]:
        raise Inconclusive(f"the run ended during a call to {cut[0]}; raise --time-limit")


def _should_have_worked(attempt: Attempt) -> bool:
    planned, _, error, host_failed = attempt
    if error is None or error.code not in ("handler", "input"):
        return False
    if planned.case or error.details.get("type") in _PROGRAMMING_ERRORS:
        return True
    # A case can script the host's answers, and a schema's example cannot.
    return planned.origin == "author" and not host_failed


async def _answers_fit(subject: Subject, promises: Callable[[object], bool], lack: str) -> Observed:
    """For the handlers whose spec `promises` a shape. `lack` is the reason to skip without any."""
    lives = await subject.started()
    wanted = {spec.key for life in lives for _, spec in handlers(life.package) if promises(spec)}
    if not wanted:
        raise Skip(lack)
    attempts = [a for life in lives for a in life.attempts if promises(a.planned.spec)]
    _report_errors([a.error for a in attempts if a.error and a.error.code == "output"])
    if unseen := sorted(wanted - {a.planned.spec.key for a in attempts if not a.error}):
        raise Inconclusive(f"no answer was seen from {', '.join(unseen)}; {_GIVE_CASES}")
    return Observed(f"handlers seen: {len(wanted)}")


def _refused(life: Life, code: str) -> list[str]:
    """Also where the plugin caught the error and went on."""
    calls = [call for call in life.journal if call.error == code]
    seen = [f"{call.handler} called {call.method}: {call.message}" for call in calls]
    written = [text for kind, text in undeclared(life.package) if kind == code]
    return [f"plugin {life.package.key}: {text}" for text in (*seen, *written)]


@checks.must("entry.contract", timeout=_LIMIT)
async def entry_contract(subject: Subject) -> None:
    """The host cannot use an entry unless `create_plugin` gives an instance with `health`."""
    lives = await subject.lives()
    errors = [life.start_error for life in lives if life.start_error]
    _report_errors([e for e in errors if e.details["phase"] in ("setup", "load")])


@checks.must("lifecycle.start", timeout=_LIMIT)
async def start(subject: Subject) -> None:
    """A plugin that fails, hangs or is unhealthy at its start is never enabled."""
    lives = await subject.lives()
    failed = [(life.start_error, life.starved) for life in lives if life.start_error]
    late = [(e, starved) for e, starved in failed if e.details["phase"] in ("activate", "health")]
    _report_errors([error for error, starved in late if not starved])
    if late:
        report([f"{late[0][0]}; if it needs HTTP to start, script that in {CASES}"])
    await subject.started()


@checks.must("handlers.present", timeout=_LIMIT)
async def handlers_present(subject: Subject) -> None:
    """Every call to a declared handler that has no method fails."""
    report(
        [
            f"plugin {life.package.key}: {spec.key} names the method {spec.handler_name}, "
            "which is missing"
            for life in await subject.started()
            for _, spec in handlers(life.package)
            if spec.key in life.missing_handlers
        ]
    )


@checks.must("calls.work", timeout=_LIMIT)
async def calls_work(subject: Subject) -> Observed:
    """A handler that fails its author's own cases, or uses a name that it lacks, serves nobody."""
    attempts = await _attempts(subject)
    _report_errors([a.error for a in attempts if a.error and _should_have_worked(a)])
    for planned, answer, error, _ in attempts:
        if error or not planned.case or "output" not in planned.case.model_fields_set:
            continue
        # Compared as JSON: for Python, 1 is True.
        if Schema({"const": planned.case.output}).breach(answer):
            problem = f"{planned.spec.key} did not give the output in {CASES}"
            report([problem], expected=planned.case.output, answer=as_json(answer))
    _require_calls_ended(await subject.started())
    wanted = {spec.key for life in await subject.started() for _, spec in handlers(life.package)}
    if unseen := sorted(wanted - {a.planned.spec.key for a in attempts if not a.error}):
        errors = [str(attempt.error) for attempt in attempts if attempt.error]
        raise Inconclusive(f"{', '.join(unseen)} never answered; {_GIVE_CASES}", errors=errors)
    return Observed(f"handlers that answered: {len(wanted)}")


@checks.should("calls.valid-input", timeout=_LIMIT)
async def valid_input(subject: Subject) -> None:
    """A caller, often a model, trusts the input schema, and gets an error for what it allows."""
    attempts = await _attempts(subject)
    vouched = [a for a in attempts if a.planned.origin != "guess" and not a.host_failed]
    if not vouched:
        raise Inconclusive("no input schema gave an input that could be tried")
    failed = [a for a in vouched if a.error and a.error.code == "handler"]
    report([f"{a.error}, for the input {a.planned.input}" for a in failed])


@checks.must("calls.time-limit", timeout=_LIMIT)
async def time_limit(subject: Subject) -> Observed:
    """A call that passes its `timeoutMs` fails, and one that spins costs the whole worker."""
    seen = await _none_failed_with(subject, "timeout")
    _require_calls_ended(await subject.started())
    return seen


@checks.must("calls.memory-limit", timeout=_LIMIT)
async def memory_limit(subject: Subject) -> Observed:
    """A worker that passes its `memoryMb` is ended, with every call that it was serving."""
    return await _none_failed_with(subject, "memory")


@checks.must("calls.survive", timeout=_LIMIT)
async def survive(subject: Subject) -> Observed:
    """A worker that exits or crashes loses its state and every call that it was serving."""
    return await _none_failed_with(subject, "crash")


@checks.must("calls.serializable", timeout=_LIMIT)
async def serializable(subject: Subject) -> Observed:
    """An answer that is not made of JSON values and bytes never reaches the caller."""
    return await _none_failed_with(subject, "encoding")


@checks.must("schemas.output", timeout=_LIMIT)
async def output_schemas(subject: Subject) -> Observed:
    """The host refuses an answer that breaks the operation's `outputSchema`."""
    lack = "no operation has an outputSchema"
    return await _answers_fit(
        subject, lambda spec: bool(getattr(spec, "output_schema", None)), lack
    )


@checks.must("schemas.message-answer", timeout=_LIMIT)
async def message_answers(subject: Subject) -> Observed:
    """The host cannot act on an answer to a message that is not `{handled, replies}`."""
    lack = "no handler takes message events"
    return await _answers_fit(
        subject, lambda spec: getattr(spec, "event_name", "") == "message", lack
    )


@checks.must("declared.permissions", timeout=_LIMIT)
async def permissions(subject: Subject) -> None:
    """The host denies what needs a permission that the package or the handler does not list."""
    lives = await subject.lives()
    errors = [a.error for life in lives for a in life.attempts if a.error]
    # A denial that came from a host call is in the journal already.
    denied = [e for e in errors if e.code == "denied" and e.details.get("type") != "HostError"]
    report([*(text for life in lives for text in _refused(life, "denied")), *denied])
    await subject.started()


@checks.must("declared.config-keys", timeout=_LIMIT)
async def config_keys(subject: Subject) -> None:
    """A config key that is not declared cannot be read, whatever the operator sets it to."""
    report([text for life in await subject.lives() for text in _refused(life, "undeclared_key")])
    await subject.started()


@checks.must("host.methods", timeout=_LIMIT)
async def host_methods(subject: Subject) -> None:
    """A host method that does not exist, or is given the wrong arguments, always fails."""
    lives, codes = await subject.lives(), ("unknown_method", "bad_arguments")
    report([text for life in lives for code in codes for text in _refused(life, code)])
    await subject.started()


@checks.must("files.inside", timeout=_LIMIT)
async def files_inside(subject: Subject) -> None:
    """The host refuses a path that leaves the package or the storage."""
    report([text for life in await subject.lives() for text in _refused(life, "outside")])
    await subject.started()


@checks.must("files.code-unchanged", timeout=_LIMIT)
async def code_unchanged(subject: Subject) -> None:
    """What a plugin writes into its own package is lost at the next upgrade."""
    lives = await subject.lives()
    report([f"plugin {x.package.key}: changed {name}" for x in lives for name in x.changed_files])
    await subject.started()


@checks.must("lifecycle.stop", timeout=_LIMIT)
async def stop(subject: Subject) -> None:
    """A `deactivate` or `dispose` that raises or hangs stalls every disable and upgrade."""
    report([e for life in await subject.started() for stop in life.stops for e in stop.errors])


@checks.must("lifecycle.leftovers", timeout=_LIMIT)
async def leftovers(subject: Subject) -> None:
    """A process or thread that is still there after `dispose` is killed in the midst of work."""
    report(
        [
            f"plugin {life.package.key}: left the {name} running"
            for life in await subject.started()
            for stop in life.stops
            for name in stop.leftovers
        ]
    )


@checks.must("lifecycle.restart", timeout=_LIMIT)
async def restart(subject: Subject) -> None:
    """A plugin that cannot start on its own storage is lost at the host's first restart."""
    lives = await subject.started()
    _report_errors([life.restart_error for life in lives if life.restart_error])
    if not all(life.restarted for life in lives):
        raise Inconclusive("no time was left for a second start; raise --time-limit")
