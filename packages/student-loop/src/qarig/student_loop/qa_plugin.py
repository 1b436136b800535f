"""What this package offers to `qa`."""

from qarig.core.hooks import Command, hookimpl


@hookimpl
def qa_commands() -> list[Command]:
    return [
        Command("loop", "Play a user through a chat app.", "qarig.student_loop.command:command"),
        Command("ledger", "Keep count of repair attempts.", "qarig.student_loop.commands:app"),
    ]


@hookimpl
def qa_suites() -> dict[str, str]:
    return {"loop": "qarig.student_loop.suite:SUITE"}
