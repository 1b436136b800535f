"""The older kimi-cli logs what its UI was told. Its version numbers overlap, so shape decides.

A `SubagentEvent` changes nothing: a subagent has a context of its own, and its parent's model
gets only the tool call's result.
"""

from qarig.wire_log.codec import Record
from qarig.wire_log.migrations import flat_call
from qarig.wire_log.replay.history import History
from qarig.wire_log.replay.messages import as_parts, expect, field, is_blank, message, text_of

SUMMARY_NOT_LOGGED = "[earlier messages were compacted; kimi-cli does not log the summary]"

_STEP = "kimi-cli"
_COMMAND_STEP = "kimi-cli command"
"""Open while a local command runs. Its reply stays empty, so settling drops it."""
_CLEARING = ("/clear", "/reset")
_LOCAL_COMMANDS = (*_CLEARING, "/compact", "/yolo", "/afk", "/plan", "/add-dir", "/export")
"""The model sees neither these nor what they print."""
_KEPT_BY_COMPACTION = 2
_MEDIA = {"image_url": "imageUrl", "audio_url": "audioUrl", "video_url": "videoUrl"}


def is_cli_record(record: Record) -> bool:
    return (
        "type" not in record and "timestamp" in record and isinstance(record.get("message"), dict)
    )


def _parts(content: object) -> list[Record]:
    return [
        {_MEDIA.get(key, key): value for key, value in part.items() if value is not None}
        for part in as_parts(content)
    ]


def _add_part(content: list[Record], part: Record) -> None:
    """Parts are logged as they streamed, so neighbours of one kind are one part."""
    kind, last = part.get("type"), content[-1] if content else {}
    if kind in ("text", "think") and last.get("type") == kind and not last.get("encrypted"):
        content[-1] = {**part, kind: f"{last.get(kind, '')}{part.get(kind, '')}"}
    else:
        content.append(part)


def _result(payload: Record) -> Record:
    value = expect(payload.get("return_value", payload.get("result")), dict, "'return_value'")
    output, note = _parts(value.get("output")), value.get("message") or None
    if note and all(map(is_blank, output)):
        output, note = as_parts(str(note)), None
    call_id = field(payload, "tool_call_id", str)
    failed = value.get("is_error") or None
    return message("tool", output, toolCallId=call_id, isError=failed, note=note)


def _begin_turn(history: History, payload: Record) -> None:
    prompt = message("user", _parts(payload.get("user_input")), origin={"kind": "user"})
    first_word = next(iter(text_of(prompt).split(maxsplit=1)), "")
    history.settle()
    if first_word in _CLEARING:
        history.restart([])
    if first_word in _LOCAL_COMMANDS:
        history.begin_step(_COMMAND_STEP)
    else:
        history.append(prompt)


def _compact(history: History) -> None:
    """A summary replaces all before the last two messages that are not tool results."""
    by_command = history.reply_in(_COMMAND_STEP)
    history.settle()
    spoken = [index for index, each in enumerate(history.messages) if each["role"] != "tool"]
    if len(spoken) > _KEPT_BY_COMPACTION:
        summary = message("user", SUMMARY_NOT_LOGGED, origin={"kind": "compaction_summary"})
        history.restart([summary, *history.messages[spoken[-_KEPT_BY_COMPACTION] :]])
    if by_command:
        history.begin_step(_COMMAND_STEP)


def apply_cli_record(history: History, record: Record) -> None:
    payload = expect(record["message"].get("payload") or {}, dict, "'payload'")
    kind = record["message"].get("type")
    in_step = history.reply_in(_STEP) or history.reply_in(_COMMAND_STEP)
    if kind in ("ContentPart", "ToolCall") and not in_step:
        history.begin_step(_STEP)
    reply = history.reply_in(_STEP)
    match kind:
        case "TurnBegin":
            _begin_turn(history, payload)
        case "SteerInput":
            origin = {"kind": "user", "inTurn": True}
            history.append(message("user", _parts(payload.get("user_input")), origin=origin))
        case "StepBegin":
            history.begin_step(_STEP)
        case "ContentPart" if reply:
            _add_part(reply["content"], _parts([payload])[0])
        case "ToolCall":
            field(payload, "id", str)
            call = {key: value for key, value in payload.items() if value is not None}
            history.call(_STEP, flat_call(call))
        case "ToolCallPart" if reply and reply["toolCalls"]:
            last = reply["toolCalls"][-1]
            piece = payload.get("arguments_part") or ""
            last["arguments"] = f"{last.get('arguments') or ''}{piece}"
        case "ToolResult":
            history.answer(_result(payload))
        case "StepRetry" if reply:
            # What the failed attempt had streamed never joins the context.
            places = reversed(range(len(history.messages)))
            history._cut(next(index for index in places if history.messages[index] is reply))
        case "CompactionEnd":
            _compact(history)
        case "TurnEnd" | "StepInterrupted":
            history.settle()
