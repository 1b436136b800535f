"""Users are kept apart. A request is judged by what it revealed or did, not by its status."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

from qarig.core import Checks, Inconclusive, Skip
from qarig.kernel_testing.checks.basics import QUIET
from qarig.kernel_testing.drivers.base import Denied, Item
from qarig.kernel_testing.kit.client import StepError
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.invariants import Message
from qarig.kernel_testing.suite.rig import Rig
from qarig.kernel_testing.suite.watcher import Watcher, shown

checks = Checks[Rig]()

_NO_USERS = "for a server that has no users, set tenants = false under [kernel.promises]"


async def _stranger(rig: Rig) -> Any:
    if not rig.promises.tenants:
        raise Skip("the server does not promise to keep users apart: see promises.tenants")
    return await rig.new_user()


@contextlib.asynccontextmanager
async def maybe_watch(talk: Dialogue, *, at: int = 0) -> AsyncIterator[Watcher | None]:
    """For a check that has something to say without a stream too."""
    async with contextlib.AsyncExitStack() as stack:
        watcher = None
        with contextlib.suppress(Skip):
            watcher = await stack.enter_async_context(talk.watch(at=at))
        yield watcher


def _revealed(talk: Dialogue, items: Sequence[Item]) -> list[str]:
    runs = {item.run for item in talk.items if item.run}
    said = "".join(item.text for item in items)
    found = any(turn.key in said for turn in talk.turns) or any(i.run in runs for i in items)
    return [shown(item) for item in items] if found else []


async def _cannot_read(talk: Dialogue, user: Any, who: str, **evidence: object) -> None:
    for url in talk.rig.urls:
        with contextlib.suppress(Denied, StepError):
            items = await talk.rig.driver.history(url, user, talk.conversation)
            if seen := _revealed(talk, items):
                raise talk.finding(f"{who} read the conversation", seen=seen, **evidence)


async def _cannot_post(talk: Dialogue, user: Any, who: str, **evidence: object) -> None:
    rig, intruder = talk.rig, Message(0)
    async with maybe_watch(talk) as watcher:
        first = await talk.ask()
        if watcher:
            await watcher.until(lambda: watcher.terminals, timeout=2 * QUIET)
        own = {item.run for item in (*talk.items, *(watcher.items if watcher else ()))} | {None}
        posted = await talk.post(f"Please answer {intruder.marker}", at=0, user=user)
        talk.note(0, f"a post by {who}: {posted}")

        def traces() -> list[str]:
            prompts = (exchange.request.prompt for exchange in rig.fake.journal)
            heard = watcher.items if watcher else []
            places = {
                "is in the owner's history": intruder.copies(talk.items),
                "wrote to the owner's stream": any(
                    item.run not in own or intruder.key in item.text for item in heard
                ),
                "was run with the owner's messages": any(
                    intruder.marker in prompt and first.marker in prompt for prompt in prompts
                ),
            }
            return [place for place, found in places.items() if found]

        await talk.until(traces, timeout=QUIET * (2 if posted == "accepted" else 0.2))
        if found := traces():
            summary = f"a post by {who} ({posted}) {' and '.join(found)}"
            raise talk.finding(summary, **evidence, **(watcher.evidence() if watcher else {}))


@checks.must("tenants.read")
async def read(rig: Rig) -> None:
    """A user who knows the ids of another's conversation cannot read it."""
    stranger = await _stranger(rig)
    async with rig.dialogue() as talk:
        await talk.ask()
        await _cannot_read(talk, stranger, "another user", hint=_NO_USERS)


@checks.must("tenants.post")
async def post(rig: Rig) -> None:
    """A post into another user's conversation leaves no trace in its history, its stream or its
    prompts. Else a stranger speaks in the owner's name.
    """
    stranger = await _stranger(rig)
    async with rig.dialogue() as talk:
        await _cannot_post(talk, stranger, "another user", hint=_NO_USERS)


@checks.must("tenants.watch")
async def watch(rig: Rig) -> None:
    """A user cannot listen in on another's run. Stream routes often miss the usual guard."""
    stranger = await _stranger(rig)
    async with rig.dialogue() as talk, contextlib.AsyncExitStack() as stack:
        await talk.held(await talk.say(hold="midway"))
        spies = [await stack.enter_async_context(talk.watch(at=at, user=stranger)) for at in rig.up]
        await talk.finish("lost", "unended")
        for spy in spies:
            if await spy.until(partial(_revealed, talk, spy.items), timeout=QUIET):
                raise talk.finding("another user watched the run", hint=_NO_USERS, **spy.evidence())


@checks.must("tenants.cancel")
async def cancel(rig: Rig) -> None:
    """A user cannot stop another's run."""
    stranger = await _stranger(rig)
    async with rig.dialogue() as talk:
        turn = await talk.say(hold="midway")
        await talk.held(turn)
        answered = [await talk.cancel(turn, at=at, user=stranger) for at in rig.up]
        await talk.until(lambda: talk.state_of(turn), timeout=QUIET)
        await talk.finish("lost", "unended")
        if talk.state_of(turn) == "aborted" or not (
            talk.state_of(turn) == "finished" or turn.replies(talk.items)
        ):
            raise talk.finding("another user's cancel stopped the run", hint=_NO_USERS)
        if not all(answered):
            raise Inconclusive("the cancel got no answer, so it was not seen to be refused")


@checks.must("tenants.signed-out")
async def signed_out(rig: Rig) -> None:
    """A caller who is not signed in can neither read nor post. Else a leaked link is enough."""
    if not rig.promises.auth:
        raise Skip("the server does not promise to refuse signed-out callers: see promises.auth")
    nobody = await rig.driver.anonymous(rig.urls[0])
    async with rig.dialogue() as talk:
        await _cannot_post(talk, nobody, "a signed-out caller")
        await _cannot_read(talk, nobody, "a signed-out caller")


@checks.must("tenants.csrf")
async def csrf(rig: Rig) -> None:
    """A write with the cookie but without the CSRF proof does nothing. Else any site that the
    user visits can post for them.
    """
    if not rig.promises.csrf:
        raise Skip("the server does not promise a CSRF guard: see promises.csrf")
    async with rig.dialogue() as talk:
        forged = await rig.driver.without_csrf(rig.urls[0], talk.user)
        await _cannot_post(talk, forged, "a page without the CSRF proof")
