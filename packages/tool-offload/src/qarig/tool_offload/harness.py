"""What a check works with: a fresh conversation."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from qarig.core import (
    Finding,
    Inconclusive,
    OverdueError,
    Skip,
    WaitTimeoutError,
    finish_within,
    stays_true,
    wait_for,
)
from qarig.core.waiting import cancel_all
from qarig.tool_offload.drivers.base import CallResult, OffloadDriver, Wording
from qarig.tool_offload.model import Conversation, Tool
from qarig.tool_offload.runtime.agent_messages import hint_text

REAL_RESULT = "the real result"
NO_HINT = "the result of a background task never reached the inbox"
RUNS_ON = "a stopped tool runs on"


def bad_placeholder(result: CallResult) -> Finding:
    rule = "the placeholder needs the call's id, and a registered task's id in the driver's words"
    return Finding(f"{rule}, but is {result}").because(rule)


def new_conversation(user: str = "") -> Conversation:
    mark = secrets.token_hex(4)
    return Conversation(user or f"user-{mark}", f"session-{mark}", f"agent-{mark}")


@dataclass
class HeldTool:
    """A tool that runs until it is released."""

    result: str | Exception = "the late result"
    released: asyncio.Event = field(default_factory=asyncio.Event)
    started: bool = False
    cancelled: bool = False

    async def run(self) -> str:
        """Wait until released."""
        self.started = True
        try:
            await self.released.wait()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


@dataclass
class OffloadHarness:
    """A runtime, a fresh conversation on it, and tools that end when the check says so."""

    target: OffloadDriver
    deadline: float
    timeout: float
    """How long something may take before its absence is a finding."""
    conversation: Conversation = field(default_factory=new_conversation)
    chunks: list[str] = field(default_factory=list)
    _held: list[HeldTool] = field(default_factory=list)
    _calls: list["asyncio.Task[CallResult]"] = field(default_factory=list)

    @property
    def wording(self) -> Wording:
        """Without one of its own, a runtime is judged by its effects alone."""
        return getattr(self.target, "wording", Wording())

    def require_mark(self, mark: str) -> None:
        if mark not in getattr(self.target, "marks", [mark]):
            raise Skip(f"the runtime has no mark like `{mark}`, so it cannot be told")

    async def task_id_in(self, text: str) -> str | None:
        """The conversation's task that a text names."""
        named = [task for task in await self.target.tasks(self.conversation) if task in text]
        return max(named, key=len, default=None)

    def held(
        self, result: str | Exception = HeldTool.result, **marks: Any
    ) -> tuple[HeldTool, Tool]:
        for mark in marks.keys() - {"name"}:
            self.require_mark(mark)
        self._held.append(held := HeldTool(result))
        return held, Tool(marks.pop("name", f"slow_{secrets.token_hex(3)}"), held.run, **marks)

    def start(self, tool: Tool, call_id: str = "") -> "asyncio.Task[CallResult]":
        async def consume() -> CallResult:
            result = None
            async for item in self.target.call(
                self.conversation, tool, call_id or secrets.token_hex(6)
            ):
                if isinstance(item, CallResult):
                    result = item
                else:
                    self.chunks.append(item)
            if result is None:
                raise Finding("a call ended without a result")
            return result

        self._calls.append(task := asyncio.create_task(consume()))
        return task

    async def call(self, tool: Tool, call_id: str = "") -> CallResult:
        try:
            return await finish_within(self.start(tool, call_id), self.timeout)
        except OverdueError:
            summary = f"the agent still waits after {self.timeout:g} s"
            raise Finding(f"{summary}, with a deadline of {self.deadline:g} s") from None

    async def quick_call(self) -> CallResult:
        async def quick() -> str:
            """Answer at once."""
            return REAL_RESULT

        return await self.call(Tool("quick", quick), "call-1")

    async def offload(self, tool: Tool, call_id: str = "") -> str:
        """Start a slow tool, for a check that is about what follows. Returns the task's id."""
        try:
            result = await self.call(tool, call_id)
        except Finding as finding:
            raise Inconclusive.blocked_by("basics.placeholder", finding) from None
        if not (task_id := await self.task_id_in(result.text)):
            raise Inconclusive.blocked_by("basics.placeholder", bad_placeholder(result))
        return task_id

    async def expect(self, condition: Callable[[], Any], otherwise: str | Exception) -> Any:
        """The condition's first true value, which may be async."""

        async def holds() -> Any:
            value = condition()
            return (await value if isinstance(value, Awaitable) else value) or None

        try:
            return await wait_for(holds, timeout=self.timeout, interval=0.01)
        except WaitTimeoutError:
            raise Finding(otherwise) if isinstance(otherwise, str) else otherwise from None

    async def hints(self, count: int = 1, *, missing: str = "") -> list[dict[str, Any]]:
        async def enough() -> list[dict[str, Any]] | None:
            hints = await self.target.hints(self.conversation)
            return hints if len(hints) >= count else None

        found: list[dict[str, Any]] = await self.expect(
            enough, missing or Inconclusive.blocked_by("basics.hint", Finding(NO_HINT))
        )
        return found

    async def notification(self, result: str | Exception, *, missing: str = "") -> str:
        """What the agent is told of a late result, with `TASK` for the task's id."""
        earlier = len(await self.target.hints(self.conversation))
        held, tool = self.held(result, name="export")
        task_id = await self.offload(tool, f"call-{earlier}")
        held.released.set()
        text = hint_text((await self.hints(earlier + 1, missing=missing))[-1])
        return text.replace(task_id, "TASK").replace(f"call-{earlier}", "CALL")

    async def never(self, condition: Callable[[], Awaitable[object]], finding: str) -> None:
        """Watch for something that must not happen, for one deadline."""

        async def absent() -> bool:
            if seen := await condition():
                raise Finding(finding, seen=seen)
            return True

        await stays_true(absent, duration=self.deadline)

    async def aclose(self) -> None:
        for held in self._held:
            held.released.set()
        await cancel_all(*self._calls)
