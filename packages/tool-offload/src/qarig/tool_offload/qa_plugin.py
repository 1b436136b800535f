"""Offers `qa offload`, its targets and its self-test."""

from typing import TYPE_CHECKING

from qarig.core.hooks import SuiteInfo, hookimpl

if TYPE_CHECKING:
    from qarig.core import SelfTestCase

_DRIVERS = "qarig.tool_offload.drivers"
_RUNTIMES = {
    "reference": f"{_DRIVERS}.reference:in_memory",
    "postgres": f"{_DRIVERS}.reference:on_postgres",
    "agentscope": f"{_DRIVERS}.agentscope:target",
}
_BUSES = {name: f"{_DRIVERS}.reference:{name}_bus" for name in ("memory", "postgres")}


@hookimpl
def qa_suites() -> list[SuiteInfo]:
    text = "Check a runtime for background tools."
    return [SuiteInfo("offload", text, "qarig.tool_offload.suite:SUITE")]


@hookimpl
def qa_targets(suite: str, mode: str) -> dict[str, str] | None:
    if (suite, mode) in (("offload", "bus"), ("offload-bus", "")):
        return _BUSES
    return _RUNTIMES if suite == "offload" else None


@hookimpl
def qa_selftest_cases(suite: str) -> "list[SelfTestCase] | None":
    if suite != "offload":
        return None
    from qarig.tool_offload.defects import CASES

    return CASES
