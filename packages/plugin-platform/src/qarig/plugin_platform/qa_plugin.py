"""What this package adds to `qa`."""

from collections.abc import Iterable
from typing import Any

from qarig.core.hooks import Command, hookimpl


@hookimpl
def qa_commands() -> list[Command]:
    text = "Check, call, create and serve plugin packages."
    return [Command("plugins", text, "qarig.plugin_platform.commands:app")]


@hookimpl
def qa_suites() -> dict[str, str]:
    return {"plugins": "qarig.plugin_platform.suite:SUITE"}


@hookimpl
def qa_trials(suite: str) -> Iterable[Any] | None:
    if suite != "plugins":
        return None
    from qarig.plugin_platform.defects.cases import TRIALS

    return TRIALS
