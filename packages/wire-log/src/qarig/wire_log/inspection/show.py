"""A conversation for people: as cards, which make one HTML file or follow a growing log."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qarig.core.reports.text import printable
from qarig.core.sanitize import current_sanitizer
from qarig.wire_log.blobs import MEDIA_FIELDS
from qarig.wire_log.codec import Record
from qarig.wire_log.inspection.compare import brief_url, joined_parts
from qarig.wire_log.replay.context import Context
from qarig.wire_log.replay.messages import Message, origin_of
from qarig.wire_log.scanning import scan
from qarig.wire_log.transcript import (
    blobs_beside,
    client_messages,
    file_chunks,
    file_format,
    whole_records,
)

_SAFE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]+")
_POLL = 0.2


@dataclass(frozen=True)
class Block:
    kind: str
    """`text`, `think`, `call`, `note` or `media`."""
    text: str
    image: str | None = None


@dataclass(frozen=True)
class Card:
    """One message, with its secrets hidden and its control characters made visible."""

    style: str
    title: str
    blocks: tuple[Block, ...]


def _safe(text: object) -> str:
    return printable(current_sanitizer().redact_message(str(text)).replace("\r\n", "\n"))


def _block(part: Record) -> Block:
    if (kind := part.get("type")) in ("text", "think"):
        return Block(kind, _safe(part[kind]))
    media: Any = next((part[name] for name in MEDIA_FIELDS if name in part), None)
    url = str(media.get("url")) if isinstance(media, dict) else str(part)
    label = _safe(f"{str(kind).removesuffix('_url')}: {brief_url(url)}")
    return Block("media", label, url if _SAFE_IMAGE.fullmatch(url) else None)


def cards(messages: list[Message]) -> Iterator[Card]:
    tools: dict[str, object] = {}
    for message in messages:
        blocks = [_block(part) for part in joined_parts(message["content"])]
        for call in message["toolCalls"]:
            tools[str(call.get("id"))] = call.get("name")
            blocks.append(
                Block("call", _safe(f"{call.get('name')}({call.get('arguments') or ''})"))
            )
        if message.get("note"):
            blocks.append(Block("note", _safe(message["note"])))
        style = title = message["role"]
        if style == "tool":
            title = f"tool {tools.get(str(message.get('toolCallId')), '')}".strip()
        if (origin := origin_of(message).get("kind")) != "user":
            style, title = "aside", f"{title} ({origin})"
        if message.get("isError"):
            style, title = "error", f"{title} failed"
        yield Card(style if style.isidentifier() else "aside", _safe(title), tuple(blocks))


def render_html(messages: list[Message], name: str, warnings: list[str]) -> str:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("qarig.wire_log.inspection")
    template = Environment(loader=loader, autoescape=True).get_template("transcript.html")
    return template.render(
        name=_safe(name), cards=list(cards(messages)), warnings=list(map(_safe, warnings))
    )


def _whole_lines(path: Path) -> Iterator[bytes]:
    """A last line without its LF may still be being written."""
    held: list[bytes] = []
    for chunk in file_chunks(path):
        if cut := chunk.rfind(b"\n") + 1:
            yield from (*held, chunk[:cut])
            held = []
        held.append(chunk[cut:])


def follow(path: Path, warn: Callable[[object], None]) -> Iterator[list[Message]]:
    """The conversation now and after each change, also when the file is rewritten. Never ends."""
    seen = None
    while True:
        status = path.stat() if path.exists() else None
        state = status and (status.st_ino, status.st_size, status.st_mtime_ns)
        started = time.monotonic()
        if state and state != seen:
            seen = state
            records = whole_records(scan(_whole_lines(path)), blobs_beside(path), warn)
            # A new file may not yet have a record that tells its format.
            if (format := file_format(path)) == "wire":
                yield Context(records).so_far
            elif format != "unknown":
                yield client_messages(path, format, records, warn, running=True)
        # Files send no portable event. A large log is read less often.
        time.sleep(max(_POLL, time.monotonic() - started))
