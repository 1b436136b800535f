"""Runs tasks at bootstrap, by hand and on their cron. A task never overlaps itself."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Coroutine
from datetime import datetime
from typing import Any

from cronsim import CronSim

from qarig.plugin_platform.clock import Clock
from qarig.plugin_platform.errors import PluginBusyError, PluginError
from qarig.plugin_platform.packages.manifest import TaskSpec
from qarig.plugin_platform.platform.store import RunStatus, Store
from qarig.plugin_platform.workers.worker import Trigger, Worker


class Scheduler:
    def __init__(self, store: Store, clock: Clock) -> None:
        self.due: dict[str, datetime] = {}
        self.running: set[str] = set()
        self._store, self._clock = store, clock
        self._timers: dict[str, list[asyncio.Task[None]]] = defaultdict(list)
        self._runs: set[asyncio.Task[Any]] = set()
        store.recover_runs(self._now())

    def add(self, worker: Worker) -> None:
        for task in worker.descriptor.manifest.tasks:
            if task.enabled:
                # Planned now, or a clock that moves before the timer's first step would be missed.
                self._plan(task)
                self._timers[worker.key].append(asyncio.create_task(self._repeat(worker, task)))
                self._launch(worker, task.key, "bootstrap")

    def remove(self, worker: Worker) -> None:
        for timer in self._timers.pop(worker.key, []):
            timer.cancel()
        for task in worker.descriptor.manifest.tasks:
            self.due.pop(task.key, None)

    async def settle(self) -> None:
        """Wait for the runs under way. Each has its own time limit."""
        if self._runs:
            await asyncio.wait(self._runs)

    async def run(self, worker: Worker, key: str) -> Any:
        # A caller who leaves does not end the run, so it must stay marked as running.
        return await asyncio.shield(self._begin(worker, key, "manual"))

    def _now(self) -> str:
        return self._clock.now().isoformat()

    def _plan(self, task: TaskSpec) -> None:
        if due := next(CronSim(task.default_cron, self._clock.now()), None):
            self.due[task.key] = due
        else:
            self.due.pop(task.key, None)

    async def _repeat(self, worker: Worker, task: TaskSpec) -> None:
        while due := self.due.get(task.key):
            await self._clock.wait_until(due)
            self._plan(task)
            self._launch(worker, task.key, "schedule")

    def _launch(self, worker: Worker, key: str, trigger: Trigger) -> None:
        with contextlib.suppress(PluginBusyError):
            self._begin(worker, key, trigger)

    def _begin(self, worker: Worker, key: str, trigger: Trigger) -> asyncio.Task[Any]:
        number = self._store.begin_run(worker.key, key, trigger, self._now())
        if key in self.running:
            self._store.end_run(number, "skipped", self._now(), "an earlier run had not ended")
            raise PluginBusyError(worker.key, f"{key} is still running")
        self.running.add(key)
        return self._keep(self._finish(worker, key, trigger, number))

    def _keep(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        run = asyncio.create_task(work)
        self._runs.add(run)
        run.add_done_callback(self._runs.discard)
        # The failure is in the store, whether or not anybody waits for it.
        run.add_done_callback(lambda done: done.cancelled() or done.exception())
        return run

    async def _finish(self, worker: Worker, key: str, trigger: Trigger, number: int) -> Any:
        status: RunStatus = "interrupted"
        problem = None
        try:
            answer = await worker.run_task(key, trigger=trigger, correlation_id=f"run-{number}")
            status = "succeeded"
        except PluginError as error:
            status, problem = "interrupted" if worker.state == "stopped" else "failed", str(error)
            raise
        finally:
            self.running.discard(key)
            self._store.end_run(number, status, self._now(), problem)
        return answer
