"""A first message on each replica. It loads what is lazy, and shows the server's traits."""

import asyncio
import contextlib
import os.path
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qarig.core import CannotRunError, Finding, WaitTimeoutError, wait_for
from qarig.core.waiting import finish_all
from qarig.kernel_testing.drivers.base import Denied
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.harness import CHECKS_AT_ONCE, KernelHarness, Traits
from qarig.kernel_testing.harness.invariants import Message
from qarig.kernel_testing.harness.prompts import is_prompt
from qarig.model_fake import Request

_MOST_CALLS = 8
_SYSTEM_START = 200


def _main_call(mains: Sequence[Request], others: Sequence[Request]) -> dict[str, Any]:
    """Conditions that fit the calls whose answer became a reply, and as few others as can be."""
    conditions: dict[str, Any] = {}
    for name in ("stream", "model"):
        if len(values := {getattr(request, name) for request in mains}) == 1:
            conditions[name] = value = values.pop()
            others = [request for request in others if getattr(request, name) == value]
    system = os.path.commonprefix([request.system for request in mains])[:_SYSTEM_START]  # noqa: RUF071
    if any(system not in request.system for request in others):
        conditions["system"] = system
    elif all(request.tools for request in mains) and any(not request.tools for request in others):
        conditions["tool"] = True
    return conditions


async def _first_message(
    harness: KernelHarness, conversation: UserConversation, at: int
) -> tuple[list[Request], Finding | None]:
    """The call that made the reply, and a finding if the run did not end."""
    fake, turn = harness.fake, conversation.start_post(at=at)
    # Each call gets another answer, so the history tells which of them made the reply.
    answers = [Message(0).answer for _ in range(_MOST_CALLS)]
    for rule in turn.rules:
        rule.remove()
    turn.rules = [fake.rule(answer, times=1, **turn.when) for answer in answers]
    open_post, posting = (None, "accepted"), turn.posting
    assert posting
    with contextlib.suppress(WaitTimeoutError):
        await wait_for(
            lambda: posting.done() or any(rule.used for rule in turn.rules),
            timeout=harness.cold_timeout,
        )
    if turn.posted == "accepted" or any(rule.used for rule in turn.rules):
        await conversation.until(
            lambda: turn.posted not in open_post or conversation.state_of(turn),
            harness.cold_timeout,
            at=at,
        )
    ended = turn.posted not in open_post or await conversation.wait_idle(at=at)
    if not any(rule.used for rule in turn.rules):
        seen = "\n  | ".join(["", *conversation.evidence()["history"]])
        log = harness.cluster.replicas[at].tail() if harness.cluster.replicas else ""
        post = f"The post on replica {at + 1}: {turn.posted or 'no answer'}."
        hint, refusal = f"{post}{seen}\n{log}", conversation.script.refusal([turn])
        if turn.posted in ("busy", "denied"):
            status = conversation.client.traces[turn.text].status
            refusal = f"the server refused a first message{f' with {status}' if status else ''}"
        raise CannotRunError(f"{refusal}\n{hint}" if refusal else fake.no_request_message(hint))
    said = conversation.said("assistant")
    requests = filter(is_prompt, (exchange.request for exchange in fake.journal))
    calls = [request for request in requests if turn.marker in request.prompt]
    pairs = zip(calls, answers, strict=False)
    main = [request for request, answer in pairs if answer.split()[0] in said][-1:]
    return main, None if ended else conversation.finding(f"the run of {turn} did not end")


async def _unshared_history(harness: KernelHarness, first: UserConversation) -> Finding | None:
    """A finding if the second replica never shows a message that the first has kept."""
    turn = first.turns[0]
    if harness.promises.client_history:
        return None
    if len(harness.urls) < 2 or not (await first.read(at=0) and turn.copies(first.items)):
        return None
    if await first.until(lambda: turn.copies(first.items), at=1):
        return None
    if first.unreadable and not isinstance(first.unreadable, Denied):
        return None
    harness.run.notice(
        "the replicas share no history, so only the first is checked. For a server that is "
        "meant to run as one process, give --replicas 1"
    )
    return first.finding(
        f"the replicas share no history: after {harness.timeout:g} s, replica 2 does not show "
        f"{turn}, which replica 1 has"
    )


async def _checks_at_once(harness: KernelHarness) -> int:
    """Checks hold their runs. On a server with few workers, one would starve the others."""
    if harness.traits.run_not_ended or min(harness.run.jobs, len(harness.run.selected)) == 1:
        return CHECKS_AT_ONCE
    async with contextlib.AsyncExitStack() as stack:
        opened = [
            await stack.enter_async_context(harness.conversation()) for _ in range(CHECKS_AT_ONCE)
        ]
        gates = [conversation.start_post(hold="start").gate for conversation in opened]

        def held() -> int:
            return sum(bool(gate and gate.arrivals) for gate in gates)

        with contextlib.suppress(WaitTimeoutError):
            await wait_for(lambda: held() == CHECKS_AT_ONCE, timeout=harness.timeout / 2)
        workers = held()
        for conversation in opened:
            conversation.release()
        await asyncio.gather(*(conversation.wait_idle(at=0) for conversation in opened))
    if workers in (0, CHECKS_AT_ONCE):
        return CHECKS_AT_ONCE
    harness.run.notice(
        f"a replica began only {workers} of {CHECKS_AT_ONCE} runs at once, so the checks take turns"
    )
    return max(1, workers - 1)  # a check may need a second run beside the one that it holds


async def warm_up(harness: KernelHarness) -> KernelHarness:
    """The harness with the traits of its server."""
    async with contextlib.AsyncExitStack() as stack:
        opened = [await stack.enter_async_context(harness.conversation()) for _ in harness.urls]
        firsts = (_first_message(harness, one, at) for at, one in enumerate(opened))
        mains: list[Request] = []
        not_ended = None
        for first in await finish_all(firsts):
            asked, why = first.result()
            mains, not_ended = mains + asked, not_ended or why
        requests = filter(is_prompt, (exchange.request for exchange in harness.fake.journal))
        others = [request for request in requests if all(request is not m for m in mains)]
        if mains:
            harness.run.saw_main_job()
        main_call = _main_call(mains, others) if mains else {}
        traits = Traits(main_call, not_ended)
        for main in mains:
            traits = replace(traits, dialect=main.dialect, parallel_calls=main.parallel_calls)
        harness = replace(harness, traits=traits)
        unshared, at_once = await asyncio.gather(
            _unshared_history(harness, opened[0]), _checks_at_once(harness)
        )
    harness.run.jobs = min(harness.run.jobs, at_once)
    return replace(
        harness,
        cluster=replace(harness.cluster, urls=harness.urls[:1] if unshared else harness.urls),
        traits=replace(traits, history_not_shared=unshared),
    )
