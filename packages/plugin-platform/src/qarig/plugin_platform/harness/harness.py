"""What the checks are given. Each package is run once, before the first check."""

import asyncio
from collections.abc import Sequence
from functools import cached_property

from qarig.core import Blocked, Finding, Inconclusive, Run, UsageError
from qarig.core.reports.identity import cause_of
from qarig.plugin_platform.errors import PluginError
from qarig.plugin_platform.harness.cases import Cases, read_cases
from qarig.plugin_platform.harness.lifecycle import OUT_OF_TIME, LifecycleRecord, run_lifecycle
from qarig.plugin_platform.harness.upgrades import run_upgrades
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.discovery import Discovery, packages_in
from qarig.plugin_platform.settings import PluginsSettings
from qarig.plugin_platform.static.gate import Breach, run_gate


class PluginsHarness:
    """The packages, and a record of how each one started, answered and stopped."""

    def __init__(self, found: Discovery, settings: PluginsSettings) -> None:
        self.packages, self.rejected = found
        self.settings = settings
        self.records = [LifecycleRecord(package) for package in self.packages]
        self._cases = [read_cases(package) for package in self.packages]
        earlier = packages_in(settings.upgrade_from).descriptors if settings.upgrade_from else []
        self._earlier = {package.key: package for package in earlier}
        if settings.upgrade_from and not self._earlier.keys() & {p.key for p in self.packages}:
            raise UsageError(f"{settings.upgrade_from} holds no valid version of these plugins")
        for package in () if settings.allow_installs else (*self.packages, *earlier):
            if package.manifest.dependencies:
                raise UsageError(f"plugin {package.key} has dependencies; give --allow-installs")

    async def run_all(self, run: Run) -> None:
        settings, slots = self.settings, asyncio.Semaphore(run.jobs)
        host = Host(
            config=settings.config,
            policy=run.policy,
            allow_hosts=settings.allow_hosts,
            allow_installs=settings.allow_installs,
        )
        network = bool(settings.allow_hosts or run.policy.allowed_hosts)

        async def one(record: LifecycleRecord, cases: Cases) -> None:
            async with slots:
                await run_lifecycle(record, cases, host, network=network, timeout=settings.timeout)
                if not (record.start_error or record.unfinished):
                    earlier, limit = self._earlier.get(record.package.key), settings.timeout
                    await run_upgrades(record, cases, earlier, host, network=network, timeout=limit)
                record.upgrades_finished = True
            if record.output:
                run.write(f"{record.package.key}.log", record.output)

        async with asyncio.TaskGroup() as group:
            for record, cases in zip(self.records, self._cases, strict=True):
                group.create_task(one(record, cases))

    @property
    def started(self) -> list[LifecycleRecord]:
        return [record for record in self.records if not record.start_error]

    @property
    def manifest_problems(self) -> list[str]:
        return [line for _, error in self.rejected for line in str(error).splitlines()]

    @cached_property
    def breaches(self) -> list[Breach]:
        chosen = self.settings
        return run_gate(
            self.packages, platform=chosen.platform, forbid=chosen.forbid, public=chosen.public
        )

    def finding(self, problems: Sequence[object], **evidence: object) -> Finding:
        """One finding for errors or texts, which leads with the first."""
        findings = {str(problem): _finding(problem) for problem in problems}
        if len(findings) > 1:
            evidence["problems"] = list(findings)
        return Finding.first_of(list(findings.values()), **evidence)

    def require_none(self, problems: Sequence[object], **evidence: object) -> None:
        if problems:
            raise self.finding(problems, **evidence)

    def require_read(self) -> None:
        """A check cannot pass while a package is left out."""
        if self.rejected:
            raise Inconclusive.blocked_by("manifest.valid", self.finding(self.manifest_problems))

    def require_finished(self) -> None:
        for record in self.records:
            if record.unfinished:
                raise Blocked(record.unfinished)
            if not record.upgrades_finished:
                raise Blocked(OUT_OF_TIME)

    def require_started(self) -> None:
        for record in self.records:
            if record.start_error:
                check = "entry.contract" if record.failed_to_load else "lifecycle.start"
                raise Inconclusive.blocked_by(check, self.finding([record.start_error]))


def _finding(problem: object) -> Finding:
    if not isinstance(problem, PluginError):
        return Finding(str(problem))
    details = problem.details
    # After the next colon come the plugin's own words, which may differ in each run.
    what = cause_of(str(problem).split(": ")[1])
    cause = filter(None, (problem.plugin, what, details.get("phase")))
    traceback = {"traceback": details["traceback"]} if details.get("traceback") else {}
    return Finding(str(problem), **traceback).because(": ".join(cause))
