"""A suite knows its checks and how to reach a target. The run gives it what every suite needs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from qarig.core.documents.sections import Section
from qarig.core.policy.guards import path_inside
from qarig.core.policy.model import Policy
from qarig.core.sanitize import Sanitizer
from qarig.core.suites.checks import Check, Observed
from qarig.core.suites.example import Example

S = TypeVar("S", bound=Section)
T = TypeVar("T")


@dataclass
class Run:
    """What core gives a suite for one run."""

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
    """The `time.monotonic()` at which `--time-limit` cuts the run off."""
    jobs: int = 1
    """How many checks run side by side. A suite may lower it in `open`."""
    main_job_seen: bool = False
    conclusions: dict[str, str] = field(default_factory=dict)
    """The rows of a table that ends the run: a subject, and what was found out about it."""

    def saw_main_job(self) -> None:
        """Say that the target was seen to do what `Suite.main_job` names."""
        self.main_job_seen = True

    def write(self, name: str, text: str) -> Path:
        """Save a text file in the run's folder, redacted."""
        path = path_inside(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.sanitizer.redact(text), "utf-8", "backslashreplace")
        return path


class Suite(ABC, Generic[S, T]):
    """`S` is the suite's table in the config, and `T` the harness that its checks are given.

    The docstring of a subclass is the help of its command.
    """

    name: ClassVar[str]
    settings: type[S]
    command: ClassVar[str | None] = None
    """The words after `qa` that run it, where they differ from the name."""
    exclusive_keys: ClassVar[Sequence[Sequence[str | tuple[str, ...]]]] = ()
    """Groups of keys of which only one may be set. A flag for one hides the others in the config.

    Keys that may stand together form a tuple inside their group.
    """
    rivals: ClassVar[Sequence[Sequence[str]]] = ()
    """The old form of `exclusive_keys`, which hides keys and refuses none."""
    target_keys: ClassVar[Sequence[str]] = ()
    """Keys that name a target, beside the exclusive and positional ones. None may be empty."""
    variables: ClassVar[Sequence[str]] = ()
    """The `QA_*` variables that it reads beside its keys, so that they get no warning."""
    main_job: ClassVar[str | None] = None
    """What a target is for, such as `give a reply`. No run passes without `Run.saw_main_job`."""
    open_timeout: ClassVar[float | None] = 110.0
    """Seconds for `open` in a run that has no limit. `None` if its every wait has one."""
    modes: ClassVar[Sequence[str]] = ("",)
    """The kinds of target, where the harness differs between them."""
    needs: ClassVar[Sequence[str]] = ()
    """The programs that `qa doctor` must find: `postgres`, `redis` or `chromium`."""
    example: ClassVar[Example | None] = None
    """Its table in the file that `qa init` writes."""

    @abstractmethod
    def checks(self, settings: S) -> Sequence[Check[T]]:
        """The checks for these settings, in order. Starts nothing; may raise `UsageError`."""

    @abstractmethod
    def describe(self, settings: S) -> str:
        """The target in a few words. Say so if it is the built-in one."""

    @abstractmethod
    def open(self, settings: S, run: Run) -> AbstractAsyncContextManager[Any]:
        """Start or reach the target, once for the run. Raises `CannotRunError` if it cannot."""

    def open_check(self, opened: Any, check: Check[T]) -> AbstractAsyncContextManager[T]:
        """Make the harness of one check from what `open` gave. By default that is the harness."""
        return nullcontext(opened)

    async def call_check(self, opened: Any, check: Check[T]) -> Observed | None:
        """Run one check. Override it only to run a check elsewhere or more than once."""
        async with self.open_check(opened, check) as harness:
            return await check.function(harness)

    def mode(self, settings: S) -> str:
        """Which of `modes` these settings ask for."""
        return self.modes[0]

    def variants(self, settings: S) -> Sequence[str]:
        """The variants whose checks run. Empty means all."""
        return ()

    def catalog(self) -> Sequence[Check[Any]]:
        """Every check in any mode, for the docs and for the self-test's coverage."""
        return self.checks(self.settings())

    def concurrency(self, settings: S) -> int:
        """How many checks may run side by side."""
        return 1

    def time_limit(self, settings: S) -> float:
        """Seconds for the whole run, unless the user sets a limit. By default there is none."""
        return math.inf
