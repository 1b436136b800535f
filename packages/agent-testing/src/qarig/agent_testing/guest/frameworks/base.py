"""What the frameworks share."""

from collections.abc import Awaitable, Callable

Tools = list[Callable[..., str]]
Talk = Callable[[str], Awaitable[object]]

_RECIPE = """Name a function like this one instead:

def conversation(tools):
    agent = build_my_agent(tools)  # with these tools, and not your real ones
    def say(text):
        return agent.run(text)  # the reply's text; keep the history between calls
    return say"""


class UnusableAgentError(Exception):
    """What the user named is no agent that can be checked."""

    @classmethod
    def cannot_copy(cls, reason: str) -> "UnusableAgentError":
        return cls(f"the agent cannot be given the probe tools: {reason}. {_RECIPE}")
