"""The things that the runtime, the buses and the frameworks talk about."""

import json
import logging
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

LOGGER = logging.getLogger("qarig.tool_offload")
WAKEUPS = "wakeups"
"""The queue of conversations to wake, and the channel that says when it has grown."""
STOPS = "stops"


@dataclass(frozen=True, slots=True)
class Conversation:
    """Whose tool calls these are, and where their late results go."""

    user_id: str
    session_id: str
    agent_id: str

    @property
    def key(self) -> str:
        """Two users may well choose the same session id."""
        return json.dumps([self.user_id, self.session_id])

    @property
    def inbox(self) -> str:
        return f"inbox:{self.key}"


def as_text(result: object) -> str:
    return (
        result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
    )


@dataclass(frozen=True, slots=True)
class Tool:
    """`function` may be async or sync, and may be a generator. Sync ones run in a thread."""

    name: str
    function: Callable[..., Any]
    _: KW_ONLY
    concurrency_safe: bool = True
    """If not, it overlaps neither with itself nor with its conversation's other unsafe tools."""
    uses_live_state: bool = False
    external: bool = False
    blocking: bool = False
    """An async tool that blocks its event loop, and so gets a thread and a loop of its own."""
    render: Callable[[Any], str] = as_text
    """The text of a late result. If it raises, the result is delivered as a failure."""


class Placeholder(str):
    """What the agent is told in place of a result. `task_id` is `None` if the call was given up."""

    call_id: str
    task_id: str | None

    def __new__(cls, text: str, call_id: str = "", task_id: str | None = None) -> Self:
        self = super().__new__(cls, text)
        self.call_id, self.task_id = call_id, task_id
        return self


@dataclass(frozen=True, slots=True)
class TaskInfo:
    id: str
    conversation: Conversation
    tool: str
    call_id: str
    state: Literal["waiting", "running", "delivering"] = "running"
    """`waiting` is for its turn, behind another tool that is not concurrency-safe."""
    progress: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """A message for a queue. While one with its id waits there, a second merges into it."""

    queue: str
    id: str
    payload: dict[str, Any]


@dataclass(frozen=True)
class Shutdown:
    """The ids of the tasks that were running, by what became of them."""

    drained: list[str]
    cancelled: list[str]
