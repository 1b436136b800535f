"""What a host app holds: it installs plugins, and routes work to their workers."""

import asyncio
import logging
import shutil
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from qarig.core.errors import QarigError, UsageError
from qarig.core.processes.watchdog import temp_folder
from qarig.plugin_platform.errors import PluginError
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.discovery import Descriptor, discover, load_package
from qarig.plugin_platform.packages.manifest import Manifest
from qarig.plugin_platform.platform.code_store import CodeStore
from qarig.plugin_platform.platform.routes import Operation, Routes
from qarig.plugin_platform.platform.scheduler import Scheduler
from qarig.plugin_platform.platform.store import Installation, PluginVersion, Store, TaskRun
from qarig.plugin_platform.platform.views import Delivery, PluginStatus, TaskStatus
from qarig.plugin_platform.platform.worker_pool import WorkerPool
from qarig.plugin_platform.workers.backups import settle
from qarig.plugin_platform.workers.worker import Limits

log = logging.getLogger("qarig.plugin_platform")


class Platform:
    """Runs the plugins under `roots`. Use it with `async with`.

    Without `state`, nothing is kept after the stop. With `auto_install`, a start installs each
    package that was never installed, and upgrades an enabled one whose files have changed.
    With `run_tasks` false, tasks run only by hand.
    """

    def __init__(
        self,
        *roots: Path | str,
        state: Path | str | None = None,
        host: Host | None = None,
        limits: Limits | None = None,
        auto_install: bool = True,
        run_tasks: bool = True,
    ) -> None:
        self.roots = [Path(root) for root in roots]
        self.problems: list[QarigError] = []
        """What the start refused or could not run. The other plugins are not affected."""
        self._state, self._host, self._limits = state, host or Host(), limits
        self._auto_install, self._run_tasks = auto_install, run_tasks
        self._manifests: dict[str, Manifest] = {}
        self._routes = Routes([])
        self._changing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._resources = AsyncExitStack()

    async def start(self) -> None:
        try:
            state = self._state or self._resources.enter_context(temp_folder("plugins"))
            self._code, self._store = CodeStore(Path(state).resolve()), Store(Path(state))
            self._resources.callback(self._store.close)
            self._scheduler = Scheduler(self._store, self._host.clock)
            self._pool = WorkerPool(
                self._code,
                self._store,
                self._scheduler,
                self._host,
                self._limits,
                run_tasks=self._run_tasks,
            )
            self._resources.push_async_callback(self._pool.stop)
            await self._restore()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._resources.aclose()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def operations(self) -> list[Operation]:
        """Those of the enabled plugins, sorted by key."""
        found = sorted(self._routes.operations.items())
        return [operation for _, operation in found if self._pool.serves(operation.plugin)]

    async def call(
        self,
        operation: str,
        input: object = None,
        *,
        plugin: str | None = None,
        correlation_id: str | None = None,
    ) -> Any:
        """Call an operation by key or alias. Raises `RouteError` or a `PluginError`."""
        route = self._routes.operation(operation, plugin)
        worker = await self._pool.worker(route.plugin)
        return await worker.call(route.key, input, correlation_id=correlation_id)

    async def emit(
        self, event_name: str, event: object, *, correlation_id: str | None = None
    ) -> list[Delivery]:
        """Give an event to all enabled subscribers at once. A failure is returned, not raised."""

        async def deliver(plugin: str, key: str) -> Delivery:
            try:
                worker = await self._pool.worker(plugin)
                work = worker.deliver(key, event, correlation_id=correlation_id)
                return Delivery(plugin, key, await work, None)
            except PluginError as error:
                return Delivery(plugin, key, None, error)

        subscribers = self._routes.subscribers.get(event_name, [])
        enabled = [(plugin, key) for plugin, key in subscribers if self._pool.is_enabled(plugin)]
        return await asyncio.gather(*(deliver(plugin, key) for plugin, key in enabled))

    async def run_task(self, key: str) -> Any:
        """Raises `PluginBusyError` while an earlier run goes on."""
        owner = self._routes.task_owner(key)
        return await self._scheduler.run(await self._pool.worker(owner), key)

    async def wait_for_tasks(self) -> None:
        """Until the runs that have begun, such as those of the bootstrap, have ended."""
        await self._scheduler.settle()

    def tasks(self) -> list[TaskStatus]:
        return [
            TaskStatus(
                task.key,
                key,
                task.default_cron,
                task.enabled and key in self._pool.workers,
                task.key in self._scheduler.running,
                self._scheduler.due.get(task.key),
                next(iter(self._store.runs(task.key, 1)), None),
            )
            for key, manifest in sorted(self._manifests.items())
            for task in manifest.tasks
        ]

    def task_runs(self, key: str, *, limit: int = 100) -> list[TaskRun]:
        """The newest first."""
        return self._store.runs(key, limit)

    def plugins(self) -> list[PluginStatus]:
        return [self._status(record) for record in self._store.installations().values()]

    def versions(self, plugin: str) -> list[PluginVersion]:
        """Every version that has been installed, the oldest first."""
        return self._store.versions(plugin)

    async def install(self, folder: Path | str, *, enable: bool = True) -> PluginStatus:
        """Install a package from under the roots. If it is not healthy, nothing is recorded."""
        package = load_package(folder, roots=self.roots)
        async with self._changing[package.key]:
            if package.key in self._store.installations():
                raise UsageError(f"plugin {package.key} is already installed; upgrade it instead")
            new = Installation(package.key, self._store.new_id(), "", enable, "")
            return await self._adopt(package, new)

    async def upgrade(self, folder: Path | str) -> PluginStatus:
        """Switch to the package's present content. If that fails, the old one keeps its data."""
        package = load_package(folder, roots=self.roots)
        async with self._changing[package.key]:
            return await self._adopt(package, self._record(package.key))

    async def enable(self, plugin: str) -> PluginStatus:
        """Also gives a failed plugin a new start."""
        async with self._changing[key := self._record(plugin).plugin]:
            record = self._record(key)
            if key not in self._pool.workers or self._pool.workers[key].state == "failed":
                await self._pool.switch(key, await self._pool.launch(record))
                self._store.set_enabled(key, True)
            return self._status(self._record(key))

    async def disable(self, plugin: str) -> PluginStatus:
        async with self._changing[key := self._record(plugin).plugin]:
            self._store.set_enabled(key, False)
            await self._pool.switch(key, None)
            return self._status(self._record(key))

    async def uninstall(self, plugin: str, *, delete_storage: bool = False) -> None:
        async with self._changing[key := self._record(plugin).plugin]:
            record = self._record(key)
            self._store.remove(key)
            self._publish(key, None)
            await self._pool.switch(key, None)
            self._code.prune(key, None)
            if delete_storage:
                shutil.rmtree(self._code.storage(record.id), ignore_errors=True)

    def _record(self, plugin: str) -> Installation:
        records = self._store.installations()
        return records.get(plugin) or records[self._routes.plugin(plugin)]

    def _status(self, record: Installation) -> PluginStatus:
        worker, manifest = (
            self._pool.workers.get(record.plugin),
            self._manifests.get(record.plugin),
        )
        return PluginStatus(
            record.plugin,
            manifest.name if manifest else None,
            record.version,
            record.content_hash,
            record.id,
            record.enabled,
            worker.state if worker else "failed" if record.enabled else "stopped",
            worker.pid if worker else None,
            worker.restarts if worker else 0,
            worker.last_error if worker else self._pool.errors.get(record.plugin),
        )

    def _publish(self, key: str, manifest: Manifest | None) -> None:
        self._manifests.pop(key, None)
        if manifest:
            self._manifests[key] = manifest
        self._routes = Routes(self._manifests.values())

    async def _adopt(self, package: Descriptor, record: Installation) -> PluginStatus:
        """Shelve the package and try it. The record changes only once it has proved healthy."""
        key, kept = package.key, record.content_hash
        self._routes.require_free(package.manifest)
        try:
            digest = await asyncio.to_thread(self._code.add, package)
            manifest = self._code.load(key, digest).manifest
            new = record._replace(content_hash=digest, version=manifest.version)
            if digest == kept and key in self._pool.workers:
                return self._status(record)
            old = self._store.manifest(record) if kept and kept != digest else None
            async with self._pool.upgrading(record, new, old), AsyncExitStack() as unless_kept:
                worker = await self._pool.launch(new, old)
                unless_kept.push_async_callback(worker.stop)
                # Another plugin may have taken a key while this one started.
                self._routes.require_free(manifest)
                self._store.save(new, manifest, self._host.clock.now().isoformat())
                kept = digest
                self._publish(key, manifest)
                if new.enabled:
                    unless_kept.pop_all()
                    await self._pool.switch(key, worker)
        finally:
            self._code.prune(key, kept)
            if not kept:
                shutil.rmtree(self._code.storage(record.id), ignore_errors=True)
        return self._status(new)

    async def _restore(self) -> None:
        records = self._store.installations()
        for key, record in records.items():
            settle(self._code.storage(record.id), record.content_hash)
            try:
                self._manifests[key] = self._code.load(key, record.content_hash).manifest
            except QarigError as error:
                self._pool.errors[key] = str(error)
        self._routes = Routes(self._manifests.values())
        self.problems = []
        if self._auto_install:
            found = discover(*self.roots)
            self.problems += [rejected.error for rejected in found.rejected]
            claimed = dict(self._manifests)
            wanted = [p for p in found.descriptors if self._claims(p, claimed)]
            await self._each(self._take_up(p, records.get(p.key)) for p in wanted)
        idle = [r for r in records.values() if r.enabled and r.plugin not in self._pool.workers]
        await self._each(map(self._resume, idle))
        self.problems = list({str(problem): problem for problem in self.problems}.values())
        for problem in self.problems:
            log.warning("%r", str(problem))

    def _claims(self, package: Descriptor, claimed: dict[str, Manifest]) -> bool:
        """Settles clashes of keys in a fixed order, before the plugins start side by side."""
        if package.key not in claimed and self._store.versions(package.key):
            # It was uninstalled and stays so, or its installed copy is lost and is made anew.
            return package.key in self._pool.errors
        try:
            Routes(claimed.values()).require_free(package.manifest)
        except QarigError as error:
            self.problems.append(error)
            return False
        claimed[package.key] = package.manifest
        return True

    async def _take_up(self, package: Descriptor, record: Installation | None) -> None:
        if record is None:
            await self.install(package.root)
        elif record.enabled:
            await self.upgrade(package.root)

    async def _resume(self, record: Installation) -> None:
        try:
            await self.enable(record.plugin)
        except QarigError as error:
            self._pool.errors[record.plugin] = str(error)
            raise

    async def _each(self, works: Iterable[Awaitable[None]]) -> None:
        for outcome in await asyncio.gather(*works, return_exceptions=True):
            if isinstance(outcome, QarigError):
                self.problems.append(outcome)
            elif outcome is not None:
                raise outcome
