"""Stopping a plugin, and starting it again on the same storage."""

from qarig.core import Checks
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
