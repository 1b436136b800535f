"""Offers both kernels as targets of `qa kernel`, with the self-test's cases."""

from typing import TYPE_CHECKING

from qarig.core.hooks import hookimpl

if TYPE_CHECKING:
    from qarig.core import SelfTestCase

_TARGETS = {
    "reference": "qarig.reference.kernel.targets:REFERENCE",
    "composed": "qarig.reference.kernel.targets:COMPOSED",
}


@hookimpl
def qa_targets(suite: str) -> dict[str, str] | None:
    return _TARGETS if suite == "kernel" else None


@hookimpl
def qa_selftest_cases(suite: str) -> "list[SelfTestCase] | None":
    if suite != "kernel":
        return None
    from qarig.reference.kernel.defects.cases import CASES

    return CASES
