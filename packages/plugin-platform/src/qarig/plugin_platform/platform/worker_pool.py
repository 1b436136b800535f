"""The workers of the enabled plugins. At most one of each plugin is given new work."""

import asyncio
import os

from qarig.plugin_platform.errors import PluginUnavailableError
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.platform.code_store import CodeStore
from qarig.plugin_platform.platform.scheduler import Scheduler
from qarig.plugin_platform.platform.store import Installation
from qarig.plugin_platform.workers.worker import Limits, Worker


class WorkerPool:
    def __init__(
        self,
        code: CodeStore,
        scheduler: Scheduler,
        host: Host,
        limits: Limits | None,
        *,
        run_tasks: bool,
    ) -> None:
        self.workers: dict[str, Worker] = {}
        self.errors: dict[str, str] = {}
        """Why an installed plugin could not be read or started."""
        self._code, self._scheduler, self._run_tasks = code, scheduler, run_tasks
        self._host, self._limits = host, limits
        # Many interpreters that start at once would run each other out of time.
        self._starts = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    def is_enabled(self, plugin: str) -> bool:
        """Also one that should run and cannot, so that its failure is not passed over."""
        return plugin in self.workers or plugin in self.errors

    def worker(self, plugin: str) -> Worker:
        if worker := self.workers.get(plugin):
            return worker
        if plugin in self.errors:
            raise PluginUnavailableError(plugin, f"is not running ({self.errors[plugin]})")
        raise PluginUnavailableError(plugin, "is disabled")

    async def launch(self, record: Installation) -> Worker:
        """A healthy worker, which gets no work until `switch` is given it."""
        worker = Worker(
            self._code.load(record.plugin, record.content_hash),
            host=self._host,
            storage=self._code.storage(record.id),
            installation_id=record.id,
            limits=self._limits,
        )
        async with self._starts:
            await worker.start()
        return worker

    async def switch(self, plugin: str, worker: Worker | None) -> None:
        """New calls go to the new worker at once. The old one finishes what it was given."""
        self.errors.pop(plugin, None)
        if old := self.workers.pop(plugin, None):
            self._scheduler.remove(old)
        if worker:
            self.workers[plugin] = worker
            if self._run_tasks:
                self._scheduler.add(worker)
        if old:
            try:
                if worker:
                    await old.drain()
            finally:
                await old.stop()

    async def stop(self) -> None:
        await asyncio.gather(*(self.switch(plugin, None) for plugin in list(self.workers)))
        await self._scheduler.settle()
