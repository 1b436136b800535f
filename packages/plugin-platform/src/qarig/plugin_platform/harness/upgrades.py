"""Upgrades a package from older data, and notes what then fails."""

from dataclasses import replace
from pathlib import Path

from qarig.core import UsageError, temp_folder
from qarig.plugin_platform.errors import PluginError
from qarig.plugin_platform.harness.cases import Cases, Upgrade, read_cases
from qarig.plugin_platform.harness.lifecycle import LifecycleRecord, exercise, host_for
from qarig.plugin_platform.host_api.files import Files
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.packages.manifest import Manifest
from qarig.plugin_platform.packages.upgrades import migrations_between
from qarig.plugin_platform.workers.worker import Worker


def _as_of(manifest: Manifest, case: Upgrade) -> Manifest:
    """What stands for the manifest of a version that we do not have."""
    runtime = manifest.runtime.model_copy(update={"config_keys": tuple(case.config)})
    older = {"version": case.from_version, "migrations": (), "config_schema": None}
    return manifest.model_copy(update={**older, "runtime": runtime})


async def run_upgrades(
    record: LifecycleRecord,
    cases: Cases,
    earlier: Descriptor | None,
    given: Host,
    *,
    network: bool,
    timeout: float,
) -> None:
    """From the earlier package after its own calls, and from each state in the cases."""
    package, manifest = record.package, record.package.manifest
    worked = {a.planned.spec.key for a in record.attempts}
    worked -= {a.planned.spec.key for a in record.attempts if a.error}

    async def upgrade(old: Manifest, storage: Path, config: dict[str, object]) -> None:
        after = LifecycleRecord(package)
        host = host_for(after, cases, given, network=network)
        # The old config, as on a real host. A key that is new and required comes from the cases.
        migrating = replace(host, config=config)
        failures: list[Exception] = []
        try:
            await Worker(package, host=migrating, storage=storage).migrate(old)
            changed = {**host.config, **config}
            async with Worker(package, host=replace(host, config=changed), storage=storage) as new:
                record.unfinished = record.unfinished or await exercise(new, after, cases, timeout)
        except (PluginError, UsageError) as error:
            failures.append(error)
        failures += [a.error for a in after.attempts if a.error and a.planned.spec.key in worked]
        record.upgrades.append((old.version, failures))

    if earlier:
        before, old_cases = LifecycleRecord(earlier), read_cases(earlier)
        host = host_for(before, old_cases, given, network=network)
        with temp_folder("storage") as storage:
            try:
                async with Worker(earlier, host=host, storage=storage) as old:
                    await exercise(old, before, old_cases, timeout)
            except PluginError as error:
                record.unfinished = f"the version in --upgrade-from does not run: {error}"
                return
            await upgrade(earlier.manifest, storage, dict(host.config))
    states = cases.upgrades
    if not (states or earlier) and manifest.migrations:
        try:
            migrates = bool(migrations_between(manifest, "0.0.0", manifest.version))
        except UsageError:
            migrates = True
        # An installation may never have stored anything.
        states = (Upgrade.model_validate({"from": "0.0.0"}),) * migrates
    for case in states:
        with temp_folder("storage") as storage:
            for name, value in case.storage.items():
                Files(package.root, storage).write_json_file(name, value)
            await upgrade(_as_of(manifest, case), storage, case.config)
