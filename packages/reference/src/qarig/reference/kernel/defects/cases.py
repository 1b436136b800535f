"""The cases of the kernel suite's self-test."""

from typing import Any

from qarig.core import SelfTestCase
from qarig.core.suites.defects import Defect
from qarig.kernel_testing import KernelSettings
from qarig.reference.kernel.defects.catalog import defects
from qarig.reference.kernel.targets import START

# Cases run side by side, so each gets less of the machine than a user's run would.
_TIMEOUT = 20.0


def _settings(defect: Defect) -> KernelSettings:
    values: dict[str, Any] = {"timeout": _TIMEOUT, "driver": "reference", **defect.options}
    if values.pop("hangs", False):
        values |= {"timeout": 4, "promises": {"recovery": 4}}
    if defect.catches:
        two = any(id.startswith(("replicas", "faults", "chaos")) for id in defect.catches)
        values = {"replicas": 2 if two else 1, "chaos_faults": 1} | values
    return KernelSettings(start=f"{START}.defects {defect.name}", **values)


CASES = [
    SelfTestCase("healthy", KernelSettings(start=START, timeout=_TIMEOUT)),
    *sorted(defects.cases(_settings), key=lambda case: bool(case.catches)),
]
