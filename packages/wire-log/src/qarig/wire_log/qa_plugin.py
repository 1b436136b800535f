"""What this package adds to `qa`."""

from collections.abc import Iterable
from typing import Any

from qarig.core.hooks import Command, SuiteInfo, hookimpl


@hookimpl
def qa_commands() -> list[Command]:
    text = "Check, show, compare and repair agent transcripts, and test their stores."
    return [Command("wire", text, "qarig.wire_log.commands:app")]


@hookimpl
def qa_suites() -> list[SuiteInfo]:
    return [SuiteInfo("wire", "Check an append store.", "qarig.wire_log.suite:SUITE")]


@hookimpl
def qa_selftest_cases(suite: str) -> Iterable[Any] | None:
    if suite != "wire":
        return None
    from qarig.wire_log.defects.cases import CASES

    return CASES
