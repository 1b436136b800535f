"""Redaction of bytes that arrive in pieces."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from qarig.core.sanitize.matcher import compile_pattern
from qarig.core.sanitize.rules import UNFINISHED

BLOCK = 16 << 10
_LONGEST_LINE = 8 << 20
_LONGEST_SECRET = 256 << 10


@cache
def _unfinished() -> Any:
    return compile_pattern(UNFINISHED)


class RedactingStream:
    """Gives the same bytes wherever its input is cut, because it releases whole lines only.

    A line past 8 MiB is released in parts, cut at a place that no secret spans.
    """

    def __init__(
        self, redact: Callable[[bytes], bytes], multiline_secrets: Callable[[], Iterable[bytes]]
    ) -> None:
        self._redact = redact
        self._multiline_secrets = multiline_secrets
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """Take the next piece, and return what is now safe to write."""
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

    def close(self) -> bytes:
        """Return the rest."""
        return self._release(len(self._held))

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
            if match := _unfinished().search(lines[window:end]):
                starts.append(window + match.start())
            if not starts:
                return end
            end = lines.rfind(b"\n", 0, min(starts)) + 1
        return len(lines)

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
