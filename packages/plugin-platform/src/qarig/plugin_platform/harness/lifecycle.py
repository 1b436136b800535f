"""Takes one package through its whole lifecycle, and records what happened. It judges nothing."""

import asyncio
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from qarig.core.processes.watchdog import temp_folder
from qarig.plugin_platform.authoring.fake_host import FakeHost
from qarig.plugin_platform.errors import PluginError, PluginStartError
from qarig.plugin_platform.harness.cases import Cases, Planned, plan, samples
from qarig.plugin_platform.host_api.host import Host, HostCall
from qarig.plugin_platform.packages.content import file_hashes
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.workers.lifecycle import StopReport
from qarig.plugin_platform.workers.worker import Limits, Worker

OUT_OF_TIME = "the run reached its time limit; raise it with --time-limit"


class Attempt(NamedTuple):
    planned: Planned
    answer: Any
    error: PluginError | None
    host_failed: bool
    """A host call failed meanwhile, as HTTP does without a script, so an error proves little."""


@dataclass
class LifecycleRecord:
    package: Descriptor
    start_error: PluginStartError | None = None
    restart_error: PluginStartError | None = None
    restarted: bool = False
    unfinished: str | None = OUT_OF_TIME
    """Why not every call was made. `None` once all were."""
    missing_handlers: list[str] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    journal: list[HostCall] = field(default_factory=list)
    stops: list[StopReport] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    output: str = ""
    upgrades: list[tuple[str, list[Exception]]] = field(default_factory=list)
    """Each version that it was upgraded from, with what then failed."""
    upgrades_finished: bool = False

    @property
    def failed_to_load(self) -> bool:
        return bool(self.start_error and self.start_error.details["phase"] in ("setup", "load"))

    @property
    def lacked_network(self) -> bool:
        """It may have failed to start only for want of the network."""
        return any(call.error in ("http_failed", "host_refused") for call in self.journal)


def host_for(record: LifecycleRecord, cases: Cases, given: Host, *, network: bool) -> Host:
    schema = record.package.manifest.config_schema or {}
    required = next(iter(samples(schema)), None) if schema.get("required") else None
    config = {**(required if isinstance(required, dict) else {}), **cases.config, **given.config}
    if network:
        note = record.journal.append
        return replace(given, config=config, dictionaries=cases.dictionaries, on_call=note)
    fake = FakeHost()
    for answer in reversed(cases.http):
        fake.script(
            answer.url,
            method=answer.method,
            status=answer.status,
            json=answer.data,
            body=answer.base64 or answer.body,
        )
    # The real clock: a sleep that outlasts the time limit must be seen to.
    return Host(
        config=config,
        dictionaries=cases.dictionaries,
        allow_hosts=["*"],
        transport=fake.transport,
        on_call=record.journal.append,
        allow_installs=given.allow_installs,
    )


async def _attempt(worker: Worker, planned: Planned, record: LifecycleRecord) -> Attempt:
    key, seen, answer, error = planned.spec.key, len(record.journal), None, None
    try:
        if planned.kind == "tasks":
            answer = await worker.run_task(key)
        elif planned.kind == "events":
            answer = await worker.deliver(key, planned.input or {})
        else:
            answer = await worker.call(key, planned.input)
    except PluginError as failure:
        error = failure
    return Attempt(planned, answer, error, any(call.error for call in record.journal[seen:]))


async def exercise(
    worker: Worker, record: LifecycleRecord, cases: Cases, timeout: float
) -> str | None:
    """Makes the calls, or says why not all. A handler that has cost a worker gets no more."""
    broken, stalled, key = set(record.missing_handlers), 0.0, record.package.key
    for planned in plan(record.package, cases):
        if planned.spec.key in broken:
            continue
        if stalled >= timeout / 2:
            return f"plugin {key} hangs, so {planned.spec.key} was not called"
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                attempt = await _attempt(worker, planned, record)
        except TimeoutError:
            waited = f"gave no answer in {timeout:g} s; raise timeout under [plugins]"
            return f"plugin {key}: {planned.spec.key} {waited}"
        record.attempts.append(attempt)
        if attempt.error and attempt.error.code in ("timeout", "crash", "memory"):
            broken.add(planned.spec.key)
            record.output += worker.output
            stalled += (time.monotonic() - started) * (attempt.error.code == "timeout")
    return None


async def run_lifecycle(
    record: LifecycleRecord, cases: Cases, given: Host, *, network: bool, timeout: float
) -> None:
    """Fills in the record as it goes, so that a run that is cut off keeps what was seen."""
    package, unfinished = record.package, None
    before, host = file_hashes(package.root), host_for(record, cases, given, network=network)
    with temp_folder("storage") as storage:
        stop_timeout = max(Limits.stop_timeout, timeout / 12)
        limits = Limits(
            stop_timeout=stop_timeout, restarts=1000, backoff=0.01, longest_backoff=0.01
        )
        worker = Worker(package, host=host, storage=storage, limits=limits)
        try:
            await worker.start()
            record.missing_handlers = worker.missing_handlers
            unfinished = await exercise(worker, record, cases, timeout)
            record.stops.append(await worker.stop())
            record.output += worker.output
            record.restarted = True
            await worker.start()
            record.stops.append(await worker.stop())
        except PluginStartError as error:
            record.output += worker.output
            if record.restarted:
                record.restart_error = error
            else:
                record.start_error = error
        finally:
            await worker.stop()
    after = file_hashes(package.root)
    record.changed_files = sorted({name for name, _ in before.items() ^ after.items()})
    record.unfinished = unfinished
