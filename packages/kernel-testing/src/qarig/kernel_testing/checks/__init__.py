"""The checks of `qa kernel`, in the order in which they run."""

from dataclasses import replace

from qarig.core import Check, Observed
from qarig.kernel_testing.checks import (
    basics,
    cancels,
    channel,
    chaos,
    faults,
    keys,
    replicas,
    streams,
    tenants,
)
from qarig.kernel_testing.suite.rig import Rig

# Each wait has a limit of its own, which grows with the settings, and so has the run.
_NO_LIMIT = 7 * 24 * 3600.0
_GROUPS = ("basics", "tenants", "replicas", "faults", "chaos", "keys")
_MODULES = (basics, cancels, streams, tenants, replicas, faults, channel, chaos, keys)


def _in_its_turn(check: Check[Rig]) -> Check[Rig]:
    async def function(rig: Rig) -> Observed | None:
        async with rig.slots:
            return await check.function(rig)

    return replace(check, function=function, timeout=_NO_LIMIT)


CHECKS = sorted(
    (_in_its_turn(check) for module in _MODULES for check in module.checks),
    key=lambda check: _GROUPS.index(check.id.partition(".")[0]),
)
