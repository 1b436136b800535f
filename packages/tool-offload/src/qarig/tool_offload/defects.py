"""Runtimes and buses with one planted defect each, and healthy ones that are unusual."""

import asyncio
import contextlib
import contextvars
import inspect
import json
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qarig.core import Defects, SelfTestCase
from qarig.core.suites.defects import Defect
from qarig.tool_offload.buses.bus import Json
from qarig.tool_offload.buses.memory import MemoryBus
from qarig.tool_offload.drivers.base import CallResult, Wording
from qarig.tool_offload.drivers.reference import BuiltInDriver, in_memory
from qarig.tool_offload.model import WAKEUPS, Conversation, Entry, TaskInfo, Tool
from qarig.tool_offload.runtime import agent_messages
from qarig.tool_offload.settings import OffloadSettings

defects = Defects()


@contextlib.asynccontextmanager
async def _on_bus(kind: type[MemoryBus], deadline: float) -> AsyncIterator[BuiltInDriver]:
    async with (target := BuiltInDriver(kind(), deadline)).offloader:
        yield target


def _changes_calls(name: str, check: str, *, tool: Any = None, result: Any = None) -> None:
    class Changed(BuiltInDriver):
        async def call(
            self, conversation: Conversation, given: Tool, call_id: str
        ) -> AsyncIterator[Any]:
            async for item in super().call(conversation, tool(given) if tool else given, call_id):
                yield result(item) if result and isinstance(item, CallResult) else item

    defects.add(name, Changed, check)


def _changes_hints(name: str, catches: Sequence[str], old: str, new: str) -> None:
    class Changed(MemoryBus):
        async def settle(self, task_id: str, entries: Sequence[Entry]) -> bool:
            edited = [json.loads(json.dumps(e.payload).replace(old, new)) for e in entries]
            pairs = zip(entries, edited, strict=True)
            return await super().settle(task_id, [replace(e, payload=p) for e, p in pairs])

    defects.add(name, Changed, *catches)


def _shielded(tool: Tool) -> Tool:
    async def run() -> Any:
        return await asyncio.shield(tool.function())

    return replace(tool, function=run)


def _buffered(tool: Tool) -> Tool:
    async def run() -> str:
        return "".join([chunk async for chunk in tool.function()])

    return replace(tool, function=run) if inspect.isasyncgenfunction(tool.function) else tool


_changes_calls(
    "a fast result is wrapped", "basics.fast-result", result=lambda r: replace(r, text=repr(r.text))
)
_changes_calls(
    "an error passes as a result", "basics.fast-error", result=lambda r: replace(r, is_error=False)
)
_changes_calls(
    "the placeholder has a new call id",
    "basics.placeholder",
    result=lambda r: replace(r, call_id="x"),
)
_changes_calls(
    "nothing is ever offloaded", "basics.placeholder", tool=lambda t: replace(t, external=True)
)
_changes_calls(
    "live state is offloaded", "basics.live-state", tool=lambda t: replace(t, uses_live_state=False)
)
_changes_calls("a stopped tool runs on", "basics.stop", tool=_shielded)
_changes_calls("a cancelled caller leaks its tool", "faults.caller-cancel", tool=_shielded)
_changes_calls("chunks come at the end", "faults.streaming", tool=_buffered)
_changes_calls(
    "unsafe tools overlap", "faults.overlap", tool=lambda t: replace(t, concurrency_safe=True)
)
_changes_calls(
    "a thread starts with an empty context",
    "isolation.context",
    tool=lambda t: replace(t, function=partial(contextvars.Context().run, t.function)),
)
_changes_hints("the hint's source is mislabelled", ["basics.hint"], "tool_output", "tool")
_changes_hints("the wakeup lacks the agent", ["basics.wakeup"], "agent_id", "agent")
_changes_hints(
    "a late failure has completed", ["faults.late-failure"], "has failed", "has completed"
)
_changes_hints("the notification has another id", ["faults.notification-id"], "id=task", "id=call")
_changes_hints("output is not escaped", ["isolation.tags"], "&lt;", "<")
_changes_hints("other words for a failure", [], "has failed", "ended with an error")


@defects.caught_by("faults.blocking", alone=True)  # it would block the cases beside it too
class _BlocksTheLoop(BuiltInDriver):
    """a blocking tool runs on the loop"""

    def call(self, conversation: Conversation, tool: Tool, call_id: str) -> AsyncIterator[Any]:
        return super().call(conversation, replace(tool, blocking=False), call_id)


