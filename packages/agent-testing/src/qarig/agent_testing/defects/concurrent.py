"""Defects that show only when a turn is cancelled, or two conversations share a process."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import ClassVar

from qarig.agent_testing.builtin import Agent, AgentError, Completion, Json
from qarig.agent_testing.defects import defects


@defects.caught_by("concurrent.alternating")
class ResetsOneHistory(Agent):
    """a new conversation empties the one history"""

    shared: ClassVar[list[Json]] = []

    def __init__(self, tools: list[Callable[..., str]]) -> None:
        super().__init__(tools)
        self.history = self.shared
        self.history.clear()


@defects.caught_by("concurrent.isolation")
class SharesTheReply(Agent):
    """the reply that is being read is kept on the shared client"""

    reading = Completion()

    async def ask_once(self) -> Completion:
        SharesTheReply.reading = Completion()
        async for event in self.events():
            for choice in event["choices"]:
                self.reading.add(choice)
        return self.reading


@defects.caught_by("concurrent.isolation")
class SavesToTheCurrentSession(Agent):
    """an answer is saved to whichever session began last"""

    current: Agent

    async def __call__(self, text: str) -> str:
        SavesToTheCurrentSession.current = self
        return await super().__call__(text)

    def answer(self, completion: Completion) -> str:
        return Agent.answer(SavesToTheCurrentSession.current, completion)


@defects.caught_by("concurrent.slow-model", timeout=8)
class OneLock(Agent):
    """one lock is held for each request to the model"""

    lock = asyncio.Lock()

    async def ask(self) -> Completion:
        async with self.lock:
            return await super().ask()


@defects.caught_by("concurrent.slow-tool", timeout=8)
class ToolsOnTheLoop(Agent):
    """sync tools are called on the event loop"""

    async def run_tool(self, name: str, arguments: Json) -> str:
        return self.tools[name](**arguments)


@defects.healthy(only=["concurrent.isolation"], timeout=8)
class BlocksBetweenSteps(ToolsOnTheLoop):
    """a blocking tool makes users wait, and mixes nothing up"""

    async def ask(self) -> Completion:
        if self.history[-1]["role"] == "tool":
            await asyncio.sleep(0.2)  # the agent's own bookkeeping, in which another turn begins
        return await super().ask()


@defects.caught_by("concurrent.cancel")
class SharesTheStopFlag(Agent):
    """a cancel sets a flag that all conversations read"""

    stopped = False

    async def __call__(self, text: str) -> str:
        SharesTheStopFlag.stopped = False
        try:
            return await super().__call__(text)
        except asyncio.CancelledError:
            SharesTheStopFlag.stopped = True
            raise

    async def events(self) -> AsyncIterator[Json]:
        async for event in super().events():
            if self.stopped:
                raise AgentError("stopped")
            yield event


@defects.caught_by("cancel.stops")
class SwallowsTheCancel(Agent):
    """a cancel in a tool becomes that tool's error, and the loop goes on"""

    async def run_calls(self, completion: Completion) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            await super().run_calls(completion)


@defects.caught_by("cancel.stops")
class RunsInTheBackground(Agent):
    """the turn is a task of its own, which a cancel only stops waiting for"""

    async def __call__(self, text: str) -> str:
        return await asyncio.shield(super().__call__(text))


@defects.caught_by("cancel.queued-calls")
class RunsTheBatchInAThread(Agent):
    """one thread runs all calls of a reply, one by one"""

    async def run_calls(self, completion: Completion) -> None:
        def run_all(results: list[Json]) -> None:
            for call, result in zip(completion.calls.values(), results, strict=True):
                result["content"] = asyncio.run(self.result_of(call))

        await asyncio.to_thread(run_all, self.record(completion))
