"""The suite `plugins`."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from qarig.core import (
    CannotRunError,
    Check,
    Clue,
    Example,
    Inconclusive,
    Observed,
    Run,
    Skip,
    Suite,
    UsageError,
    load_target,
)
from qarig.plugin_platform.checks import ALL_CHECKS
from qarig.plugin_platform.harness.harness import PluginsHarness
from qarig.plugin_platform.packages.discovery import packages_in
from qarig.plugin_platform.settings import PluginsSettings

_KEPT_FOR_CHECKS = 4.0


def _require_evidence(harness: PluginsHarness, check_id: str) -> None:
    harness.require_read()
    if not check_id.startswith(("manifest.", "gate.")):
        if check_id != "entry.contract":
            harness.require_started()
        harness.require_finished()


class PluginsSuite(Suite[PluginsSettings, PluginsHarness]):
    """Start, call and stop plugins, and check that they keep to their manifests."""

    name = "plugins"
    command = "plugins check"
    settings = PluginsSettings
    variables = ("QA_PLUGINS_TOKEN",)
    main_job = "answer a call"
    open_timeout = None
    example = Example(
        "A plugin package, or a folder of them.",
        {"dir": "plugins"},
        [Clue("plugin.json", '"entry"', {"dir": "{folder}"})],
    )

    def checks(self, settings: PluginsSettings) -> Sequence[Check[PluginsHarness]]:
        return ALL_CHECKS

    def describe(self, settings: PluginsSettings) -> str:
        return f"the plugins in {settings.dir}" if settings.dir else "the built-in example plugins"

    def concurrency(self, settings: PluginsSettings) -> int:
        return 2 * (os.cpu_count() or 1)

    @asynccontextmanager
    async def open(self, settings: PluginsSettings, run: Run) -> AsyncIterator[PluginsHarness]:
        for folder in settings.platform:
            if not folder.exists():
                raise UsageError(f"--platform: {folder} does not exist")
        harness = PluginsHarness(packages_in(settings.dir or load_target("plugins")), settings)
        running = asyncio.create_task(harness.run_all(run))
        try:
            # The checks get the last of the run's time, to report what was found until then.
            left = run.deadline - time.monotonic()
            limit = None if left == math.inf else left - min(_KEPT_FOR_CHECKS, left / 4)
            if (await asyncio.wait([running], timeout=limit))[0]:
                running.result()
            if any(not a.error for record in harness.records for a in record.attempts):
                run.saw_main_job()
            is_cut = running.cancel()
            yield harness
        finally:
            if not running.cancelling():
                running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        if is_cut:
            raise CannotRunError("the run reached its time limit; raise it with --time-limit")

    async def call_check(
        self, opened: PluginsHarness, check: Check[PluginsHarness]
    ) -> Observed | None:
        """A finding stands. Any other verdict needs every package to have got that far."""
        try:
            seen = await check.function(opened)
        except (Skip, Inconclusive):
            _require_evidence(opened, check.id)
            raise
        _require_evidence(opened, check.id)
        return seen


SUITE = PluginsSuite()
