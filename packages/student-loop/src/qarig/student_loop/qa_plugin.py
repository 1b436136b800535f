"""What this package offers to `qa`."""

from qarig.core.hooks import Command, SuiteInfo, hookimpl


@hookimpl
def qa_commands() -> list[Command]:
    return [Command("ledger", "Keep count of repair attempts.", "qarig.student_loop.commands:app")]


@hookimpl
def qa_suites() -> list[SuiteInfo]:
    return [SuiteInfo("loop", "Play a user through a chat app.", "qarig.student_loop.suite:SUITE")]
