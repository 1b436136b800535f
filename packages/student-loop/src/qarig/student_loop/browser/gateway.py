"""The browser's proxy: it refuses every origin but the allowed ones, and injects faults.

A proxy sees what Playwright's routes miss: redirects, WebSockets, workers and popups.
"""

import asyncio
import contextlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from playwright.async_api import ProxySettings

Address = tuple[str, int]

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_LARGEST_BODY = 1 << 20
_HOP_HEADERS = re.compile(rb"(?im)^(?:proxy-)?(?:connection|keep-alive):[^\n]*\n")
_ERRORS = {429: "RATE_LIMITED", 503: "SERVICE_UNAVAILABLE", 403: "BLOCKED_BY_QARIG"}


def address_of(url: str) -> Address | None:
    """None for what never leaves the browser, such as `data:` and `blob:`."""
    parts = urlsplit(url)
    if parts.scheme not in _PORTS:
        return None
    return parts.hostname or "", parts.port or _PORTS[parts.scheme]


@dataclass
class NetworkFault:
    marker: str
    """The text by which the request that carries the message is known."""
    status: int | None = None
    """Answer that request with this, in the app's place."""
    latency: float = 0.0
    """Seconds by which everything that the browser sends is late."""
    carried: int = 0
    delayed: int = 0


def _answer(status: int) -> bytes:
    message = "Too many requests" if status == 429 else "Service unavailable"
    body = json.dumps({"code": _ERRORS[status], "message": message, "retryable": True})
    return (
        f"HTTP/1.1 {status} Refused\r\nContent-Type: application/json\r\nRetry-After: 1\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}"
    ).encode()


def _closing(head: bytes) -> bytes:
    """One request to a connection, so that each is seen and can be cut alone."""
    return _HOP_HEADERS.sub(b"", head)[:-2] + b"Connection: close\r\n\r\n"


class Gateway:
    """With `relay`, allowed traffic passes through here too. Otherwise it goes straight."""

    def __init__(self, origins: Iterable[str], *, relay: bool = False) -> None:
        self._allowed = {address for origin in origins if (address := address_of(origin))}
        self._relay = relay
        self._tasks: set[asyncio.Task[None]] = set()
        self._streams: set[asyncio.StreamWriter] = set()
        self.fault: NetworkFault | None = None
        self.on_refusal: Callable[[Address], None] = lambda _: None

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=1 << 19)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def proxy(self) -> ProxySettings:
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

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def serve() -> None:
            with contextlib.suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
                await self._serve(reader, writer)

        task = asyncio.create_task(serve())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode("latin-1").split(" ", 2)
        tunnel = method == "CONNECT"
        address = address_of(f"https://{target}" if tunnel else target)
        if address is None or address not in self._allowed:
            self.on_refusal(address or (target, 0))
            return writer.write(_answer(403))
        request = b""
        if not tunnel:
            length = re.search(rb"(?im)^content-length: *(\d+)", head)
            body = await reader.readexactly(min(int(length[1]), _LARGEST_BODY) if length else 0)
            request = re.sub(rb" http://[^/]+", b" ", _closing(head), count=1) + body
            if (fault := self.fault) and fault.marker.encode() in target.encode("latin-1") + body:
                fault.carried += 1
                if fault.status:
                    return writer.write(_answer(fault.status))
            await self._lag()
        answer, upstream = await asyncio.open_connection(*address, limit=1 << 19)
        upstream.write(request)
        sending = asyncio.create_task(self._send(reader, upstream))
        try:
            if tunnel:
                writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                writer.write(_closing(await answer.readuntil(b"\r\n\r\n")))
            self._streams.add(writer)
            while chunk := await answer.read(1 << 16):
                writer.write(chunk)
                await writer.drain()
        finally:
            self._streams.discard(writer)
            sending.cancel()
            upstream.close()

    async def _send(self, reader: asyncio.StreamReader, upstream: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                await self._lag()
                upstream.write(chunk)
                await upstream.drain()
        upstream.close()

    async def _lag(self) -> None:
        if (fault := self.fault) and fault.latency:
            fault.delayed += 1
            await asyncio.sleep(fault.latency)
