"""Loopback ports, and whether something answers on one."""

import asyncio
import contextlib
import os
import secrets
import socket
from collections import deque
from collections.abc import Iterable
from urllib.parse import quote

from qarig.core.errors import CannotRunError

# Below the ports that systems give to outgoing connections, one of which could take ours
# before its server has started, or while it restarts.
_PORTS = range(20_000, 30_000)
_ATTEMPTS = 1000
_MOST_CLAIMS = 32

_recent: deque[int] = deque(maxlen=256)
_claims: deque[int] = deque()


def _claim(port: int) -> bool:
    """Holding the UDP port of that number tells other runs to keep off, and hinders no server."""
    with socket.socket() as probe, socket.socket(type=socket.SOCK_DGRAM) as claim:
        try:
            probe.bind(("127.0.0.1", port))
            claim.bind(("127.0.0.1", port))
        except OSError:
            return False
        _claims.append(claim.detach())
    if len(_claims) > _MOST_CLAIMS:
        os.close(_claims.popleft())
    return True


def free_port() -> int:
    """A loopback port that is free now, and that no qarig process has just handed out."""
    for _ in range(_ATTEMPTS):
        port = secrets.choice(_PORTS)
        if port not in _recent and _claim(port):
            _recent.append(port)
            return port
    raise CannotRunError(f"no loopback port from {_PORTS[0]} to {_PORTS[-1]} is free")


def listening_addresses(pids: Iterable[int]) -> set[tuple[str, int]]:
    """The hosts and ports at which these processes accept TCP connections."""
    import psutil

    found: set[tuple[str, int]] = set()
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            sockets = psutil.Process(pid).net_connections("tcp")
            found |= {s.laddr for s in sockets if s.laddr and s.status == psutil.CONN_LISTEN}
    return found


async def is_listening(port: int, path: str | None = None, *, host: str = "127.0.0.1") -> bool:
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
