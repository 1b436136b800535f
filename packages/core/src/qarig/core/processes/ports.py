"""Loopback ports, and whether something answers on one."""

import asyncio
import socket
from collections import deque
from urllib.parse import quote

_recent: deque[int] = deque(maxlen=256)


def free_port() -> int:
    """A loopback port that is free now, and that this process has not just handed out."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _recent:
            _recent.append(port)
            return port


async def answers(port: int, path: str | None = None, *, host: str = "127.0.0.1") -> bool:
    """Whether the port accepts a connection and, given a path, answers its GET below 500."""
    try:
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(host, port)
            try:
                if path is None:
                    return True
                line = f"GET {quote(path, safe='/?=&%:')} HTTP/1.1"
                writer.write(f"{line}\r\nHost: {host}:{port}\r\nConnection: close\r\n\r\n".encode())
                return int((await reader.readline()).split()[1]) < 500
            finally:
                writer.close()
    except (OSError, ValueError, IndexError):
        return False
