"""One installed plugin: its queue, its contracts and its restarts."""

import asyncio
import contextlib
import itertools
import logging
import secrets
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from qarig.core.errors import QarigError, suggest
from qarig.core.processes.watchdog import temp_folder
from qarig.plugin_platform import errors
from qarig.plugin_platform.host_api.dispatch import Bridge
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.ipc import EncodingError, encode
from qarig.plugin_platform.packages.discovery import Descriptor, load_package
from qarig.plugin_platform.packages.manifest import Manifest
from qarig.plugin_platform.packages.upgrades import migrations_for
from qarig.plugin_platform.workers import lifecycle
from qarig.plugin_platform.workers.connection import Call, Connection
from qarig.plugin_platform.workers.contracts import Contract, contracts, outline
from qarig.plugin_platform.workers.environments import python_for
from qarig.plugin_platform.workers.lifecycle import StopReport

State = Literal["stopped", "starting", "running", "restarting", "failed"]
Trigger = Literal["bootstrap", "manual", "schedule"]

log = logging.getLogger("qarig.plugin_platform")
_STABLE_AFTER = 60.0


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the host decides, beside the manifest. Times are in seconds."""

    queue: int = 256
    """Calls that may wait for a free slot."""
    start_timeout: float | None = None
    """For each step of a start. Unset: the manifest's `timeoutMs`, kept between 5 s and 30 s."""
    stop_timeout: float = 5.0
    """For calls in flight to end, and for each step of a stop."""
    restarts: int = 5
    """In a row. The count starts anew once a worker has served a call, or lived a minute."""
    backoff: float = 0.1
    """Before the first restart. It doubles with each."""
    longest_backoff: float = 10.0
    migration_timeout: float = 300.0
    """For each migration of an upgrade."""


