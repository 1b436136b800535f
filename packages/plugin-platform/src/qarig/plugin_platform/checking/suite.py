"""The suite `plugins`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from qarig.core import Check, Run, Suite, UsageError, load_target
from qarig.plugin_platform.checking import life_checks, package_checks
from qarig.plugin_platform.checking.subject import PluginsSettings, Subject
from qarig.plugin_platform.packages.discovery import packages_in


class PluginsSuite(Suite[PluginsSettings, Subject]):
    name = "plugins"
    command = "plugins check"
    settings = PluginsSettings

    def checks(self, settings: PluginsSettings) -> Sequence[Check[Subject]]:
        return [*package_checks.manifest_checks, *life_checks.checks, *package_checks.gate_checks]

    def describe(self, settings: PluginsSettings) -> str:
        return f"the plugins in {settings.dir}" if settings.dir else "the built-in example plugins"

    @asynccontextmanager
    async def open(self, settings: PluginsSettings, run: Run) -> AsyncIterator[Subject]:
        for folder in settings.platform:
            if not folder.exists():
                raise UsageError(f"--platform: {folder} does not exist")
        subject = Subject(packages_in(settings.dir or load_target("plugins")), settings, run)
        try:
            yield subject
        finally:
            await subject.close()


SUITE = PluginsSuite()
