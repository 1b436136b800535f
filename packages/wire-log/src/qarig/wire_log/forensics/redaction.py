"""Removes secrets from records and leaves their structure, so the log folds as before."""

from collections.abc import Callable, Iterable
from typing import Any

from qarig.core.sanitize import REDACTED
from qarig.core.sanitize.rules import NUMERIC_SECRET_NAME
from qarig.core.sanitize.values import is_secret_name
from qarig.wire_log.blobs import MEDIA_FIELDS, REFERENCE
from qarig.wire_log.codec import Record
from qarig.wire_log.folding.kimi_cli import is_cli_record

Hide = Callable[[str], str]


def _is_media(url: object) -> bool:
    """Redacting base64 or a digest by accident would destroy the picture."""
    return isinstance(url, str) and url.startswith(("data:", REFERENCE))


def redact_value(value: Any, hide: Hide, *, under: str = "") -> Any:
    """`under` is the name of a secret field that holds this value."""
    if isinstance(value, str):
        return REDACTED if under and value else hide(value)
    if isinstance(value, list):
        return [redact_value(item, hide, under=under) for item in value]
    if not isinstance(value, dict):
        secret = type(value) in (int, float) and is_secret_name(under, NUMERIC_SECRET_NAME)
        return REDACTED if secret else value
    result: Record = {}
    for key, item in value.items():
        name = hide(key)
        name = f"{name} #{len(result)}" if name in result else name
        if key in MEDIA_FIELDS and isinstance(item, dict) and _is_media(item.get("url")):
            result[name] = redact_value(item | {"url": ""}, hide) | {"url": item["url"]}
        else:
            result[name] = redact_value(item, hide, under=key if is_secret_name(key) else under)
    return result


def _fragment(record: Record) -> tuple[str, Record, str] | None:
    """The stream that this record continues, and the object and key that hold its piece."""
    event = record.get("message" if is_cli_record(record) else "event")
    if not isinstance(event, dict):
        return None
    match event:
        case {"type": "content.part", "part": {"type": str(kind)} as part}:
            return kind, part, kind
        case {"type": "ContentPart", "payload": {"type": str(kind)} as part}:
            return kind, part, kind
        case {"type": "ToolCall", "payload": {"function": dict(function)}}:
            return "arguments", function, "arguments"
        case {"type": "ToolCallPart", "payload": dict(payload)}:
            return "arguments", payload, "arguments_part"
    return None


def _ends_streams(record: Record) -> bool:
    event = record.get("message" if is_cli_record(record) else "event")
    return isinstance(event, dict) and event.get("type") in ("step.begin", "StepBegin", "ToolCall")


class Redactor:
    """A streamed reply can split a secret over records, so it first reads the whole log once."""

    def __init__(self, records: Iterable[Record], hide: Hide) -> None:
        self._hide = hide
        self._rejoined: dict[int, str] = {}
        streams: dict[str, dict[int, str]] = {}
        for number, record in enumerate(records):
            if _ends_streams(record):
                self._rejoin(streams)
            if (found := _fragment(record)) and isinstance(text := found[1].get(found[2]), str):
                streams.setdefault(found[0], {})[number] = text
        self._rejoin(streams)

    def __call__(self, number: int, record: Record) -> Record:
        clean: Record = redact_value(record, self._hide)
        if number in self._rejoined and (found := _fragment(clean)):
            found[1][found[2]] = self._rejoined[number]
        return clean

    def _rejoin(self, streams: dict[str, dict[int, str]]) -> None:
        for pieces in streams.values():
            if len(pieces) > 1:
                whole = self._hide("".join(pieces.values()))
                if whole != "".join(map(self._hide, pieces.values())):
                    self._rejoined |= dict.fromkeys(pieces, "") | {min(pieces): whole}
        streams.clear()
