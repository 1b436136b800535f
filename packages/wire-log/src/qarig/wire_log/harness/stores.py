"""Runs each check on every store of the target, in a thread and a folder of its own."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from qarig.core import Blocked, Finding, Inconclusive, Observed, Run, Skip, temp_folder
from qarig.core.suites.checks import CheckFunction
from qarig.wire_log.drivers.base import StoreFailedError, numbered
from qarig.wire_log.harness.harness import Hung, Store, StoreHarness, expect_records

StoreCheck = CheckFunction[StoreHarness]


async def _in_own_thread(check: StoreCheck, harness: StoreHarness) -> Observed | None:
    """A store may block, hang, or be tied to its thread and loop. The runner must not care."""
    outcome: Future[Observed | None] = Future()

    async def main() -> Observed | None:
        return await check(harness)

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(main()))
        except BaseException as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    result = asyncio.wrap_future(outcome)
    while not result.done():
        if (left := harness.last_progress + harness.timeout - time.monotonic()) <= 0:
            result.cancel()
            raise Hung(f"the store did not answer within {harness.timeout:g} s")
        await asyncio.wait([result], timeout=left)
    return result.result()


async def _round_trip(harness: StoreHarness) -> None:
    async with harness.open() as store:
        await store.save(numbered(0))
        expect_records(await store.read(), numbered(0), "after a flush")


class Stores:
    def __init__(self, stores: Sequence[Store], timeout: float, run: Run) -> None:
        self._stores, self._timeout, self._run = stores, timeout, run
        self._lock, self._in_doubt = asyncio.Lock(), True
        self._hangs: Finding | None = None

    async def probe(self) -> None:
        """At the start and after a hang: a store that hangs on one record gets no more checks."""
        async with self._lock:
            if self._in_doubt and not self._hangs:
                try:
                    await self._on_each(_round_trip)
                    self._run.saw_main_job()
                except Hung as finding:
                    self._hangs = finding
                except Finding:
                    pass  # the checks will say what is wrong
                self._in_doubt = False

    async def call(self, check_id: str, check: StoreCheck) -> Observed | None:
        await self.probe()
        if hangs := self._hangs:
            first = "append.order"
            raise hangs if check_id == first else Inconclusive.blocked_by(first, hangs)
        try:
            return await self._on_each(check)
        except Hung:
            self._in_doubt = True
            raise

    async def _on_each(self, check: StoreCheck) -> Observed | None:
        """It is skipped only if every store skips it."""
        passed, excuse = list[str](), Exception()
        for store in self._stores:
            label = f"{store.name}: " if len(self._stores) > 1 else ""
            with temp_folder("wire") as folder:
                # Deep enough that a name which escapes the root still lands in our folder.
                (root := folder / "outer" / "inner" / "root").mkdir(parents=True)
                try:
                    seen = await _in_own_thread(check, StoreHarness(store, root, self._timeout))
                    if not label or not isinstance(seen, Observed | None):
                        return seen
                    passed.append(store.name)
                except Blocked:
                    raise
                except (Skip, Inconclusive) as reason:
                    excuse = reason
                except StoreFailedError as error:
                    raise Finding(f"{label}{error}").because(label + error.cause) from error
                except Finding as finding:
                    finding.summary = label + finding.summary
                    raise
        if not passed:
            raise excuse
        return Observed(", ".join(passed))
