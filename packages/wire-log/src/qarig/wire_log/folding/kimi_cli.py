"""The older kimi-cli logs what its UI was told. Its version numbers overlap, so shape decides."""

from qarig.wire_log.codec import Record
from qarig.wire_log.folding.history import History
from qarig.wire_log.folding.messages import as_parts, expect, field, is_blank, message, text_of
from qarig.wire_log.migrations import flat_call

_STEP = "kimi-cli"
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


def apply_cli_record(history: History, record: Record) -> None:
    payload = expect(record["message"].get("payload") or {}, dict, "'payload'")
    kind = record["message"].get("type")
    if kind in ("ContentPart", "ToolCall") and not history.reply_in(_STEP):
        history.begin_step(_STEP)
    reply = history.reply_in(_STEP)
    match kind:
        case "TurnBegin":
            prompt = message("user", _parts(payload.get("user_input")), origin={"kind": "user"})
            history.settle()
            if text_of(prompt).strip() in ("/clear", "/reset"):
                history.restart([])
            else:
                history.append(prompt)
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
            last["arguments"] = (
                f"{last.get('arguments') or ''}{payload.get('arguments_part') or ''}"
            )
        case "ToolResult":
            history.answer(_result(payload))
        case "TurnEnd" | "StepInterrupted":
            history.settle()
