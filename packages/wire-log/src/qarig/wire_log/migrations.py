"""Brings the records of older protocol versions up to ours, one at a time."""

import re
from collections.abc import Callable
from typing import Any

from qarig.wire_log.codec import Record
from qarig.wire_log.errors import LogVersionError

PROTOCOL_VERSION = "1.5"
HEADERLESS_VERSION = "1.4"

_APPROVAL_RULES = {
    "run command": "Bash",
    "stop background task": "TaskStop",
    "edit file": "Write",
    "edit file outside of working directory": "Write",
    "write file": "Write",
    # No rule is as narrow as these two were, so they get none.
    "run command in plan mode": None,
    "run background command": None,
}


def header(created_at: int, *, version: str = PROTOCOL_VERSION) -> Record:
    return {"type": "metadata", "protocol_version": version, "created_at": created_at}


def _version(text: object) -> tuple[int, ...] | None:
    """Compares by part, so 1.10 is above 1.9, and 1.5.0 is 1.5."""
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}", str(text)):
        return None
    return (*map(int, str(text).split(".")), 0, 0, 0)[:4]


def flat_call(call: Any) -> Any:
    """A tool call with `function.name` and `function.arguments` a level up."""
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        return call
    rest = {key: value for key, value in call.items() if key != "function"}
    return {**rest, "name": function.get("name"), "arguments": function.get("arguments")}


def _flatten_tool_calls(record: Record) -> Record:
    message = record.get("message")
    if record.get("type") != "context.append_message" or not isinstance(message, dict):
        return record
    if not isinstance(calls := message.get("toolCalls"), list):
        return record
    return {**record, "message": {**message, "toolCalls": [flat_call(call) for call in calls]}}


def _add_approval_rule(record: Record) -> Record:
    result = record.get("result")
    if record.get("type") != "permission.record_approval_result" or not isinstance(result, dict):
        return record
    if (result.get("decision"), result.get("scope")) != ("approved", "session"):
        return record
    rule = _APPROVAL_RULES.get(str(record.get("action")), record.get("toolName"))
    return {"sessionApprovalRule": rule} | record if rule else record


def _merge_goal_records(record: Record) -> Record:
    merged = record.get("type") in ("goal.account_usage", "goal.continuation")
    return {**record, "type": "goal.update"} if merged else record


def _add_resume_time(record: Record) -> Record:
    kind, status = record.get("type"), record.get("status")
    running = status == "active" or (status is None and "wallClockMs" in record)
    if "time" in record and (kind == "goal.create" or (kind == "goal.update" and running)):
        return {"wallClockResumedAt": record["time"]} | record
    return record


# Each step with the version that it leads to. 1.3 changed no record.
_STEPS: list[tuple[tuple[int, ...], Callable[[Record], Record]]] = [
    ((1, 1), _flatten_tool_calls),
    ((1, 2), _add_approval_rule),
    ((1, 4), _merge_goal_records),
    ((1, 5), _add_resume_time),
]


class Migrator:
    """Call it with each record of a log, in order. It learns the version from the header."""

    def __init__(self) -> None:
        self._read_header({})

    def __call__(self, record: Record) -> Record:
        if record.get("type") == "metadata":
            self._read_header(record)
            return record
        for step in self._steps:
            record = step(record)
        return record

    def _read_header(self, record: Record) -> None:
        needed = record.get("min_protocol_version")
        if (_version(needed) or ()) > (_version(PROTOCOL_VERSION) or ()):
            raise LogVersionError(
                f"this log needs a reader of protocol {needed}, and this one reads up to "
                f"{PROTOCOL_VERSION}; upgrade qarig-wire-log"
            )
        version = _version(record.get("protocol_version")) or _version(HEADERLESS_VERSION) or ()
        self._steps = [step for target, step in _STEPS if version < target]
