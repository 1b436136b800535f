"""Sends a response: at once, or through the delays, gate and fault that its reply asks for."""

import asyncio
import itertools
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from qarig.model_fake.datamodel import Frame, Wire
from qarig.model_fake.dialects.dialect import SSE, Dialect
from qarig.model_fake.gates import Gate
from qarig.model_fake.journal import Exchange
from qarig.model_fake.positions import position_after
from qarig.model_fake.script import Reply
from qarig.model_fake.serving.connection import LONGEST_HOLD, Connection
from qarig.model_fake.variations.base import Variation

MALFORMED = b'{"id": "malformed", "choices": [{"delta'
_SPLIT_PAUSE = 0.001
_INSIDE_A_CHARACTER = re.compile(rb"(?<=[\xc2-\xf4])")


def _array(frames: Sequence[Frame]) -> list[bytes]:
    """Gemini streams one JSON array unless it is asked for `alt=sse`."""
    items = [frame.payload() for frame in frames] or [b""]
    chunks = [(b",\r\n" if index else b"[") + item for index, item in enumerate(items)]
    return [*chunks[:-1], chunks[-1] + b"]"]


def _gzip(chunks: Sequence[bytes]) -> list[bytes]:
    """One for one, and each can be read as soon as it arrives."""
    stream = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
    *first, last = [stream.compress(chunk) + stream.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks]
    return [*first, last + stream.flush()]


@dataclass(slots=True)
class Delivery:
    connection: Connection
    exchange: Exchange
    reply: Reply
    gate: Gate | None
    variations: Sequence[Variation]
    dialect: Dialect

    async def send(self, wire: Wire) -> None:
        reply, connection = self.reply, self.connection
        if self.gate and (reply.after is None or wire.frames is None):
            await connection.unless_hung_up(self.gate._pass(self.exchange))
        if reply.delay:
            await self._pause(reply.delay)
        if wire.frames is None:
            await self._send_body(wire)
        else:
            await self._send_stream(wire, wire.frames)

    async def _pause(self, seconds: float) -> None:
        await self.connection.unless_hung_up(asyncio.sleep(seconds))

    def _encoded(self, wire: Wire, chunks: list[bytes]) -> list[bytes]:
        is_wanted = self.variations and any(variation.gzip for variation in self.variations)
        if is_wanted and chunks and "gzip" in self.connection.headers.get("accept-encoding", ""):
            wire.headers["content-encoding"] = "gzip"
            return _gzip(chunks)
        return chunks

    async def _send_body(self, wire: Wire) -> None:
        body = wire.body if type(wire.body) is bytes else orjson.dumps(wire.body)
        fault = self.reply.fault
        if fault == "stall":
            await self._pause(2 * LONGEST_HOLD)
        (body,) = self._encoded(wire, [MALFORMED if fault == "malformed" else body])
        sent = body[: len(body) // 2] if fault in ("cut", "truncate") else body
        length = str(len(body if fault == "cut" else sent))
        headers = {"content-type": "application/json", **wire.headers, "content-length": length}
        await self.connection.start(wire.status, headers)
        if self.reply.drip:
            for offset in range(0, len(sent), step := len(sent) // 8 + 1):
                await self._pause(self.reply.drip)
                await self.connection.write(sent[offset : offset + step])
            sent = b""
        await self._end(sent)

    async def _send_stream(self, wire: Wire, frames: list[Frame]) -> None:
        reply, connection = self.reply, self.connection
        kind = self.dialect.stream_type
        if self.dialect.name == "gemini" and connection.query.get("alt") != "sse":
            kind, chunks = "application/json", _array(frames)
        elif wire.encoded:
            chunks = [wire.encoded]
        else:
            chunks = list(map(self.dialect.encode, frames))
        split = False
        for variation in self.variations:
            chunks = variation.chunks(chunks) if variation.chunks and kind == SSE else chunks
            split |= variation.split
        chunks = self._encoded(wire, chunks)
        headers = {"content-type": kind, **wire.headers}
        if not (reply.fault or reply.drip or split or self.gate):
            return await connection.send_whole(wire.status, headers, b"".join(chunks))
        await connection.start(wire.status, headers)
        held = position_after(frames, reply.after) if self.gate and reply.after is not None else -1
        end = len(chunks)
        if reply.fault in ("cut", "truncate", "stall"):
            end = position_after(frames, 1 if reply.after is None else reply.after)
        for index, (frame, chunk) in enumerate(zip(frames, chunks, strict=False)):
            if self.gate and index == held:
                await connection.unless_hung_up(self.gate._pass(self.exchange))
            if index == end:
                break
            if frame.delta and reply.drip:
                await self._pause(reply.drip)
            await (self._write_split(chunk, index) if split else connection.write(chunk))
        if reply.fault == "stall":
            await self._pause(2 * LONGEST_HOLD)
        return await self._end(b"")

    async def _write_split(self, chunk: bytes, index: int) -> None:
        """Cut inside characters and lines. The pause keeps the kernel from joining the pieces."""
        inside = itertools.islice(_INSIDE_A_CHARACTER.finditer(chunk), 4)
        cuts = {0, 1 + index * 7 % len(chunk), len(chunk) - 1, *(m.start() for m in inside)}
        for start, stop in itertools.pairwise(sorted({*cuts, len(chunk)})):
            await self.connection.write(chunk[start:stop])
            if index % 8 < 3 or chunk[stop - 1] > 0x7F:
                await self._pause(_SPLIT_PAUSE)

    async def _end(self, rest: bytes) -> None:
        cut = self.reply.fault == "cut"
        await self.connection.write(rest, last=not cut)
        if cut:
            await self.connection.cut()
