"""One model of a request and of an answer. A dialect only parses into it and renders from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import orjson

from qarig.model_fake.stop_reasons import Stop

DialectName = Literal[
    "chat", "responses", "messages", "gemini", "bedrock", "embeddings", "moderations"
]
SIDE_DIALECTS = ("embeddings", "moderations")
"""Their requests ask for no reply in a conversation."""
ErrorKind = Literal[
    "invalid_request",
    "auth",
    "permission",
    "not_found",
    "too_large",
    "context_overflow",
    "rate_limit",
    "server",
    "overloaded",
]


class ApiError(Exception):
    """A refusal that each dialect renders in its vendor's shape."""

    def __init__(
        self,
        message: str,
        *,
        kind: ErrorKind = "invalid_request",
        param: str | None = None,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.kind, self.param = message, kind, param
        self.status, self.retry_after = status, retry_after


@dataclass(slots=True)
class Block:
    """A piece of a message. Only the fields of its kind are set."""

    kind: Literal["text", "thinking", "refusal", "call", "result", "image", "document", "opaque"]
    text: str = ""
    """The text, a call's arguments as JSON, a result's output, or what was read in the media."""
    id: str = ""
    """The call's id, in a call and in its result."""
    name: str = ""
    """The tool's name, the media type, or the vendor's type of an opaque block."""
    signature: str = ""
    is_error: bool = False
    cache_mark: bool = False
    deltas: list[str] = field(default_factory=list)
    """In an answer, the pieces in which `text` is streamed."""
    namespace: str = ""
    freeform: bool = False
    """A call of a custom tool, whose input is plain text."""
    raw: Any = None
    """In an opaque block, which the fake does not read: the vendor's JSON."""


def opaque(kind: str, raw: Any) -> Block:
    return Block("opaque", name=kind, raw=raw)


@dataclass(slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    blocks: list[Block]


@dataclass(slots=True)
class Tool:
    name: str
    schema: dict[str, Any]
    description: str = ""
    cache_mark: bool = False
    namespace: str = ""
    freeform: bool = False
    """A custom tool, whose input is plain text."""


@dataclass(slots=True)
class Request:
    """A request as the fake understood it, the same in every dialect."""

    dialect: DialectName
    model: str
    messages: list[Message]
    """In order, system text included. Tool results are blocks of a user message."""
    stream: bool = False
    tools: list[Tool] = field(default_factory=list)
    tool_choice: Literal["auto", "none", "required", "named"] = "auto"
    tool_names: list[str] = field(default_factory=list)
    """The tools that `tool_choice` names or narrows the choice to."""
    parallel_calls: bool = True
    max_tokens: int | None = None
    stop: list[str] = field(default_factory=list)
    output_schema: dict[str, Any] | None = None
    """`{}` asks for any JSON object."""
    thinking: Literal["off", "hidden", "shown"] = "off"
    body: dict[str, Any] = field(default_factory=dict)
    """The request as it was sent, for what only its own dialect knows."""
    hosted_tools: list[dict[str, Any]] = field(default_factory=list)
    """The tools of the vendor's own types, such as `web_search`, as they were sent."""

    @property
    def fresh(self) -> list[Block]:
        """What the user's side has said since the last reply."""
        blocks: list[Block] = []
        for message in reversed(self.messages):
            if message.role == "user":
                blocks[:0] = [block for block in message.blocks if block.kind != "opaque"]
            elif message.role == "assistant" and blocks:
                break
        return blocks

    @property
    def text(self) -> str:
        """The user's text since the last reply."""
        return "\n".join([block.text for block in self.fresh if block.kind == "text"])

    @property
    def results(self) -> list[Block]:
        """The tool results since the last reply."""
        return [block for block in self.fresh if block.kind == "result"]

    @property
    def result_text(self) -> str:
        return "\n".join(block.text for block in self.results)

    @property
    def system(self) -> str:
        """The text of every system message."""
        return _text_of([message for message in self.messages if message.role == "system"])

    @property
    def prompt(self) -> str:
        """All the text of every message."""
        return _text_of(self.messages)

    @property
    def turn(self) -> int:
        """1 for a conversation's first request, and one more after each reply."""
        roles = [message.role for message in self.messages if message.role != "system"]
        return 1 + sum(a == "assistant" != b for a, b in pairwise(roles))


def _text_of(messages: Sequence[Message]) -> str:
    return "\n".join([b.text for m in messages for b in m.blocks if b.kind != "opaque"])


@dataclass(slots=True)
class Usage:
    input: int = 0
    """The whole prompt, cached tokens included."""
    output: int = 0
    """Reasoning included."""
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(slots=True)
class Answer:
    id: str
    blocks: list[Block]
    stop: Stop = "end"
    stop_sequence: str | None = None
    usage: Usage = field(default_factory=Usage)
    stop_word: str | None = None
    """The stop reason as a rule spelled it."""
    deleted: bool = False

    @property
    def calls(self) -> list[Block]:
        return [block for block in self.blocks if block.kind == "call"]

    def joined(self, kind: str) -> str:
        return "".join([block.text for block in self.blocks if block.kind == kind])


@dataclass(slots=True)
class Frame:
    """One event of a stream."""

    data: Any
    """JSON data, or bytes that are sent as they are."""
    event: str = ""
    delta: bool = False
    """It carries content. Gates and faults count these."""
    field: str = "data"
    part: str = ""
    """What it carries: `text`, `thinking`, or a call's `name` or `arguments`."""

    def payload(self) -> bytes:
        return self.data if type(self.data) is bytes else orjson.dumps(self.data)


@dataclass(slots=True)
class Wire:
    """A response just before it is sent: a JSON `body`, or the `frames` of a stream."""

    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None
    frames: list[Frame] | None = None
    encoded: bytes | None = None
    """A whole stream, ready to be sent, in place of its frames."""
