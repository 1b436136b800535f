"""What a check does in a conversation: it posts, waits, cancels and watches."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any

import httpx

from qarig.core import Skip, WaitTimeoutError, wait_for
from qarig.core.waiting import cancel_all
from qarig.kernel_testing.harness import invariants
from qarig.kernel_testing.harness.conversation.client import UNANSWERED, ConversationClient
from qarig.kernel_testing.harness.conversation.record import ConversationRecord
from qarig.kernel_testing.harness.conversation.script import Turn
from qarig.kernel_testing.harness.conversation.watcher import Watcher
from qarig.kernel_testing.kit.client import StepError

_POLL = 0.08


class UserConversation(ConversationRecord):
    """`at` is the index of a replica, and `script` holds the keywords of `ModelScript.add`."""

    _reads = 0

    @property
    def timeout(self) -> float:
        return self.client.timeout

    @property
    def quiet_period(self) -> float:
        """Seconds for which something that must not happen is given the chance to."""
        return max(1.0, self.timeout / 10)

    def start_post(self, *, at: int = 0, asks: str = "", **script: Any) -> Turn:
        """The post goes on by itself, since some servers answer it only after the run."""
        turn = Turn(len(self.turns) + 1, at=at, asks=asks, start=self.cluster.starts[at])
        self.senders[turn.key] = self.client
        self.script.add(turn, **script)

        async def post() -> None:
            turn.posted = await self.client.post(turn.text, at)
            self.note(at, f"message {turn.number}: {turn.posted}")

        turn.posting = asyncio.create_task(post())
        self.turns.append(turn)
        return turn

    async def post_until_accepted(self, *, timeout: float | None = None, **script: Any) -> Turn:
        """Post until a message is accepted, or has reached its hold."""

        async def attempt() -> Turn | None:
            turn = self.start_post(**script)
            await self.wait_accepted(turn, timeout=limit)
            # A run may still be winding down. An error is excused only once there has been a fault.
            if turn.posted == "denied" or (turn.posted == "failed" and not self.cluster.timeline):
                raise self.finding(f"the post of {turn} was not accepted: {turn.posted}")
            return turn if turn.posted in ("accepted", None) else None

        limit = timeout or self.timeout
        try:
            return await wait_for(attempt, timeout=limit, interval=0.25)
        except WaitTimeoutError:
            self.require_not_rate_limited(self.client.traces.get("action"))
            answer = self.turns[-1].posted or "no answer"
            raise self.finding(f"no message was accepted in {limit:g} s: {answer}") from None

    async def post_and_wait(self) -> Turn:
        """Post a message, and wait for every run to end."""
        turn = await self.post_until_accepted(at=self.cluster.up[0])
        await self.finish("lost", "unended")
        return turn

    async def require_answer(self, when: str) -> None:
        turn = await self.post_and_wait()
        if not turn.answered(self.items):
            raise self.finding(f"a message {when} got no answer: {self.describe_end(turn)}")

    async def hold_run(self, **script: Any) -> tuple[Turn, int | None]:
        """Post a message, and wait until its run is paused, by default in the model's text.

        Also returns the replica that runs it, if that is a process of ours.
        """
        turn = await self.post_until_accepted(**{"hold": "midway", **script})

        async def held_port() -> int | None:
            if ports := self.script.held_ports(turn):
                return ports[0]
            await self.read()
            if not self.script.held_ports(turn):
                self.require_no_approval()
            if self.state_of(turn) and not self.script.held_ports(turn):
                raise self.blocked(f"{self.describe_end(turn)} before it could be paused")
            return None

        try:
            port = await wait_for(held_port, timeout=self.timeout, interval=_POLL)
        except WaitTimeoutError:
            where = "model" if turn.gate else "tool"
            raise self.blocked(f"the run never called the {where}") from None
        owner = await self.cluster.owner_of(port)
        self.note("model" if owner is None else owner, f"the run of message {turn.number} is held")
        return turn, owner

    def release(self) -> None:
        for turn in self.turns:
            self.script.release(turn)

    async def read(self, *, at: int | None = None) -> bool:
        """Read the history, on each healthy replica in turn. False if that did not work."""
        for turn in self.turns:
            if turn.posting and turn.posting.done():
                turn.posting.result()  # a driver that broke is no finding
        self._reads += 1
        at = self.cluster.up[self._reads % len(self.cluster.up)] if at is None else at
        try:
            self.items, self.unreadable = await self.client.history(at), None
        except (*UNANSWERED, TimeoutError) as error:
            self.unreadable = error
            return False
        for item in self.items:
            # With one message, there is no doubt about which run an end belongs to.
            self.saw(item if item.run or len(self.turns) > 1 else replace(item, run="1"), at)
        self.end_broken_runs()
        return True

    async def until(
        self, condition: Callable[[], object], timeout: float | None = None, at: int | None = None
    ) -> bool:
        """Read the history until the condition holds. False if it does not in time."""
        limit = self.timeout if timeout is None else timeout
        deadline = time.monotonic() + limit

        async def decided() -> str | None:
            # The verdict rests on a read that began after the time was up.
            late = time.monotonic() > deadline
            return "yes" if await self.read(at=at) and condition() else "no" if late else None

        return await wait_for(decided, timeout=limit + 3 * self.timeout, interval=_POLL) == "yes"

    async def happens(self, condition: Callable[[], object], periods: float = 1) -> bool:
        """Give what must not happen some quiet periods. A server that is gone shows nothing."""
        if await self.until(condition, periods * self.quiet_period):
            return True
        if self.unreadable and not await self.until(lambda: True):
            raise self.blocked(f"the history cannot be read: {self.unreadable!r}")
        return bool(condition())

    async def wait_accepted(self, turn: Turn, *, timeout: float) -> None:
        """Wait for the answer to a post, unless the server keeps that until the run's end."""
        posting = turn.posting
        assert posting
        held = self.script.held_ports
        await wait_for(lambda: posting.done() or bool(held(turn)), timeout=timeout)
        if (await asyncio.wait([posting], timeout=self.quiet_period))[0]:
            posting.result()

    async def wait_idle(self, timeout: float | None = None, at: int | None = None) -> bool:
        """Wait until every post has its answer, and every message that was kept its run's end."""
        return await self.until(
            lambda: not any(invariants.unfinished(self.turns, self.items)), timeout, at
        )

    async def finish(self, *kinds: invariants.Kind) -> None:
        """Release every hold, wait for the runs, and raise on a problem of these kinds or any."""
        self.release()
        ended = len(invariants.ends(self.items))
        # The limit is for each run, not for a queue of them.
        while not await self.wait_idle():
            before, ended = ended, len(invariants.ends(self.items))
            if not before < ended <= len(self.turns):
                break
        if isinstance(self.unreadable, StepError):
            self.require_not_rate_limited(self.client.traces.get("history"))
        self.verify(*kinds)

    async def cancel(self, turn: Turn, *, at: int, by: ConversationClient | None = None) -> bool:
        """False if it got no answer in time. A refusal is judged by its effect."""
        await self.read()
        run = next((item.run for item in turn.copies(self.items)), None)
        self.note(at, f"cancel of message {turn.number}")
        try:
            await (by or self.client).cancel(run, at)
        except (*UNANSWERED, TimeoutError) as error:
            self.note(at, f"the cancel gave {error!r}")
            return not isinstance(error, TimeoutError | httpx.TimeoutException)
        return True

    def watch(
        self, *, at: int = 0, after: str | None = None, by: ConversationClient | None = None
    ) -> Watcher:
        """Use it with `async with`."""
        stream = (by or self.client).watch(after, at)
        return Watcher(stream, lambda item: self.saw(item, at), self.timeout)

    @contextlib.asynccontextmanager
    async def watch_if_offered(self, *, at: int = 0) -> AsyncIterator[Watcher | None]:
        """For a check that has something to say without a stream too."""
        async with contextlib.AsyncExitStack() as stack:
            watcher = None
            with contextlib.suppress(Skip):
                watcher = await stack.enter_async_context(self.watch(at=at))
            yield watcher

    async def aclose(self) -> None:
        self.release()
        postings = [turn.posting for turn in self.turns if turn.posting]
        await cancel_all(*postings)
        for turn in self.turns:
            for rule in filter(None, (*turn.rules, turn.summary_rule)):
                rule.remove()
