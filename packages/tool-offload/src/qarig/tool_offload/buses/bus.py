"""The interface of a bus."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from qarig.tool_offload.model import LOGGER, Conversation, Entry, TaskInfo

Json = dict[str, Any]
Subscriber = Callable[[Json], object]


class Bus(Protocol):
    """Queues, channels, and the registry of tasks. `qa offload --bus` checks one."""

    async def push(self, entries: Sequence[Entry]) -> None:
        """Queue all of them or none. An id that already waits in its queue is not added again."""

    async def peek(self, queue: str) -> list[Json]:
        """The waiting payloads, oldest first."""

    async def take(self, queue: str, entry_id: str | None = None) -> list[Json]:
        """Remove and return all entries, or one. Each goes to exactly one taker."""

    async def publish(self, channel: str, message: Json) -> None:
        """Tell the current subscribers, on every replica. Best effort."""

    def subscribe(self, channel: str, subscriber: Subscriber) -> AbstractContextManager[object]:
        """Call the subscriber with each message, until the block ends."""

    async def register(self, task: TaskInfo, lease: float) -> None:
        """Add a task, which expires unless it is renewed within `lease` seconds."""

    async def renew(self, tasks: Sequence[TaskInfo], lease: float) -> set[str]:
        """Store their state and progress, and return the ids of those still registered."""

    async def tasks(self, conversation: Conversation) -> list[TaskInfo]:
        """The conversation's tasks, oldest first."""

    async def expired(self) -> list[TaskInfo]:
        """The tasks whose lease has run out."""

    async def settle(self, task_id: str, entries: Sequence[Entry]) -> bool:
        """Remove the task and push the entries, as one step. If it is gone, do nothing."""


class Channels:
    """The subscribers in this process."""

    def __init__(self) -> None:
        self._subscribers: dict[str, list[Subscriber]] = defaultdict(list)

    @contextmanager
    def subscribe(self, channel: str, subscriber: Subscriber) -> Iterator[None]:
        self._subscribers[channel].append(subscriber)
        try:
            yield
        finally:
            self._subscribers[channel].remove(subscriber)

    def _tell(self, channel: str, message: Json) -> None:
        for subscriber in list(self._subscribers.get(channel, ())):
            try:
                subscriber(message)
            except Exception:
                LOGGER.exception("a subscriber of %r failed", channel)
