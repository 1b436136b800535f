"""A plain relay in front of the fake model. Defects are its subclasses, or hooks given to it."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Any

import httpx

from qarig.core import SSEReader

_FORWARDED = ("authorization", "x-api-key", "x-goog-api-key", "anthropic-version")
_RETURNED = ("content-type", "retry-after")


@dataclass
class Event:
    name: str
    data: Any
    """JSON data, or text that is sent as it is."""

    def encode(self) -> bytes:
        data = self.data if isinstance(self.data, str) else json.dumps(self.data)
        name = f"event: {self.name}\n" if self.name else ""
        return f"{name}data: {data}\n\n".encode()


@dataclass
class Trip:
    """A request, and the response once it has come."""

    method: str
    path: str
    headers: dict[str, str]
    raw: bytes
    request: Any = None
    number: int = 1
    """Its place on its connection."""
    status: int = 200
    reply_headers: dict[str, str] = field(default_factory=dict)
    body: Any = None
    events: list[Event] | None = None
    tail: bytes = b""
    cut: bool = False

    @property
    def dialect(self) -> str:
        names = ("chat", "responses", "messages")
        return next((name for name in names if f"/{name}" in self.path), "gemini")

    @property
    def payloads(self) -> list[dict[str, Any]]:
        found = [self.body] if self.events is None else [event.data for event in self.events]
        return [data for data in found if isinstance(data, dict)]

    def says(self, text: str) -> bool:
        return text.encode() in self.raw


Hook = Callable[[Trip], object]


class Relay:
    """`before` may change the request. `after` may change the response, which is then buffered."""

    def __init__(
        self, upstream: str, before: Hook | None = None, after: Hook | None = None
    ) -> None:
        self._before, self._after = before, after
        # No certificate store is loaded: the upstream is the fake model, over plain HTTP.
        self._client = httpx.AsyncClient(
            base_url=upstream, timeout=60, verify=False, trust_env=False
        )
        self._serving: set[asyncio.Task[Any]] = set()

    @contextlib.asynccontextmanager
    async def listen(self, port: int = 0) -> AsyncGenerator[str, None]:
        server = await asyncio.start_server(self._connection, "127.0.0.1", port)
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for task in self._serving:
                task.cancel()
            await asyncio.gather(*self._serving, return_exceptions=True)
            await self._client.aclose()

    async def _connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._serving.add(task)
        gone = (OSError, asyncio.IncompleteReadError, asyncio.CancelledError, httpx.HTTPError)
        with contextlib.closing(writer), contextlib.suppress(*gone):
            for number in itertools.count(1):
                trip = await _read(reader, number)
                if trip.headers.get("connection") == "close":
                    break
                await self.serve(trip, writer)
            # The client's leaving is passed on by cancelling the upstream request.
            leaving = asyncio.ensure_future(self.client_left(reader))
            leaving.add_done_callback(lambda done: done.cancelled() or task.cancel())
            try:
                await self.serve(trip, writer)
            finally:
                leaving.cancel()
        self._serving.discard(task)

    async def client_left(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            await reader.read(1)

    async def fetch(self, trip: Trip) -> AsyncGenerator[bytes, None]:
        """The upstream's body. Its status and headers are set before the first piece."""
        content = trip.raw if trip.request is None else json.dumps(trip.request).encode()
        headers = {name: trip.headers[name] for name in _FORWARDED if name in trip.headers}
        async with self._client.stream(
            trip.method, trip.path, content=content, headers=headers
        ) as reply:
            trip.status = reply.status_code
            trip.reply_headers = {k: v for k, v in reply.headers.items() if k in _RETURNED}
            yield b""
            async for piece in reply.aiter_raw():
                yield piece

    async def serve(self, trip: Trip, writer: asyncio.StreamWriter) -> None:
        if self._before and isinstance(trip.request, dict):
            self._before(trip)
        async with contextlib.aclosing(self.fetch(trip)) as pieces:
            await anext(pieces)
            if not self._after:
                _start(trip, writer)
                async for piece in pieces:
                    _chunk(piece, writer)
            else:
                _parse(trip, b"".join([piece async for piece in pieces]))
                self._after(trip)
                _start(trip, writer)
                _chunk(_render(trip), writer)
        if trip.cut:
            raise ConnectionResetError
        writer.write(b"0\r\n\r\n")
        await writer.drain()


async def _read(reader: asyncio.StreamReader, number: int) -> Trip:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
    raw = await reader.readexactly(int(headers.get("content-length", 0)))
    trip = Trip(first.split()[0], first.split()[1], headers, raw, number=number)
    with contextlib.suppress(ValueError):
        trip.request = json.loads(raw)
    return trip


def _parse(trip: Trip, raw: bytes) -> None:
    if "event-stream" not in trip.reply_headers["content-type"]:
        trip.body = json.loads(raw)
        return
    trip.events = [
        Event(
            "" if e.event == "message" else e.event,
            json.loads(e.data) if e.data[0] == "{" else e.data,
        )
        for e in SSEReader().feed(raw)
    ]


def _render(trip: Trip) -> bytes:
    if trip.events is None:
        return trip.body if isinstance(trip.body, bytes) else json.dumps(trip.body).encode()
    return b"".join(event.encode() for event in trip.events) + trip.tail


def _start(trip: Trip, writer: asyncio.StreamWriter) -> None:
    headers = "".join(f"{name}: {value}\r\n" for name, value in trip.reply_headers.items())
    writer.write(
        f"HTTP/1.1 {trip.status} X\r\n{headers}transfer-encoding: chunked\r\n\r\n".encode()
    )


def _chunk(piece: bytes, writer: asyncio.StreamWriter) -> None:
    if piece and not writer.is_closing():
        writer.write(b"%x\r\n%b\r\n" % (len(piece), piece))
