"""The time that schedules and plugins see."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

_LONGEST_NAP = 30.0


class Clock:
    """The system's clock."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep(self, seconds: float) -> None:
        """Serves a plugin's `sleep`."""
        await asyncio.sleep(seconds)

    async def wait_until(self, moment: datetime) -> None:
        """Serves schedules. It looks again now and then, because the system's time can jump."""
        while (left := (moment - self.now()).total_seconds()) > 0:
            await self.sleep(min(left, _LONGEST_NAP))


class ManualClock(Clock):
    """Stands still until it is advanced, from any thread. A plugin's `sleep` advances it."""

    def __init__(self, *, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self._now = start if start.tzinfo else start.replace(tzinfo=UTC)
        self._waiters: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}

    def now(self) -> datetime:
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += timedelta(seconds=seconds)
        for moved, loop in self._waiters.copy().items():
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(moved.set)

    async def sleep(self, seconds: float) -> None:
        self.advance(seconds)

    async def wait_until(self, moment: datetime) -> None:
        moved = asyncio.Event()
        self._waiters[moved] = asyncio.get_running_loop()
        try:
            while self._now < moment:
                await moved.wait()
                moved.clear()
        finally:
            del self._waiters[moved]
