"""A suite knows its checks and how to reach a target. The run gives it what every suite needs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from qarig.core.documents.sections import Section
from qarig.core.policy.guards import path_inside
from qarig.core.policy.model import Policy
from qarig.core.sanitize import Sanitizer
from qarig.core.suites.checks import Check

S = TypeVar("S", bound=Section)
T = TypeVar("T")


@dataclass
class Run:
    id: str
    folder: Path
    seed: int
    policy: Policy
    sanitizer: Sanitizer
    target: str
    """What is under test, as the report names it. A suite may refine it once it knows more."""
    notice: Callable[[str], None]
    """Tell the user something about the run as a whole. It goes to the terminal and the report."""
    selected: Sequence[str] = ()
    """The ids of the checks that will run, so that a suite starts only what they need."""
    deadline: float = math.inf
    """The `time.monotonic()` at which the run is cut off."""

    def write(self, name: str, text: str) -> Path:
        """Save a text file in the run's folder, redacted."""
        path = path_inside(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.sanitizer.redact(text), "utf-8", "backslashreplace")
        return path


class Suite(ABC, Generic[S, T]):
    """`S` is the suite's section of the config, and `T` what its checks are given."""

    name: ClassVar[str]
    settings: type[S]
    command: ClassVar[str | None] = None
    """The words after `qa` that run it, where they differ from the name."""
    rivals: ClassVar[Sequence[Sequence[str]]] = ()
    """Groups of keys that exclude each other: a flag for one silences the others in the config."""

    @abstractmethod
    def checks(self, settings: S) -> Sequence[Check[T]]:
        """The checks for these settings, in order. Starts nothing; may raise `UsageError`."""

    @abstractmethod
    def describe(self, settings: S) -> str:
        """The target in a few words. Say so if it is the built-in one."""

    @abstractmethod
    def open(self, settings: S, run: Run) -> AbstractAsyncContextManager[T]:
        """Start or reach the target, and clean up after. Raises `CannotRunError` if it cannot."""

    def catalog(self) -> Sequence[Check[Any]]:
        """Every check in any mode, for the docs and for the self-test's coverage."""
        return self.checks(self.settings())

    def concurrency(self, settings: S) -> int:
        """How many checks may run side by side."""
        return 1

    def time_limit(self, settings: S) -> float:
        """Seconds for the whole run, start-up included, unless the user sets a limit."""
        return 110.0
