"""Two transcripts mean the same if they differ only in times, ids and spelling of JSON."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from qarig.wire_log.blobs import map_media
from qarig.wire_log.codec import Record
from qarig.wire_log.replay.messages import Message, as_message, origin_of

_INCIDENTAL = re.compile(r"id|uuid|time|timestamp|localDate|timeZone|.*(Id|Uuid|At|Ms|_id|_at|_ms)")
_USERS_DATA = ("args", "arguments", "input", "output")
_MESSAGE_KEYS = ("role", "content", "toolCalls", "toolCallId", "origin")


def without_incidentals(value: Any) -> Any:
    """Times and ids go, except in a tool's arguments and output, where they are the meaning."""
    if isinstance(value, list):
        return [without_incidentals(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key in _USERS_DATA else without_incidentals(item)
        for key, item in value.items()
        if not _INCIDENTAL.fullmatch(key)
    }


def _canonical(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _arguments(given: object) -> str:
    try:
        return _canonical(json.loads(given) if isinstance(given, str) else given)
    except ValueError:
        return str(given)


def joined_parts(parts: list[Record]) -> list[Record]:
    """How a reply was cut into parts while it streamed is no part of its meaning."""
    joined: list[Record] = []
    for part in parts:
        if (kind := part.get("type")) not in ("text", "think"):
            joined.append(part)
        elif joined and joined[-1].get("type") == kind:
            joined[-1][kind] += str(part.get(kind, ""))
        elif part.get(kind):
            joined.append({"type": kind, kind: str(part[kind])})
    return joined


def meaning(messages: Iterable[Message]) -> list[Message]:
    """Still valid messages. Calls are numbered in order, so each result stays with its own."""
    numbers: dict[str, str] = {}
    result: list[Message] = []
    count = 0
    for given in map(as_message, messages):
        calls = []
        for call in given["toolCalls"]:
            count += 1
            numbers[str(call.get("id"))] = number = f"call_{count}"
            arguments = _arguments(call.get("arguments"))
            calls.append(
                {"type": "function", "id": number, "name": call.get("name"), "arguments": arguments}
            )
        content = without_incidentals(joined_parts(given["content"]))
        plain = {"role": given["role"], "content": content, "toolCalls": calls}
        if "toolCallId" in given:
            plain["toolCallId"] = numbers.get(str(given["toolCallId"]), "call_unknown")
        if (origin := without_incidentals(origin_of(given))) != {"kind": "user"}:
            plain["origin"] = origin
        result.append(plain | {key: given[key] for key in ("isError", "note") if given.get(key)})
    return result


def brief_url(url: str) -> str:
    """A data URI as its type, size and fingerprint."""
    head, comma, payload = url.partition(",")
    if not (head.startswith("data:") and comma):
        return url
    digest = hashlib.sha256(url.encode("utf-8", "surrogatepass")).hexdigest()[:16]
    return f"{head[5:].partition(';')[0]}, {len(payload) * 3 // 4} bytes, {digest}"


def message_lines(messages: Iterable[Message]) -> Iterator[str]:
    for plain in meaning(messages):
        details = [f"for {plain['toolCallId']}"] if "toolCallId" in plain else []
        details += [f"origin {_canonical(plain['origin'])}"] if "origin" in plain else []
        details += [f"{k} {_canonical(v)}" for k, v in plain.items() if k not in _MESSAGE_KEYS]
        yield " ".join([f"{plain['role']}:", *details])
        for part in map_media(plain["content"], brief_url):
            if (kind := part.get("type")) in ("text", "think"):
                mark = "|" if kind == "text" else "thinks |"
                yield from (f"  {mark} {line}" for line in part[kind].split("\n"))
            else:
                yield f"  {_canonical(part)}"
        for call in plain["toolCalls"]:
            yield f"  {call['id']}: {call['name']}({call['arguments']})"


def record_lines(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        if record.get("type") != "metadata":
            yield _canonical(without_incidentals(map_media(record, brief_url)))
