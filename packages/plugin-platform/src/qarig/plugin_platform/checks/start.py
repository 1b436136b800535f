"""Loading a plugin and starting it."""

from qarig.core import Checks
from qarig.plugin_platform.harness.cases import CASES
from qarig.plugin_platform.harness.harness import PluginsHarness

checks = Checks[PluginsHarness]()


@checks.must("entry.contract")
async def entry_contract(harness: PluginsHarness) -> None:
    """The host cannot use an entry unless `create_plugin` gives an instance with `health`."""
    records = harness.records
    harness.require_none([record.start_error for record in records if record.failed_to_load])


@checks.must("lifecycle.start")
async def start(harness: PluginsHarness) -> None:
    """A plugin that fails, hangs or is unhealthy at its start is never enabled."""
    failed = [r for r in harness.records if r.start_error and not r.failed_to_load]
    harness.require_none([record.start_error for record in failed if not record.lacked_network])
    hint = f"if it needs HTTP to start, script that in {CASES}"
    harness.require_none([f"{record.start_error}; {hint}" for record in failed])
