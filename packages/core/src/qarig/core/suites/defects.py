"""The targets of the self-test: planted defects, and healthy targets that are unusual."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from qarig.core.documents.sections import Section

T = TypeVar("T")
CaseSettings: TypeAlias = "Section | Callable[[], AbstractAsyncContextManager[Section]]"


@dataclass(frozen=True)
class SelfTestCase:
    """One target of the self-test: a planted defect, or a healthy target if `catches` is empty."""

    name: str
    settings: CaseSettings
    """The suite's settings for this target, or a context that starts it and gives them."""
    catches: Sequence[str] = ()
    """The ids of the checks that must each report the defect."""
    only: Sequence[str] | None = None
    """Globs of the checks to run. Unset: those in `catches`, or all for a healthy target."""
    policy: Path | None = None
    alone: bool = False
    """No other case of its suite, or in its process, runs at the same time."""
    one_finding: bool = False
    """A finding of any check that is not in `catches` fails the case."""


@dataclass(frozen=True)
class Defect:
    name: str
    target: Any
    """What was declared: a class, a function, or whatever else the suite can start."""
    catches: Sequence[str]
    only: Sequence[str] | None
    alone: bool
    options: Mapping[str, Any]
    """The further keywords of its declaration, which mean something to the suite alone."""


class Defects:
    """Collects a suite's planted defects and healthy targets. A docstring names each."""

    def __init__(self) -> None:
        self._by_name: dict[str, Defect] = {}

    def add(
        self,
        name: str,
        target: Any,
        *catches: str,
        only: Sequence[str] | None = None,
        alone: bool = False,
        **options: Any,
    ) -> None:
        """Declare a target without a decorator. With no check id, it is healthy."""
        if not name or name in self._by_name:
            raise ValueError(f"{target!r} needs a name or a docstring of its own, not {name!r}")
        self._by_name[name] = Defect(name, target, catches, only, alone, options)

    def caught_by(self, *check_ids: str, name: str = "", **options: Any) -> Callable[[T], T]:
        """Declare a class or function as a defect that each of these checks must report."""

        def declare(target: T) -> T:
            self.add(name or inspect.cleandoc(target.__doc__ or ""), target, *check_ids, **options)
            return target

        return declare

    def healthy(self, *, name: str = "", **options: Any) -> Callable[[T], T]:
        """Declare a class or function as a target that no check may report."""
        return self.caught_by(name=name, **options)

    def cases(self, settings_for: Callable[[Defect], CaseSettings]) -> list[SelfTestCase]:
        """What `qa_selftest_cases` returns. The suite says only how a defect becomes settings."""
        return [
            SelfTestCase(d.name, settings_for(d), d.catches, d.only, alone=d.alone) for d in self
        ]

    def __getitem__(self, name: str) -> Defect:
        return self._by_name[name]

    def __iter__(self) -> Iterator[Defect]:
        return iter(self._by_name.values())
