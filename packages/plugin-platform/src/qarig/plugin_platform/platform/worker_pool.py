"""The workers of the enabled plugins. At most one of each plugin is given new work."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from qarig.core.errors import QarigError
from qarig.plugin_platform.errors import PluginUnavailableError
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.manifest import Manifest
from qarig.plugin_platform.packages.upgrades import migrations_for
from qarig.plugin_platform.platform.code_store import CodeStore
from qarig.plugin_platform.platform.scheduler import Scheduler
from qarig.plugin_platform.platform.store import Installation, Store
from qarig.plugin_platform.workers.backups import back_up, settle
from qarig.plugin_platform.workers.worker import Limits, Worker


class WorkerPool:
    def __init__(
        self,
        code: CodeStore,
        store: Store,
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
        self._host, self._limits, self._store = host, limits, store
        self._upgrading: dict[str, asyncio.Event] = {}
        # Many interpreters that start at once would run each other out of time.
        self._starts = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    def is_enabled(self, plugin: str) -> bool:
        """Also one that should run and cannot, so that its failure is not passed over."""
        return plugin in self.workers or plugin in self.errors or plugin in self._upgrading

    def serves(self, plugin: str) -> bool:
        return plugin in self.workers or plugin in self._upgrading

    async def worker(self, plugin: str) -> Worker:
        """It waits out an upgrade, each step of which has a time limit."""
        while upgraded := self._upgrading.get(plugin):
            await upgraded.wait()
        if worker := self.workers.get(plugin):
            return worker
        if plugin in self.errors:
            raise PluginUnavailableError(plugin, f"is not running ({self.errors[plugin]})")
        raise PluginUnavailableError(plugin, "is disabled")

    def _new_worker(self, record: Installation) -> Worker:
        return Worker(
            self._code.load(record.plugin, record.content_hash),
            host=self._host,
            storage=self._code.storage(record.id),
            installation_id=record.id,
            limits=self._limits,
        )

    async def launch(self, record: Installation, since: Manifest | None = None) -> Worker:
        """A healthy worker, migrated `since` that version. It gets no work until `switch`."""
        worker = self._new_worker(record)
        await worker.prepare()
        async with self._starts:
            if since:
                await worker.migrate(since)
            await worker.start()
        return worker

    @asynccontextmanager
    async def upgrading(
        self, record: Installation, new: Installation, old: Manifest | None
    ) -> AsyncIterator[None]:
        """Unless the body puts `new` on record, the old version comes back with its old data.

        Where a version can write to the storage, the two must not overlap, so calls wait.
        """
        key, storage, candidate = (
            record.plugin,
            self._code.storage(record.id),
            self._new_worker(new),
        )
        manifest = candidate.descriptor.manifest
        writes = old and (
            migrations_for(old, manifest)
            or self._host.extensions
            or "plugin.storage.write" in (*old.permissions, *manifest.permissions)
        )
        if not writes:
            yield
            return
        await candidate.prepare()
        upgraded, running = asyncio.Event(), self.workers.get(key)
        if self.is_enabled(key):
            self._upgrading[key] = upgraded
        try:
            if running:
                self._scheduler.remove(running)
                await running.drain()
                await self.workers.pop(key).stop()
            # A thread cannot be cancelled, and the copy must be over before it is settled.
            copying = asyncio.ensure_future(
                asyncio.to_thread(back_up, storage, record.content_hash)
            )
            try:
                await asyncio.shield(copying)
            finally:
                await asyncio.wait([copying])
            yield
        finally:
            try:
                installed = self._store.installations()[key]
                settle(storage, installed.content_hash)
                if running and self.workers.get(key) in (None, running):
                    await self.switch(key, await self.launch(installed))
            except (QarigError, OSError) as error:
                self.errors[key] = str(error)
            finally:
                self._upgrading.pop(key, None)
                upgraded.set()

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
