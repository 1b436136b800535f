"""The things that the runtime, the buses and the frameworks talk about."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

from pydantic_core import to_jsonable_python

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
    """Text as it is, and anything else as JSON, models and dataclasses included."""
    if isinstance(result, str):
        return result
    data = to_jsonable_python(result, fallback=str, bytes_mode="base64")
    return json.dumps(data, ensure_ascii=False)


class WithMedia(str):
    """A late result's text, with the images and files that go with it, as blocks of a hint."""

    media: Sequence[dict[str, Any]]

    def __new__(cls, text: str, media: Sequence[dict[str, Any]] = ()) -> Self:
        self = super().__new__(cls, text)
        self.media = media
        return self


def media_block(
    media_type: str, *, data: str | None = None, url: str | None = None
) -> dict[str, Any]:
    """`data` is base64."""
    source = {"type": "url", "url": url} if url else {"type": "base64", "data": data}
    return {"type": "data", "source": {**source, "media_type": media_type}}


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
