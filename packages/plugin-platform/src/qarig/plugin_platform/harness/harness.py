"""What the checks are given. Each package is run once, when a check first needs it."""

import asyncio
import os
import time
from collections.abc import Sequence
from functools import cached_property

from qarig.core import Finding, Inconclusive, Run
from qarig.plugin_platform.errors import PluginError
from qarig.plugin_platform.harness.cases import read_cases
from qarig.plugin_platform.harness.lifecycle import LifecycleRecord, run_lifecycle
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.discovery import Discovery
from qarig.plugin_platform.settings import PluginsSettings
from qarig.plugin_platform.static.gate import Breach, run_gate

_KEPT_FOR_STOPS = 15.0


class PluginsHarness:
    """The packages, and a record of how each one started, answered and stopped."""

    def __init__(self, found: Discovery, settings: PluginsSettings, run: Run) -> None:
        self.packages, self.rejected = found
        self.settings, self._run = settings, run
        self._cases = [read_cases(package) for package in self.packages]
        self._records: asyncio.Task[list[LifecycleRecord]] | None = None

    def require_packages(self) -> None:
        if not self.packages:
            raise Inconclusive.blocked_by("manifest.valid", self.finding(self.manifest_problems))

    @cached_property
    def breaches(self) -> list[Breach]:
        chosen = self.settings
        return run_gate(
            self.packages, platform=chosen.platform, forbid=chosen.forbid, public=chosen.public
        )

    async def records(self) -> list[LifecycleRecord]:
        self.require_packages()
        self._records = self._records or asyncio.create_task(self._run_all())
        return await asyncio.shield(self._records)

    async def started(self) -> list[LifecycleRecord]:
        records = await self.records()
        if started := [record for record in records if not record.start_error]:
            return started
        check = "entry.contract" if records[0].failed_to_load else "lifecycle.start"
        raise Inconclusive.blocked_by(check, self.finding([records[0].start_error]))

    def finding(self, problems: Sequence[object], **evidence: object) -> Finding:
        """One finding for errors or texts, which leads with the first."""
        texts, first = list(dict.fromkeys(map(str, problems))), problems[0]
        if isinstance(first, PluginError) and (traceback := first.details.get("traceback")):
            evidence["traceback"] = traceback
        if len(texts) > 1:
            evidence["problems"] = texts
        return Finding.first_of([Finding(text) for text in texts], **evidence)

    def require_none(self, problems: Sequence[object], **evidence: object) -> None:
        if problems:
            raise self.finding(problems, **evidence)

    @property
    def manifest_problems(self) -> list[str]:
        return [line for _, error in self.rejected for line in str(error).splitlines()]

    async def close(self) -> None:
        if self._records:
            self._records.cancel()
            await asyncio.gather(self._records, return_exceptions=True)

    async def _run_all(self) -> list[LifecycleRecord]:
        run, slots = self._run, asyncio.Semaphore(2 * (os.cpu_count() or 1))
        hosts = self.settings.allow_hosts
        host = Host(config=self.settings.config, policy=run.policy, allow_hosts=hosts)
        network = bool(hosts or run.policy.allowed_hosts)
        deadline = run.deadline - min(_KEPT_FOR_STOPS, (run.deadline - time.monotonic()) / 4)

        async def one(index: int) -> LifecycleRecord:
            async with slots:
                package, cases = self.packages[index], self._cases[index]
                record = await run_lifecycle(
                    package, cases, host, network=network, deadline=deadline
                )
            if record.output:
                run.write(f"{package.key}.log", record.output)
            return record

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(index)) for index in range(len(self.packages))]
        return [task.result() for task in tasks]
