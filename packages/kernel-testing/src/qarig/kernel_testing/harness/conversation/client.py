"""The driver's calls for one user and one conversation, on any replica."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

import httpx

from qarig.kernel_testing.drivers.base import Denied, Driver, Item, Posted
from qarig.kernel_testing.kit.client import StepError, Trace

UNANSWERED = (httpx.HTTPError, StepError, Denied)


@dataclass(frozen=True)
class ConversationClient:
    driver: Driver
    urls: Sequence[str]
    user: Any
    handle: Any
    """The driver's own object for the conversation."""
    timeout: float
    traces: dict[str, Trace] = field(default_factory=dict)
    """The latest `action` (post, cancel or decision) and `history`, and each post by text."""

    def as_user(self, user: Any) -> Self:
        """Someone else who tries the same conversation."""
        return replace(self, user=user, traces={})

    def trace(self, *names: str) -> Trace:
        # A post may be answered only after a run that a check holds.
        trace = Trace(3 * self.timeout)
        self.traces.update(dict.fromkeys(names, trace))
        return trace

    async def post(self, text: str, at: int) -> Posted:
        try:
            with self.trace("action", text).active():
                posted = await self.driver.post(self.urls[at], self.user, self.handle, text)
        except Denied:
            return "denied"
        except UNANSWERED:
            return "failed"
        if posted not in get_args(Posted):
            raise TypeError(f"the driver's post gave {posted!r}: see `Driver.posted`")
        return posted

    async def history(self, at: int) -> Sequence[Item]:
        async with asyncio.timeout(self.timeout):
            with self.trace("history").active():
                return await self.driver.history(self.urls[at], self.user, self.handle)

    async def cancel(self, run: str | None, at: int) -> None:
        async with asyncio.timeout(self.timeout):
            with self.trace("action").active():
                await self.driver.cancel(self.urls[at], self.user, self.handle, run)

    async def decide(self, waiting: Item, approve: bool, at: int) -> None:
        async with asyncio.timeout(3 * self.timeout):
            with self.trace("action").active():
                await self.driver.decide(self.urls[at], self.user, self.handle, waiting, approve)

    def watch(self, after: str | None, at: int) -> AsyncIterator[Item]:
        return self.driver.watch(self.urls[at], self.user, self.handle, after)