class Worker:
    """Runs one package in its own process. Use it with `async with`.

    Without `storage`, the plugin's files last until the stop.
    """

    def __init__(
        self,
        package: Descriptor | Path | str,
        *,
        host: Host | None = None,
        storage: Path | None = None,
        installation_id: str | None = None,
        limits: Limits | None = None,
        in_process: bool = False,
    ) -> None:
        self.descriptor = package if isinstance(package, Descriptor) else load_package(package)
        self.key = self.descriptor.key
        self.installation_id = installation_id or secrets.token_hex(8)
        self.state: State = "stopped"
        self.restarts = 0
        self.last_error: str | None = None
        self.missing_handlers: list[str] = []
        self._host, self._limits = host or Host(), limits or Limits()
        self._storage, self._in_process = storage, in_process
        manifest = self.descriptor.manifest
        self._width = manifest.runtime.max_concurrency
        self._start_timeout = self._limits.start_timeout or min(
            max(manifest.runtime.timeout_ms / 1000, 5), 30
        )
        self._contracts = contracts(manifest)
        # Of two operations with one alias the first wins, and a key wins over any alias.
        self._operations = {
            alias.casefold(): self._contracts[f"operations:{spec.key}"]
            for spec in reversed(manifest.operations)
            for alias in spec.aliases
        } | {spec.key: self._contracts[f"operations:{spec.key}"] for spec in manifest.operations}
        self._queue: deque[Call] = deque()
        self._numbers, self._prefix = itertools.count(1), secrets.token_hex(4)
        self._resources = contextlib.AsyncExitStack()
        self._link: Connection | None = None
        self._python: Path | None = None
        self._supervisor: asyncio.Task[None] | None = None

    @property
    def pid(self) -> int | None:
        return self._link.process.pid if self._link and not self._link.ending else None

    @property
    def output(self) -> str:
        """What the latest worker printed, not sanitized."""
        return self._link.process.output if self._link else ""

    async def prepare(self) -> None:
        """Install the plugin's dependencies, unless that is done. `start` does this too."""
        needed = self.descriptor.manifest.dependencies
        if needed and not (self._python or self._in_process):
            try:
                self._python = await python_for(needed, self._host)
            except (QarigError, OSError, TimeoutError) as error:
                why = f"cannot start: it needs {', '.join(needed)}, and {error}"
                raise errors.PluginStartError(self.key, why, details={"phase": "setup"}) from None

    async def migrate(self, old: Manifest) -> None:
        """Before `start`, run the migrations since that version on `storage`, with no backup."""
        new, root = self.descriptor.manifest, str(self.descriptor.root)
        if not (paths := migrations_for(old, new)) or not (storage := self._storage):
            return
        await self.prepare()
        storage.mkdir(parents=True, exist_ok=True)
        facts = {
            "root": root,
            "storage": str(storage.resolve()),
            "from": old.version,
            "to": new.version,
        }
        steps = [{**facts, "path": path} for path in paths]
        bridge = Bridge(self.descriptor, self._host, storage, self.installation_id)
        link = Connection(bridge, lambda: None, in_process=self._in_process, python=self._python)
        try:
            await lifecycle.migrate(link, bridge, steps, old, self._limits.migration_timeout)
        finally:
            await bridge.close()

    async def start(self) -> None:
        """Raises `PluginStartError`, and leaves nothing running, unless the plugin is healthy."""
        if self.state == "failed":
            await self.stop()
        if self.state != "stopped":
            raise RuntimeError(f"the worker of {self.key} is already {self.state}")
        self.state = "starting"
        try:
            await self.prepare()
            storage = self._storage or self._resources.enter_context(temp_folder("storage"))
            self._bridge = Bridge(self.descriptor, self._host, storage, self.installation_id)
            self._resources.push_async_callback(self._bridge.close)
            await self._connect()
        except BaseException:
            await self.stop()
            raise
        self._supervisor = asyncio.create_task(self._supervise())

    async def stop(self) -> StopReport:
        """Let calls in flight end, fail those that wait, and leave no process behind."""
        link = self._link if self.state == "running" else None
        self._refuse("stopped")
        async with self._resources:
            if supervisor := self._supervisor:
                self._supervisor = None
                supervisor.cancel()
                await asyncio.wait([supervisor])
            if link:
                return await lifecycle.stop(link, self._bridge, self._limits.stop_timeout)
        return StopReport()

    async def drain(self) -> None:
        """Wait until every call so far has been answered. Each has its own time limit."""
        calls = [*self._queue, *(self._link.pending.values() if self._link else ())]
        if calls:
            await asyncio.wait([call.future for call in calls])

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def call(
        self, operation: str, input: object = None, *, correlation_id: str | None = None
    ) -> Any:
        """Call an operation by key or alias. No input means `{}`."""
        contract = (
            self._operations.get(operation)
            or self._operations.get(operation.strip().casefold())
            or self._contract("operations", operation)
        )
        return await self._request(contract, {} if input is None else input, correlation_id)

    async def deliver(self, key: str, event: object, *, correlation_id: str | None = None) -> Any:
        """Give an event to the handler that has this key."""
        contract = self._contract("events", key)
        if "bot.event.receive" not in self.descriptor.manifest.permissions:
            problem = f"{key} needs the permission bot.event.receive"
            raise errors.PluginPermissionError(self.key, problem, correlation_id=correlation_id)
        return await self._request(contract, event, correlation_id)

    async def run_task(
        self, key: str, *, trigger: Trigger = "manual", correlation_id: str | None = None
    ) -> Any:
        payload = {"taskKey": key, "trigger": trigger}
        return await self._request(self._contract("tasks", key), payload, correlation_id)

    async def health(self) -> Any:
        """What the plugin's `health()` gives now."""
        if self.state != "running" or self._link is None:
            raise errors.PluginUnavailableError(self.key, f"health {self._why_not()}")
        return await lifecycle.step(self._link, self._bridge, "health", self._start_timeout)

    def _contract(self, kind: str, key: str) -> Contract:
        if contract := self._contracts.get(f"{kind}:{key}"):
            return contract
        hint = suggest(key, [spec.key for spec in getattr(self.descriptor.manifest, kind)])
        raise errors.RouteError(f"plugin {self.key} has no {kind[:-1]} {key!r}; {hint}")

    async def _request(self, contract: Contract, payload: object, request_id: str | None) -> Any:
        number, label = next(self._numbers), contract.spec.key
        request_id = request_id or f"{self._prefix}-{number}"
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s %s id=%r input=%s", self.key, label, request_id, outline(payload))
        call = Call(number, label, request_id, b"", contract.seconds, asyncio.Future())
        self._submit(call, contract, payload)
        try:
            answer = await call.future
            if (contract.output or not contract.may_reply) and (breach := contract.breach(answer)):
                raise breach[0](self.key, f"{label} {breach[1]}", correlation_id=request_id)
        except asyncio.CancelledError:
            if call in self._queue:
                self._queue.remove(call)
            elif self._link:
                self._link.cancel(call)
            raise
        except errors.PluginError as error:
            # Not its message: a plugin's own words may quote the input.
            log.info("%s %s id=%r failed: %s", self.key, label, request_id, error.code)
            raise
        return answer

    def _submit(self, call: Call, contract: Contract, payload: object) -> None:
        if self.state in ("stopped", "failed"):
            return call.fail(errors.PluginUnavailableError, self.key, self._why_not())
        try:
            now = self._bridge.time()
            message = ["call", call.number, contract.scope, payload, call.correlation_id, now]
            call.frame = encode(message)
        except EncodingError as error:
            return call.fail(errors.PluginInputError, self.key, f"cannot take this input: {error}")
        if contract.input and (problem := contract.input.breach(payload)):
            why = f"was given an input that breaks inputSchema: {problem}"
            return call.fail(errors.PluginInputError, self.key, why)
        self._queue.append(call)
        self._pump()
        if len(self._queue) > self._limits.queue:
            why = f"was refused: the queue of {self._limits.queue} calls is full"
            self._queue.pop().fail(errors.PluginBusyError, self.key, why)
        return None

    def _pump(self) -> None:
        link = self._link
        if self._queue and link and self.state == "running" and not (link.ending or link.overdue):
            while self._queue and len(link.pending) < self._width:
                if not (call := self._queue.popleft()).future.done():
                    link.send(call)

    def _why_not(self) -> str:
        if self.state == "failed":
            return f"was refused: gave up after {self._limits.restarts} restarts; {self.last_error}"
        return f"was refused: the plugin is {self.state}"

    def _refuse(self, state: State) -> None:
        self.state = state
        while self._queue:
            self._queue.popleft().fail(errors.PluginUnavailableError, self.key, self._why_not())

    async def _connect(self) -> None:
        link = Connection(
            self._bridge, self._pump, in_process=self._in_process, python=self._python
        )
        try:
            missing = await lifecycle.start(link, self._bridge, self._start_timeout)
        finally:
            self._link = link if link.ready.is_set() else self._link
        if self.state == "stopped":
            await link.close()
            raise errors.PluginUnavailableError(self.key, "was stopped while it started")
        self.missing_handlers = [scope.partition(":")[2] for scope in missing]
        self.state = "running"
        self._pump()

    async def _supervise(self) -> None:
        failures = 0
        while link := self._link:
            born = time.monotonic()
            await link.ended.wait()
            self.state, self.last_error = "restarting", f"the last call {link.reason}"
            if link.served or time.monotonic() - born > _STABLE_AFTER:
                failures = 0
            while self.state == "restarting":
                if failures >= self._limits.restarts:
                    log.error("%s is given up after %d restarts", self.key, failures)
                    return self._refuse("failed")
                pause = self._limits.backoff * 2 ** min(failures, 30)
                await asyncio.sleep(min(pause, self._limits.longest_backoff))
                failures, self.restarts = failures + 1, self.restarts + 1
                log.info("%s restarts, attempt %d", self.key, failures)
                try:
                    await self._connect()
                except (QarigError, OSError) as error:
                    self.last_error = str(error)
        return None
