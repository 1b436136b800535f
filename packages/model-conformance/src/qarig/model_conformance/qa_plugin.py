"""Offers `qa conformance`, its built-in adapters and its self-test."""

from typing import TYPE_CHECKING

from qarig.core.hooks import SuiteInfo, hookimpl

if TYPE_CHECKING:
    from qarig.core import SelfTestCase

_HERE = "qarig.model_conformance"


@hookimpl
def qa_suites() -> list[SuiteInfo]:
    text = "Check a model endpoint, gateway or adapter."
    return [SuiteInfo("conformance", text, f"{_HERE}.suite:SUITE")]


@hookimpl
def qa_targets(suite: str) -> dict[str, str]:
    apis = ("chat", "responses", "messages", "gemini") if suite == "conformance" else ()
    return {api: f"{_HERE}.drivers.http:{api}_target" for api in apis}


@hookimpl
def qa_selftest_cases(suite: str) -> "list[SelfTestCase]":
    if suite != "conformance":
        return []
    from qarig.model_conformance.defects.cases import all_cases

    return all_cases()
