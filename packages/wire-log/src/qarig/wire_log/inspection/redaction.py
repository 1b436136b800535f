"""Removes secrets from records and leaves their structure, so the log replays as before."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from qarig.core.sanitize import REDACTED
from qarig.core.sanitize.rules import NUMERIC_SECRET_NAME
from qarig.core.sanitize.values import is_secret_name, secret_field
from qarig.wire_log.blobs import MEDIA_FIELDS, REFERENCE
from qarig.wire_log.codec import Record
from qarig.wire_log.replay.kimi_cli import is_cli_record

Hide = Callable[[str], str]
_Streams = dict[str, dict[int, str]]
"""The pieces of each stream, by the number of their record."""
_ENCODED = {"data": "base64", "signature": "thinking", "encrypted_content": "reasoning"}


def _is_media(url: object) -> bool:
    """Redacting base64 or a digest by accident would destroy the picture."""
    return isinstance(url, str) and url.startswith(("data:", REFERENCE))


def _is_encoded(holder: Record, key: str) -> bool:
    """The same for the media of Claude Code and Codex, and for the thoughts that a vendor signs."""
    value = holder[key]
    if key == "image_url":
        return _is_media(value)
    return isinstance(value, str) and key in _ENCODED and _ENCODED[key] == holder.get("type")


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
        if _is_encoded(value, key) and not under:
            result[name] = item
        elif key in MEDIA_FIELDS and isinstance(item, dict) and _is_media(item.get("url")):
            result[name] = redact_value(item | {"url": ""}, hide) | {"url": item["url"]}
        else:
            result[name] = redact_value(item, hide, under=secret_field(key, item, value, under))
    return result


class _Fragment(NamedTuple):
    """A piece of streamed text, at `holder[key]`."""

    stream: str
    holder: Record
    key: str


def _event(record: Record) -> tuple[str, Record]:
    """Which agent streamed this record, and its event. kimi-cli wraps a subagent's events."""
    agent, event = "", record.get("message" if is_cli_record(record) else "event")
    while True:
        match event:
            case {"type": "SubagentEvent", "payload": dict(payload)}:
                call = payload.get("parent_tool_call_id") or payload.get("task_tool_call_id")
                agent, event = f"{agent}/{call}", payload.get("event")
            case _:
                return agent, event if isinstance(event, dict) else {}


def _fragment(event: Record) -> _Fragment | None:
    match event:
        case {"type": "content.part", "part": {"type": str(kind)} as part}:
            return _Fragment(kind, part, kind)
        case {"type": "ContentPart", "payload": {"type": str(kind)} as part}:
            return _Fragment(kind, part, kind)
        case {"type": "ToolCall", "payload": {"function": dict(function)}}:
            return _Fragment("arguments", function, "arguments")
        case {"type": "ToolCallPart", "payload": dict(payload)}:
            return _Fragment("arguments", payload, "arguments_part")
    return None


class Redactor:
    """A streamed reply can split a secret over records, so it first reads the whole log once."""

    def __init__(self, records: Iterable[Record], hide: Hide) -> None:
        # Keys, types and roles come again in every record.
        hide_short = lru_cache(maxsize=4096)(hide)
        self._hide: Hide = lambda text: hide_short(text) if len(text) < 40 else hide(text)
        self._rejoined: dict[int, str] = {}
        by_agent: defaultdict[str, _Streams] = defaultdict(dict)
        for number, record in enumerate(records):
            agent, event = _event(record)
            if event.get("type") in ("step.begin", "StepBegin", "ToolCall"):
                self._rejoin(by_agent.pop(agent, {}))
            if (found := _fragment(event)) and isinstance(text := found.holder.get(found.key), str):
                by_agent[agent].setdefault(found.stream, {})[number] = text
        for streams in by_agent.values():
            self._rejoin(streams)

    def __call__(self, number: int, record: Record) -> Record:
        clean: Record = redact_value(record, self._hide)
        if number in self._rejoined and (found := _fragment(_event(clean)[1])):
            found.holder[found.key] = self._rejoined[number]
        return clean

    def _rejoin(self, streams: _Streams) -> None:
        """Where only the joined text shows a secret, the first piece gets all of it, redacted."""
        for pieces in streams.values():
            if len(pieces) > 1:
                whole = self._hide("".join(pieces.values()))
                if whole != "".join(map(self._hide, pieces.values())):
                    self._rejoined |= dict.fromkeys(pieces, "") | {min(pieces): whole}
