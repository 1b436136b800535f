"""The bus of a single process."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence

from qarig.tool_offload.buses.bus import Channels, Json
from qarig.tool_offload.model import Conversation, Entry, TaskInfo


class MemoryBus(Channels):
    """No method awaits, so each is one step. Payloads are kept as JSON, as a database would."""

    def __init__(self) -> None:
        super().__init__()
        self._queues: dict[str, dict[str, str]] = defaultdict(dict)
        self._tasks: dict[str, tuple[TaskInfo, float]] = {}
        self._ids: dict[str, dict[str, None]] = defaultdict(dict)

    async def push(self, entries: Sequence[Entry]) -> None:
        self._push(entries)

    def _push(self, entries: Sequence[Entry]) -> None:
        for entry, text in [(entry, json.dumps(entry.payload)) for entry in entries]:
            self._queues[entry.queue].setdefault(entry.id, text)

    async def peek(self, queue: str) -> list[Json]:
        return [json.loads(text) for text in self._queues.get(queue, {}).values()]

    async def take(self, queue: str, entry_id: str | None = None) -> list[Json]:
        waiting = self._queues[queue]
        ids = list(waiting) if entry_id is None else [entry_id]
        taken = [json.loads(waiting.pop(i)) for i in ids if i in waiting]
        if not waiting:
            del self._queues[queue]
        return taken

    async def publish(self, channel: str, message: Json) -> None:
        self._tell(channel, message)

    async def register(self, task: TaskInfo, lease: float) -> None:
        self._tasks[task.id] = task, time.monotonic() + lease
        self._ids[task.conversation.key][task.id] = None

    async def renew(self, tasks: Sequence[TaskInfo], lease: float) -> set[str]:
        until = time.monotonic() + lease
        self._tasks |= (kept := {t.id: (t, until) for t in tasks if t.id in self._tasks})
        return set(kept)

    async def tasks(self, conversation: Conversation) -> list[TaskInfo]:
        return [self._tasks[task_id][0] for task_id in self._ids.get(conversation.key, ())]

    async def expired(self) -> list[TaskInfo]:
        now = time.monotonic()
        return [task for task, until in self._tasks.values() if until < now]

    async def settle(self, task_id: str, entries: Sequence[Entry]) -> bool:
        if task_id not in self._tasks:
            return False
        self._push(entries)
        key = self._tasks.pop(task_id)[0].conversation.key
        del self._ids[key][task_id]
        if not self._ids[key]:
            del self._ids[key]
        return True
