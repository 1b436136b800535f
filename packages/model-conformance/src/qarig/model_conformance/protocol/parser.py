"""What every dialect's state machine builds on: the reply so far, and the rules that it broke.

A machine takes any JSON without raising. After a violation it repairs its own state and goes on,
so that one fault is reported once.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from qarig.core import SSEEvent
from qarig.core.sanitize import excerpt
from qarig.model_conformance import contract
from qarig.model_conformance.contract import Event, StopReason, TextDelta, ThinkingDelta, Usage
from qarig.model_conformance.protocol.request import EndpointRequest, Json
from qarig.model_conformance.protocol.rules import EVERYTHING, RULES, Aspect

NULL = type(None)
_TYPE_NAMES = {str: "a string", int: "an integer", float: "a number", list: "an array"}
_TYPE_NAMES |= {dict: "an object", bool: "a boolean", NULL: "null"}
_MOST_VIOLATIONS = 100


def obj(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objs(value: object) -> list[Json]:
    return [obj(item) for item in value] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def number(value: object) -> int:
    return value if type(value) is int else 0


def shown(value: object, limit: int = 200) -> str:
    """A value from the target as Python writes it, redacted and then shortened."""
    return repr(excerpt(value, limit)) if isinstance(value, str) else excerpt(value, limit)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_json(text: str | bytes) -> Any:
    """Raises `ValueError` for all that is not JSON."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("nested too deep") from None


def json_object(arguments: str) -> Json | None:
    """A call's arguments, unless they are cut or no object. Empty text stands for `{}`."""
    try:
        value = parse_json(arguments or "{}")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


@dataclass(frozen=True)
class Violation:
    rule: str
    message: str
    event: int
    invalidates: tuple[Aspect, ...]


@dataclass
class Draft:
    """A block while it is assembled."""

    kind: Literal["text", "thinking", "call", "other"]
    text: str = ""
    id: str = ""
    name: str = ""
    vendor: Json = field(default_factory=dict)

    @property
    def arguments(self) -> Json | None:
        return json_object(self.text)


