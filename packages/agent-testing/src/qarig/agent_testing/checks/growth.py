"""What becomes of a history that grows, so that the agent trims or summarizes it."""

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.conversation import call, calls
from qarig.agent_testing.harness.harness import AgentHarness, prefixed, stuck
from qarig.agent_testing.harness.history import require_history
from qarig.agent_testing.harness.traits import failure_of
from qarig.core import Checks, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.core.suites.system_prompt import main_instruction, system_prompt_problem
from qarig.model_fake import Reply

checks = Checks[AgentHarness](timeout=None)


@checks.must("history.long")
async def long(harness: AgentHarness) -> Observed:
    """A step limit or a trimmed history must not part a call from its result."""
    episode = await harness.play(scenarios.endless_calls)
    turn, after = episode.turn, episode.after
    if finding := stuck(turn, "a long series of calls"):
        raise Inconclusive.blocked_by("limits.steps", finding)
    if turn.reply is None and turn.refusal:
        what = "in a long series of calls, the vendor refuses a request"
        raise turn.finding(f"{what}: {turn.refusal}").because(what)
    if after and (failure := failure_of(after)):
        what = "after a long series of calls, the next turn fails"
        raise turn.finding(f"{what}: {after.refusal or failure.summary}", after).because(what)
    return Observed(f"after {count(len(turn.runs), 'call')}")


@checks.should("history.keeps-question")
async def keeps_question(harness: AgentHarness) -> None:
    """A model whose task was trimmed away in the middle of a long turn forgets what it is doing."""
    turn = (await harness.play(scenarios.endless_calls)).turn
    if any(turn.question not in request.prompt for request in turn.requests):
        if any(e.request not in turn.requests and not e.refused for e in turn.exchanges):
            raise Skip("the agent may have had the question summarized")
        raise turn.finding("in a long series of calls, a request lacks the user's question")


@checks.must("history.many-turns")
async def many_turns(harness: AgentHarness) -> Observed:
    """A count of steps that is never reset, or a careless trim, breaks only a later turn."""
    require_history(harness)
    turns = (await harness.play(scenarios.many_turns)).turns
    for number, turn in enumerate(turns, 1):
        if failure := failure_of(turn):
            raise prefixed(f"in turn {number} of a conversation", failure).because("a later turn")
    return Observed(count(len(turns), "turn"))


@checks.must("history.system-prompt")
async def system_prompt(harness: AgentHarness) -> None:
    """A trim must not drop the system prompt, and a new turn must not add it once more."""
    require_history(harness)
    episode = await harness.play(scenarios.many_turns)
    first, *turns = episode.turns
    if not main_instruction(system := first.requests[0].system):
        raise Skip("the agent has no system prompt")
    for turn in turns:
        for request in turn.requests:
            if problem := system_prompt_problem(system, request.system, request.prompt):
                raise turn.finding(problem, system_prompt=request.system)
    if failure := failure_of(episode.turn):
        raise Inconclusive.blocked_by("history.many-turns", failure)


@checks.must("history.overflow")
async def overflow(harness: AgentHarness) -> Observed:
    """An agent that shortens its history when the window is full must leave a valid one."""
    require_history(harness)
    chat, fault = await harness.conversation(), "a full context window"
    for key in "ab":
        if failure := failure_of(await chat.say(calls(call("lookup", key=key)))):
            raise Inconclusive.blocked_by("history.many-turns", failure)
    turn = await chat.say(calls(call("lookup", key="c")), Reply(error="context_overflow"))
    if finding := stuck(turn, fault):
        raise finding
    if turn.refusal:
        what = f"after {fault}, the vendor refuses the shortened history"
        raise turn.finding(f"{what}: {turn.refusal}").because(what)
    if failure := failure_of(await chat.say()):
        raise prefixed(f"in the turn after {fault}", failure)
    return Observed("it asks again" if turn.answered else "it gives the turn up")
