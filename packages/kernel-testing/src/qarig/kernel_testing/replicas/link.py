"""One replica's way to one store: a TCP relay that can be cut or slowed."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from qarig.core.waiting import cancel_all

_PORTS = {"postgres": 5432, "postgresql": 5432, "redis": 6379, "http": 80}
_QUEUED_CHUNKS = 256


def store_address(url: str) -> tuple[str, int] | None:
    """`None` for a store that no relay can stand in for, such as one on a Unix socket."""
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme.partition("+")[0])
    except ValueError:
        return None
    by_name = parts.scheme in ("https", "rediss") or "verify-full" in parts.query
    host = parts.hostname or ""
    return (host, port) if host and port and not by_name and "%" not in host else None


class Link:
    """`url` is the store's URL, through the relay."""

    def __init__(self, address: tuple[str, int]) -> None:
        self.url = ""
        self.used = False
        """Whether the replica has ever connected."""
        self._address = address
        self._refusing = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._delay = 0.0
        self._relays: set[asyncio.Task[None]] = set()

    async def cut(self, *, silent: bool = False) -> None:
        """Drop every connection and each new one. If `silent`, they stay open and nothing moves."""
        if silent:
            self._flowing.clear()
            return
        self._refusing = True
        await cancel_all(*self._relays)

    async def delay(self, seconds: float) -> None:
        """Everything arrives this much later, in each direction."""
        self._delay = seconds

    async def restore(self) -> None:
        self._refusing, self._delay = False, 0.0
        self._flowing.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.used = True
        relay = asyncio.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.close())

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._refusing:
            return
        with contextlib.suppress(OSError, ExceptionGroup):
            far_reader, far_writer = await asyncio.open_connection(*self._address)
            try:
                async with asyncio.TaskGroup() as group:
                    for source, sink in ((reader, far_writer), (far_reader, writer)):
                        chunks: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_QUEUED_CHUNKS)
                        group.create_task(self._take(source, chunks))
                        group.create_task(self._deliver(chunks, sink))
            finally:
                far_writer.close()

    async def _take(
        self, source: asyncio.StreamReader, chunks: "asyncio.Queue[tuple[float, bytes]]"
    ) -> None:
        with contextlib.suppress(OSError):
            while chunk := await source.read(1 << 16):
                await chunks.put((time.monotonic() + self._delay, chunk))
        await chunks.put((0, b""))

    async def _deliver(
        self, chunks: "asyncio.Queue[tuple[float, bytes]]", sink: asyncio.StreamWriter
    ) -> None:
        while True:
            due, chunk = await chunks.get()
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            await self._flowing.wait()
            if not chunk:
                return sink.write_eof()
            sink.write(chunk)
            await sink.drain()


@contextlib.asynccontextmanager
async def open_link(url: str, address: tuple[str, int]) -> AsyncIterator[Link]:
    link, parts = Link(address), urlsplit(url)
    async with await asyncio.start_server(link._accept, "127.0.0.1", 0) as server:
        user, at, _ = parts.netloc.rpartition("@")
        netloc = f"{user}{at}127.0.0.1:{server.sockets[0].getsockname()[1]}"
        link.url = parts._replace(netloc=netloc).geturl()
        try:
            yield link
        finally:
            await link.cut()
