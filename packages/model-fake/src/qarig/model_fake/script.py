"""What a test tells the fake to answer, and when: the same from Python, a file and HTTP."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    field_validator,
    model_validator,
)
from pydantic_core import to_jsonable_python

from qarig.core import Section
from qarig.model_fake.datamodel import SIDE_DIALECTS, DialectName, ErrorKind, Request
from qarig.model_fake.positions import Place

Fault = Literal["cut", "truncate", "stall", "empty", "malformed", "stream_error"]
Category = Literal[
    "harassment",
    "harassment/threatening",
    "hate",
    "hate/threatening",
    "illicit",
    "illicit/violent",
    "self-harm",
    "self-harm/instructions",
    "self-harm/intent",
    "sexual",
    "sexual/minors",
    "violence",
    "violence/graphic",
]


class ToolCall(Section):
    """A call that a scripted reply makes."""

    name: str
    arguments: dict[str, JsonValue] | str | None = None
    """An object, or text that is sent as it is. Unset, they are made to fit the tool's schema."""
    id: str | None = None
    fragments: tuple[str, ...] | None = None
    """Instead of `arguments`: the pieces in which they are streamed, sent as they are."""
    namespace: str | None = None
    """Needed only where two namespaces have a tool of this name."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.arguments is not None and self.fragments is not None:
            raise ValueError("give arguments or fragments, but not both")
        return self


class Thinking(Section):
    """Thinking among the `blocks` of a reply. In a file it is `{ thinking = "..." }`."""

    text: str = Field(alias="thinking")


def _kind_of_part(part: Any) -> str:
    if isinstance(part, str):
        return "[text]"
    is_thinking = isinstance(part, Thinking) or (isinstance(part, dict) and "thinking" in part)
    return "[thinking]" if is_thinking else "[call]"


Part = Annotated[
    Annotated[str, Tag("[text]")]
    | Annotated[Thinking, Tag("[thinking]")]
    | Annotated[ToolCall, Tag("[call]")],
    Discriminator(_kind_of_part),
    BeforeValidator(lambda v: v["text"] if isinstance(v, dict) and set(v) == {"text"} else v),
]


class Reply(Section):
    """What to answer, and how. With no content, the fake answers as it would by itself."""

    text: str | None = None
    thinking: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    refusal: str | None = None
    error: ErrorKind | Annotated[int, Field(ge=400, le=599)] | None = None
    """A kind of error or an HTTP status, sent in the vendor's shape."""
    message: str | None = None
    """The error's message."""
    retry_after: float | None = Field(None, ge=0, le=1e6)
    """Seconds for the error's `retry-after`. A rate limit has 1 unless this is set."""
    delay: float = Field(0, ge=0, le=3600)
    """Seconds before the first byte."""
    drip: float = Field(0, ge=0, le=3600)
    """Seconds before each delta."""
    fault: Fault | None = None
    """`cut` drops the connection; `truncate` ends the body cleanly but early."""
    gate: str | None = None
    """Hold the reply until the gate of this name is released."""
    after: Annotated[int, Field(ge=0)] | Place | None = None
    """Deltas before the gate or fault, or its place in the text or the last call.

    Unset, a gate holds the first byte, and a fault lets one delta by.
    """
    blocks: tuple[Part, ...] = ()
    """Text, thinking and calls in any order, instead of the three keys for them."""
    output: Annotated[JsonValue, BeforeValidator(to_jsonable_python)] = None
    """An object to answer with: as JSON text, or through the request's tool for the answer."""
    stop: str | None = None
    """The stop reason, in our words or a vendor's."""
    embeddings: tuple[tuple[float, ...], ...] | None = None
    """The vectors for an embeddings request: one for all inputs, or one for each."""
    flagged: tuple[Category, ...] | None = None
    """The categories that a moderation finds."""

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        usual = self.text is not None or self.thinking is not None or bool(self.tool_calls)
        if usual + bool(self.blocks) + (self.output is not None) > 1:
            raise ValueError("give only one of blocks, output, and text with thinking and calls")
        return self

    def suits(self, dialect: DialectName) -> bool:
        """An error, a fault or a delay suits any request. Content suits only its own kind."""
        if self.embeddings is not None or self.flagged is not None:
            return dialect == ("moderations" if self.embeddings is None else "embeddings")
        if dialect not in SIDE_DIALECTS:
            return True
        said = (self.text, self.thinking, self.refusal, self.output, self.stop, self.after)
        plain = not (self.tool_calls or self.blocks or self.gate) and all(v is None for v in said)
        return plain and bool(self.error or self.fault or self.delay)


AnyReply = Annotated[Reply, BeforeValidator(lambda v: {"text": v} if isinstance(v, str) else v)]


def _has(wanted: bool | str, texts: list[str]) -> bool:
    return bool(texts) == wanted if isinstance(wanted, bool) else any(wanted in t for t in texts)


class Match(Section):
    """Conditions on a request. All that are set must hold."""

    text: str | None = None
    """In the user's text since the last reply."""
    regex: str | None = None
    """Found in the user's text since the last reply."""
    contains: str | None = None
    """Anywhere in the prompt."""
    prompt_regex: str | None = None
    """Found anywhere in the prompt."""
    system: str | None = None
    """In the system prompt."""
    model: str | None = None
    tool: bool | str | None = None
    """A tool of this name is offered, or whether any is."""
    output_schema: bool | str | None = None
    """In the JSON schema of the output, or whether there is one."""
    tool_result: bool | str | None = None
    """In a tool result since the last reply, or whether there is one."""
    turn: int | None = Field(None, ge=1)
    """1 for a conversation's first request, and one more after each reply."""
    stream: bool | None = None
    dialect: DialectName | None = None
    result_regex: str | None = None
    """Found in the tool results since the last reply, which are joined by line breaks."""

    @field_validator("regex", "prompt_regex", "result_regex")
    @classmethod
    def _compiles(cls, regex: str | None) -> str | None:
        try:
            re.compile(regex or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return regex

    @property
    def conditions(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def misses(self, request: Request) -> Iterator[str]:
        """The names of the conditions that this request does not meet."""
        return (name for name, v in self.conditions.items() if not _meets(request, name, v))

    def fits(self, request: Request) -> bool:
        return next(self.misses(request), None) is None

    def __str__(self) -> str:
        return ", ".join(f"{k}={v!r}" for k, v in self.conditions.items()) or "any request"


def _meets(request: Request, name: str, wanted: Any) -> bool:
    match name:
        case "text" | "system":
            return wanted in getattr(request, name)
        case "contains":
            return wanted in request.prompt
        case "regex":
            return re.search(wanted, request.text) is not None
        case "prompt_regex":
            return re.search(wanted, request.prompt) is not None
        case "result_regex":
            return re.search(wanted, request.result_text) is not None
        case "tool":
            return wanted in [bool(request.tools), *(tool.name for tool in request.tools)]
        case "output_schema":
            schema = request.output_schema
            return _has(wanted, [] if schema is None else [str(schema)])
        case "tool_result":
            return _has(wanted, [block.text for block in request.results])
    return bool(getattr(request, name) == wanted)


class RuleEntry(Section):
    """Answers every request that fits, or the first `times` of them. It need not be used."""

    when: Match = Match()
    reply: AnyReply
    times: int | None = Field(None, ge=1)


class ScriptEntry(Section):
    """Answers the requests that fit, in order. One too many, or too few, is a failure."""

    when: Match = Match()
    replies: tuple[AnyReply, ...] = Field(min_length=1)
