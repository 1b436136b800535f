"""What the kernel asks of a model provider and of a tool runner."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class Run:
    """One claim on a run. After a stall the same run comes back with a higher epoch."""

    id: str
    conversation_id: str
    org_id: str
    message_seq: int
    epoch: int
    stalls: int
    agent: Mapping[str, Any]
    """The agent's definition: `name`, `instructions`, `model` and `tools`."""


@dataclass(frozen=True)
class ToolSpec:
    """A tool, as the model is offered it."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object"})
    needs_approval: bool = False


@dataclass(frozen=True)
class ToolCall:
    """A call of a tool by the model."""

    id: str
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Message:
    """One message of a prompt."""

    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: Sequence[ToolCall] = ()
    call_id: str | None = None
    """The call that a `tool` message answers."""


@dataclass(frozen=True)
class Endpoint:
    """Where a model is served, and its key."""

    base_url: str
    api_key: str = field(repr=False)


@dataclass(frozen=True)
class ModelRequest:
    """What a model is asked."""

    endpoint: Endpoint
    model: str
    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]


class ModelError(Exception):
    """The model gave no whole answer. The user sees the message."""


class ModelProvider(Protocol):
    """How the kernel calls a model."""

    def stream(self, request: ModelRequest) -> AsyncGenerator[str | ToolCall, None]:
        """Text as it comes, and each whole tool call. Raises unless the answer is complete."""


class ToolRunner(Protocol):
    """How the kernel lists and calls tools."""

    async def tools(self, run: Run) -> Sequence[ToolSpec]:
        """The tools that this run's model is offered."""

    async def call(self, run: Run, call: ToolCall) -> str:
        """The result for the model. Called at most once per call; an error becomes the result."""
