"""The built-in target of `qa kernel`, and the trials of its self-test."""

import shlex
import sys
from typing import Any

from qarig.core import Trial
from qarig.kernel_testing import KernelSettings, Promises

_MODULE = f"{shlex.quote(sys.executable)} -m qarig.reference.kernel"

TARGET = KernelSettings(start=_MODULE)

# Trials run side by side, so each gets less of the machine than a user's run would.
_PATIENCE = 20.0


def _settings(variant: str, **changes: Any) -> KernelSettings:
    return KernelSettings(start=f"{_MODULE}.defects {variant}", **{"timeout": _PATIENCE, **changes})


def trials() -> list[Trial]:
    from qarig.reference.kernel.defects import VARIANTS

    found = [
        Trial("healthy", TARGET.model_copy(update={"timeout": _PATIENCE})),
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
    # Some defects show only in that a wait runs out. Theirs are short, to keep the self-test so.
    brief = {"timeout": 4, "promises": Promises(recovery=4)}
    for name, variant in VARIANTS.items():
        if variant.catches:
            single = not any(c.startswith(("replicas", "faults", "chaos")) for c in variant.catches)
            changes = {"replicas": 1 if single else 2, "chaos_faults": 1}
            settings = _settings(name, **changes, **(brief if variant.hangs else {}))
            found.append(Trial(name, settings, catches=variant.catches))
    return found
