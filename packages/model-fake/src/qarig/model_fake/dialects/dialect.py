"""What each dialect provides."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from qarig.core import SSEReader
from qarig.model_fake.datamodel import (
    Answer,
    ApiError,
    Block,
    DialectName,
    ErrorKind,
    Frame,
    Request,
    Wire,
)
from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.journal import Journal

STATUS: dict[ErrorKind, int] = {
    "invalid_request": 400,
    "context_overflow": 400,
    "auth": 401,
    "permission": 403,
    "not_found": 404,
    "too_large": 413,
    "rate_limit": 429,
    "server": 500,
    "overloaded": 503,
}
CREATED = 1_767_225_600
SSE = "text/event-stream; charset=utf-8"


def sse_event(frame: Frame) -> bytes:
    if frame.event:
        return b"event: %b\n%b: %b\n\n" % (
            frame.event.encode(),
            frame.field.encode(),
            frame.payload(),
        )
    return b"%b: %b\n\n" % (frame.field.encode(), frame.payload())


def _sse_payloads(body: bytes) -> list[Any]:
    return [orjson.loads(e.data) for e in SSEReader().feed(body) if e.data.startswith("{")]


@dataclass(frozen=True)
class Dialect:
    name: DialectName
    parse: Callable[[Fields, Journal], Request]
    body: Callable[[Answer, Request], dict[str, Any]]
    frames: Callable[[Answer, Request], list[Frame]]
    error: Callable[[ApiError], Wire]
    stream_error: Callable[[ApiError, list[Frame]], Frame]
    """The in-band error that follows the frames sent so far."""
    headers: Callable[[str], dict[str, str]]
    """The headers of a response with this id."""
    model: Callable[[str, int], dict[str, Any]]
    """One model, given its name and its context window."""
    model_list: Callable[[list[dict[str, Any]]], dict[str, Any]]
    token_count: Callable[[int], dict[str, Any]]
    absorb: Callable[[Sequence[Any]], Iterable[Block]]
    """The content of a real reply, from its events or from its body as the only one."""
    ending: Callable[[Any], str | None]
    """The stop reason in one such event or body, if it has one."""
    stream_type: str = SSE
    encode: Callable[[Frame], bytes] = sse_event
    decode: Callable[[bytes], list[Any]] = _sse_payloads
    plain_stream: Callable[[Answer, Request], bytes | None] | None = None
    """A quicker way to the same bytes as `frames`, where nothing will change or hold them."""


def error_wire(error: ApiError, status: int, body: dict[str, Any]) -> Wire:
    wait = error.retry_after
    headers = {} if wait is None else {"retry-after": str(math.ceil(wait))}
    if wait is not None and wait != int(wait):
        headers["retry-after-ms"] = str(round(wait * 1000))
    return Wire(error.status or status, headers, body)


def json_text(value: object) -> str:
    return orjson.dumps(value).decode()


def json_object(arguments: str) -> dict[str, Any] | None:
    """A call's arguments, unless they were cut short."""
    try:
        value = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None
