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


@dataclass(frozen=True, kw_only=True)
class Wording:
    """Regular expressions for what a runtime says. The checks hold it to each one that is set."""

    placeholder: str = ""
    stopped: str = ""
    """In the answer of a `ToolStop` that worked, and of no other."""
    failed: str = ""
    """In the notification of a failure, before the error's own text."""
    notification: str = ""
    """In the whole text of each notification."""
    source: str = ""
    """In a hint's `source`, read as JSON and written again with sorted keys."""


BUILT_IN_WORDING = Wording(
    placeholder=r"(?s)(?=.*background).*\bid=",
    stopped="stopped successfully",
    failed=r"(?is)\A(?!.*completed).*(fail|error)",
    notification=r"(?s)\A<system-notification>.*</system-notification>\Z",
    source=r'"label": "tool_output", "sublabel": "\w+ · call-1"',
)


class OffloadDriver(Protocol):
    """`--target` names a function of the deadline that returns an async context of one.

    It may have a `wording`, and `marks`: the fields of `Tool` that it can pass on, if not all.
    """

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
