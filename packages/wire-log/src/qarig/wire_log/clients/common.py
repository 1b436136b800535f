"""What both clients do to a history before they send it."""

from collections.abc import Iterable, Iterator

from qarig.wire_log.codec import Record
from qarig.wire_log.replay.history import INTERRUPTED
from qarig.wire_log.replay.messages import Message, is_blank, message


def table(value: object) -> Record:
    """No schema is published for these files, so a field may hold anything."""
    return value if isinstance(value, dict) else {}


def parts_of(content: object) -> list[Record]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def paired(messages: Iterable[Message], *, running: bool) -> Iterator[Message]:
    """Each reply, then its results. A result without a call goes, and so does a bare thought.

    A call without a result shows as failed, unless the client is still `running`.
    """
    groups: list[list[Message]] = []
    unanswered: dict[str, list[Message]] = {}
    for each in messages:
        if each["role"] == "tool":
            unanswered.pop(each["toolCallId"], []).append(each)
        elif each["toolCalls"] or not all(map(_says_nothing, each["content"])):
            groups.append(group := [each])
            unanswered |= {call["id"]: group for call in each["toolCalls"]}
    for call_id, group in () if running else unanswered.items():
        group.append(message("tool", INTERRUPTED, toolCallId=call_id, isError=True))
    return (each for group in groups for each in group)


def _says_nothing(part: Record) -> bool:
    return part.get("type") == "think" or is_blank(part)
