"""A plain relay in front of the fake model. Defects are its subclasses, or hooks given to it."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import h11
import httpx

from qarig.core import SSEReader
from qarig.core.suites.defects import Defect
from qarig.core.waiting import cancel_all

_FORWARDED = ("authorization", "x-api-key", "x-goog-api-key", "anthropic-version", "anthropic-beta")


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
class RelayedExchange:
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

    def request_contains(self, text: str) -> bool:
        return text.encode() in self.raw


Hook = Callable[[RelayedExchange], object]


class ClientConnection:
    """The relay's end of one HTTP/1.1 connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self._http = h11.Connection(h11.SERVER)

    async def read_request(self, number: int) -> RelayedExchange:
        if number > 1:
            self._http.start_next_cycle()
        head, raw = await self._next_event(), b""
        while isinstance(event := await self._next_event(), h11.Data):
            raw += event.data
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        exchange = RelayedExchange(
            head.method.decode(), head.target.decode(), headers, raw, number=number
        )
        with contextlib.suppress(ValueError):
            exchange.request = json.loads(raw)
        return exchange

    async def _next_event(self) -> Any:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.reader.read(1 << 16))
        if isinstance(event, h11.ConnectionClosed):
            raise ConnectionResetError
        return event

    def start_response(self, exchange: RelayedExchange) -> None:
        headers = list(exchange.reply_headers.items())
        self.send(h11.Response(status_code=exchange.status, headers=headers))

    def send(self, event: h11.Event) -> None:
        # An empty chunk would end the body.
        if not self.writer.is_closing() and getattr(event, "data", True):
            self.writer.write(self._http.send(event) or b"")


class Relay:
    """`before` may change the request. `after` may change the response, which is then buffered."""

    returned: Sequence[str] = ("content-type", "retry-after")
    """The upstream's headers that the client gets."""
    timeout = 60

    def __init__(
        self, upstream: str, before: Hook | None = None, after: Hook | None = None
    ) -> None:
        self._before, self._after = before, after
        # No certificate store is loaded: the upstream is the fake model, over plain HTTP.
        self._client = httpx.AsyncClient(
            base_url=upstream, timeout=self.timeout, verify=False, trust_env=False
        )
        self._serving: set[asyncio.Task[Any]] = set()

    @contextlib.asynccontextmanager
    async def listen(self, port: int = 0) -> AsyncGenerator[str, None]:
        server = await asyncio.start_server(self._connection, "127.0.0.1", port)
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            await cancel_all(*self._serving)
            await self._client.aclose()

    async def _connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._serving.add(task)
        client = ClientConnection(reader, writer)
        gone = (OSError, h11.ProtocolError, asyncio.CancelledError, httpx.HTTPError)
        with contextlib.closing(writer), contextlib.suppress(*gone):
            for number in itertools.count(1):
                exchange = await client.read_request(number)
                if exchange.headers.get("connection") == "close":
                    break
                await self.serve(exchange, client)
            # The client's leaving is passed on by cancelling the upstream request.
            leaving = asyncio.ensure_future(self.client_left(reader))
            leaving.add_done_callback(lambda done: done.cancelled() or task.cancel())
            try:
                await self.serve(exchange, client)
            finally:
                leaving.cancel()
        self._serving.discard(task)

    async def client_left(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            await reader.read(1)

    async def fetch(self, exchange: RelayedExchange) -> AsyncGenerator[bytes, None]:
        """The upstream's body. Its status and headers are set before the first piece."""
        content = (
            exchange.raw if exchange.request is None else json.dumps(exchange.request).encode()
        )
        headers = {name: exchange.headers[name] for name in _FORWARDED if name in exchange.headers}
        async with self._client.stream(
            exchange.method, exchange.path, content=content, headers=headers
        ) as reply:
            exchange.status = reply.status_code
            exchange.reply_headers = {k: v for k, v in reply.headers.items() if k in self.returned}
            yield b""
            async for piece in reply.aiter_bytes():
                yield piece

    async def serve(self, exchange: RelayedExchange, client: ClientConnection) -> None:
        if self._before and isinstance(exchange.request, dict):
            self._before(exchange)
        async with contextlib.aclosing(self.fetch(exchange)) as pieces:
            await anext(pieces)
            if not self._after:
                client.start_response(exchange)
                async for piece in pieces:
                    client.send(h11.Data(piece))
            else:
                _parse(exchange, b"".join([piece async for piece in pieces]))
                self._after(exchange)
                client.start_response(exchange)
                client.send(h11.Data(_render(exchange)))
        if exchange.cut:
            raise ConnectionResetError
        client.send(h11.EndOfMessage())
        await client.writer.drain()


def relay_with(defect: Defect, upstream: str) -> Relay:
    """A defect is a subclass, a hook on the response, or with `before=True` one on the request."""
    if isinstance(defect.target, type):
        return cast(Relay, defect.target(upstream))
    return Relay(upstream, **{"before" if defect.options.get("before") else "after": defect.target})


def _parse(exchange: RelayedExchange, raw: bytes) -> None:
    if "event-stream" not in exchange.reply_headers["content-type"]:
        exchange.body = json.loads(raw)
        return
    exchange.events = [
        Event(
            "" if e.event == "message" else e.event,
            json.loads(e.data) if e.data[0] == "{" else e.data,
        )
        for e in SSEReader().feed(raw)
    ]


def _render(exchange: RelayedExchange) -> bytes:
    if exchange.events is None:
        return (
            exchange.body
            if isinstance(exchange.body, bytes)
            else json.dumps(exchange.body).encode()
        )
    return b"".join(event.encode() for event in exchange.events) + exchange.tail
