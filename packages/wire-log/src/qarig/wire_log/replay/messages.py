"""The shape of a message, and what its origin says about it."""

from typing import Any, TypeVar

from qarig.wire_log.codec import Record
from qarig.wire_log.errors import RecordError
from qarig.wire_log.migrations import flat_call

Message = dict[str, Any]
T = TypeVar("T")

_OPEN, _CLOSE = "<system-reminder>", "</system-reminder>"
_KINDS = {dict: "an object", list: "a list", str: "text", int: "a whole number"}


def expect(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind) or isinstance(value, bool):
        raise RecordError(f"{name} must be {_KINDS[kind]}")
    return value


def field(holder: Record, name: str, kind: type[T]) -> T:
    return expect(holder.get(name), kind, repr(name))


def as_parts(content: object) -> list[Record]:
    if content is None:
        return []
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [expect(part, dict, "a content part") for part in expect(content, list, "content")]


def as_message(value: object) -> Message:
    """A checked copy that has `content` and `toolCalls` as lists."""
    given = expect(value, dict, "a message")
    field(given, "role", str)
    calls = expect(given.get("toolCalls") or [], list, "'toolCalls'")
    calls = [flat_call(expect(call, dict, "a tool call")) for call in calls]
    return {**given, "content": as_parts(given.get("content")), "toolCalls": calls}


def message(role: str, content: object, **more: object) -> Message:
    """Fields that are `None` are left out."""
    extras = {name: value for name, value in more.items() if value is not None}
    return {"role": role, "content": as_parts(content), "toolCalls": [], **extras}


def reminder(text: str, origin: object) -> Message:
    text = text.strip()
    if not (text.startswith(_OPEN) and text.endswith(_CLOSE)):
        text = f"{_OPEN}\n{text}\n{_CLOSE}"
    return message("user", text, origin=origin)


def text_of(message: Message) -> str:
    """The text parts of a message, joined."""
    return "".join(str(p.get("text", "")) for p in message["content"] if p.get("type") == "text")


def is_blank(part: Record) -> bool:
    kind = part.get("type")
    return kind in ("text", "think") and not (
        part.get("encrypted") or str(part.get(kind, "")).strip()
    )


def origin_of(message: Message) -> Record:
    origin = message.get("origin")
    if isinstance(origin, dict):
        return origin
    return {"kind": "user" if origin is None else origin}


def is_prompt(message: Message) -> bool:
    """Whether the user typed this, as text or as a slash command."""
    origin = origin_of(message)
    slash = origin.get("trigger") == "user-slash"
    return message.get("role") == "user" and (origin.get("kind") == "user" or slash)


def starts_turn(message: Message) -> bool:
    return is_prompt(message) and origin_of(message).get("inTurn") is not True


def is_injection(message: Message) -> bool:
    return origin_of(message).get("kind") == "injection"
