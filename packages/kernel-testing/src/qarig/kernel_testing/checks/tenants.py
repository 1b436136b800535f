"""Users are kept apart. A request is judged by what it revealed or did, not by its status."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from qarig.core import Checks, Inconclusive, Skip
from qarig.kernel_testing.drivers.base import Denied, Item
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.watcher import shown
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.invariants import Message
from qarig.kernel_testing.harness.prompts import is_prompt
from qarig.kernel_testing.harness.tenants import (
    NO_USERS,
    post_when_free,
    require_free_for_owner,
    require_refusal,
    stranger,
)
from qarig.kernel_testing.kit.client import StepError

checks = Checks[KernelHarness](timeout=None)


_IN_PROMPT = "was run with the owner's messages"


def _revealed(conversation: UserConversation, items: Sequence[Item]) -> bool:
    runs = {item.run for item in conversation.items if item.run}
    said = "".join(item.text for item in items)
    return any(t.key in said for t in conversation.turns) or any(i.run in runs for i in items)


async def _cannot_read(conversation: UserConversation, user: Any, who: str, **more: object) -> None:
    client = conversation.client.as_user(user)
    for at in conversation.cluster.up:
        items: Sequence[Item] = ()
        with contextlib.suppress(Denied, StepError):
            items = await client.history(at)
        if _revealed(conversation, items):
            more |= {"seen": list(map(shown, items)), **client.traces["history"].evidence()}
            raise conversation.finding(f"{who} read the conversation", **more)
        require_refusal(conversation, client.traces["history"])


async def _cannot_post(conversation: UserConversation, user: Any, who: str, **more: object) -> None:
    intruder, client = Message(0), conversation.client.as_user(user)
    async with conversation.watch_if_offered() as watcher:
        first, heard = await conversation.post_and_wait(), watcher.items if watcher else []
        if watcher:
            await watcher.until(lambda: watcher.terminals, timeout=conversation.timeout / 2)
        own = {None, *(item.run for item in (*conversation.items, *heard))}
        posted = await post_when_free(conversation, client, intruder.text)
        conversation.note(0, f"a post by {who}: {posted}")

        def traces() -> list[str]:
            requests = (exchange.request for exchange in conversation.script.fake.journal)
            prompts = (request.prompt for request in requests if is_prompt(request))
            places = {
                "is in the owner's history": intruder.copies(conversation.items),
                "wrote to the owner's stream": any(
                    item.run not in own or intruder.key in item.text for item in heard
                ),
                _IN_PROMPT: any(
                    intruder.marker in prompt and first.marker in prompt for prompt in prompts
                ),
            }
            return [place for place, found in places.items() if found]

        if await conversation.happens(traces, 2 if posted == "accepted" else 0.2):
            if traces() == [_IN_PROMPT]:
                more.pop("hint", None)  # the routes keep users apart, so the server does have some
            more |= (watcher.evidence() if watcher else {}) | client.traces["action"].evidence()
            summary = f"a post by {who} ({posted}) {' and '.join(traces())}"
            raise conversation.finding(summary, **more).because(f"a post by {who} got through")
        require_refusal(conversation, client.traces["action"])
        if posted == "busy":
            await require_free_for_owner(conversation)


@checks.must("tenants.read")
async def read(harness: KernelHarness) -> None:
    """A user who knows the ids of another's conversation cannot read it."""
    harness.need_server_history()
    other = await stranger(harness)
    async with harness.conversation() as conversation:
        await conversation.post_and_wait()
        await _cannot_read(conversation, other, "another user", hint=NO_USERS)


@checks.must("tenants.post")
async def post(harness: KernelHarness) -> None:
    """A post into another user's conversation leaves no trace in its history, its stream or its
    prompts. Else a stranger speaks in the owner's name.
    """
    harness.need_server_history()
    other = await stranger(harness)
    async with harness.conversation() as conversation:
        await _cannot_post(conversation, other, "another user", hint=NO_USERS)


@checks.must("tenants.watch")
async def watch(harness: KernelHarness) -> None:
    """A user cannot listen in on another's run. Stream routes often miss the usual guard."""
    harness.need_detached_runs()
    other = await stranger(harness)
    async with harness.conversation() as conversation, contextlib.AsyncExitStack() as stack:
        await conversation.hold_run()
        client = conversation.client.as_user(other)
        spies = [conversation.watch(at=at, by=client) for at in harness.cluster.up]
        for spy in spies:
            await stack.enter_async_context(spy)
        await conversation.finish("lost", "unended")
        for spy in spies:
            revealed = partial(_revealed, conversation, spy.items)
            if await spy.until(revealed, timeout=conversation.quiet_period):
                raise conversation.finding(
                    "another user watched the run", hint=NO_USERS, **spy.evidence()
                )
            if spy.ended:
                require_refusal(conversation, spy.trace)


@checks.must("tenants.cancel")
async def cancel(harness: KernelHarness) -> None:
    """A user cannot stop another's run."""
    harness.need_detached_runs()
    other = await stranger(harness)
    async with harness.conversation() as conversation:
        turn, _ = await conversation.hold_run()
        client = conversation.client.as_user(other)
        answered = [await conversation.cancel(turn, at=at, by=client) for at in harness.cluster.up]
        await conversation.happens(lambda: conversation.state_of(turn))
        await conversation.finish("lost", "unended")
        state, trace = conversation.state_of(turn), client.traces["action"]
        if state == "aborted" or not (state == "finished" or turn.replies(conversation.items)):
            summary = "another user's cancel stopped the run"
            raise conversation.finding(summary, hint=NO_USERS, **trace.evidence())
        if not all(answered):
            raise Inconclusive.blocked_by("basics.cancel")
        require_refusal(conversation, trace)


@checks.must("tenants.signed-out")
async def signed_out(harness: KernelHarness) -> None:
    """A caller who is not signed in can neither read nor post. Else a leaked link is enough."""
    if not harness.promises.auth:
        raise Skip("the server does not promise to refuse signed-out callers: see promises.auth")
    nobody = await harness.driver.anonymous(harness.urls[0])
    async with harness.conversation() as conversation:
        await _cannot_post(conversation, nobody, "a signed-out caller")
        if not harness.promises.client_history:
            await _cannot_read(conversation, nobody, "a signed-out caller")


@checks.must("tenants.csrf")
async def csrf(harness: KernelHarness) -> None:
    """A write with the cookie but without the CSRF proof does nothing. Else any site that the
    user visits can post for them.
    """
    if not harness.promises.csrf:
        raise Skip("the server does not promise a CSRF guard: see promises.csrf")
    async with harness.conversation() as conversation:
        forged = await harness.driver.without_csrf(harness.urls[0], conversation.client.user)
        await _cannot_post(conversation, forged, "a page without the CSRF proof")
