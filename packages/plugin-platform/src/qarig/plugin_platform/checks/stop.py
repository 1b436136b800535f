"""Stopping a plugin, and starting it or its next version on the same storage."""

from qarig.core import Checks, Observed, Skip
from qarig.plugin_platform.harness.harness import PluginsHarness

checks = Checks[PluginsHarness]()


@checks.must("lifecycle.stop")
async def stop(harness: PluginsHarness) -> None:
    """A `deactivate` or `dispose` that raises or hangs stalls every disable and upgrade."""
    harness.require_none(
        [e for record in harness.started for stop in record.stops for e in stop.errors]
    )


@checks.must("lifecycle.leftovers")
async def leftovers(harness: PluginsHarness) -> None:
    """A process or thread that is still there after `dispose` is killed in the midst of work."""
    harness.require_none(
        [
            f"plugin {record.package.key}: left the {name} running"
            for record in harness.started
            for stop in record.stops
            for name in stop.leftovers
        ]
    )


@checks.must("lifecycle.restart")
async def restart(harness: PluginsHarness) -> None:
    """A plugin that cannot start on its own storage is lost at the host's first restart."""
    harness.require_none(
        [record.restart_error for record in harness.started if record.restart_error]
    )


@checks.must("lifecycle.upgrade")
async def upgrade(harness: PluginsHarness) -> Observed:
    """A version that fails on an earlier version's data cannot be used where that is installed."""
    tried = [(r.package.key, *upgrade) for r in harness.started for upgrade in r.upgrades]
    if not tried:
        raise Skip("no plugin has migrations or upgrade cases, and --upgrade-from is not given")
    failed = [f"{key} from {old}" for key, old, errors in tried if errors]
    harness.require_none([error for *_, errors in tried for error in errors], upgrades=failed)
    return Observed(", ".join(f"{key} from {old}" for key, old, _ in tried))
