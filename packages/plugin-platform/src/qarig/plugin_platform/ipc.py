"""Messages between host and worker, on a socket of their own so that no `print` can reach them.

A frame is two lengths, JSON, and a tail. The tail holds a random mark and the raw bytes values; the
JSON has `{mark: [start, end]}` in their place, which no data can be mistaken for.

From the host                                       From the worker
  call    number, scope, payload, correlation, now    done    number, value
  cancel  number                                      fail    number, code, message, details
  answer  number, outcome, now                        host    number, scope, correlation, method,
                                                              args, kwargs
                                                      drop    number
                                                      missed  scope, config key
                                                      hello

Each `call` gets one `done` or `fail`, also when it was cancelled. Each `host` gets one `answer`,
unless it was dropped. A scope is `kind:key` of a handler, or a step such as `activate`.
"""

import asyncio
import math
import os
import struct
from collections.abc import Callable
from typing import Any, cast

import orjson

LARGEST_FRAME = 256 << 20
_HEADER = struct.Struct("!II")
_MARK_LENGTH = 32
_READ_SIZE = 256 << 10


class EncodingError(ValueError):
    """A value that cannot cross."""


def _require_finite(value: Any) -> None:
    """orjson would turn these into null without a word."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if item is not None and not isinstance(item, str | int):
                _require_finite(item)
    elif isinstance(value, float) and not math.isfinite(value):
        raise EncodingError(f"{value} is not a JSON number")


def _encode_with_bytes(message: object) -> tuple[bytes, list[bytes]]:
    mark = os.urandom(_MARK_LENGTH // 2).hex()
    tail, end = [mark.encode()], _MARK_LENGTH

    def set_aside(value: object) -> object:
        nonlocal end
        if not isinstance(value, bytes | bytearray | memoryview):
            raise TypeError
        tail.append(bytes(value))
        start, end = end, end + len(tail[-1])
        return {mark: [start, end]}

    try:
        return orjson.dumps(message, set_aside, orjson.OPT_NON_STR_KEYS), tail
    except TypeError as error:
        raise EncodingError(str(error)) from None


def encode(message: object) -> bytes:
    tail: list[bytes] = []
    try:
        body, extra = orjson.dumps(message), 0
    except TypeError:
        body, tail = _encode_with_bytes(message)
        extra = sum(map(len, tail))
    if len(body) + extra > LARGEST_FRAME:
        raise EncodingError(f"it is larger than the limit of {LARGEST_FRAME >> 20} MiB")
    if b"null" in body:
        _require_finite(message)
    return b"".join((_HEADER.pack(len(body), extra), body, *tail))


def _restore(value: Any, mark: str, tail: memoryview) -> Any:
    if isinstance(value, list):
        return [_restore(item, mark, tail) for item in value]
    if not isinstance(value, dict):
        return value
    if mark in value:
        return bytes(tail[slice(*value[mark])])
    return {key: _restore(item, mark, tail) for key, item in value.items()}


class Decoder:
    """Turns bytes, however they are cut, into messages. Raises `ValueError` on anything else."""

    def __init__(self) -> None:
        self.unread = bytearray()

    def feed(self, data: bytes | memoryview) -> list[Any]:
        self.unread += data
        messages, position, available = [], 0, len(self.unread)
        with memoryview(self.unread) as view:
            while available - position >= _HEADER.size:
                size, extra = _HEADER.unpack_from(view, position)
                if size + extra > LARGEST_FRAME:
                    raise ValueError("a frame is over the size limit")
                start = position + _HEADER.size
                if (end := start + size + extra) > available:
                    break
                message = orjson.loads(view[start : start + size])
                if extra:
                    with view[start + size : end] as tail:
                        message = _restore(message, str(tail[:_MARK_LENGTH], "ascii"), tail)
                messages.append(message)
                position = end
        del self.unread[:position]
        return messages


class Channel(asyncio.BufferedProtocol):
    """One end of the socket. An error in `receive` closes it, and is passed to `lost`."""

    def __init__(
        self, receive: Callable[[list[Any]], None], lost: Callable[[Exception | None], None]
    ) -> None:
        self._receive, self._lost = receive, lost
        self._decoder = Decoder()
        self._buffer = memoryview(bytearray(_READ_SIZE))
        self._batch: list[bytes] = []
        self._fault: Exception | None = None
        self._transport: asyncio.Transport | None = None
        self._loop = asyncio.get_running_loop()

    @property
    def unread(self) -> int:
        """How much of an unfinished frame has come."""
        return len(self._decoder.unread)

    def send(self, frame: bytes, *, more: bool = False) -> None:
        """With `more`, it shares one write with the others of this turn of the loop."""
        self._batch.append(frame)
        if not more:
            self._flush()
        elif len(self._batch) == 1:
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        if batch and self._transport and not self._transport.is_closing():
            self._transport.write(memoryview(b"".join(batch)))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        try:
            for message in self._decoder.feed(self._buffer[:nbytes]):
                self._receive(message)
        except Exception as error:
            self._fault = error
            self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost(self._fault)
