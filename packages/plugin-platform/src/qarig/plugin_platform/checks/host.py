"""What a plugin asks of its host, against what its manifest declares."""

from qarig.core import Checks
from qarig.plugin_platform.harness.harness import PluginsHarness
from qarig.plugin_platform.harness.lifecycle import LifecycleRecord
from qarig.plugin_platform.static.declarations import undeclared

checks = Checks[PluginsHarness]()


def _refused(record: LifecycleRecord, code: str) -> list[str]:
    """Also where the plugin caught the error and went on."""
    calls = [call for call in record.journal if call.error == code]
    seen = [f"{call.handler} called {call.method}: {call.message}" for call in calls]
    written = [text for kind, text in undeclared(record.package) if kind == code]
    return [f"plugin {record.package.key}: {text}" for text in (*seen, *written)]


@checks.must("declared.permissions")
async def permissions(harness: PluginsHarness) -> None:
    """The host denies what needs a permission that the package or the handler does not list."""
    records = harness.records
    errors = [a.error for record in records for a in record.attempts if a.error]
    # A denial that came from a host call is in the journal already.
    denied = [e for e in errors if e.code == "denied" and e.details.get("type") != "HostError"]
    harness.require_none(
        [*(text for record in records for text in _refused(record, "denied")), *denied]
    )


@checks.must("declared.config-keys")
async def config_keys(harness: PluginsHarness) -> None:
    """A config key that is not declared cannot be read, whatever the operator sets it to."""
    harness.require_none(
        [text for record in harness.records for text in _refused(record, "undeclared_key")]
    )


@checks.must("host.methods")
async def host_methods(harness: PluginsHarness) -> None:
    """A host method that does not exist, or is given the wrong arguments, always fails."""
    records, codes = harness.records, ("unknown_method", "bad_arguments")
    harness.require_none(
        [text for record in records for code in codes for text in _refused(record, code)]
    )


@checks.must("files.inside")
async def files_inside(harness: PluginsHarness) -> None:
    """The host refuses a path that leaves the package or the storage."""
    harness.require_none(
        [text for record in harness.records for text in _refused(record, "outside")]
    )


@checks.must("files.code-unchanged")
async def code_unchanged(harness: PluginsHarness) -> None:
    """What a plugin writes into its own package is lost at the next upgrade."""
    records = harness.records
    harness.require_none(
        [f"plugin {x.package.key}: changed {name}" for x in records for name in x.changed_files]
    )
