"""The suite `plugins`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from qarig.core import Check, Clue, Example, Run, Suite, UsageError, load_target
from qarig.plugin_platform.checks import ALL_CHECKS
from qarig.plugin_platform.harness.harness import PluginsHarness
from qarig.plugin_platform.packages.discovery import packages_in
from qarig.plugin_platform.settings import PluginsSettings


class PluginsSuite(Suite[PluginsSettings, PluginsHarness]):
    """Start, call and stop plugins, and check that they keep to their manifests."""

    name = "plugins"
    command = "plugins check"
    settings = PluginsSettings
    variables = ("QA_PLUGINS_TOKEN",)
    example = Example(
        "A plugin package, or a folder of them.",
        {"dir": "plugins"},
        [Clue("plugin.json", '"entry"', {"dir": "{folder}"})],
    )

    def checks(self, settings: PluginsSettings) -> Sequence[Check[PluginsHarness]]:
        return ALL_CHECKS

    def describe(self, settings: PluginsSettings) -> str:
        return f"the plugins in {settings.dir}" if settings.dir else "the built-in example plugins"

    @asynccontextmanager
    async def open(self, settings: PluginsSettings, run: Run) -> AsyncIterator[PluginsHarness]:
        for folder in settings.platform:
            if not folder.exists():
                raise UsageError(f"--platform: {folder} does not exist")
        harness = PluginsHarness(packages_in(settings.dir or load_target("plugins")), settings, run)
        try:
            yield harness
        finally:
            await harness.close()


SUITE = PluginsSuite()
