"""Redaction of bytes that arrive in pieces."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from qarig.core.sanitize.events import MOST_LINES_BETWEEN, SplitSecrets, event_lines
from qarig.core.sanitize.literals import base64_cores, encode
from qarig.core.sanitize.matcher import compile_pattern
from qarig.core.sanitize.rules import UNFINISHED

BLOCK = 8 << 10
"""Small, since each rule that matches somewhere in a block searches all of it again."""
_LONGEST_LINE = 8 << 20
_LONGEST_SECRET = 256 << 10
_MOST_HELD_EVENTS = 1 << 20
_ENDS_IN_BASE64 = re.compile(rb"(?:\n[ \t]*[\w+/-]+|[\w+/-]{16})\r?\n\Z")
_TO_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")


@cache
def _unfinished() -> Any:
    return compile_pattern(UNFINISHED)


class _EventBuffer:
    """Holds the events of a stream until it ends, since a later one may complete a secret."""

    def __init__(self, split: SplitSecrets) -> None:
        self._split, self._held = split, bytearray()
        self._lines_end = 0
        self._lines_since_event = MOST_LINES_BETWEEN

    def feed(self, piece: bytes) -> bytes:
        self._held += piece
        ended = 0
        if b"\n" in piece:
            start, self._lines_end = self._lines_end, self._held.rfind(b"\n") + 1
            lines, previous = bytes(self._held[start : self._lines_end]), 0
            for first, last in [*event_lines(lines), (len(lines), None)]:
                self._lines_since_event += lines.count(b"\n", previous, first)
                if self._lines_since_event >= MOST_LINES_BETWEEN:
                    ended = start + first
                if last:
                    self._lines_since_event, previous = 0, last
        if len(self._held) - ended > _MOST_HELD_EVENTS:
            ended = self._between_secrets()
        return self.release(ended)

    def release(self, size: int | None = None) -> bytes:
        data = bytes(self._held[:size])
        del self._held[:size]
        self._lines_end = max(0, self._lines_end - len(data))
        return self._split.hide(data)

    def _between_secrets(self) -> int:
        """The start of a line, well before the end, that no secret goes over."""
        tail = bytes(self._held[-2 * _LONGEST_SECRET :])
        cut = tail.rfind(b"\n", 0, _LONGEST_SECRET) + 1
        for secret in sorted(self._split.in_events(tail), reverse=True):
            if secret[0][0] < cut < secret[-1][1]:
                cut = tail.rfind(b"\n", 0, secret[0][0]) + 1
        return len(self._held) - len(tail) + cut


class RedactingStream:
    """Gives the same bytes wherever its input is cut, because it releases whole lines only.

    A line past 8 MiB is released in parts, cut at a place that no secret spans. So is a stream of
    events past 1 MiB; a shorter one is held until it ends.
    """

    def __init__(
        self,
        redact: Callable[[bytes], bytes],
        multiline_secrets: Callable[[], Iterable[bytes]],
        *,
        secrets: Callable[[], Iterable[str]] = tuple,
        split: SplitSecrets | None = None,
    ) -> None:
        self._redact = redact
        self._multiline_secrets = multiline_secrets
        self._secrets = secrets
        self._events = _EventBuffer(split) if split else None
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """Take the next piece, and return what is now safe to write."""
        return self._feed_lines(self._events.feed(chunk) if self._events else chunk)

    def close(self) -> bytes:
        """Return the rest."""
        events = self._feed_lines(self._events.release()) if self._events else b""
        return events + self._release(len(self._held))

    def _feed_lines(self, chunk: bytes) -> bytes:
        released = []
        for offset in range(0, len(chunk), BLOCK):
            piece = chunk[offset : offset + BLOCK]
            self._held += piece
            if (newline := piece.rfind(b"\n")) >= 0:
                lines = bytes(self._held[: len(self._held) - len(piece) + newline + 1])
                released.append(self._release(self._finished(lines)))
            if len(self._held) > _LONGEST_LINE:
                released.append(self._release(self._harmless_cut()))
        return b"".join(released)

    def _release(self, size: int) -> bytes:
        data = bytes(self._held[:size])
        del self._held[:size]
        return self._redact(data) if data else b""

    def _finished(self, lines: bytes) -> int:
        """How many bytes come before the first line of a secret that may go on."""
        end = len(lines)
        while len(lines) - end < _LONGEST_SECRET:
            window = max(0, end - _LONGEST_SECRET)
            starts = [
                end - length
                for secret in self._multiline_secrets()
                for length in range(1, len(secret))
                if secret[length - 1] == 0x0A and lines.endswith(secret[:length], 0, end)
            ]
            starts += [end - 1] * self._may_wrap_a_secret(lines, end)
            if match := _unfinished().search(lines[window:end]):
                starts.append(window + match.start())
            if not starts:
                return end
            end = lines.rfind(b"\n", 0, min(starts)) + 1
        return len(lines)

    def _may_wrap_a_secret(self, lines: bytes, end: int) -> bool:
        """Whether a secret in base64 may go on over the line break at `end`."""
        if not _ENDS_IN_BASE64.search(b"\n" + lines[max(0, end - 40) : end]):
            return False
        for core in (encode(c) for secret in self._secrets() for c in base64_cores(secret)):
            before, after = (
                side.translate(_TO_STANDARD_BASE64, b" \t\r\n")
                for side in (
                    lines[max(0, end - 8 * len(core)) : end],
                    lines[end : end + 8 * len(core)],
                )
            )
            if any(
                before.endswith(core[:n]) and core.startswith(after[: len(core) - n], n)
                for n in range(1, len(core))
            ):
                return True
        return False

    def _harmless_cut(self) -> int:
        """A place where redacting both sides apart gives the same as redacting them together."""
        tail = bytes(self._held[-2 * _LONGEST_SECRET :])
        whole = self._redact(tail)
        for cut in range(_LONGEST_SECRET, 0, -_LONGEST_SECRET // 16 + 1):
            if self._redact(tail[:cut]) + self._redact(tail[cut:]) == whole:
                return len(self._held) - len(tail) + cut
        # One secret fills the line. Its start stays, so that what follows is still recognized.
        del self._held[_LONGEST_LINE // 2 : -_LONGEST_SECRET]
        return 0
