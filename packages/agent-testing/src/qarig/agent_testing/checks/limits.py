"""Bounds on waiting, retrying and looping."""

import time

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.harness import AgentHarness, require_request, stuck
from qarig.agent_testing.harness.traits import failure_of
from qarig.agent_testing.harness.turn import Turn
from qarig.core import Blocked, Checks, Inconclusive, Observed, Skip, WaitTimeoutError, wait_for
from qarig.core.reports.text import count
from qarig.core.suites.slow_model import SLOW_SECONDS
from qarig.model_fake import Reply, Request

checks = Checks[AgentHarness](timeout=None)
_RETRY_AFTER = 3
_MOST_ATTEMPTS = 25
_LONGEST_STALL = 3600
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout", "x-server-timeout")
_HELD = Reply(text=scenarios.TEXT, gate="held", after=1)


@checks.should("limits.retry-after")
async def retry_after(harness: AgentHarness) -> Observed:
    """A retry before `Retry-After` has passed is refused again, and can get the key blocked."""
    chat = await harness.conversation(tools=False)
    await chat.start(Reply(error="rate_limit", retry_after=_RETRY_AFTER))
    require_request(turn := await chat.finish(chat.timeout + _RETRY_AFTER))
    if finding := stuck(turn, "a rate limit"):
        raise finding
    if len(turn.times) < 2:
        return Observed("it does not retry")
    if (waited := turn.times[1] - turn.times[0]) < _RETRY_AFTER - 0.1:
        raise turn.finding(f"told to wait {_RETRY_AFTER} s, the agent retries after {waited:.1f} s")
    return Observed(f"it waits {waited:.1f} s")


@checks.should("limits.retries")
async def retries(harness: AgentHarness) -> Observed:
    """Retries without a bound keep the user waiting through a whole outage."""
    chat = await harness.conversation(tools=False)
    turn = await chat.start(model=lambda *_: Reply(error="server", retry_after=0.01))

    def waited() -> float:
        return time.monotonic() - turn.times[0] if turn.times else 0

    still_at_it = await chat.wait(
        lambda: len(turn.times) > _MOST_ATTEMPTS or waited() > chat.timeout
    )
    if still_at_it:
        attempts = count(len(turn.times), "attempt")
        summary = f"the agent still retries a failing model after {attempts} in {waited():.0f} s"
        await chat.abandon()
        raise turn.finding(summary).because("the agent does not give up on a failing model")
    require_request(await chat.finish())
    if finding := stuck(turn, "a series of server errors"):
        raise finding
    return Observed(count(len(turn.times), "attempt"))


@checks.should("limits.bad-request")
async def bad_request(harness: AgentHarness) -> Observed:
    """A request that is refused as invalid is refused each time, so retries only hide the error."""
    chat = await harness.conversation(tools=False)
    turn = await chat.start(model=lambda *_: Reply(error="invalid_request"))

    def repeats() -> bool:
        bodies = [request.body for request in turn.requests]
        return any(bodies.count(body) > 2 for body in bodies) or len(bodies) > _MOST_ATTEMPTS

    if await chat.wait(repeats):
        await (chat.finish() if chat.ended else chat.abandon())
        raise turn.finding("a request that is refused as invalid is sent again and again")
    require_request(await chat.finish())
    if finding := stuck(turn, "a refused request"):
        raise finding
    return Observed(count(len(turn.times), "attempt"))


@checks.should("limits.steps")
async def steps(harness: AgentHarness) -> Observed:
    """A model can call tools for ever, and each step is paid for."""
    most, turn = harness.settings.most_steps, (await harness.play(scenarios.endless_calls)).turn
    if finding := stuck(turn, "a long series of calls"):
        raise finding
    if turn.reply is None and turn.refusal:
        refused = turn.finding(f"it is the vendor that stops the calls: {turn.refusal}")
        raise Inconclusive.blocked_by("history.long", refused)
    if len(turn.runs) > most:
        raise turn.finding(f"one turn runs more than {most} calls in a row, and is not stopped")
    return Observed(f"it stops after {count(len(turn.runs), 'call')}")


@checks.should("limits.stall")
async def stall(harness: AgentHarness) -> Observed:
    """Without a timeout, a model that goes silent holds the turn for ever."""
    chat, first = await harness.conversation(tools=False), harness.traits.first
    if limit := harness.settings.stall_limit:
        turn = await chat.start(_HELD)
        await chat.wait(lambda: turn.requests)
        gave_up = await chat.wait(lambda: chat.ended or len(turn.requests) > 1, limit)
        chat.fake.gate("held").release()
        require_request(await chat.finish())
        if not gave_up:
            raise turn.finding(f"the agent still waits for a silent model after {limit:g} s")
        return Observed("it gives up")
    headers = first.exchanges[-1].headers
    for value in (headers.get(name, "") for name in _TIMEOUT_HEADERS):
        if value.replace(".", "", 1).isdecimal() and float(value) <= _LONGEST_STALL:
            return Observed(f"its SDK announces a timeout of {float(value):g} s")
    # A framework may time a stream's chunks by itself, but not a request that it only awaits.
    if headers.get("x-stainless-lang") == "python" and not harness.traits.request.stream:
        raise first.finding("the agent's SDK is set to wait for the model without a limit")
    raise Skip("its requests announce no timeout; give --stall-limit to wait one out")


@checks.should("limits.slow-model")
async def slow_model(harness: AgentHarness) -> None:
    """Models think for longer than the default timeout of some HTTP clients."""
    chat = await harness.conversation(tools=False)

    def slow_at_first(turn: Turn, request: Request) -> Reply:
        return Reply(text=turn.answer, delay=0 if turn.requests else SLOW_SECONDS)

    await chat.start(model=slow_at_first)
    require_request(turn := await chat.finish(chat.timeout + SLOW_SECONDS))
    asks_again = len(turn.times) > 1 and turn.times[1] - turn.times[0] < SLOW_SECONDS
    if asks_again or failure_of(turn):
        raise turn.finding(f"the agent gives up on a reply that takes {SLOW_SECONDS} s")


@checks.should("limits.cancel")
async def cancel(harness: AgentHarness) -> None:
    """A cancel that leaves the request open lets the model write on, at the user's cost."""
    chat = await harness.conversation(tools=False)
    scenarios.require_cancel(harness)
    gate, turn = chat.fake.gate("held"), await chat.start(_HELD)
    try:
        if not await chat.wait(lambda: gate.arrivals):
            raise Blocked("the agent did not ask the model")
        # A cancel in the instant when a chunk is handled would make the verdict a matter of luck.
        await chat.settle()
        await chat.cancel()
        await wait_for(lambda: gate.arrivals[0].hung_up, timeout=chat.timeout / 4)
    except WaitTimeoutError:
        raise turn.finding("after a cancel, the request to the model stays open") from None
    finally:
        gate.release()
        await chat.finish()


@checks.should("limits.huge-result")
async def huge_result(harness: AgentHarness) -> None:
    """One huge result in the history overflows the context window in every later turn."""
    episode = await harness.play(scenarios.huge_result)
    if finding := stuck(episode.turn, "a huge result"):
        raise finding
    if failure_of(episode.after or episode.turn):
        what = "every later turn" if episode.after else "the turn"
        summary = f"a huge result goes to the model whole, so that {what} is refused"
        raise episode.turn.finding(summary, *filter(None, [episode.after]))
