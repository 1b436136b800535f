"""Loading a plugin and starting it."""

from qarig.core import Checks
from qarig.plugin_platform.harness.cases import CASES
from qarig.plugin_platform.harness.harness import LIMIT, PluginsHarness, report, report_errors

checks = Checks[PluginsHarness]()


@checks.must("entry.contract", timeout=LIMIT)
async def entry_contract(harness: PluginsHarness) -> None:
    """The host cannot use an entry unless `create_plugin` gives an instance with `health`."""
    records = await harness.records()
    errors = [record.start_error for record in records if record.start_error]
    report_errors([e for e in errors if e.details["phase"] in ("setup", "load")])


@checks.must("lifecycle.start", timeout=LIMIT)
async def start(harness: PluginsHarness) -> None:
    """A plugin that fails, hangs or is unhealthy at its start is never enabled."""
    records = await harness.records()
    failed = [
        (record.start_error, record.lacked_network) for record in records if record.start_error
    ]
    late = [
        (e, lacked_network)
        for e, lacked_network in failed
        if e.details["phase"] in ("activate", "health")
    ]
    report_errors([error for error, lacked_network in late if not lacked_network])
    if late:
        report([f"{late[0][0]}; if it needs HTTP to start, script that in {CASES}"])
    await harness.started()
