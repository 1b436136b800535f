"""What a check of `qa kernel` is given."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx

from qarig.core import CannotRunError, Finding, Inconclusive, Run, Skip, WaitTimeoutError, wait_for
from qarig.kernel_testing.drivers.base import Denied, Driver, Promises
from qarig.kernel_testing.harness.cluster import Cluster
from qarig.kernel_testing.harness.conversation.client import ConversationClient
from qarig.kernel_testing.harness.conversation.conversation import UserConversation
from qarig.kernel_testing.harness.conversation.script import ModelScript
from qarig.kernel_testing.harness.tool_counter import ToolCallCounter
from qarig.kernel_testing.kit.chat_platform import ChatPlatform
from qarig.kernel_testing.kit.client import StepError, Trace
from qarig.kernel_testing.settings import KernelSettings
from qarig.model_fake import FakeModel
from qarig.model_fake.datamodel import DialectName

T = TypeVar("T")

CHECKS_AT_ONCE = 6
"""On a server that has workers enough."""


@dataclass(frozen=True)
class Traits:
    """What the warm-up learned about the server."""

    main_call: Mapping[str, Any] = field(default_factory=dict)
    """What tells the model call that makes the reply from a server's side calls."""
    run_not_ended: Finding | None = None
    """Set if a run did not end though there was no fault."""
    history_not_shared: Finding | None = None
    """Set if the replicas share no history. Only the first is then checked."""
    dialect: DialectName = "chat"
    parallel_calls: bool = True
    """The server lets the model make several calls in one reply."""

    @property
    def streams(self) -> bool:
        return self.main_call.get("stream") is not False


@dataclass
class KernelHarness:
    """An agent server under test: its replicas, its driver, and the fakes that it talks to."""

    settings: KernelSettings
    run: Run
    driver: Driver
    promises: Promises
    cluster: Cluster
    fake: FakeModel
    tool_counter: ToolCallCounter
    platform: ChatPlatform | None
    key_leaks: list[str]
    """The answers of the server that held the model key."""
    traits: Traits = Traits()
    _tools_run: bool | None = None
    senders: dict[str, ConversationClient] = field(default_factory=dict)
    """Who sent each message of the run, by the message's key."""

    @property
    def urls(self) -> Sequence[str]:
        """The origin of each replica."""
        return self.cluster.urls

    @property
    def timeout(self) -> float:
        """Seconds that a healthy server gets for each step."""
        return self.settings.timeout

    @property
    def cold_timeout(self) -> float:
        """Likewise for a replica's first message, for which it may still import the agent."""
        return 3 * self.timeout

    def need_server_history(self) -> None:
        if self.promises.client_history:
            raise Skip("the client keeps the history: see promises.client_history")

    def need_detached_runs(self) -> None:
        if self.promises.run_in_request:
            raise Skip("a run lives inside its request: see promises.run_in_request")

    def need_shared_history(self) -> None:
        if finding := self.traits.history_not_shared:
            raise Inconclusive.blocked_by("replicas.one-run", finding)

    def need_two_replicas(self) -> None:
        self.need_shared_history()
        if len(self.urls) < 2:
            raise Skip("needs two replicas: give --replicas 2, or --attach twice")

    def need_streaming(self) -> None:
        if not self.traits.streams:
            raise Skip("the server asks the model for whole replies, not for a stream")

    def need_parallel_calls(self) -> None:
        if not self.traits.parallel_calls:
            raise Skip("the server asks the model for one call at a time")

    async def new_user(self) -> Any:
        return await self._set_up(lambda at: self.driver.user(at, f"qa-{secrets.token_hex(6)}"))

    @contextlib.asynccontextmanager
    async def conversation(
        self,
        *,
        tool: bool = False,
        approval: bool = False,
        sibling: bool = False,
        beside: UserConversation | None = None,
    ) -> AsyncIterator[UserConversation]:
        """A new conversation of a new user, or of the one who has `beside`.

        With `approval`, its tool is the one that needs it, and `sibling` adds the other.
        Whatever it holds is let go at the end.
        """
        driver, name, free = self.driver, None, None
        user = beside.client.user if beside else await self.new_user()
        if sibling:
            free = await self._set_up(lambda at: driver.tool(at, user, self.tool_counter.url))
        if tool or approval:
            give = driver.approval_tool if approval else driver.tool
            name = await self._set_up(lambda at: give(at, user, self.tool_counter.url))
        handle = await self._set_up(lambda at: driver.conversation(at, user, f"{self.fake.url}/v1"))
        client = ConversationClient(driver, self.urls, user, handle, self.timeout)
        script = ModelScript(self.fake, self.tool_counter, self.traits.main_call, name, free)
        conversation = UserConversation(client, script, self.cluster, self.promises, self.senders)
        try:
            yield conversation
        finally:
            await conversation.aclose()
            if any(turn.answered(conversation.items) for turn in conversation.turns):
                self.run.saw_main_job()

    async def tools_run(self) -> bool:
        """Whether the agent has a tool to count, and uses it without asking a person."""
        if self._tools_run is None:
            try:
                async with self.conversation(tool=True) as conversation:
                    await conversation.hold_run(tool=True, hold="tool")
                    conversation.release()
                    self._tools_run = await conversation.wait_idle()
            except Skip:
                self._tools_run = False
        return self._tools_run

    @contextlib.asynccontextmanager
    async def faults(self) -> AsyncIterator[Cluster]:
        """For a check that injects faults. The cluster is restored before and after."""
        if not self.cluster.replicas:
            raise Skip("attached replicas get no faults: give --start to test faults")
        await self.cluster.restore()
        try:
            yield self.cluster
        finally:
            if not (task := asyncio.current_task()) or not task.cancelling():
                await self.cluster.restore()

    async def _set_up(self, step: Callable[[str], Awaitable[T]]) -> T:
        """A step that is not under test. It is tried again, since a fault may just have ended."""

        async def attempt() -> list[T]:
            try:
                with Trace(2 * self.timeout).active():
                    return [await step(self.urls[self.cluster.up[0]])]
            except StepError as error:
                if error.status < 500 and error.status != 429:
                    raise Denied(str(error)) from None
                raise

        try:
            retry_on = (StepError, httpx.TransportError)
            label = "a user and a conversation to be made"
            (result,) = await wait_for(
                attempt, label=label, timeout=2 * self.timeout, interval=0.1, retry_on=retry_on
            )
        except (Denied, WaitTimeoutError) as error:
            hint = "Does the driver fit this server, and do its options say how a user signs in?"
            raise CannotRunError(f"{error}\n{hint}") from None
        return result
