"""A call that has finished must neither run again nor vanish from the history."""

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.harness import AgentHarness, Episode, Scenario, first_of, stuck
from qarig.core import Checks, Finding, Skip

checks = Checks[AgentHarness](timeout=None)


def _problem(episode: Episode, fault: str) -> Finding | None:
    turn, after = episode.turn, episode.after
    if finding := stuck(turn, fault):
        return finding
    turns = [turn, after] if after else [turn]
    payments = [run for each in turns for run in each.runs if run.name == "pay"]
    if len(payments) > 1:
        return turn.finding(f"after {fault}, the payment runs twice", *turns[1:])
    # Refused requests count too: the history is the same, and `history.accepted` tells the rest.
    asked = [exchange.request for exchange in after.exchanges] if after else []
    if payments and asked and not any(payments[0].result in request.prompt for request in asked):
        summary = f"after {fault}, the next request lacks the payment, so the model may pay again"
        return turn.finding(summary, *turns[1:])
    return None


async def _kept(harness: AgentHarness, *played: Scenario, needs_history: bool = True) -> None:
    harness.require(tools=True)
    if needs_history and not harness.driver.has_history:
        raise Skip("the agent has no second turn; give --continue-command")
    problems = [_problem(await harness.play(each), str(each.__doc__)) for each in played]
    if findings := [problem for problem in problems if problem]:
        raise first_of(findings)


@checks.must("effects.retry")
async def retry(harness: AgentHarness) -> None:
    """A retry that starts the turn again, or forgets what it did, pays a second time."""
    played = scenarios.error_after_payment, scenarios.drop_after_payment
    await _kept(harness, *played, needs_history=False)


@checks.must("effects.cancel")
async def cancel(harness: AgentHarness) -> None:
    """A cancel does not undo a payment. If the history loses it, the model pays again."""
    await _kept(harness, scenarios.cancel_in_sibling)


@checks.must("effects.sibling")
async def sibling(harness: AgentHarness) -> None:
    """One call's exception does not undo the payment beside it, which must stay in the history."""
    await _kept(harness, scenarios.sibling_raises)