@defects.caught_by("faults.stopped-delivers")
class _ReportsStops(BuiltInDriver):
    """a stopped task is delivered"""

    async def stop(self, conversation: Conversation, task_id: str) -> str:
        task = TaskInfo(task_id, conversation, "tool", "call")
        await self.offloader.bus.push(agent_messages.notification(task, "has completed."))
        return await super().stop(conversation, task_id)


@defects.caught_by("faults.failed-push")
class _GivesUp(BuiltInDriver):
    """a failed push is not retried"""

    def fail_next_push(self) -> None:
        settle = self.bus.settle
        self.bus.settle = lambda task_id, entries: settle(task_id, ())  # type: ignore[method-assign]


@defects.caught_by("isolation.stop")
class _SharedRegistry(MemoryBus):
    """any conversation can stop a task"""

    async def tasks(self, conversation: Conversation) -> list[TaskInfo]:
        return [task for task, _ in self._tasks.values()]


class _NeverMerges(MemoryBus):
    def _push(self, entries: Sequence[Entry]) -> None:
        super()._push([replace(entry, id=secrets.token_hex(4)) for entry in entries])


defects.add("each result queues a wakeup", _NeverMerges, "faults.wakeup-merge")
defects.add("a bus that never merges", _NeverMerges, "bus.merge")


@defects.caught_by("basics.hint")
class _DeliversTwice(MemoryBus):
    """a result is delivered twice"""

    def _push(self, entries: Sequence[Entry]) -> None:
        again = [replace(e, id=f"{e.id}-again") for e in entries if e.queue != WAKEUPS]
        super()._push([*entries, *again])


@defects.caught_by("bus.queue")
class _KeepsWhatIsTaken(MemoryBus):
    """a bus that gives an entry to every taker"""

    async def take(self, queue: str, entry_id: str | None = None) -> list[Json]:
        return await (super().take(queue, entry_id) if entry_id else self.peek(queue))


@defects.caught_by("bus.publish")
class _TellsNobody(MemoryBus):
    """a bus that drops messages"""

    async def publish(self, channel: str, message: Json) -> None:
        return None


@defects.caught_by("bus.settle")
class _SettlesInTwoSteps(MemoryBus):
    """a bus that pushes for a task that is gone"""

    async def settle(self, task_id: str, entries: Sequence[Entry]) -> bool:
        await self.push(entries)
        return await super().settle(task_id, ())


@defects.caught_by("bus.leases")
class _NeverExpires(MemoryBus):
    """a bus whose tasks never expire"""

    async def expired(self) -> list[TaskInfo]:
        return []


@defects.healthy()
class _Slow(MemoryBus):
    """a bus that takes its time"""

    async def settle(self, task_id: str, entries: Sequence[Entry]) -> bool:
        await asyncio.sleep(0.2)
        return await super().settle(task_id, entries)


@defects.healthy()
class _OwnWords(BuiltInDriver):
    """a runtime with words of its own"""

    wording = Wording()

    async def stop(self, conversation: Conversation, task_id: str) -> str:
        return (await super().stop(conversation, task_id)).replace(
            "stopped successfully", "was cancelled"
        )

    async def hints(self, conversation: Conversation) -> list[dict[str, Any]]:
        text = json.dumps(await super().hints(conversation)).replace(
            "<system-notification>", "Note: "
        )
        edited: list[Json] = json.loads(
            text.replace("has failed", "went wrong").replace("id=", "#")
        )
        return edited


def _settings(defect: Defect) -> OffloadSettings:
    target: dict[str, Any] = {"target": partial(_on_bus, defect.target)}
    if issubclass(defect.target, BuiltInDriver):
        target = {"target": partial(in_memory, kind=defect.target)}
    elif any(check.startswith("bus.") for check in defect.catches):
        target = {"bus": lambda: contextlib.nullcontext(defect.target())}
    # Many defects show only in that a wait runs out.
    return OffloadSettings(**target, timeout=3 if defect.catches else 10)


CASES = [
    *defects.cases(_settings),
    SelfTestCase("the built-in runtime", OffloadSettings()),
    SelfTestCase("its bus", OffloadSettings(bus="memory")),
]
