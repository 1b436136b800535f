"""Server-sent events by the WHATWG rules. No I/O: feed it bytes, take events."""

import codecs
import re
from dataclasses import dataclass

from qarig.core.errors import QarigError
from qarig.core.sanitize import excerpt

_LINE_END = re.compile(r"\r\n|\r|\n")


class SSETooLargeError(QarigError):
    """The sender went past the size limit of one event."""


@dataclass(frozen=True, slots=True)
class SSEEvent:
    data: str
    event: str = "message"
    id: str = ""
    """The last event id so far, which lasts until the stream sets another."""


class SSEReader:
    """What a browser would dispatch, and what it would silently ignore.

    `ignored` keeps the first 100 fields with an unknown name, `retry` the reconnection time, and
    `unfinished` tells whether the bytes so far end in the middle of an event.
    """

    def __init__(self, *, max_event_size: int = 16 << 20) -> None:
        self.ignored: list[tuple[str, str]] = []
        self.retry: int | None = None
        self.last_id = ""
        self._limit = max_event_size
        self._decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        self._partial: list[str] = []
        self._partial_size = 0
        self._after_cr = False
        self._data: list[str] = []
        self._data_size = 0
        self._event = ""

    @property
    def unfinished(self) -> bool:
        return bool(self._data or self._partial_size)

    def feed(self, chunk: bytes) -> list[SSEEvent]:
        """Take the next bytes, cut anywhere, and return the events that they complete."""
        text = self._decode(chunk)
        if not text:
            return []
        if self._after_cr and text[0] == "\n":
            text = text[1:]
        self._after_cr = text.endswith("\r")
        *lines, rest = _LINE_END.split(text) if "\r" in text else text.split("\n")
        if lines:
            lines[0] = "".join(self._partial) + lines[0]
            self._partial, self._partial_size = [], 0
        events = [event for line in lines if (event := self._take(line))]
        self._partial.append(rest)
        self._partial_size += len(rest)
        self._check_size()
        return events

    def _take(self, line: str) -> SSEEvent | None:
        if not line:
            data, event = self._data, self._event
            self._data, self._data_size, self._event = [], 0, ""
            return SSEEvent("\n".join(data), event or "message", self.last_id) if data else None
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if name == "data":
            self._data.append(value)
            self._data_size += len(value) + 1
            self._check_size()
        elif name == "event":
            self._event = value
        elif name == "id":
            self.last_id = self.last_id if "\0" in value else value
        elif name == "retry":
            valid = value.isascii() and value.isdigit() and len(value) < 19
            self.retry = int(value) if valid else self.retry
        elif name and len(self.ignored) < 100:
            self.ignored.append((excerpt(name, 1000), excerpt(value, 10_000)))
        return None

    def _check_size(self) -> None:
        if self._data_size + self._partial_size > self._limit:
            raise SSETooLargeError(f"the server sent an event of over {self._limit:,} characters")
