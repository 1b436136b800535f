"""Waiting for a condition or for tasks."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, cast, overload

from qarig.core.errors import QarigError
from qarig.core.sanitize import current_sanitizer

T = TypeVar("T")
Retryable = type[Exception] | tuple[type[Exception], ...]

_CANCEL_GRACE = 0.1
_LONGEST_VALUE = 300


class WaitTimeoutError(QarigError, TimeoutError):
    """The condition did not come true in time."""


class ConditionBrokenError(QarigError, AssertionError):
    """A condition that had to stay true did not."""


class OverdueError(Exception):
    """`finish_within` ran out of time. Unlike `TimeoutError`, the work cannot have raised it."""


async def finish_within(work: Awaitable[T], seconds: float | None) -> T:
    """Like `asyncio.wait_for`, but work that ignores its cancellation is left behind."""
    task = asyncio.ensure_future(work)
    try:
        if (await asyncio.wait([task], timeout=seconds and max(seconds, 0)))[0]:
            return task.result()
        raise OverdueError
    finally:
        if not task.done():
            task.cancel()
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([task], timeout=_CANCEL_GRACE)


async def finish_all(works: Iterable[Awaitable[T]]) -> Sequence[asyncio.Future[T]]:
    """Each work as a done future. Unlike with `gather`, none still runs when another has raised."""
    tasks = [asyncio.ensure_future(work) for work in works]
    await asyncio.gather(*tasks, return_exceptions=True)
    return tasks


async def cancel_all(*tasks: asyncio.Future[Any]) -> None:
    """Cancel the tasks, wait for their clean-up, and drop their errors."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _counts(value: object) -> bool:
    return value is not None and value is not False


@dataclass
class _Wait:
    predicate: Callable[[], object]
    label: str | None
    seconds: float
    interval: float
    value: object = "none yet"
    error: Exception | None = None
    started: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> float:
        return self.started + self.seconds - time.monotonic()

    @property
    def pause(self) -> float:
        return max(0.0, min(self.interval, self.left))

    def ask_sync(self) -> object:
        value = self.predicate()
        if inspect.isawaitable(value):
            getattr(value, "close", lambda: None)()
            raise TypeError("the predicate is async: use the async form of this wait")
        return value

    async def ask(self, limit: float) -> object:
        value = self.predicate()
        return await finish_within(value, limit) if inspect.isawaitable(value) else value

    def _describe(self) -> str:
        label = self.label or getattr(self.predicate, "__name__", "a condition")
        value = current_sanitizer().redact_message(repr(self.value))[:_LONGEST_VALUE]
        error = f"{type(self.error).__name__}: {self.error}" if self.error else "none"
        return f"{label} (last value: {value}; last error: {error})"

    def timed_out(self) -> WaitTimeoutError:
        return WaitTimeoutError(f"waited {self.seconds:g} s for {self._describe()}")

    def broken(self) -> ConditionBrokenError:
        elapsed = self.seconds - self.left
        return ConditionBrokenError(
            f"stopped holding after {elapsed:.2f} s of {self.seconds:g} s: {self._describe()}"
        )


@overload
async def wait_for(
    predicate: Callable[[], Awaitable[T | Literal[False] | None]],
    *,
    label: str | None = None,
    timeout: float = 10.0,
    interval: float = 0.025,
    retry_on: Retryable = (),
) -> T: ...
@overload
async def wait_for(
    predicate: Callable[[], T | Literal[False] | None],
    *,
    label: str | None = None,
    timeout: float = 10.0,
    interval: float = 0.025,
    retry_on: Retryable = (),
) -> T: ...
async def wait_for(
    predicate: Callable[[], Any],
    *,
    label: str | None = None,
    timeout: float = 10.0,
    interval: float = 0.025,
    retry_on: Retryable = (),
) -> Any:
    """Return the predicate's first value that is not `None` or `False`; `0` and `""` count.

    The predicate may be sync or async. Its exceptions pass through unless listed in `retry_on`.
    """
    wait = _Wait(predicate, label, timeout, interval)
    while True:
        try:
            wait.value = await wait.ask(max(wait.left, interval))
            if _counts(wait.value):
                return wait.value
        except OverdueError:
            raise wait.timed_out() from None
        except retry_on as error:
            wait.error = error
        if wait.left <= 0:
            raise wait.timed_out()
        await asyncio.sleep(wait.pause)


def wait_for_sync(
    predicate: Callable[[], T | Literal[False] | None],
    *,
    label: str | None = None,
    timeout: float = 10.0,
    interval: float = 0.025,
    retry_on: Retryable = (),
) -> T:
    """`wait_for` for code without an event loop."""
    wait = _Wait(predicate, label, timeout, interval)
    while True:
        try:
            wait.value = wait.ask_sync()
            if _counts(wait.value):
                return cast(T, wait.value)
        except retry_on as error:
            wait.error = error
        if wait.left <= 0:
            raise wait.timed_out()
        time.sleep(wait.pause)


async def stays_true(
    predicate: Callable[[], object],
    *,
    duration: float,
    label: str | None = None,
    interval: float = 0.025,
) -> None:
    """Raise as soon as the predicate gives `None` or `False` within `duration` seconds."""
    wait = _Wait(predicate, label, duration, interval)
    while True:
        try:
            # A slow answer gets a limit of its own: it may be the one that breaks the condition.
            wait.value = await wait.ask(max(duration, 10))
        except OverdueError:
            raise wait.timed_out() from None
        if not _counts(wait.value):
            raise wait.broken()
        if wait.left <= 0:
            return
        await asyncio.sleep(wait.pause)


def stays_true_sync(
    predicate: Callable[[], object],
    *,
    duration: float,
    label: str | None = None,
    interval: float = 0.025,
) -> None:
    """`stays_true` for code without an event loop."""
    wait = _Wait(predicate, label, duration, interval)
    while True:
        wait.value = wait.ask_sync()
        if not _counts(wait.value):
            raise wait.broken()
        if wait.left <= 0:
            return
        time.sleep(wait.pause)
