"""What happened on a journey: its steps, its turns, and the problems that the checks saw."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from qarig.core import evidence
from qarig.core.reports.identity import cause_of, without_ports

_MOST_OF_A_KIND = 25


class CheckId(StrEnum):
    """Each value is the id of the check that reports it."""

    STEPS = "journey.steps"
    CONSOLE = "console.errors"
    EXCEPTION = "console.exceptions"
    SERVER_ERROR = "http.server-errors"
    CLIENT_ERROR = "http.client-errors"
    FAILED_REQUEST = "http.failed-requests"
    BLOCKED_REQUEST = "http.blocked-requests"
    UNNOTICED = "http.unnoticed-errors"
    EMPTY_PAGE = "page.not-empty"
    STUCK = "page.not-stuck"
    CONTRADICTION = "page.agrees-with-api"
    LEAK = "page.no-leak"
    MISSING_REPLY = "reply.arrives"
    EMPTY_REPLY = "reply.not-empty"
    DOUBLED_REPLY = "reply.once"
    GARBLED_REPLY = "reply.whole"
    STOP = "reply.stops"
    SCRIPT = "markup.no-script"
    HANDLER = "markup.no-handler"
    REACH = "phone.input-in-reach"
    OVERFLOW = "phone.no-overflow"
    UNCONTROLLED = "matrix.controlled-errors"
    NO_RECOVERY = "matrix.recovers"
    ACTIONS = "journey.actions"
    HANG_UP = "stop.hangs-up"


TRAFFIC_CHECKS = frozenset(check for check in CheckId if check.startswith(("console.", "http.")))
"""Left to the journey: where things are made to fail, only what the user sees is judged."""
_WARNINGS = (CheckId.OVERFLOW, CheckId.UNNOTICED)


class StepFailed(AssertionError):
    """A step could not do what it was asked, or a check saw a problem during it."""


@dataclass
class Step:
    name: str
    status: Literal["pass", "fail", "warn", "skip", "inconclusive"] = "pass"
    """`inconclusive` is a step that was cut off before its end."""
    duration_ms: int = 0
    screenshot: str | None = None
    """A path inside the run's folder."""
    note: str | None = None
    """Why there is no screenshot."""
    state: dict[str, Any] = field(default_factory=dict)
    """After a failure, the page and the last API answers."""
    refusal: str | None = None
    """Why the fake model refused a request of the app during this step."""

    def as_evidence(self) -> evidence.Step:
        step = evidence.Step(name=self.name, status=self.status, duration_ms=self.duration_ms)
        if self.screenshot:
            return {**step, "screenshot": self.screenshot}
        return {**step, "note": self.note}


@dataclass
class Problem:
    check: str
    what: str
    """In our words."""
    quote: str
    """In the app's words, and so untrusted."""
    step: Step
    count: int = 1
    request: Mapping[str, object] | None = None
    """More evidence, such as from `evidence.request`."""

    def __str__(self) -> str:
        quote = " ".join(self.quote.split())
        return self.what + (f" [untrusted: {quote}]" if quote else "")

    @property
    def cause(self) -> str:
        """The same in every run: without the reply's words, our tags, or the step that saw it."""
        if self.check is CheckId.STEPS:
            return cause_of(f"{self.step.name}: {self.what}")
        if self.check is CheckId.STOP:
            return "the reply does not stop"
        if self.check.startswith(("console.", "http.")):
            return cause_of(f"{self.what}: {without_ports(self.quote)}")
        return cause_of(self.what.partition(": ")[0])


@dataclass(frozen=True)
class Reply:
    """One turn of the conversation."""

    question: str
    text: str
    """What the page showed in answer. It is untrusted."""
    first_text_ms: int | None = None
    full_reply_ms: int | None = None


@dataclass
class Record:
    """One student's visit."""

    name: str
    scenario: str | None = None
    steps: list[Step] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    judged: Counter[str] = field(default_factory=Counter)
    """How often each check had something to judge."""
    expects_model: bool = False
    """The fake model was told what to answer to a message."""
    answered: bool = False
    """A reply came, and was read to its end."""
    notices: list[str] = field(default_factory=list)
    obstacle: str | None = None
    """Why the journey could not go on, where the app is not at fault."""
    aborted: Problem | None = None
    """Why a step was first given up, so that later ones may have been left out."""
    ended_early: bool = False
    lost_reply: bool = False
    """A message that was sent by an action got no reply, so the app may be broken for good."""
    ignored: Collection[str] = ()
    """The checks that this visit does not judge."""
    entrance: str | None = None
    """The URL at which the journey began to explore."""
    _raised: int = 0

    def report(
        self,
        check: str,
        what: str,
        quote: str = "",
        request: Mapping[str, object] | None = None,
    ) -> Problem:
        """Repeats are counted, and so is what passes the limit of a kind: a flood costs nothing."""
        if check in self.ignored:
            return Problem(check, what, quote, Step(""))
        self.judged[check] += 1
        alike = [problem for problem in self.problems if problem.check == check]
        same = next((p for p in alike if (p.what, p.quote) == (what, quote)), None)
        if same or len(alike) >= _MOST_OF_A_KIND:
            (same or alike[-1]).count += 1
            return same or alike[-1]
        step = self.steps[-1] if self.steps else Step("start")
        self.problems.append(Problem(check, what, quote, step, request=request))
        step.status = "warn" if check in _WARNINGS and step.status != "fail" else "fail"
        return self.problems[-1]

    def abort(
        self,
        check: str,
        what: str,
        quote: str = "",
        request: Mapping[str, object] | None = None,
    ) -> StepFailed:
        """Report a problem, and give the error that ends the step."""
        problem = self.report(check, what, quote, request)
        self.aborted = self.aborted or problem
        return RecordedFailure(f"{check}: {Problem(check, what, quote, Step(''))}")

    def notice(self, text: str) -> None:
        if text not in self.notices and len(self.notices) < _MOST_OF_A_KIND:
            self.notices.append(text)

    def skip(self, why: str) -> None:
        """The current step had nothing to judge."""
        self.notice(why)
        if self.steps and self.steps[-1].status == "pass":
            self.steps[-1].status = "skip"

    def unraised(self) -> str:
        """The failures since this was last asked, a line to each."""
        new, self._raised = self.failures[self._raised :], len(self.failures)
        return "\n".join(f"{problem.check}: {problem}" for problem in new)

    @property
    def failures(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.check not in _WARNINGS]


class RecordedFailure(StepFailed):
    """A failure that is already in the record."""


class PageFrozen(RecordedFailure):
    """The page is hung or gone, so no step can follow."""
