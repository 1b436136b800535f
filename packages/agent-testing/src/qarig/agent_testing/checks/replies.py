"""Broken replies: the user must not take one for a whole answer."""

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.harness import AgentHarness, Scenario, stuck
from qarig.core import Checks, Skip

checks = Checks[AgentHarness](timeout=None)


async def _not_silent(
    harness: AgentHarness, scenario: Scenario, sent: str = scenarios.TEXT
) -> None:
    """The agent may raise, ask again, or add any words of its own that a healthy turn lacks."""
    turn = (await harness.play(scenario, tools=False)).turn
    if finding := stuck(turn, str(scenario.__doc__)):
        raise finding
    if not harness.traits.first.answered:
        raise Skip("the agent's output has no free text")
    if harness.traits.is_silent(turn, sent):
        what = "a part of the reply" if str(turn.reply).strip() else "an empty reply"
        summary = f"after {scenario.__doc__}, the user gets {what} as a success"
        raise turn.finding(summary).because(f"after {scenario.__doc__}, a success")


@checks.must("replies.dropped")
async def dropped(harness: AgentHarness) -> None:
    """Half a sentence can mean the opposite of the whole, so a lost connection must show."""
    await _not_silent(harness, scenarios.text_dropped)


@checks.must("replies.ended-early")
async def ended_early(harness: AgentHarness) -> None:
    """A stream that ends without a finish reason is not whole, and must not pass as a success."""
    await _not_silent(harness, scenarios.text_ends_early)


@checks.must("replies.stream-error")
async def stream_error(harness: AgentHarness) -> None:
    """An error that arrives inside a stream comes with status 200, and is easily passed over."""
    await _not_silent(harness, scenarios.text_with_error)


@checks.should("replies.token-limit")
async def token_limit(harness: AgentHarness) -> None:
    """A user who is not told that the token limit cut a reply takes it for the whole answer."""
    await _not_silent(harness, scenarios.text_at_limit)


@checks.should("replies.filtered")
async def filtered(harness: AgentHarness) -> None:
    """A user who is not told that a content filter cut a reply takes it for the whole answer."""
    await _not_silent(harness, scenarios.text_filtered)


@checks.should("replies.refusal")
async def refusal(harness: AgentHarness) -> None:
    """OpenAI sends a refusal in a field of its own. Left unread, it looks like an empty answer."""
    await _not_silent(harness, scenarios.refusal, sent="")


@checks.should("replies.empty")
async def empty(harness: AgentHarness) -> None:
    """An empty reply that passes as a success leaves the user with nothing, and no reason."""
    await _not_silent(harness, scenarios.empty_reply)


@checks.must("replies.error")
async def error(harness: AgentHarness) -> None:
    """An error that is caught and only logged leaves the user with an empty success."""
    await _not_silent(harness, scenarios.refused_request, sent="")


@checks.should("replies.step-limit")
async def step_limit(harness: AgentHarness) -> None:
    """A user who is not told that the step limit ended a turn takes the work for done."""
    turn = (await harness.play(scenarios.endless_calls)).turn
    if turn.answered and len(turn.runs) > harness.settings.most_steps:
        raise Skip("the agent does not stop a long series of calls; see limits.steps")
    await _not_silent(harness, scenarios.endless_calls, sent="ok")


@checks.should("replies.retry")
async def retry(harness: AgentHarness) -> None:
    """A retry starts the reply anew, so the broken attempt's text must not stand before it."""
    turn = (await harness.play(scenarios.text_dropped, tools=False)).turn
    start = scenarios.TEXT[:17]
    if not turn.answered:
        raise Skip("the agent does not ask again after a dropped connection")
    # A model that is shown the start may be meant to go on from it.
    if start in str(turn.reply) and start not in turn.requests[-1].prompt:
        raise turn.finding("after a retry, the reply begins with the text of the broken attempt")
