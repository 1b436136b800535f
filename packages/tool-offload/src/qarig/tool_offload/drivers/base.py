"""The small interface that puts a runtime under the checks."""

from collections.abc import AsyncIterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from qarig.tool_offload.model import Conversation, Tool


@dataclass(frozen=True)
class CallResult:
    """What the agent gets for a call: the real result, the real error, or the placeholder."""

    call_id: str
    text: str
    _: KW_ONLY
    is_error: bool = False


class OffloadDriver(Protocol):
    """`--target` names a function of the deadline that returns an async context of one."""

    def call(
        self, conversation: Conversation, tool: Tool, call_id: str
    ) -> AsyncIterator[str | CallResult]:
        """Call a tool that takes no arguments, as the agent would: its chunks, then the result."""

    async def stop(self, conversation: Conversation, task_id: str) -> str:
        """What this conversation's `ToolStop` answers."""

    async def tasks(self, conversation: Conversation) -> list[str]:
        """The ids that are registered for the conversation."""

    async def hints(self, conversation: Conversation) -> list[dict[str, Any]]:
        """All that has reached the conversation's inbox."""

    async def wakeups(self, conversation: Conversation) -> list[dict[str, Any]]:
        """All that has reached the wakeup queue for the conversation. Nobody is serving it."""

    def fail_next_push(self) -> None:
        """Make the next delivery to the bus raise, once."""
