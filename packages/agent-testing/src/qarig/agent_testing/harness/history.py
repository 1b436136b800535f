"""Reads an agent's history from the requests of its later turns."""

from collections.abc import Iterator
from itertools import pairwise

from qarig.agent_testing.harness.harness import AgentHarness
from qarig.agent_testing.harness.traits import failure_of
from qarig.agent_testing.harness.turn import Turn
from qarig.core import Finding, Inconclusive, Skip
from qarig.model_fake import Block, Request


def all_requests(*turns: Turn) -> Iterator[Request]:
    """Refused ones too. One that could not be read has no messages, and bars a pass."""
    for turn in turns:
        yield from (e.request for e in turn.exchanges if e.request.messages)
    for turn in turns:
        if unread := next(
            (e for e in turn.exchanges if e.refused and not e.request.messages), None
        ):
            finding = turn.finding(f"a request cannot be read: {unread.error}")
            raise Inconclusive.blocked_by("history.accepted", finding)


def next_requests(turn: Turn, after: Turn) -> list[Request]:
    """What the model is sent in the turn after a fault. A refused request shows the history too."""
    requests = after.requests or list(all_requests(after))
    if not requests:
        summary = f"the next turn does not ask the model, and the user gets {after.outcome}"
        raise Inconclusive.blocked_by("history.accepted", turn.finding(summary, after))
    return requests


def miscounted(request: Request, earlier: list[Turn]) -> str | None:
    """A turn may be trimmed away, but never doubled or moved."""
    # An answer that comes through a tool stands in the call and in its result.
    in_call = any(b.kind == "call" and earlier[0].answer in b.text for b in _sent(earlier[0]))
    if any(request.prompt.count(turn.question) > 1 for turn in earlier):
        return "has an earlier question twice"
    if any(request.prompt.count(turn.answer) > 1 + in_call for turn in earlier):
        return "has an earlier answer twice"
    places = [request.prompt.find(mark) for t in earlier for mark in (t.question, t.answer)]
    present = [place for place in places if place >= 0]
    return None if present == sorted(present) else "has earlier turns out of order"


def _sent(turn: Turn) -> list[Block]:
    return [block for e in turn.exchanges if e.answer for block in e.answer.blocks]


def history_failure_of(turns: tuple[Turn, ...]) -> Finding | None:
    """What is wrong with the history of turns in which nothing went wrong."""
    if failure := failure_of(turns[-1]):
        return failure
    for number, (before, turn) in enumerate(pairwise(turns), 1):
        request = turn.requests[0]
        problem = miscounted(request, [*turns[:number], turn])
        if before.answered and before.answer not in request.prompt:
            problem = "lacks the agent's last answer"
        elif turn is turns[1] and before.question not in request.prompt and not before.answered:
            problem = "lacks the user's last question"
        if problem:
            return turn.finding(f"the next request {problem}", *turns[:number])
    return None


def healthy_turns(harness: AgentHarness) -> tuple[Turn, ...]:
    harness.require()
    if not harness.driver.has_history:
        raise Skip("the agent has no second turn; give --continue-command")
    return harness.traits.later


def require_history(harness: AgentHarness) -> None:
    """Go on only with an agent whose history is right when nothing goes wrong."""
    if finding := history_failure_of(healthy_turns(harness)):
        raise Inconclusive.blocked_by("history.remembers", finding)