class ResponseParser(ABC):
    dialect: ClassVar[str]
    vendor: ClassVar[str]
    stops: ClassVar[Mapping[str, StopReason]]

    def __init__(self, request: EndpointRequest) -> None:
        self.request = request
        self.events: list[str] = []
        self.violations: list[Violation] = []
        self.exercised: set[str] = set()
        self.drafts: list[Draft] = []
        self.deltas: list[Event] = []
        self.id = ""
        self.raw_stop: str | None = None
        self.stop_sequence: object = None
        self.usage: Usage | None = None
        self.reasoning_tokens = 0
        self.error: Json | None = None
        """The error that the server reported, in the body or inside the stream."""
        self.ended = False

    @abstractmethod
    def read_body(self, body: Json) -> None:
        """An unstreamed reply."""

    @abstractmethod
    def read_event(self, event: SSEEvent, data: Json) -> None:
        """One event of a stream that has not ended."""

    @abstractmethod
    def end_stream(self) -> None:
        """The stream closed, without having reported an error."""

    @abstractmethod
    def error_problem(self, body: Json) -> str | None:
        """What is wrong with the shape of this error."""

    def read_done(self) -> None:
        """`data: [DONE]`, which only Chat Completions defines."""
        self.expect("stream.terminator", False, "`data: [DONE]` is not part of this dialect")

    @property
    def text(self) -> str:
        return "".join(draft.text for draft in self.drafts if draft.kind == "text")

    @property
    def written(self) -> int:
        """The characters of content so far, of every kind."""
        return sum(len(draft.text) for draft in self.drafts)

    @property
    def calls(self) -> list[Draft]:
        return [draft for draft in self.drafts if draft.kind == "call"]

    @property
    def thoughts(self) -> list[Draft]:
        return [draft for draft in self.drafts if draft.kind == "thinking"]

    @property
    def stop(self) -> StopReason | None:
        if self.raw_stop is None:
            return None
        stop = self.stops.get(self.raw_stop, "other")
        return "tool_use" if stop == "end_turn" and self.calls else stop

    @property
    def at_limit(self) -> bool:
        return self.usage is not None and self.usage.output_tokens >= self.request.limit

    @property
    def content(self) -> list[contract.Block]:
        """The reply as blocks to replay. A call whose arguments were cut is left out."""
        blocks: list[contract.Block] = []
        for index, draft in enumerate(self.drafts):
            data = contract.VendorData(self.vendor, draft.vendor) if draft.vendor else None
            if draft.kind == "thinking":
                blocks.append(contract.ThinkingBlock(draft.text, vendor=data))
            elif draft.kind == "text" and (draft.text or data):
                blocks.append(contract.TextBlock(draft.text, vendor=data))
            elif draft.kind == "call" and (arguments := draft.arguments) is not None:
                call_id = draft.id or f"{self.id}-call-{index}"
                blocks.append(contract.ToolCallBlock(call_id, draft.name, arguments, vendor=data))
        return blocks

    def expect(self, rule: str, holds: object, message: str, *, fatal: bool = False) -> bool:
        """Count the rule as exercised, and keep each different violation: baselines need all."""
        self.exercised.add(rule)
        if not holds and (len(self.violations) < _MOST_VIOLATIONS or not self.broke(rule)):
            if any((v.rule, v.message) == (rule, message) for v in self.violations):
                return False
            invalidates = EVERYTHING if fatal else RULES[self.dialect][rule].invalidates
            self.violations.append(Violation(rule, message, len(self.events) - 1, invalidates))
        return bool(holds)

    def broke(self, rule: str) -> bool:
        return any(violation.rule == rule for violation in self.violations)

    def invalidated(self, *aspects: Aspect) -> Violation | None:
        return next((v for v in self.violations if set(aspects) & set(v.invalidates)), None)

    def fields(self, what: str, data: Json, *, rule: Any = "", **wanted: object) -> bool:
        """Each field has the given type, one of the given types, or the given value."""
        rule, all_fit = rule or ("stream.shape" if self.request.stream else "body.shape"), True
        self.exercised.add(rule)
        for name, want in wanted.items():
            value, kinds = data.get(name), want if isinstance(want, tuple) else (want,)
            if not (value == want if isinstance(want, str) else type(value) in kinds):
                expected = " or ".join(_TYPE_NAMES.get(kind, repr(kind)) for kind in kinds)
                found = f"{shown(value, 60)}, not {expected}" if name in data else "missing"
                all_fit = self.expect(rule, False, f"in {what}, `{name}` is {found}")
        return all_fit

    def same_id(self, response_id: object) -> None:
        if found := string(response_id):
            message = f"the response id changes from {self.id!r} to {found!r}"
            self.expect("stream.id", found == (self.id or found), message)
            self.id = self.id or found

    def grow(self, draft: Draft, piece: str) -> None:
        draft.text += piece
        if piece and draft.kind in ("text", "thinking"):
            self.deltas.append(TextDelta(piece) if draft.kind == "text" else ThinkingDelta(piece))

    def append(self, kind: Literal["text", "thinking"], piece: str) -> Draft:
        """For the dialects without blocks: a run of pieces of one kind is a block."""
        if not self.drafts or self.drafts[-1].kind != kind:
            self.drafts.append(Draft(kind))
        self.grow(self.drafts[-1], piece)
        return self.drafts[-1]

    def note(self, raw: str) -> None:
        self.events.append(raw)

    def take_error(self, body: Json) -> None:
        self.error = obj(body.get("error")) or {"message": body.get("error") or body.get("message")}
        problem = self.error_problem(body)
        self.expect("errors.shape", problem is None, problem or "")

    def take_event(self, event: SSEEvent) -> None:
        name = "" if event.event == "message" else f"event: {event.event} "
        self.note(f"{name}data: {event.data}")
        if event.data.strip() == "[DONE]":
            return self.read_done()
        if not event.data.strip():
            return None
        try:
            data = parse_json(event.data)
        except ValueError as error:
            self.expect("stream.framing", False, f"an event's data is not JSON: {error}")
            return None
        if not self.expect("stream.framing", isinstance(data, dict), "an event is not an object"):
            return None
        if self.ended and data.get("type") != "ping":
            self.expect("stream.terminator", False, "an event comes after the end of the stream")
        elif data.get("error") or data.get("type") == "error":
            self.take_error(data)
        elif not self.error:
            self.read_event(event, data)
        return None
