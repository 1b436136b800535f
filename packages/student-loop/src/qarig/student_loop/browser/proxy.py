"""The browser's proxy: it refuses every origin but the allowed ones, and injects faults.

A proxy sees what Playwright's routes miss: redirects, WebSockets, workers and popups.
"""

import asyncio
import contextlib
import json
from asyncio import StreamReader, StreamWriter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

import h11
from playwright.async_api import ProxySettings

from qarig.core.waiting import cancel_all

Address = tuple[str, int]

LOCAL_NAMES = ("127.0.0.1", "localhost")
"""An app that is called by one may redirect to the other, as Next.js does."""
_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_CHUNK = 1 << 16
_LARGEST_HEAD = 1 << 19
_HOP_HEADERS = (b"connection", b"proxy-connection", b"keep-alive")
_ERRORS = {429: "RATE_LIMITED", 503: "SERVICE_UNAVAILABLE", 403: "BLOCKED_BY_QARIG"}


def address_of(url: str) -> Address | None:
    """None for what never leaves the browser, such as `data:` and `blob:`."""
    parts = urlsplit(url)
    if parts.scheme not in _PORTS:
        return None
    return parts.hostname or "", parts.port or _PORTS[parts.scheme]


@dataclass
class NetworkFault:
    marker: str = ""
    """The text by which the request that carries the message is known."""
    status: int | None = None
    """Answer that request with this, in the app's place."""
    latency: float = 0.0
    """Seconds by which everything that the browser sends is late."""
    offline: bool = False
    """Whatever the browser sends is lost, and breaks its connection."""
    carried: int = 0
    delayed: int = 0
    lost: int = 0


def _refusal(status: int) -> bytes:
    message = "Too many requests" if status == 429 else "Service unavailable"
    body = json.dumps({"code": _ERRORS[status], "message": message, "retryable": True})
    return (
        f"HTTP/1.1 {status} Refused\r\nContent-Type: application/json\r\nRetry-After: 1\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}"
    ).encode()


def _closing(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """One request to a connection, so that each is seen and can be cut alone."""
    kept = [pair for pair in message.headers.raw_items() if pair[0].lower() not in _HOP_HEADERS]
    return [*kept, (b"Connection", b"close")]


class _Peer:
    """One end of the relay: the browser, or the app."""

    def __init__(
        self, role: type[h11.CLIENT | h11.SERVER], reader: StreamReader, writer: StreamWriter
    ) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=_LARGEST_HEAD)
        self.reader, self.writer = reader, writer

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_CHUNK))
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()


class BrowserProxy:
    """With `relay`, allowed traffic passes through here too. Otherwise it goes straight."""

    def __init__(self, origins: Iterable[str], *, relay: bool = False) -> None:
        self._allowed = {address for origin in origins if (address := address_of(origin))}
        ports = [port for host, port in self._allowed if host in LOCAL_NAMES]
        self._allowed |= {(host, port) for host in LOCAL_NAMES for port in ports}
        self._relay = relay
        self._tasks: set[asyncio.Task[None]] = set()
        self._streams: set[StreamWriter] = set()
        self.fault: NetworkFault | None = None
        self.on_refusal: Callable[[Address], None] = lambda _: None

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await cancel_all(*self._tasks)

    @property
    def settings(self) -> ProxySettings:
        direct = [f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in self._allowed]
        return {
            "server": f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}",
            "bypass": ",".join(["<-loopback>", *([] if self._relay else direct)]),
        }

    def allows(self, url: str) -> bool:
        return (address := address_of(url)) is None or address in self._allowed

    def cut(self) -> int:
        """Break every answer that is under way, and say how many there were."""
        for writer in self._streams:
            writer.transport.abort()
        return len(self._streams)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        async def serve() -> None:
            with contextlib.suppress(OSError, ValueError, h11.ProtocolError):
                await self._serve(_Peer(h11.SERVER, reader, writer))

        task = asyncio.create_task(serve())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, browser: _Peer) -> None:
        if not isinstance(request := await browser.receive(), h11.Request):
            return None
        target, tunnel = request.target.decode("latin-1"), request.method == b"CONNECT"
        address = address_of(f"https://{target}" if tunnel else target)
        if address is None or address not in self._allowed:
            self.on_refusal(address or (target, 0))
            return browser.writer.write(_refusal(403))
        if self._loses_it(browser):
            return None
        body = bytearray()
        while isinstance(part := await browser.receive(), h11.Data):
            body += part.data
        if not tunnel:
            if (fault := self.fault) and fault.marker.encode() in request.target + body:
                fault.carried += 1
                if fault.status:
                    return browser.writer.write(_refusal(fault.status))
            await self._lag()
        app = _Peer(h11.CLIENT, *await asyncio.open_connection(*address))
        # Also for a plain request: the app must see it when the browser hangs up.
        sending = asyncio.create_task(self._forward(browser, app.writer))
        try:
            await (
                self._tunnel(browser, app) if tunnel else self._pass(request, body, browser, app)
            )
        finally:
            self._streams.discard(browser.writer)
            sending.cancel()
            app.writer.close()

    async def _tunnel(self, browser: _Peer, app: _Peer) -> None:
        await browser.send(h11.Response(status_code=200, headers=[]))
        self._streams.add(browser.writer)
        while chunk := await app.reader.read(_CHUNK):
            browser.writer.write(chunk)
            await browser.writer.drain()

    async def _pass(
        self, request: h11.Request, body: bytearray, browser: _Peer, app: _Peer
    ) -> None:
        path = b"/" + request.target.split(b"/", 3)[-1]
        await app.send(h11.Request(method=request.method, target=path, headers=_closing(request)))
        await app.send(h11.Data(bytes(body)))
        await app.send(h11.EndOfMessage())
        while isinstance(event := await app.receive(), h11.Event):
            if isinstance(event, h11.Response):
                event = h11.Response(status_code=event.status_code, headers=_closing(event))
                self._streams.add(browser.writer)
            await browser.send(event)
            if isinstance(event, h11.EndOfMessage | h11.ConnectionClosed):
                return

    async def _forward(self, browser: _Peer, upstream: StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while (chunk := await browser.reader.read(_CHUNK)) and not self._loses_it(browser):
                await self._lag()
                upstream.write(chunk)
                await upstream.drain()
        upstream.close()

    def _loses_it(self, browser: _Peer) -> bool:
        if not ((fault := self.fault) and fault.offline):
            return False
        fault.lost += 1
        browser.writer.transport.abort()
        return True

    async def _lag(self) -> None:
        if (fault := self.fault) and fault.latency:
            fault.delayed += 1
            await asyncio.sleep(fault.latency)
