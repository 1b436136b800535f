"""What the checks are given: the replicas, the driver, the fakes, and a record of the faults."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx

from qarig.core import (
    CannotRunError,
    Finding,
    Inconclusive,
    Postgres,
    Run,
    Skip,
    WaitTimeoutError,
    wait_for,
)
from qarig.kernel_testing.drivers.base import Denied, Driver, Promises
from qarig.kernel_testing.kit.chat_platform import ChatPlatform
from qarig.kernel_testing.kit.client import StepError
from qarig.kernel_testing.replicas.group import Replica, Replicas
from qarig.kernel_testing.suite.dialogue import Dialogue
from qarig.kernel_testing.suite.effects import Effects
from qarig.kernel_testing.suite.settings import KernelSettings
from qarig.model_fake import FakeModel

T = TypeVar("T")

SIDE_BY_SIDE = 6
"""How many checks run at once, on a server that has workers enough."""


@dataclass
class Rig:
    settings: KernelSettings
    run: Run
    driver: Driver
    promises: Promises
    fake: FakeModel
    effects: Effects
    platform: ChatPlatform | None
    urls: Sequence[str]
    replicas: Replicas
    """Empty when the replicas were attached."""
    postgres: Postgres | None
    """Only a server that is ours to restart."""
    opened: float
    leaks: list[str]
    """The answers of the server that held the model key."""
    main_call: dict[str, Any] = field(default_factory=dict)
    """What tells the model call that makes the reply from a server's side calls."""
    stuck: str | None = None
    """A fault after which a run did not end."""
    answers: bool = True
    """Whether runs end when there is no fault."""
    timeline: list[dict[str, Any]] = field(default_factory=list)
    down: set[int] = field(default_factory=set)
    """The replicas that a fault has taken out."""
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(SIDE_BY_SIDE))
    """A check takes one while it runs."""
    unshared: Finding | None = None
    """Set if the replicas share no history. `urls` then holds the first alone."""
    _tools_run: bool | None = None

    @property
    def timeout(self) -> float:
        return self.settings.timeout

    @property
    def up(self) -> list[int]:
        everyone = range(len(self.urls))
        return [index for index in everyone if index not in self.down] or list(everyone)

    def other_than(self, index: int) -> int:
        return (index + 1) % len(self.urls)

    def entry(self, lane: int | str, text: str) -> dict[str, Any]:
        lane = lane if isinstance(lane, str) else f"replica {lane + 1}"
        return {"lane": lane, "at_ms": round((time.monotonic() - self.opened) * 1000), "text": text}

    def note(self, lane: int | str, text: str) -> None:
        self.timeline.append(self.entry(lane, text))

    def need_shared_history(self) -> None:
        """`replicas.one-run` reports its lack. If that is not to run, each check does."""
        if self.unshared and "replicas.one-run" in self.run.selected:
            raise Inconclusive("the replicas share no history: see replicas.one-run")
        if self.unshared:
            raise self.unshared

    def need_two_replicas(self) -> None:
        self.need_shared_history()
        if len(self.urls) < 2:
            raise Skip("needs two replicas: give --replicas 2, or --attach twice")

    async def owner_of(self, port: int) -> int | None:
        replica = await asyncio.to_thread(self.replicas.owner_of, port)
        checked = self.replicas[: len(self.urls)]
        return checked.index(replica) if replica in checked else None

    async def new_user(self) -> Any:
        return await self._set_up(lambda at: self.driver.user(at, f"qa-{secrets.token_hex(6)}"))

    @contextlib.asynccontextmanager
    async def dialogue(self, *, tool: bool = False) -> AsyncIterator[Dialogue]:
        """A new user's new conversation. Whatever it holds is let go at the end."""
        user, name = await self.new_user(), None
        if tool:
            name = await self._set_up(lambda at: self.driver.tool(at, user, self.effects.url))
        model_url = f"{self.fake.url}/v1"
        conversation = await self._set_up(lambda at: self.driver.conversation(at, user, model_url))
        talk = Dialogue(self, user, conversation, name)
        try:
            yield talk
        finally:
            await talk.close()

    async def tools_run(self) -> bool:
        """Whether the agent has a tool to count, and uses it without asking a person."""
        if self._tools_run is None:
            self._tools_run = False
            with contextlib.suppress(Skip, Inconclusive):
                async with self.dialogue(tool=True) as talk:
                    await talk.held(await talk.say(tool=True, hold="tool"))
                    talk.release()
                    self._tools_run = await talk.settle()
        return self._tools_run

    @contextlib.asynccontextmanager
    async def faults(self) -> AsyncIterator[None]:
        """For a check that harms the replicas. They are whole before and after."""
        if not self.replicas:
            raise Skip("attached replicas are never harmed: give --start to test faults")
        if not self.answers:
            raise Inconclusive("runs do not end even without a fault")
        needed = 1.5 * self.promises.recovery + 8
        # Only a run that has failed already may leave checks out: a slow one must not pass so.
        if self.stuck and time.monotonic() + needed > self.run.deadline:
            raise Inconclusive("no time is left for it: raise --time-limit, or run it with --only")
        await self.heal()
        try:
            yield
        finally:
            if not (task := asyncio.current_task()) or not task.cancelling():
                await self.heal()

    async def harm(self, index: int, what: str, how: Callable[[Replica], Awaitable[None]]) -> None:
        self.down.add(index)
        self.note(index, what)
        await how(self.replicas[index])

    async def heal(self) -> None:
        """Do what an operator would: mend the links, and start whatever is not running."""
        for index, replica in enumerate(self.replicas):
            for link in replica.links.values():
                await link.restore()
            if not replica.running:
                if index not in self.down:
                    self.run.notice(f"{replica.name} exited by itself, and was started again")
                try:
                    await replica.restart()
                except CannotRunError as error:
                    raise Finding(f"a replica did not start again after a fault: {error}") from None
                self.note(index, "started again")
            elif index in self.down:
                await replica.resume()
                self.note(index, "back")
            self.down.discard(index)

    async def _set_up(self, step: Callable[[str], Awaitable[T]]) -> T:
        """A step that is not under test. It is tried again, since a fault may just have ended."""
        results: list[T] = []

        async def attempt() -> bool:
            try:
                results.append(await step(self.urls[self.up[0]]))
            except StepError as error:
                if error.status < 500:
                    raise Denied(str(error)) from None
                raise
            return True

        try:
            retry_on = (StepError, httpx.TransportError)
            label = "a user and a conversation to be made"
            await wait_for(
                attempt, label=label, timeout=2 * self.timeout, interval=0.1, retry_on=retry_on
            )
        except (Denied, WaitTimeoutError) as error:
            raise CannotRunError(f"{error}\nDoes the driver fit this server?") from None
        return results[0]
