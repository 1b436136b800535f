"""Collects a stream's items in the background."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

import httpx

from qarig.core import SSETooLargeError, WaitTimeoutError, evidence, wait_for
from qarig.core.waiting import cancel_all
from qarig.kernel_testing.drivers.base import Denied, Item
from qarig.kernel_testing.kit.client import StepError, Trace


def shown(item: Item) -> str:
    """A delta's text is JSON, in which the sanitizer finds a secret that is split over several."""
    text = json.dumps(
        {"text": item.text} if item.kind == "delta" else item.text, ensure_ascii=False
    )
    parts = (item.seq, item.kind, item.state, item.text and text)
    run = f" (run {item.run})" if item.run else ""
    return " ".join(str(part) for part in parts if part not in (None, "")) + run


class Watcher:
    def __init__(
        self, stream: AsyncIterator[Item], saw: Callable[[Item], None], timeout: float
    ) -> None:
        self.items: list[Item] = []
        self.ended: str | None = None
        """Why the stream is over, if it is."""
        self._stream, self._saw, self._timeout = stream, saw, timeout
        self.trace = Trace(timeout)

    @property
    def text(self) -> str:
        """The replies as a user would see them grow."""
        deltas = [item.text for item in self.items if item.kind == "delta"]
        return "".join(deltas) or " ".join(i.text for i in self.items if i.kind == "assistant")

    @property
    def terminals(self) -> list[Item]:
        return [item for item in self.items if item.kind == "terminal"]

    def evidence(self) -> dict[str, Any]:
        events = [shown(item) for item in self.items]
        return (
            evidence.stream([*events, self.ended] if self.ended else events) | self.trace.evidence()
        )

    async def until(self, condition: Callable[[], object], *, timeout: float | None = None) -> bool:
        """False if the stream ends, or the time passes, before the condition holds."""
        with contextlib.suppress(WaitTimeoutError):
            limit = timeout or self._timeout
            await wait_for(lambda: bool(condition()) or self._task.done(), timeout=limit)
        if self._task.done():
            self._task.result()  # a `Skip`, or a driver that broke
        return bool(condition())

    async def follows_a_run(self) -> bool:
        """A stream that belongs to one run can be opened only once that run exists."""
        return await self.until(
            lambda: any(item.run for item in self.items), timeout=self._timeout / 2
        )

    async def hears(self, text: str) -> bool:
        return await self.until(lambda: text in self.text)

    async def hears_an_end(self) -> bool:
        return await self.until(lambda: self.terminals)

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._collect())
        try:
            await self.until(lambda: self.items, timeout=self._timeout / 2)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel_all(self._task)
        if close := getattr(self._stream, "aclose", None):
            await close()

    async def _collect(self) -> None:
        try:
            with self.trace.active():
                async for item in self._stream:
                    self.items.append(item)
                    self._saw(item)
            self.ended = "the server closed the stream"
        except (httpx.HTTPError, StepError, Denied, SSETooLargeError) as error:
            self.ended = f"the stream ended with {error!r}"
