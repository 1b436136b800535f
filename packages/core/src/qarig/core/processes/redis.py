"""A throwaway Redis. Pub/sub ignores the database number, so isolation takes a server each."""

import contextlib
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from qarig.core.processes.child import Child
from qarig.core.processes.ports import free_port
from qarig.core.processes.programs import find_program
from qarig.core.processes.watchdog import temp_folder


@dataclass(frozen=True)
class Redis:
    """A running server on loopback; get one from `throwaway_redis`."""

    port: int

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}/0"


def _is_ours(port: int, pid: int) -> bool:
    """By its process id, since another server may have taken the port first."""
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
            connection.sendall(b"INFO server\r\nQUIT\r\n")
            with connection.makefile("rb") as answer:
                return f"process_id:{pid}\r\n".encode() in answer.read(1 << 16)
    except OSError:
        return False


@contextlib.contextmanager
def throwaway_redis(*, log: Path | None = None) -> Iterator[Redis]:
    """Start a server that keeps nothing on disk, and end it on exit, or if we are killed."""
    program, port = find_program("redis"), free_port()
    command = [str(program), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        temp_folder("redis") as folder,
        Child(command, name="Redis", cwd=folder, log=log) as server,
    ):
        server.wait_ready_sync(lambda: _is_ours(port, server.pid))
        yield Redis(port)
