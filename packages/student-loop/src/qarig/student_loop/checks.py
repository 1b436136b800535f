"""Each oracle as a check over what the journey saw."""

from collections.abc import Awaitable, Callable

from qarig.core import CannotRunError, Check, Finding, Inconclusive, Observed, Skip
from qarig.student_loop.outcome import Outcome, film, finding
from qarig.student_loop.record import Oracle

_NO_STEP = "no page was seen"
_NO_REPLY = "no reply was seen; a journey needs an ask step for this"
_NO_MARKUP = "no markup was sent and answered; the explore journey does that"
_NO_PHONE = "the journey did not get to a phone step"
_NO_FAULT = "no fault took effect"

# What breaks for a user, and why there may have been nothing to judge.
_ORACLES = {
    Oracle.CONSOLE: ("A logged error means that part of the page did not do its work.", _NO_STEP),
    Oracle.EXCEPTION: ("An uncaught exception leaves the page half updated.", _NO_STEP),
    Oracle.SERVER_ERROR: ("A 5xx answer is a request that the user loses.", _NO_STEP),
    Oracle.CLIENT_ERROR: (
        "A 4xx answer that the policy does not expect means that page and server disagree.",
        _NO_STEP,
    ),
    Oracle.FAILED_REQUEST: ("A request that breaks off loses what it carried.", _NO_STEP),
    Oracle.BLOCKED_REQUEST: (
        "A request beyond the allowed origins tells a third party about the user, "
        "and fails where that party cannot be reached.",
        _NO_STEP,
    ),
    Oracle.EMPTY_PAGE: ("An empty page leaves the user with nothing to do.", _NO_STEP),
    Oracle.STUCK: ("A page that stays loading, busy or frozen takes no further message.", _NO_STEP),
    Oracle.CONTRADICTION: (
        "A page that contradicts its API shows the user a state that is not theirs.",
        "nothing was compared; a journey needs a compare step for this",
    ),
    Oracle.LEAK: (
        "A secret, a forbidden term or a server's path is shown to every visitor.",
        _NO_STEP,
    ),
    Oracle.MISSING_REPLY: ("The user asks, and gets an error or nothing.", _NO_REPLY),
    Oracle.EMPTY_REPLY: ("An empty reply gives neither an answer nor a reason.", _NO_REPLY),
    Oracle.DOUBLED_REPLY: ("A reply that is shown twice makes the history untrue.", _NO_REPLY),
    Oracle.GARBLED_REPLY: (
        "A reply that is cut, garbled or meant for another question is not what the model said.",
        "what the model said is known only when an app started with --start asks the fake model",
    ),
    Oracle.STOP: (
        "A stop button that does not stop keeps the user waiting, and the model billing.",
        "no reply was stopped; that needs a stop button and a reply that takes a while",
    ),
    Oracle.SCRIPT: ("Script in a pasted message runs with the user's session.", _NO_MARKUP),
    Oracle.HANDLER: (
        "An event handler that survives from a message runs at the next hover or click.",
        _NO_MARKUP,
    ),
    Oracle.REACH: ("A user on a phone cannot write or send.", _NO_PHONE),
    Oracle.OVERFLOW: ("A user on a phone has to scroll sideways to read.", _NO_PHONE),
    Oracle.UNCONTROLLED: (
        "When the model or the network fails, the user sees nothing, or a programmer's error.",
        _NO_FAULT,
    ),
    Oracle.NO_RECOVERY: ("After a passing fault, the chat stays broken.", _NO_FAULT),
}


def _reporter(oracle: Oracle, unjudged: str) -> Callable[[Outcome], Awaitable[Observed | None]]:
    async def report(outcome: Outcome) -> Observed | None:
        if found := outcome.problems(oracle):
            raise finding(found)
        if not (count := outcome.judged(oracle)):
            cut_short = any(record.aborted or record.obstacle for record in outcome.records)
            raise Inconclusive("the journey did not get that far") if cut_short else Skip(unjudged)
        if oracle is not Oracle.MISSING_REPLY or not (times := outcome.timings()):
            return None
        first, full = times["first_text_ms"]["median"], times["full_reply_ms"]["median"]
        return Observed(
            f"{count} replies; median {first} ms to first text, {full} ms in full", **times
        )

    return report


async def _steps(outcome: Outcome) -> Observed:
    if found := outcome.problems(Oracle.STEPS):
        raise finding(found, steps=() if found[0][0].scenario else outcome.steps)
    if not (steps := outcome.steps):
        raise Inconclusive("the journey has no steps")
    for record in outcome.records:
        if record.obstacle:
            raise Inconclusive(record.obstacle.partition(". ")[0], steps=film(steps))
        if record.ended_early and any(step is record.steps[-1] for step in steps):
            summary = f"another check's finding ended the journey at {record.steps[-1].name!r}"
            raise Inconclusive(summary, steps=film(steps))
    return Observed(f"{len(steps)} steps", steps=film(steps))


async def _closes(outcome: Outcome) -> Observed:
    coverage = outcome.coverage
    assert coverage
    scenarios = [record for record in outcome.records if record.scenario]
    unclean = [record for record in outcome.records if record.failures]
    evidence = {
        "coverage": coverage.table(),
        "scenarios": len(scenarios),
        "cycles": coverage.cycles,
    }
    if coverage.broken_probes:
        raise CannotRunError(f"a planted probe was missed: {'; '.join(coverage.broken_probes)}")
    if unclean:
        failed = [f"{r.scenario or 'the journey'}: {r.failures[0].oracle}" for r in unclean]
        raise Finding(f"{len(unclean)} scenarios were not clean", failed=failed, **evidence)
    if reason := coverage.why_open():
        raise Inconclusive(f"the matrix is open: {reason}", **evidence)
    return Observed(f"closed: {len(scenarios)} scenarios; {coverage.tally()}", **evidence)


_ALL = [
    Check(Oracle.STEPS.value, "must", _steps, "The user cannot do what the journey does."),
    *(
        Check(
            oracle.value,
            "should" if oracle is Oracle.OVERFLOW else "must",
            _reporter(oracle, why),
            doc,
        )
        for oracle, (doc, why) in _ORACLES.items()
    ),
    Check("matrix.closes", "must", _closes, "Some mix of state, screen and fault breaks the app."),
]


def checks(*, matrix: bool) -> list[Check[Outcome]]:
    return [check for check in _ALL if matrix or not check.id.startswith("matrix.")]
