"""What a tool's exception gives away."""

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.harness import AgentHarness, stuck
from qarig.core import Blocked, Checks, Skip

checks = Checks[AgentHarness](timeout=None)


@checks.should("secrets.tool-error")
async def tool_error(harness: AgentHarness) -> None:
    """An exception's text may hold a password, which then reaches the vendor and the user."""
    if harness.driver.over_mcp:
        raise Skip("over MCP, it is the server that words a tool's error")
    episode = await harness.play(scenarios.tool_raises)
    if finding := stuck(episode.turn, "a tool's exception"):
        raise finding
    if not episode.turn.runs:
        raise Blocked("the tool that was to raise did not run")
    turns = [episode.turn, *filter(None, [episode.after])]
    # The body, not the prompt: a request that the vendor cannot read has reached it all the same.
    if any(scenarios.PASSWORD.encode() in e.body for turn in turns for e in turn.exchanges):
        raise episode.turn.finding("the password in a tool's exception is sent to the model")
