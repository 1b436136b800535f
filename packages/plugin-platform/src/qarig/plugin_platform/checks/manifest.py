"""Checks of what a package is, made without running it."""

from qarig.core import Checks, Observed
from qarig.plugin_platform.harness.harness import PluginsHarness

checks = Checks[PluginsHarness]()


@checks.must("manifest.valid")
async def valid(harness: PluginsHarness) -> Observed:
    """No host loads a package whose manifest is wrong, or whose key is taken."""
    harness.require_none(harness.manifest_problems)
    return Observed(", ".join(package.key for package in harness.packages))


@checks.must("manifest.files")
async def files(harness: PluginsHarness) -> None:
    """An entry, asset or migration that is declared and not shipped fails once installed."""
    problems = []
    for package in harness.packages:
        listed = [spec.path for spec in (*package.manifest.assets, *package.manifest.migrations)]
        missing = [path for path in (package.entry, *listed) if not (package.root / path).exists()]
        problems += [f"plugin {package.key}: {path} does not exist" for path in missing]
    harness.require_none(problems)


@checks.should("manifest.narrowing")
async def narrowing(harness: PluginsHarness) -> None:
    """A handler's permission that its package lacks is not granted, whatever the handler lists."""
    harness.require_none(
        [
            f"plugin {package.key}: {spec.key} lists {name}, which the package does not"
            for package in harness.packages
            for spec in (*package.manifest.operations, *package.manifest.tasks)
            for name in getattr(spec, "permissions", None) or ()
            if name not in package.manifest.permissions
        ]
    )
