"""The suite `agent`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from qarig.agent_testing.checks import (
    basics,
    calls,
    cancel,
    concurrent,
    effects,
    forms,
    growth,
    history,
    limits,
    replies,
    secrets,
    text,
)
from qarig.agent_testing.harness.harness import AgentHarness
from qarig.agent_testing.harness.launch import open_harness
from qarig.agent_testing.settings import AgentSettings
from qarig.core import Check, Clue, Example, Run, Suite

_GROUPS = (
    basics,
    text,
    forms,
    calls,
    replies,
    effects,
    cancel,
    history,
    growth,
    limits,
    secrets,
    concurrent,
)
_AGENT_OBJECT = (
    r"(?ms)\A(?=.*^from (?:agents|pydantic_ai|langchain|langgraph|google\.adk)\b)"
    r".*^(?P<name>\w+)(?:: [^=\n]+)? = (?:Agent|LlmAgent|create_agent|create_react_agent)[(\[]"
)


class AgentSuite(Suite[AgentSettings, AgentHarness]):
    """Break the model's replies, and check what your agent then runs, says and remembers."""

    name = "agent"
    settings = AgentSettings
    exclusive_keys = (("agent", "command"),)
    target_keys = ("agent", "command")
    main_job = "give the user the model's reply"
    open_timeout = None
    example = Example(
        "An agent itself: its object, or a function that takes our tools.",
        {"agent": "my_agent.py:agent", "python": ".venv"},
        [
            Clue(
                "*.py",
                r"(?m)^(?:async )?def conversation\(tools\b",
                {"agent": "{file}:conversation"},
            ),
            Clue("*.py", _AGENT_OBJECT, {"agent": "{file}:{name}"}),
        ],
    )

    def checks(self, settings: AgentSettings) -> Sequence[Check[AgentHarness]]:
        return [check for group in _GROUPS for check in group.checks]

    def describe(self, settings: AgentSettings) -> str:
        if settings.command:
            return f"`{settings.command}`"
        name = settings.agent or "the built-in agent (give FILE.py:NAME to check your own)"
        return name + ", unstreamed" * settings.unstreamed

    def open(self, settings: AgentSettings, run: Run) -> AbstractAsyncContextManager[AgentHarness]:
        return open_harness(settings, run)


SUITE = AgentSuite()
