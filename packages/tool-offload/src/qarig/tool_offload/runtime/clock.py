"""The clock behind the deadline and the limit on run time."""

import asyncio
import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

_TURNS = 20


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    """An event loop is one, and is the default."""

    def time(self) -> float: ...

    def call_at(self, when: float, callback: Callable[[], object], /) -> Timer: ...


@dataclass(order=True)
class _Alarm:
    when: float
    number: int
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class ManualClock:
    """Time that passes only when a test says so."""

    def __init__(self) -> None:
        self._now = 0.0
        self._alarms: list[_Alarm] = []
        self._numbers = itertools.count()

    def time(self) -> float:
        return self._now

    def call_at(self, when: float, callback: Callable[[], object], /) -> Timer:
        heapq.heappush(self._alarms, alarm := _Alarm(when, next(self._numbers), callback))
        if when <= self._now:
            asyncio.get_running_loop().call_soon(self.jump, 0)
        return alarm

    def jump(self, seconds: float) -> None:
        """Move on and fire what is due, without letting any task run."""
        self._now += seconds
        while self._alarms and self._alarms[0].when <= self._now:
            if callback := heapq.heappop(self._alarms).callback:
                callback()

    async def advance(self, seconds: float) -> None:
        """Let tasks start, move on, and let them react."""
        for step in (seconds, 0):
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            self.jump(step)
