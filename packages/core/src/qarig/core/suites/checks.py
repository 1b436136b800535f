"""A check is an async function over a target. It returns to pass, and raises to say otherwise."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

T = TypeVar("T")
Level = Literal["must", "should"]

_ID = re.compile(r"[a-z0-9][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)+")


class Verdict(Exception):
    """What a check concluded, with its evidence in full: the runner sanitizes and cuts it."""

    def __init__(self, summary: str, /, **evidence: object) -> None:
        super().__init__(summary)
        self.summary = summary
        self.evidence = evidence


class Finding(Verdict):
    """The target broke the rule: `fail` for a `must`, `warn` for a `should`."""


class Skip(Verdict):
    """The target does not offer this. Say how to enable it."""


class Inconclusive(Verdict):
    """The precondition never arose, so nothing can be said."""


class Observed:
    """What a passing check may return, to say what it saw."""

    def __init__(self, summary: str, /, **evidence: object) -> None:
        self.summary = summary
        self.evidence = evidence


CheckFunction = Callable[[T], Awaitable[Observed | None]]


@dataclass(frozen=True)
class Check(Generic[T]):
    id: str
    level: Level
    function: CheckFunction[T]
    doc: str
    """What breaks for a client when this check fails."""
    timeout: float = 60.0
    """Past this the outcome is `error`. To blame a slow target, wait with a limit of your own."""
    alone: bool = False
    """No other check runs at the same time."""

    def __post_init__(self) -> None:
        if not _ID.fullmatch(self.id):
            raise ValueError(f"check id {self.id!r} is not dotted lower case, like 'chat.text'")
        if not self.doc.strip():
            raise ValueError(f"check {self.id} needs a docstring that says what breaks")


class Checks(Generic[T]):
    """Collects checks in the order of their definition."""

    def __init__(self) -> None:
        self._checks: list[Check[T]] = []

    def must(
        self, id: str, *, timeout: float = 60.0, alone: bool = False
    ) -> Callable[[CheckFunction[T]], CheckFunction[T]]:
        """Declare a check whose finding fails the run."""
        return self._declare(id, "must", timeout, alone)

    def should(
        self, id: str, *, timeout: float = 60.0, alone: bool = False
    ) -> Callable[[CheckFunction[T]], CheckFunction[T]]:
        """Declare a check whose finding is a warning."""
        return self._declare(id, "should", timeout, alone)

    def __iter__(self) -> Iterator[Check[T]]:
        return iter(self._checks)

    def _declare(
        self, id: str, level: Level, timeout: float, alone: bool
    ) -> Callable[[CheckFunction[T]], CheckFunction[T]]:
        def add(function: CheckFunction[T]) -> CheckFunction[T]:
            doc = " ".join((inspect.getdoc(function) or "").split())
            self._checks.append(Check(id, level, function, doc, timeout, alone))
            return function

        return add
