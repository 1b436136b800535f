"""A check is an async function over a harness. It returns to pass, and raises to say otherwise."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Generic, Literal, Self, TypeVar

T = TypeVar("T")
Level = Literal["must", "should"]

_ID = re.compile(r"[a-z0-9][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)+")


class Verdict(Exception):
    """What a check concluded, with its evidence in full: the runner redacts and cuts it."""

    def __init__(self, summary: str, /, **evidence: object) -> None:
        super().__init__(summary)
        self.summary = summary
        self.evidence = evidence


class Finding(Verdict):
    """The target broke the rule: `fail` for a `must`, `warn` for a `should`."""

    others: Sequence["Finding"] = ()
    """Further violations of the same rule."""
    cause: str | None = None

    def because(self, cause: str) -> Self:
        """Name the cause in words that stay the same from run to run, for baselines.

        Without this it is the summary's first line, less its numbers and ids.
        """
        self.cause = cause
        return self

    @staticmethod
    def first_of(findings: Sequence["Finding"], /, **evidence: object) -> "Finding":
        """One finding for several violations of a rule: the first, which remembers the others."""
        first, *others = findings
        finding = Finding(first.summary, **first.evidence | evidence)
        finding.cause, finding.others = first.cause, [*first.others, *others]
        return finding


class Skip(Verdict):
    """The check does not apply to this target. Say how to enable it."""


class Inconclusive(Verdict):
    """The model was too weak to show it: it called no tool, say. The run can still pass."""

    @staticmethod
    def blocked_by(check_id: str, violation: Finding | None = None) -> "Blocked":
        """The target broke the rule of another check, in the way that `violation` says.

        Unless that check reports a finding in the same run, `violation` is reported here.
        """
        verdict = Blocked(f"not judged: see {check_id}")
        verdict.blocker, verdict.violation = check_id, violation
        return verdict


class Blocked(Inconclusive):
    """The check was kept from judging, as by a busy server or a timeout. The run cannot pass."""

    blocker: str | None = None
    violation: Finding | None = None


class Observed:
    """What a passing check may return, to say what it saw."""

    def __init__(self, summary: str, /, **evidence: object) -> None:
        self.summary = summary
        self.evidence = evidence


CheckFunction = Callable[[T], Awaitable[Observed | None]]


@dataclass(frozen=True)
class Check(Generic[T]):
    """One rule for the target. `Checks` makes these from decorated functions."""

    id: str
    level: Level
    function: CheckFunction[T]
    doc: str
    """What breaks for a client when this check fails."""
    timeout: float | None = 60.0
    """Past this the outcome is `error`. `None` is for a check whose every wait has a limit."""
    alone: bool = False
    """No other check runs at the same time."""
    variant: str | None = None
    """The first part of the id, if the check exists once for each dialect or the like."""

    def __post_init__(self) -> None:
        if not _ID.fullmatch(self.id):
            raise ValueError(f"check id {self.id!r} is not dotted lower case, like 'chat.text'")
        if not self.doc.strip():
            raise ValueError(f"check {self.id} needs a docstring that says what breaks")


class Checks(Generic[T]):
    """Collects checks in the order of their definition. Its arguments are their defaults."""

    def __init__(self, *, timeout: float | None = 60.0, variants: Sequence[str] = ()) -> None:
        self._timeout, self._variants = timeout, variants
        self._checks: list[Check[T]] = []

    def must(
        self,
        id: str,
        *,
        timeout: float | EllipsisType | None = ...,
        alone: bool = False,
        variants: Sequence[str] = (),
    ) -> Callable[[CheckFunction[T]], CheckFunction[T]]:
        """Declare a check whose finding fails the run. Each variant gets the id `VARIANT.ID`."""
        return self._declare(id, "must", timeout, alone, variants)

    def should(
        self,
        id: str,
        *,
        timeout: float | EllipsisType | None = ...,
        alone: bool = False,
        variants: Sequence[str] = (),
    ) -> Callable[[CheckFunction[T]], CheckFunction[T]]:
        """Declare a check whose finding is a warning."""
        return self._declare(id, "should", timeout, alone, variants)

    def __iter__(self) -> Iterator[Check[T]]:
        return iter(self._checks)

    def _declare(
        self,
        id: str,
        level: Level,
        timeout: float | EllipsisType | None,
        alone: bool,
        variants: Sequence[str],
    ) -> Callable[[CheckFunction[T]], CheckFunction[T]]:
        limit = self._timeout if timeout is ... else timeout

        def add(function: CheckFunction[T]) -> CheckFunction[T]:
            doc = " ".join((inspect.getdoc(function) or "").split())
            for variant in variants or self._variants or [""]:
                full_id = f"{variant}.{id}" if variant else id
                self._checks.append(
                    Check(full_id, level, function, doc, limit, alone, variant or None)
                )
            return function

        return add
