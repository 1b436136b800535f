"""The dispatcher's own commands, offered like anyone else's."""

from qarig.cli.packages import SUITE_PACKAGES
from qarig.core.hooks import Command, hookimpl
from qarig.core.registry import install_line


@hookimpl
def qa_commands() -> list[Command]:
    return [
        Command("all", "Run every configured suite.", "qarig.cli.run_all:command"),
        Command(
            "doctor", "Show what is installed and what is missing.", "qarig.cli.doctor:command"
        ),
        Command("redact", "Remove secrets from a file or stdin.", "qarig.cli.redact:command"),
        Command(
            "explain", "Say what a check does, and the usual cure.", "qarig.cli.explain:command"
        ),
        Command("init", "Write a starter qa.toml.", "qarig.cli.init:command"),
        Command("report", "Merge, compare and summarize reports.", "qarig.cli.report:app"),
        Command("selftest", "Score the checks on planted defects.", "qarig.cli.selftest:command"),
    ]


@hookimpl
def qa_install_hints() -> dict[str, str]:
    return {suite: install_line(*folders) for suite, folders in SUITE_PACKAGES.items()}
