"""Two conversations in one process, as when a server has two users."""

from typing import get_args

from qarig.agent_testing.harness.harness import AgentHarness, first_of, prefixed
from qarig.agent_testing.harness.history import history_failure_of, require_history
from qarig.agent_testing.harness.overlap import Overlapping, Place
from qarig.agent_testing.harness.scenarios import require_cancel
from qarig.agent_testing.harness.traits import failure_of
from qarig.core import Blocked, Checks, Finding, Inconclusive, Skip

checks = Checks[AgentHarness](timeout=None)


def _mixed(chat: Overlapping) -> Finding | None:
    """What the last turn shows of the other conversation."""
    turn, others = chat.turns[-1], chat.other.turns
    words = [w for t in others for w in (t.question, t.answer, *(run.result for run in t.runs))]
    texts = {
        "the model is sent": " ".join(request.prompt for request in turn.requests),
        "the user gets": turn.reply or "",
    }
    for what, text in texts.items():
        if any(word in text for word in (*words, chat.other.key)):
            return turn.finding(f"{what} text of the other conversation", others[-1])
    return None


async def _next_turn_failure(chat: Overlapping) -> Finding | None:
    await chat.say()
    return _mixed(chat) or history_failure_of(tuple(chat.turns[-2:]))


def _held_turn_failure(harness: AgentHarness, chat: Overlapping) -> Finding | None:
    turn = chat.turns[-1]
    if failure := _mixed(chat) or failure_of(turn):
        return failure
    if [run.is_call("lookup", key=chat.key) for run in turn.runs] != [True]:
        return turn.finding("a call does not run once, with exactly its arguments")
    if turn.runs[0].result not in turn.requests[-1].prompt:
        return turn.finding("a tool's result does not reach the model")
    if harness.traits.gives_whole_text and chat.key not in str(turn.reply):
        return turn.finding("the user gets only a part of the reply")
    return None


async def _take_turns(harness: AgentHarness) -> tuple[Overlapping, Finding | None]:
    """Give a turn to the first conversation, to the second, and to the first again."""
    if not harness.driver.one_process:
        raise Skip("each turn of a command is a process of its own")
    require_history(harness)
    first = await harness.two_conversations()
    failure = failure_of(await first.say()) or failure_of(await first.other.say())
    return first, failure or await _next_turn_failure(first)


async def _two_users(harness: AgentHarness) -> tuple[Overlapping, Overlapping]:
    first, failure = await _take_turns(harness)
    if failure:
        raise Skip("the agent keeps one conversation at a time; see concurrent.alternating")
    return first, first.other


async def _hold_both(first: Overlapping, second: Overlapping, place: Place) -> bool:
    """Whether the second conversation gets to the place while the first waits there."""
    if not await first.hold(place):
        turn = await first.go_on()
        raise Blocked(f"the turn was not held {place}", outcome=turn.outcome)
    await first.settle()
    if not await second.hold(place, second.timeout / 10 + 10 * second.turns[0].seconds):
        second.release()  # or it would in turn hold up the first
        return False
    await second.settle()
    return True


async def _overlap_failure(harness: AgentHarness, place: Place) -> Finding | None:
    first, second = await _two_users(harness)
    overlapped = await _hold_both(first, second, place)
    # Not the reverse order, in which saving and restoring a global would do.
    _, turn = await first.go_on(), await second.go_on()
    if not (overlapped or turn.requests):
        raise Skip("the agent refuses a turn while another runs; see concurrent.slow-model")
    failure = _held_turn_failure(harness, first) or _held_turn_failure(harness, second)
    failure = failure or await _next_turn_failure(first) or await _next_turn_failure(second)
    return failure and prefixed(f"when two turns overlap {place}", failure)


@checks.should("concurrent.alternating")
async def alternating(harness: AgentHarness) -> None:
    """If a new conversation takes the place of the last, the agent can serve only one user."""
    _, failure = await _take_turns(harness)
    if failure:
        raise prefixed("when two conversations take turns", failure)


@checks.must("concurrent.isolation")
async def isolation(harness: AgentHarness) -> None:
    """State on a shared object gives one user the call, result or answer of another."""
    found = [await _overlap_failure(harness, place) for place in get_args(Place)]
    if findings := [*filter(None, found)]:
        raise first_of(findings)


async def _require_no_delay(harness: AgentHarness, place: Place, what: str) -> None:
    first, second = await _two_users(harness)
    overlapped = await _hold_both(first, second, place)
    happens = "fails" if second.ended else "stands still"
    held, turn = await first.go_on(), await second.go_on()
    if not overlapped:
        raise turn.finding(f"while one conversation waits for {what}, another {happens}", held)


@checks.should("concurrent.slow-model")
async def slow_model(harness: AgentHarness) -> None:
    """A sync client in async code, or one lock, makes every user wait for each slow reply."""
    await _require_no_delay(harness, "inside the answer", "the model")


@checks.should("concurrent.slow-tool")
async def slow_tool(harness: AgentHarness) -> None:
    """A sync tool that is called on the event loop stops every user until it returns."""
    await _require_no_delay(harness, "in a tool", "a tool")


@checks.must("concurrent.cancel")
async def cancel(harness: AgentHarness) -> None:
    """With a stop flag or a client that they share, one user's cancel ends another's turn."""
    first, second = await _two_users(harness)
    require_cancel(harness)
    if overlapped := await _hold_both(first, second, "inside a call"):
        await first.cancel()
        await first.wait(lambda: first.ended, first.timeout / 20)
    cancelled, turn = await first.go_on(), await second.go_on()
    if not overlapped:
        raise Skip("the agent runs one turn at a time")
    if _held_turn_failure(harness, second):
        if without_cancel := await _overlap_failure(harness, "inside a call"):
            raise Inconclusive.blocked_by("concurrent.isolation", without_cancel)
        raise turn.finding("a cancel in one conversation breaks the turn of another", cancelled)
