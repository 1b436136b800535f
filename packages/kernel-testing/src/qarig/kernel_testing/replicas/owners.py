"""Which process is at the client's end of a connection."""

import contextlib
from collections.abc import Iterable

import psutil


def pid_owning_local_port(port: int, pids: Iterable[int]) -> int | None:
    """The one of `pids` that has a TCP socket on this local port, itself or in a descendant.

    So the answer for a server behind `sh -c`, `npm` or `uv run` is the wrapper that you started.
    """
    nearest: dict[int, tuple[int, int]] = {}
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(pid)
            family = [root, *root.children(recursive=True)]
            for process in family:
                # Where one given pid descends from another, the smaller family is the nearer.
                claim = (len(family), pid)
                nearest[process.pid] = min(nearest.get(process.pid, claim), claim)
    for member, (_, pid) in nearest.items():
        with contextlib.suppress(psutil.Error):
            sockets = psutil.Process(member).net_connections("tcp")
            if any(socket.laddr and socket.laddr.port == port for socket in sockets):
                return pid
    return None
