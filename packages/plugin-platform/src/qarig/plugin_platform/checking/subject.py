"""What the checks are given. Each package is run once, when a check first needs it."""

import asyncio
import os
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from pydantic import Field

from qarig.core import Finding, Inconclusive, Run, Section
from qarig.plugin_platform.bridge.host import Host
from qarig.plugin_platform.checking.cases import read_cases
from qarig.plugin_platform.checking.gate import Breach, run_gate
from qarig.plugin_platform.checking.probe import Life, live
from qarig.plugin_platform.packages.discovery import Discovery

_KEPT_FOR_STOPS = 15.0


class PluginsSettings(Section):
    dir: Path | None = None
    """A package, or a folder of packages. Unset: the built-in examples."""
    config: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """Config for the plugins, over that of `plugin.cases.json`."""
    allow_hosts: tuple[str, ...] = ()
    """Hosts that plugins may reach. With none here or in the policy, HTTP is scripted."""
    platform: tuple[Path, ...] = ()
    """Folders of platform code, for the gate."""
    forbid: tuple[str, ...] = ()
    """Globs of symbols that platform code must not hold."""
    public: tuple[str, ...] = ()
    """Modules of the platform that plugins may import."""


class Subject:
    def __init__(self, found: Discovery, settings: PluginsSettings, run: Run) -> None:
        self.packages, self.rejected = found
        self.settings, self._run = settings, run
        self._cases = [read_cases(package) for package in self.packages]
        self._lives: asyncio.Task[list[Life]] | None = None

    def require_packages(self) -> None:
        if not self.packages:
            raise Inconclusive("no manifest could be read")

    @cached_property
    def breaches(self) -> list[Breach]:
        chosen = self.settings
        return run_gate(
            self.packages, platform=chosen.platform, forbid=chosen.forbid, public=chosen.public
        )

    async def lives(self) -> list[Life]:
        self.require_packages()
        self._lives = self._lives or asyncio.create_task(self._live_all())
        return await asyncio.shield(self._lives)

    async def started(self) -> list[Life]:
        if started := [life for life in await self.lives() if not life.start_error]:
            return started
        raise Inconclusive("no plugin started")

    async def close(self) -> None:
        if self._lives:
            self._lives.cancel()
            await asyncio.gather(self._lives, return_exceptions=True)

    async def _live_all(self) -> list[Life]:
        run, slots = self._run, asyncio.Semaphore(2 * (os.cpu_count() or 1))
        hosts = self.settings.allow_hosts
        host = Host(config=self.settings.config, policy=run.policy, allow_hosts=hosts)
        network = bool(hosts or run.policy.allowed_hosts)
        deadline = run.deadline - min(_KEPT_FOR_STOPS, (run.deadline - time.monotonic()) / 4)

        async def one(index: int) -> Life:
            async with slots:
                package, cases = self.packages[index], self._cases[index]
                life = await live(package, cases, host, network=network, deadline=deadline)
            if life.output:
                run.write(f"{package.key}.log", life.output)
            return life

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(index)) for index in range(len(self.packages))]
        return [task.result() for task in tasks]


def report(problems: Sequence[object], **evidence: object) -> None:
    """Raise a finding that leads with the first problem, if there is any."""
    if texts := list(dict.fromkeys(map(str, problems))):
        if len(texts) == 1:
            raise Finding(texts[0], **evidence)
        raise Finding(f"{texts[0]} (and {len(texts) - 1} more)", problems=texts, **evidence)
