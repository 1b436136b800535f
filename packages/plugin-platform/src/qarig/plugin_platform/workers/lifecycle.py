"""Start is load, activate, health. Stop is deactivate, dispose, and the end of the whole tree."""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass, field
from typing import Any

import psutil

from qarig.core.sanitize import current_sanitizer, excerpt
from qarig.core.waiting import WaitTimeoutError, wait_for
from qarig.plugin_platform.errors import PluginError, PluginStartError, PluginUnavailableError
from qarig.plugin_platform.host_api.dispatch import Bridge
from qarig.plugin_platform.ipc import encode
from qarig.plugin_platform.packages.manifest import Manifest
from qarig.plugin_platform.sdk import SDK_VERSION
from qarig.plugin_platform.workers.connection import Call, Connection
from qarig.plugin_platform.workers.contracts import is_healthy

_INTERPRETER_LIMIT = 60.0
_SETTLING = 0.4
"""The share of the stop's time limit in which threads and processes may still end."""
_numbers = itertools.count(-1, -1)
"""Steps count down, and so never share a number with a worker's calls."""


@dataclass
class StopReport:
    """What was wrong with a stop. The worker and all that it started are gone either way."""

    errors: list[str] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    """Processes and threads that the plugin did not end itself."""


async def step(
    link: Connection, bridge: Bridge, name: str, seconds: float, payload: object = None
) -> Any:
    if link.ending:
        await link.ended.wait()
        raise PluginUnavailableError(bridge.descriptor.key, f"{name} {link.reason}")
    number = next(_numbers)
    frame = encode(["call", number, name, payload, name, bridge.time()])
    call = Call(number, name, name, frame, seconds, asyncio.get_running_loop().create_future())
    link.send(call)
    return await call.future


def _release(version: str) -> list[int]:
    return [int(part) for part in version.replace("+", "-").split("-")[0].split(".")]


def _start_message(bridge: Bridge) -> dict[str, Any]:
    descriptor, manifest = bridge.descriptor, bridge.descriptor.manifest
    if _release(manifest.min_api_sdk_version) > _release(SDK_VERSION):
        raise ValueError(f"it needs SDK {manifest.min_api_sdk_version}, and this is {SDK_VERSION}")
    message = {
        "descriptor": {
            "key": descriptor.key,
            "root": str(descriptor.root),
            "entry": descriptor.entry,
            "entryFile": str(descriptor.entry_file),
            "manifest": manifest.to_json() | {"pluginKey": descriptor.key},
        },
        "installationId": bridge.installation_id,
        "configKeys": manifest.config_keys,
        "config": bridge.snapshot(),
    }
    encode(message)  # Config that cannot be sent is refused before any process starts.
    return message


async def start(link: Connection, bridge: Bridge, seconds: float) -> list[str]:
    """Returns the scopes without a handler. After a failure no process is left."""
    key = bridge.descriptor.key
    try:
        message = _start_message(bridge)
    except ValueError as error:
        raise PluginStartError(key, f"cannot start: {error}", details={"phase": "setup"}) from None
    await link.open()
    phase = "load"
    try:
        # Python's own start is not the plugin's time.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(link.ready.wait(), _INTERPRETER_LIMIT)
        answers = {}
        for phase in ("load", "activate", "health"):
            payload = message if phase == "load" else None
            answers[phase] = await step(link, bridge, phase, seconds, payload)
        if not is_healthy(answers["health"]):
            raise PluginError(key, f"health reported {excerpt(answers['health'], 300)}")
    except BaseException as error:
        await link.close()
        if not isinstance(error, PluginError):
            raise
        why = str(error).removeprefix(f"plugin {key}: ")
        details = {**error.details, "phase": phase, "cause": error.code}
        raise PluginStartError(key, f"did not start: {why}", details=details) from None
    link.served = False  # Only a real call shows that a restart has helped.
    return list(answers["load"])


async def migrate(
    link: Connection, bridge: Bridge, steps: list[dict[str, str]], old: Manifest, seconds: float
) -> None:
    """Runs each step in a worker that loads no plugin, and keeps the config that they leave."""
    key = bridge.descriptor.key
    before = config = bridge.config.to_migrate(old, bridge.descriptor.manifest)
    current_sanitizer().register_environment(
        {k: v for k, v in before.items() if isinstance(v, str)}
    )
    await link.open()
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(link.ready.wait(), _INTERPRETER_LIMIT)
        for each in steps:
            try:
                config = await step(link, bridge, "migrate", seconds, {**each, "config": config})
            except PluginError as error:
                why = f"failed in {each['path']}: {str(error).removeprefix(f'plugin {key}: ')}"
                details = {**error.details, "phase": "migrate", "cause": error.code}
                raise PluginStartError(key, why, details=details) from None
    finally:
        await link.close()
    try:
        bridge.config.keep(before, config)
    except (TypeError, OSError) as error:
        why = f"cannot keep its migrated config: {error}"
        raise PluginStartError(key, why, details={"phase": "migrate"}) from None


async def _leftovers(link: Connection, bridge: Bridge, seconds: float) -> list[str]:
    found: list[str] = []

    async def none_left() -> bool:
        names = [f"thread {name}" for name in await step(link, bridge, "threads", seconds)]
        for process in await asyncio.to_thread(link.process.children):
            with contextlib.suppress(psutil.Error):
                names.append(f"process {excerpt(' '.join(process.cmdline()), 100)}")
        found[:] = names
        return not names

    with contextlib.suppress(WaitTimeoutError, PluginError):
        if not await none_left():
            await wait_for(none_left, timeout=_SETTLING * seconds, interval=0.1)
    return found


async def stop(link: Connection, bridge: Bridge, seconds: float) -> StopReport:
    report = StopReport()
    try:
        with contextlib.suppress(WaitTimeoutError):
            await wait_for(lambda: not link.pending or bool(link.ending), timeout=seconds)
        for name in ("deactivate", "dispose"):
            if link.ending or link.pending:
                return report
            try:
                await step(link, bridge, name, seconds)
            except PluginError as error:
                report.errors.append(str(error))
        if not link.overdue:
            report.leftovers = await _leftovers(link, bridge, seconds)
        return report
    finally:
        await link.close()
