"""What this package adds to `qa`."""

from collections.abc import Iterable
from typing import Any

from qarig.core.hooks import Command, SuiteInfo, hookimpl


@hookimpl
def qa_commands() -> list[Command]:
    text = "Check, call, create and serve plugin packages."
    return [Command("plugins", text, "qarig.plugin_platform.commands:app")]


@hookimpl
def qa_suites() -> list[SuiteInfo]:
    return [SuiteInfo("plugins", "Check plugin packages.", "qarig.plugin_platform.suite:SUITE")]


@hookimpl
def qa_selftest_cases(suite: str) -> Iterable[Any] | None:
    if suite != "plugins":
        return None
    from qarig.plugin_platform.defects.cases import CASES

    return CASES
