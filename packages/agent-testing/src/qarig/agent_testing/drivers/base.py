"""What both kinds of agent can be asked."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

RunTool = Callable[[str, dict[str, Any]], Awaitable[str]]
"""Takes the tool's name and its arguments. Raises `ToolError` to fail."""


class ToolError(Exception):
    """What a probe tool is told to raise."""


@dataclass(frozen=True)
class Ending:
    """How a turn ended: with a reply, or with an error."""

    reply: str | None = None
    error: str | None = None
    details: str = ""
    can_cancel: bool = False
    crashed: bool = False


class Driver(Protocol):
    has_history: bool
    """A conversation can have a second turn."""
    over_mcp: bool
    """Our own MCP server stands between the agent and the tools."""
    one_process: bool
    """All conversations live in one process, and two of them may overlap."""

    async def start(self) -> None:
        """Get ready for a turn, also after `stop`."""

    async def say(self, conversation: str, text: str) -> Ending:
        """One turn."""

    async def settle(self) -> None:
        """Return when the agent has taken in what has happened so far."""

    async def cancel(self, conversation: str) -> None:
        """Cancel its running turn, as a user would."""

    async def stop(self) -> None:
        """End the agent's processes."""
