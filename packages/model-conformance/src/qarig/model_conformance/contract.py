"""The provider contract: what an adapter takes, yields and raises.

Version 1 passes `effort`. Version 2 replaces it with declared `params`, and needs a plugin name.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Protocol

Effort = Literal["low", "medium", "high", "xhigh", "max"]
StopReason = Literal["end_turn", "tool_use", "max_tokens", "refusal", "other"]
ErrorKind = Literal[
    "rate_limited",
    "overloaded",
    "server",
    "timeout",
    "network",
    "auth",
    "invalid_request",
    "context_overflow",
    "aborted",
]
RETRYABLE: frozenset[ErrorKind] = frozenset(
    {"rate_limited", "overloaded", "server", "timeout", "network"}
)


@dataclass(frozen=True)
class VendorData:
    """Opaque data, such as a signature. It is replayed to the vendor that made it, and no other."""

    vendor: str
    data: Mapping[str, Any]


@dataclass(frozen=True)
class TextBlock:
    """Text in a message."""

    text: str
    _: KW_ONLY
    vendor: VendorData | None = None


@dataclass(frozen=True)
class ThinkingBlock:
    """The model's reasoning."""

    text: str
    _: KW_ONLY
    vendor: VendorData | None = None


@dataclass(frozen=True)
class ToolCallBlock:
    """The model's call of a tool."""

    id: str
    name: str
    arguments: Mapping[str, Any]
    _: KW_ONLY
    vendor: VendorData | None = None


@dataclass(frozen=True)
class ToolResultBlock:
    """What a tool call returned."""

    call_id: str
    text: str
    _: KW_ONLY
    is_error: bool = False


@dataclass(frozen=True)
class ImageBlock:
    """Up to 5 MiB, in base64."""

    media_type: str
    data: str


@dataclass(frozen=True)
class DocumentBlock:
    """Up to 32 MiB, in base64."""

    media_type: str
    data: str
    name: str


Block = TextBlock | ThinkingBlock | ToolCallBlock | ToolResultBlock | ImageBlock | DocumentBlock


@dataclass(frozen=True)
class Message:
    """One turn of a conversation."""

    role: Literal["user", "assistant", "system"]
    content: Sequence[Block]


@dataclass(frozen=True)
class SystemBlock:
    """A piece of the system prompt, which may be cacheable."""

    text: str
    _: KW_ONLY
    cache: bool = False


@dataclass(frozen=True)
class Tool:
    """A function that the model may call."""

    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class NamedTool:
    """The `tool_choice` that forces one tool."""

    name: str


@dataclass(frozen=True)
class ModelRequest:
    """What a host asks of a provider."""

    model: str
    messages: Sequence[Message]
    _: KW_ONLY
    system: Sequence[SystemBlock] = ()
    tools: Sequence[Tool] = ()
    tool_choice: Literal["auto", "none", "required"] | NamedTool = "auto"
    max_output_tokens: int = 1024
    effort: Effort | None = None
    """Version 1 only."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Version 2 only: values for the model's declared parameters."""
    abort: asyncio.Event | None = None
    """Once set, the provider drops its connection and raises an `aborted` error."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The three kinds of input never overlap: their sum is the whole prompt."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


@dataclass(frozen=True)
class TextDelta:
    """The next piece of the reply's text."""

    text: str


@dataclass(frozen=True)
class ThinkingDelta:
    """The next piece of the model's reasoning."""

    text: str


@dataclass(frozen=True)
class MessageComplete:
    """Comes exactly once, last."""

    content: Sequence[Block]
    stop_reason: StopReason
    usage: Usage


Event = TextDelta | ThinkingDelta | MessageComplete


class ProviderError(Exception):
    """The only error that a provider raises. `retry_after` is in seconds."""

    def __init__(self, kind: ErrorKind, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after

    @property
    def retryable(self) -> bool:
        return self.kind in RETRYABLE


@dataclass(frozen=True)
class Parameter:
    """A setting that a model declares, with its JSON Schema."""

    key: str
    schema: Mapping[str, Any]
    """JSON Schema of a boolean, an enum of strings, or a bounded string, number or integer."""
    _: KW_ONLY
    default: Any = None


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a model can do."""

    tools: bool = False
    vision: bool = False
    reasoning: bool = False
    caching: bool = False
    documents: bool = False
    mid_conversation_system: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """One entry of `list_models`."""

    id: str
    name: str
    context_window: int
    max_output_tokens: int
    parameters: Sequence[Parameter] = ()
    capabilities: Capabilities = Capabilities()


class ProviderV1(Protocol):
    """Reads `request.effort`. It never retries: that is its caller's job."""

    def list_models(self) -> Awaitable[Sequence[ModelInfo]]: ...

    def stream(self, request: ModelRequest) -> AsyncIterator[Event]: ...


class ProviderV2(ProviderV1, Protocol):
    """Reads `request.params` instead, and declares them in each model's `parameters`."""
