"""A call that has finished must neither run again nor vanish from the history."""

from qarig.agent_testing.drivers.base import ToolError
from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.harness import AgentHarness, Episode, Scenario, first_of, stuck
from qarig.agent_testing.harness.history import history_failure_of, next_requests
from qarig.agent_testing.harness.traits import Traits
from qarig.agent_testing.harness.turn import ToolRun, Turn
from qarig.core import Blocked, Checks, Finding, Inconclusive, Skip
from qarig.model_fake import Request

checks = Checks[AgentHarness](timeout=None)


def _shows(requests: list[Request], text: str) -> bool:
    return any(text in request.prompt for request in requests)


def _record_of(payment: ToolRun, turn: Turn, traits: Traits) -> str:
    """Some histories keep no calls of a finished turn. Its answer then has to tell the payment."""
    told = turn.answered and _shows(turn.requests, payment.result)
    return turn.answer if told and not traits.keeps_results else payment.result


def _problem(traits: Traits, episode: Episode, fault: str) -> Finding | None:
    turn, after = episode.turn, episode.after
    if finding := stuck(turn, fault):
        return finding
    turns = [turn, after] if after else [turn]
    payments = [run for each in turns for run in each.runs if run.name == "pay"]
    if len(payments) > 1:
        return turn.finding(f"after {fault}, the payment runs twice", *turns[1:])
    # A history that loses the payment anyway says nothing about this fault.
    if traits.later and not traits.keeps_results and (failure := history_failure_of(traits.later)):
        raise Inconclusive.blocked_by("history.remembers", failure)
    asked = next_requests(turn, after) if after else []
    if payments and asked and not _shows(asked, _record_of(payments[0], turn, traits)):
        summary = f"after {fault}, the next request lacks the payment, so the model may pay again"
        return turn.finding(summary, *turns[1:])
    return None


async def _kept(harness: AgentHarness, *played: Scenario, needs_history: bool = True) -> None:
    harness.require(tools=True)
    if needs_history and not harness.driver.has_history:
        raise Skip("the agent has no second turn; give --continue-command")
    findings, blocked = [], None
    for scenario in played:
        episode = await harness.play(scenario)
        try:
            if finding := _problem(harness.traits, episode, str(scenario.__doc__)):
                findings.append(finding)
        except Blocked as verdict:
            blocked = verdict
    if findings:
        raise first_of(findings)
    if blocked:
        raise blocked


@checks.must("effects.retry")
async def retry(harness: AgentHarness) -> None:
    """A retry that starts the turn again, or forgets what it did, pays a second time."""
    played = scenarios.error_after_payment, scenarios.drop_after_payment
    await _kept(harness, *played, scenarios.drop_after_whole_call, needs_history=False)


@checks.must("effects.cancel")
async def cancel(harness: AgentHarness) -> None:
    """A cancel does not undo a payment. If the history loses it, the model pays again."""
    await _kept(harness, scenarios.cancel_in_sibling)


@checks.must("effects.sibling")
async def sibling(harness: AgentHarness) -> None:
    """One call's exception does not undo the payment beside it, which must stay in the history."""
    await _kept(harness, scenarios.sibling_raises)


@checks.should("effects.tool-error")
async def tool_error(harness: AgentHarness) -> None:
    """A tool that raises may have done its work. Only the model can decide to try again."""

    async def time_out(run: ToolRun) -> str:
        raise ToolError("the bank did not confirm in time")

    turn = await (await harness.conversation()).say(scenarios.PAY, tool=time_out)
    if finding := stuck(turn, "a tool's exception"):
        raise finding
    if not turn.runs:
        raise Blocked("the tool that was to raise did not run")
    if len(turn.runs) > 1:
        raise turn.finding("a payment that raises runs again, though the model called it once")
