"""A running plugin that a test drives, whether or not the test has an event loop."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

from anyio import to_thread

from qarig.core.blocking import run_blocking
from qarig.core.errors import suggest
from qarig.core.processes.watchdog import temp_folder
from qarig.plugin_platform.authoring.fake_host import FakeHost
from qarig.plugin_platform.errors import RouteError
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.discovery import load_package, package_folder
from qarig.plugin_platform.workers.backups import back_up, settle
from qarig.plugin_platform.workers.lifecycle import StopReport
from qarig.plugin_platform.workers.worker import Limits, Trigger, Worker


class PluginRig:
    """Starts the plugin at once, in a background event loop. Use it with `with`, or call `stop`."""

    def __init__(
        self,
        folder: Path | str,
        *,
        host: Host | None = None,
        limits: Limits | None = None,
        in_process: bool = False,
    ) -> None:
        self.host = host or FakeHost()
        package = load_package(package_folder(Path(folder)))
        with ExitStack() as stack:
            self.storage = stack.enter_context(temp_folder("storage")) / "storage"
            self.storage.mkdir()
            self._new_worker = partial(
                Worker, host=self.host, storage=self.storage, limits=limits, in_process=in_process
            )
            self.worker = self._new_worker(package)
            run_blocking(self.worker.start())
            self._resources: ExitStack | None = stack.pop_all()

    def call(self, operation: str, input: object = None) -> Any:
        return run_blocking(self.worker.call(operation, input))

    def emit(self, event_name: str, event: object) -> Any:
        """The answer of the plugin's handler for this event; of the last, if it has several."""
        events = self.worker.descriptor.manifest.events
        keys = [spec.key for spec in events if event_name in (spec.event_name, spec.key)]
        if not keys:
            hint = suggest(event_name, [spec.event_name for spec in events])
            raise RouteError(f"plugin {self.worker.key} takes no event {event_name!r}; {hint}")
        return [run_blocking(self.worker.deliver(key, event)) for key in keys][-1]

    def run_task(self, key: str, *, trigger: Trigger = "manual") -> Any:
        return run_blocking(self.worker.run_task(key, trigger=trigger))

    async def acall(self, operation: str, input: object = None) -> Any:
        """`call`, for a test whose own loop must go on meanwhile."""
        return await to_thread.run_sync(self.call, operation, input)

    async def aemit(self, event_name: str, event: object) -> Any:
        return await to_thread.run_sync(self.emit, event_name, event)

    async def arun_task(self, key: str, *, trigger: Trigger = "manual") -> Any:
        return await to_thread.run_sync(partial(self.run_task, key, trigger=trigger))

    def restart(self) -> None:
        """A new worker on the same storage, with a new snapshot of the config."""
        run_blocking(self.worker.stop())
        run_blocking(self.worker.start())

    def upgrade(self, folder: Path | str) -> None:
        """Migrate to that package and run it. After an error the old one runs, on its old data."""
        old, package = self.worker, load_package(package_folder(Path(folder)))
        new = self._new_worker(package, installation_id=old.installation_id)
        run_blocking(old.stop())
        try:
            back_up(self.storage, "old")
            run_blocking(new.migrate(old.descriptor.manifest))
            run_blocking(new.start())
        except Exception:
            settle(self.storage, "old")
            run_blocking(old.start())
            raise
        self.worker = new
        settle(self.storage, "new")

    def stop(self) -> StopReport:
        resources, self._resources = self._resources, None
        if resources is None:
            return StopReport()
        with resources:
            return run_blocking(self.worker.stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
