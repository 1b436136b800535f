"""What a test tells the fake to answer, and when: the same from Python, a file and HTTP."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, field_validator

from qarig.core import Section
from qarig.model_fake.datamodel import DialectName, ErrorKind, Request

Fault = Literal["cut", "truncate", "stall", "empty", "malformed", "stream_error"]


class ToolCall(Section):
    """A call that a scripted reply makes."""

    name: str
    arguments: dict[str, JsonValue] | str | None = None
    """An object, or text that is sent as it is. Unset, they are made to fit the tool's schema."""
    id: str | None = None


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
    after: int | None = Field(None, ge=0)
    """Deltas before the gate or fault. Unset: a gate holds the first byte, a fault lets 1 by."""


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

    @field_validator("regex", "prompt_regex")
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
