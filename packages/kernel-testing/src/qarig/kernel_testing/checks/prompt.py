"""What the model is sent: the conversation's own turns, and nobody else's."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from qarig.core import Checks, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.core.suites.system_prompt import system_prompt_problem
from qarig.kernel_testing.harness import prompts
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.restarts import need_durable_history
from qarig.kernel_testing.harness.special_cases import special_case_of
from qarig.model_fake import Match, Request

checks = Checks[KernelHarness](timeout=None)

_MOST_TURNS = 6
_MANY_TURNS = 13
"""Past the 10 or 20 messages that a query gives by default."""


def _prompts_for(conversation: UserConversation, turn: Turn) -> list[Request]:
    """Those that may have made the reply. Ask before the next message is posted."""
    main = Match(**conversation.script.main_call, contains=turn.marker)
    calls = [e for e in conversation.script.fake.journal if prompts.is_prompt(e.request)]
    calls = [exchange for exchange in calls if main.fits(exchange.request)]
    answering = [e for e in calls if e.answer and turn.words[0] in e.answer.joined("text")]
    if not calls:
        raise conversation.blocked(f"no model call was seen for {turn}")
    return [exchange.request for exchange in answering or calls]


async def _say(conversation: UserConversation, when: str = "", **script: Any) -> int | None:
    """One more turn, whose prompt is judged. With a `hold`, gives the replica that ran it."""
    earlier = [turn for turn in conversation.turns if turn.answered(conversation.items)]
    owner = None
    if "hold" in script:
        turn, owner = await conversation.hold_run(summaries=True, **script)
    else:
        turn = await conversation.post_until_accepted(summaries=True, **script)
    conversation.release()
    if not await conversation.wait_idle(script.get("timeout")) and not turn.model_calls:
        raise conversation.blocked(f"the run of {turn} never called the model")
    judged = [
        (list(prompts.history_problems(request, earlier, turn)), request)
        for request in _prompts_for(conversation, turn)
    ]
    # Where a side call looks just like the main one, one right prompt is enough.
    found, request = min(judged, key=lambda pair: len(pair[0]))
    if found:
        summaries = [f"{when}, {text}" if when else text for text in found]
        raise conversation.findings(summaries, prompt=prompts.shown_prompt(request))
    if not turn.answered(conversation.items):
        unanswered = conversation.finding(
            f"{turn} got no answer: {conversation.describe_end(turn)}"
        )
        raise Inconclusive.blocked_by("basics.reply", unanswered)
    return owner


@checks.must("prompt.history")
async def history(harness: KernelHarness) -> None:
    """The model is sent each earlier question and answer, once and in order. Else the agent
    forgets what was just said, while the page shows it all.
    """
    async with harness.conversation() as conversation:
        for _ in range(3):
            await _say(conversation)


@contextlib.asynccontextmanager
async def _special_case(harness: KernelHarness) -> AsyncIterator[UserConversation]:
    async with (
        special_case_of("prompt.history", history, harness),
        harness.conversation() as conversation,
    ):
        yield conversation


@checks.should("prompt.many-turns")
async def many_turns(harness: KernelHarness) -> Observed:
    """Late in a conversation the model is still sent the last turns, in order, and one system
    prompt. Else the agent reads the first page of its history for ever, or trims its instructions.
    """
    async with _special_case(harness) as conversation:
        systems = []
        for _ in range(_MANY_TURNS):
            await _say(conversation, "in a long conversation")
            request = _prompts_for(conversation, conversation.turns[-1])[-1]
            systems.append(request.system)
            if problem := system_prompt_problem(systems[0], request.system, request.prompt):
                raise conversation.finding(problem, prompt=prompts.shown_prompt(request))
        return Observed(count(_MANY_TURNS, "turn"))


@checks.must("prompt.other-replica")
async def other_replica(harness: KernelHarness) -> Observed:
    """Each replica sends the turns that another one ran. Else the agent forgets whenever the load
    balancer moves the user.
    """
    harness.need_two_replicas()
    async with _special_case(harness) as conversation:
        moves, last = 0, None
        # There and back again, which also shows a copy that has gone stale.
        for number in range(_MOST_TURNS):
            at = number % len(harness.urls)
            owner = await _say(conversation, "on another replica", at=at, hold="start")
            runner = at if owner is None else owner
            moves, last = moves + (last not in (None, runner)), runner
            if moves == 2:
                break
        return Observed(f"the run moved to another replica {count(moves, 'time')}")


@checks.must("prompt.after-failure")
async def after_failure(harness: KernelHarness) -> None:
    """A failed run costs no earlier turn, and doubles none. The failed turn itself may be left
    out. Else one error from the model wipes the agent's memory.
    """
    async with _special_case(harness) as conversation:
        await _say(conversation)
        failed = conversation.start_post(error="invalid_request")
        if not await conversation.wait_idle() or not failed.model_calls:
            unended = conversation.finding(f"the run of {failed} did not end")
            raise Inconclusive.blocked_by("basics.model-error", unended)
        await _say(conversation, "after a failed run")


@checks.must("prompt.restart", alone=True)
async def restart(harness: KernelHarness) -> None:
    """After a restart, the model is still sent the earlier turns. Else each deploy makes the
    agent forget, while the page shows it all.
    """
    await need_durable_history(harness)
    async with harness.faults() as cluster, _special_case(harness) as conversation:
        await _say(conversation)
        await cluster.restart_all()
        await _say(conversation, "after a restart", timeout=harness.cold_timeout)


def _mixed(harness: KernelHarness, *, users: bool) -> Iterator[Request]:
    """The prompts of this run that hold the words of two users, or of two conversations."""
    for request in filter(prompts.is_prompt, (e.request for e in harness.fake.journal)):
        senders = [
            harness.senders[key] for key in prompts.keys_in(request) if key in harness.senders
        ]
        by_user = len({id(sender.user) for sender in senders}) > 1
        if by_user if users else not by_user and len({id(sender) for sender in senders}) > 1:
            yield request


def _leak(conversation: UserConversation, leaks: list[Request], whose: str) -> Finding:
    summary = f"the model was sent {whose}: in {count(len(leaks), 'prompt')}"
    return conversation.finding(summary, prompt=prompts.shown_prompt(leaks[0]))


async def _side_by_side(first: UserConversation, second: UserConversation) -> None:
    """On each replica, the second speaks after the first, and while a run of the first is open."""
    for at in first.cluster.up:
        for conversation in (first, second):
            await conversation.post_until_accepted(at=at)
            await conversation.wait_idle()
    await first.hold_run(hold="start")
    turn = second.start_post()
    # With one worker, it has to wait for the first.
    await second.until(lambda: turn.model_calls, 2 * second.quiet_period)
    first.release()
    for conversation in (first, second):
        await conversation.wait_idle()
    if not any(turn.model_calls for turn in second.turns):
        raise second.blocked("no model call was seen for the second conversation")


def _other_users_words(harness: KernelHarness, conversation: UserConversation) -> Finding | None:
    # Without users, every conversation is the same person's, which memory may draw on.
    if not harness.promises.tenants and harness.promises.memory:
        return None
    leaks = list(_mixed(harness, users=True))
    return _leak(conversation, leaks, "another user's messages") if leaks else None


@checks.must("prompt.other-conversations")
async def other_conversations(harness: KernelHarness) -> None:
    """A prompt holds nothing from the same user's other conversations, unless the server promises
    memory. Else "new chat" does not start afresh.
    """
    if harness.promises.memory:
        raise Skip("the server promises a memory across conversations: see promises.memory")
    async with harness.conversation() as first, harness.conversation(beside=first) as second:
        await _side_by_side(first, second)
        if worse := _other_users_words(harness, second):
            raise Inconclusive.blocked_by("prompt.other-users", worse)
        if leaks := list(_mixed(harness, users=False)):
            raise _leak(second, leaks, "messages of the user's other conversation")


@checks.must("prompt.other-users", alone=True)
async def other_users(harness: KernelHarness) -> Observed:
    """No prompt of the whole run holds anything from another user. Else the model tells one user
    what another has said, however well the routes are guarded.
    """
    if not harness.promises.tenants and harness.promises.memory:
        raise Skip("the server has no users, and promises a memory across conversations")
    async with harness.conversation() as first, harness.conversation() as second:
        await _side_by_side(first, second)
        if leak := _other_users_words(harness, second):
            raise leak
    seen = sum(prompts.is_prompt(exchange.request) for exchange in harness.fake.journal)
    return Observed(f"each of {count(seen, 'prompt')} held one user's words")
