"""What the runner tells its listeners. Everything in an event is already sanitized."""

from collections.abc import Callable
from dataclasses import dataclass

from qarig.core.reports.model import Report, Result


@dataclass(frozen=True)
class RunStarted:
    suite: str
    target: str
    total: int


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class CheckStarted:
    id: str


@dataclass(frozen=True)
class CheckFinished:
    result: Result


@dataclass(frozen=True)
class RunFinished:
    report: Report


Event = RunStarted | Notice | CheckStarted | CheckFinished | RunFinished
Listener = Callable[[Event], None]
