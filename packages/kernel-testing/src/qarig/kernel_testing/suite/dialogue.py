"""One user's conversation, as a check holds it: what was sent, and what the server shows."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import httpx

from qarig.core import Finding, Inconclusive, WaitTimeoutError, wait_for
from qarig.kernel_testing.drivers.base import Denied, Item, Posted
from qarig.kernel_testing.kit.client import StepError
from qarig.kernel_testing.suite import invariants
from qarig.kernel_testing.suite.invariants import Kind, Problem
from qarig.kernel_testing.suite.turn import Hold, Turn
from qarig.kernel_testing.suite.watcher import Watcher, shown

if TYPE_CHECKING:
    from qarig.kernel_testing.suite.rig import Rig

UNANSWERED = (httpx.HTTPError, StepError, Denied)
_POLL = 0.08
_SHOWN = 60


class Dialogue:
    def __init__(self, rig: "Rig", user: Any, conversation: Any, tool: str | None) -> None:
        self.rig, self.user, self.conversation, self.tool = rig, user, conversation, tool
        self.turns: list[Turn] = []
        self.items: Sequence[Item] = ()
        """The history as it was last read."""
        self.unreadable: Exception | None = None
        self._timeline = [rig.entry("user", "opens a conversation")]
        self._states: dict[str, str] = {}
        self._changes: list[Problem] = []
        self._reads = 0

    def send(
        self,
        *,
        at: int = 0,
        hold: Hold | None = None,
        tool: bool = False,
        times: int | None = None,
        **reply: Any,
    ) -> Turn:
        """Start a post. It goes on by itself, since some servers answer only after the run."""
        turn = Turn(len(self.turns) + 1, at=at)
        turn.script(self.rig, tool=self.tool if tool else None, hold=hold, times=times, **reply)
        return self.begin(turn)

    def begin(self, turn: Turn) -> Turn:
        turn.posting = asyncio.create_task(self._post(turn))
        self.turns.append(turn)
        return turn

    async def say(self, *, timeout: float | None = None, **script: Any) -> Turn:
        """Post until a message is accepted, or has reached its hold."""

        async def attempt() -> Turn | None:
            turn = self.send(**script)
            await self.taken(turn, timeout=limit)
            # A run may still be winding down. An error is excused only once there has been a fault.
            if turn.posted == "denied" or (turn.posted == "failed" and not self.rig.timeline):
                raise self.finding(f"the post of {turn} was not accepted: {turn.posted}")
            return turn if turn.posted in ("accepted", None) else None

        limit = timeout or self.rig.timeout
        try:
            return await wait_for(attempt, timeout=limit, interval=0.25)
        except WaitTimeoutError:
            answer = self.turns[-1].posted or "no answer"
            raise self.finding(f"no message was accepted in {limit:g} s: {answer}") from None

    async def taken(self, turn: Turn, *, timeout: float) -> None:
        """Wait for the answer to a post, unless the server keeps that until the run's end."""
        posting = turn.posting
        assert posting
        await wait_for(lambda: posting.done() or bool(self._held(turn)), timeout=timeout)
        if (await asyncio.wait([posting], timeout=1))[0]:
            posting.result()

    async def ask(self, **script: Any) -> Turn:
        """Say something, and wait for every run to end."""
        turn = await self.say(**{"at": self.rig.up[0], **script})
        await self.finish("lost", "unended")
        return turn

    async def held(self, turn: Turn) -> int | None:
        """Wait until the run is at its hold. Returns the replica that runs it, if it is ours."""

        async def there() -> int | None:
            if ports := self._held(turn):
                return ports[0]
            await self.read()
            if invariants.waits(self.items):
                raise Inconclusive("the run waits for a person's approval; allow the tool in tests")
            if invariants.end_of(turn, self.items) and not self._held(turn):
                raise Inconclusive("the run ended before it could be held", **self.evidence())
            return None

        try:
            port = await wait_for(there, timeout=self.rig.timeout, interval=_POLL)
        except WaitTimeoutError:
            where = "model" if turn.gate else "tool"
            raise Inconclusive(f"the run never called the {where}", **self.evidence()) from None
        owner = await self.rig.owner_of(port)
        self.note("model" if owner is None else owner, f"the run of message {turn.number} is held")
        return owner

    def release(self) -> None:
        for turn in self.turns:
            turn.release(self.rig)

    async def read(self, *, at: int | None = None) -> bool:
        """Read the history, on each healthy replica in turn. False if that did not work."""
        for turn in self.turns:
            if turn.posting and turn.posting.done():
                turn.posting.result()  # a driver that broke is no finding
        self._reads += 1
        at = self.rig.up[self._reads % len(self.rig.up)] if at is None else at
        try:
            async with asyncio.timeout(self.rig.timeout):
                items = await self.rig.driver.history(
                    self.rig.urls[at], self.user, self.conversation
                )
        except (*UNANSWERED, TimeoutError) as error:
            self.unreadable = error
            return False
        self.items, self.unreadable = items, None
        for item in items:
            # With one message, there is no doubt about which run an end belongs to.
            self.saw(item if item.run or len(self.turns) > 1 else replace(item, run="1"), at)
        return True

    async def until(
        self,
        condition: Callable[[], object],
        *,
        timeout: float | None = None,
        at: int | None = None,
    ) -> bool:
        """Read the history until the condition holds. False if it does not in time."""
        limit = self.rig.timeout if timeout is None else timeout
        deadline = time.monotonic() + limit

        async def decided() -> str | None:
            # The verdict rests on a read that began after the time was up.
            late = time.monotonic() > deadline
            return "yes" if await self.read(at=at) and condition() else "no" if late else None

        return (
            await wait_for(decided, timeout=limit + 3 * self.rig.timeout, interval=_POLL) == "yes"
        )

    async def settle(self, *, timeout: float | None = None, at: int | None = None) -> bool:
        """Wait until every post has its answer, and every message that was kept its run's end."""

        def quiet() -> bool:
            return not any(invariants.unfinished(self.turns, self.items))

        return await self.until(quiet, timeout=timeout, at=at)

    async def finish(self, *kinds: Kind) -> None:
        """Let go of every hold, wait for the runs, and raise on a problem of these kinds or any."""
        self.release()
        # The limit is for each run, not for a queue of them.
        ended = len(invariants.ends(self.items))
        while not await self.settle() and ended < len(invariants.ends(self.items)) <= len(
            self.turns
        ):
            ended = len(invariants.ends(self.items))
        self.verify(*kinds)

    def problems(self) -> list[Problem]:
        if self.unreadable:
            return [Problem("lost", f"the history cannot be read: {self.unreadable!r}")]
        calls, gapless = self.rig.effects.calls, self.rig.promises.gapless_seq
        return [
            *invariants.problems(self.turns, self.items, calls, gapless=gapless),
            *self._changes,
        ]

    def verify(self, *kinds: Kind) -> None:
        if found := [text for kind, text in self.problems() if kind in kinds or not kinds]:
            raise self.finding("; ".join(found[:3]), **({"problems": found} if found[3:] else {}))

    def state_of(self, turn: Turn) -> str | None:
        end = invariants.end_of(turn, self.items)
        return (end.state or "ended") if end else None

    def fate_of(self, turn: Turn) -> str:
        state = self.state_of(turn)
        return f"the run {state}" if state else f"no run ended (the post: {turn.posted})"

    async def cancel(self, turn: Turn, *, at: int, user: Any = None) -> bool:
        """False if it got no answer in time. `user` is someone else who tries it.

        A refusal is judged by its effect.
        """
        await self.read()
        run = next((item.run for item in turn.copies(self.items)), None)
        self.note(at, f"cancel of message {turn.number}")
        who = self.user if user is None else user
        try:
            async with asyncio.timeout(self.rig.timeout):
                await self.rig.driver.cancel(self.rig.urls[at], who, self.conversation, run)
        except (*UNANSWERED, TimeoutError) as error:
            self.note(at, f"the cancel gave {error!r}")
            return not isinstance(error, TimeoutError | httpx.TimeoutException)
        return True

    @contextlib.asynccontextmanager
    async def watch(
        self, *, at: int = 0, after: str | None = None, user: Any = None
    ) -> AsyncIterator[Watcher]:
        who = self.user if user is None else user
        stream = self.rig.driver.watch(self.rig.urls[at], who, self.conversation, after)
        async with Watcher(stream, lambda item: self.saw(item, at), self.rig.timeout) as watcher:
            yield watcher

    def saw(self, item: Item, at: int) -> None:
        """Every reading of a run's end is held against the first."""
        if item.kind != "terminal" or not item.run or not item.state:
            return
        if item.run not in self._states:
            self.note(at, f"shows run {item.run[:8]} as {item.state}")
        first = self._states.setdefault(item.run, item.state)
        change = Problem("terminal", f"a run that was {first} became {item.state}")
        if first != item.state and change not in self._changes:
            self.note(at, f"shows run {item.run[:8]} as {item.state}")
            self._changes.append(change)

    def note(self, lane: int | str, text: str) -> None:
        self._timeline.append(self.rig.entry(lane, text))

    def evidence(self) -> dict[str, Any]:
        began, last = self._timeline[0]["at_ms"], self._timeline[-1]["at_ms"]
        faults = [entry for entry in self.rig.timeline if entry["at_ms"] >= began]
        room = 2 * _SHOWN - len(self._timeline)
        if len(faults) > room:
            # Those around the conversation's own doings matter most.
            faults = [entry for entry in faults if entry["at_ms"] <= last + 10_000][-_SHOWN:]
        history = [shown(item) for item in self.items if item.kind != "delta"]
        timeline = sorted([*self._timeline, *faults], key=lambda entry: entry["at_ms"])
        return {"history": history[-_SHOWN:], "timeline": timeline}

    def finding(self, summary: str, **evidence: object) -> Finding:
        return Finding(summary, **evidence, **self.evidence())

    async def close(self) -> None:
        self.release()
        postings = [turn.posting for turn in self.turns if turn.posting]
        for posting in postings:
            posting.cancel()
        await asyncio.gather(*postings, return_exceptions=True)
        for rule in (rule for turn in self.turns for rule in turn.rules):
            rule.remove()

    async def post(self, text: str, *, at: int, user: Any) -> Posted:
        try:
            return await self.rig.driver.post(self.rig.urls[at], user, self.conversation, text)
        except Denied:
            return "denied"
        except UNANSWERED:
            return "failed"

    async def _post(self, turn: Turn) -> None:
        posted = await self.post(f"Please answer {turn.marker}", at=turn.at, user=self.user)
        if posted not in ("accepted", "busy", "denied", "failed"):
            raise TypeError(f"the driver's post gave {posted!r}: see `Driver.posted`")
        turn.posted = posted
        self.note(turn.at, f"message {turn.number}: {posted}")

    def _held(self, turn: Turn) -> list[int]:
        if turn.gate:
            return [exchange.peer_port for exchange in turn.gate.arrivals]
        return self.rig.effects.calls.get(turn.note, [])
