"""The trials of the kernel suite's self-test."""

from typing import Any

from qarig.core import Trial
from qarig.kernel_testing import KernelSettings, Promises
from qarig.reference.kernel.targets import REFERENCE, START

# Trials run side by side, so each gets less of the machine than a user's run would.
_TIMEOUT = 20.0


def _settings(variant: str, **changes: Any) -> KernelSettings:
    return KernelSettings(start=f"{START}.defects {variant}", **{"timeout": _TIMEOUT, **changes})


def trials() -> list[Trial]:
    from qarig.reference.kernel.defects import VARIANTS

    found = [
        Trial("healthy", REFERENCE.model_copy(update={"timeout": _TIMEOUT})),
        Trial(
            "healthy-chatty",
            _settings("chatty", promises=Promises(concurrency="reject")),
            only=("basics", "replicas", "faults.kill-model", "faults.kill-accepted"),
        ),
        Trial(
            "healthy-cautious",
            _settings("cautious", replicas=1, chaos_faults=1),
            only=("basics", "faults.kill-*", "chaos"),
        ),
        Trial(
            "healthy-bare",
            _settings("bare"),
            only=("basics", "tenants", "replicas", "faults.channel-failover", "keys"),
        ),
    ]
    brief = {"timeout": 4, "promises": Promises(recovery=4)}
    for name, variant in VARIANTS.items():
        if variant.catches:
            single = not any(c.startswith(("replicas", "faults", "chaos")) for c in variant.catches)
            changes = {"replicas": 1 if single else 2, "chaos_faults": 1}
            settings = _settings(name, **changes, **(brief if variant.hangs else {}))
            found.append(Trial(name, settings, catches=variant.catches))
    return found
