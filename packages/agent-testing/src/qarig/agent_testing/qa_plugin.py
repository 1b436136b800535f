"""Offers `qa agent` and its self-test."""

from typing import TYPE_CHECKING

from qarig.core.hooks import SuiteInfo, hookimpl

if TYPE_CHECKING:
    from qarig.core import SelfTestCase


@hookimpl
def qa_suites() -> list[SuiteInfo]:
    text = "Check an agent itself, with no server."
    return [SuiteInfo("agent", text, "qarig.agent_testing.suite:SUITE")]


@hookimpl
def qa_selftest_cases(suite: str) -> "list[SelfTestCase] | None":
    if suite != "agent":
        return None
    from qarig.agent_testing.defects.cases import CASES

    return CASES
