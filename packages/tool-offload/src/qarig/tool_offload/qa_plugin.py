"""Offers `qa offload`, its targets and its self-test."""

from typing import TYPE_CHECKING

from qarig.core.hooks import Command, hookimpl

if TYPE_CHECKING:
    from qarig.core import Trial

_HERE = "qarig.tool_offload.suite"


@hookimpl
def qa_commands() -> list[Command]:
    return [Command("offload", "Check a runtime for background tools.", f"{_HERE}.cli:command")]


@hookimpl
def qa_suites() -> dict[str, str]:
    return {"offload": f"{_HERE}.suite:SUITE"}


@hookimpl
def qa_targets(suite: str) -> dict[str, str]:
    targets = {
        "offload": {
            "reference": f"{_HERE}.ours:in_memory",
            "postgres": f"{_HERE}.ours:on_postgres",
            "agentscope": f"{_HERE}.agentscope:target",
        },
        "offload-bus": {
            "memory": f"{_HERE}.ours:memory_bus",
            "postgres": f"{_HERE}.ours:postgres_bus",
        },
    }
    return targets.get(suite, {})


@hookimpl
def qa_trials(suite: str) -> "list[Trial]":
    if suite != "offload":
        return []
    from qarig.tool_offload.suite.defects import all_trials

    return all_trials()
