"""What each record type of Kimi Code's format does to the history.

A rule that raises `RecordError` has changed nothing.
"""

import json
from collections.abc import Callable
from typing import Any

from qarig.wire_log.codec import Record
from qarig.wire_log.errors import RecordError
from qarig.wire_log.replay.compaction import apply_compaction
from qarig.wire_log.replay.history import History
from qarig.wire_log.replay.messages import (
    as_message,
    expect,
    field,
    is_injection,
    message,
    origin_of,
    reminder,
    starts_turn,
)

Rule = Callable[[History, Record], object]


class PositionError(RecordError):
    """A well-formed record that names a message which the history does not have."""


def _arguments(record: Record, count: int) -> list[Any]:
    return [*field(record, "args", list), *[None] * count][:count]


def _index(value: object, size: int) -> int:
    if not 0 <= (index := expect(value, int, "an index")) < size:
        raise PositionError(f"there is no message {index} in a history of {size}")
    return index


def _append(history: History, record: Record) -> None:
    for new in [as_message(argument) for argument in field(record, "args", list)]:
        history.append(new)


def _append_message(history: History, record: Record) -> None:
    history.append(field(record, "message", dict))


def _append_reminder(history: History, record: Record) -> None:
    text, origin = _arguments(record, 2)
    history.append(reminder(expect(text, str, "a reminder"), origin))


def _replace(history: History, record: Record) -> None:
    index, new = _arguments(record, 2)
    history.messages[_index(index, len(history.messages))] = as_message(new)


def _remove(history: History, record: Record) -> None:
    removals = expect(_arguments(record, 1)[0], list, "the removals")
    indexes = [
        _index(expect(removal, dict, "a removal").get("index"), len(history.messages) - gone)
        for gone, removal in enumerate(removals)
    ]
    for index in indexes:
        del history.messages[index]


def _loop_event(history: History, record: Record) -> None:
    event = field(record, "event", dict)
    match event.get("type"):
        case "step.begin":
            history.begin_step(event.get("uuid"))
        case "content.part":
            part = field(event, "part", dict)
            if reply := history.reply_in(event.get("stepUuid")):
                reply["content"].append(part)
        case "tool.call":
            compact = json.dumps(event.get("args"), ensure_ascii=False, separators=(",", ":"))
            call = {
                "type": "function",
                "id": field(event, "toolCallId", str),
                "name": field(event, "name", str),
                "arguments": compact if "args" in event else None,
            }
            extras = {"extras": event["extras"]} if "extras" in event else {}
            history.call(event.get("stepUuid"), call | extras)
        case "tool.result":
            result, call_id = field(event, "result", dict), field(event, "toolCallId", str)
            details = {name: result.get(name) for name in ("isError", "note")}
            history.answer(message("tool", result.get("output"), toolCallId=call_id, **details))
        case "step.end" if event.get("finishReason") not in ("interrupted", "error"):
            history.settle()


def _undo(history: History, record: Record) -> None:
    count, messages = field(record, "count", int), history.messages
    cut = len(messages)
    if count <= 0:
        return
    while count:
        cut -= 1
        # What a summary stands for cannot be taken back, nor anything before it.
        if cut < 0 or origin_of(messages[cut]).get("kind") == "compaction_summary":
            return
        count -= starts_turn(messages[cut])
    prompt_id = messages[cut].get("id")
    # The reminders that were injected just ahead of the prompt go with it.
    while prompt_id and cut and origin_of(messages[cut - 1]).get("ownerPromptId") == prompt_id:
        cut -= 1
    history._cut(cut)


def _exit_swarm_mode(history: History, _: Record) -> None:
    last = history.messages[-1] if history.messages else {}
    if is_injection(last) and origin_of(last).get("variant") == "swarm_mode":
        history._cut(len(history.messages) - 1)


RULES: dict[str, Rule] = {
    "context.append": _append,
    "context.append_system_reminder": _append_reminder,
    "context.replace": _replace,
    "context.remove": _remove,
    "context.clear": lambda history, _: history.restart([]),
    "context.append_message": _append_message,
    "context.append_loop_event": _loop_event,
    "context.undo": _undo,
    "context.apply_compaction": apply_compaction,
    "swarm_mode.exit": _exit_swarm_mode,
}
