"""Holds replies until a test releases them, so that races need no sleeps."""

import asyncio
from collections import deque
from typing import Any

from qarig.core import wait_for, wait_for_sync
from qarig.model_fake.journal import Exchange

POLL = 0.005


class Gate:
    """Its methods may be called from any thread or event loop."""

    def __init__(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        self.name = name
        self.held = 0
        """How many replies wait here now."""
        self._loop = loop
        self._opened = asyncio.Event()
        self._arrivals: deque[Exchange] = deque(maxlen=10_000)

    @property
    def arrivals(self) -> list[Exchange]:
        """The exchanges that have reached the gate, oldest first."""
        return list(self._arrivals)

    def release(self) -> None:
        """Let the held replies go on. The gate stays open."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._opened.set)

    async def arrived(self, *, count: int = 1, timeout: float = 10.0) -> Exchange:
        """Wait until `count` replies have reached the gate, and return the last of them."""
        return await wait_for(lambda: self._nth(count), **self._waiting(count, timeout))

    def arrived_sync(self, *, count: int = 1, timeout: float = 10.0) -> Exchange:
        """`arrived` for code without an event loop."""
        return wait_for_sync(lambda: self._nth(count), **self._waiting(count, timeout))

    def _nth(self, count: int) -> Exchange | None:
        return self._arrivals[count - 1] if len(self._arrivals) >= count else None

    def _waiting(self, count: int, timeout: float) -> dict[str, Any]:
        label = f"request {count} to reach the gate {self.name!r}"
        return {"label": label, "timeout": timeout, "interval": POLL}

    async def _pass(self, exchange: Exchange) -> None:
        self.held += 1
        self._arrivals.append(exchange)
        try:
            await self._opened.wait()
        finally:
            self.held -= 1
