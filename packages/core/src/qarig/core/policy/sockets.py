"""Refuses connections that the policy does not allow, below every HTTP library."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from qarig.core.errors import GuardError
from qarig.core.policy.model import Policy


@dataclass(eq=False)
class _Guard:
    policy: Policy
    refused: list[str] = field(default_factory=list)
    resolved: set[str] = field(default_factory=set)

    def admit(self, host: str, port: object) -> None:
        if self.policy.allows_host(host) or host in self.resolved:
            return
        self.refused.append(f"{host}:{port}")
        raise GuardError(f"the policy does not allow {host}:{port}; add the host to allowed_hosts")


_active: list[_Guard] = []


def _text(host: str | bytes) -> str:
    return host.decode("ascii", "replace") if isinstance(host, bytes) else host


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _active and event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        sock, address = arguments
        if address and sock.family in (socket.AF_INET, socket.AF_INET6):
            _active[-1].admit(_text(address[0]), address[1])


@cache
def _install() -> None:
    # An audit hook cannot be removed, so there is one, and it is idle while no guard is active.
    sys.addaudithook(_audit)


@contextmanager
def guard_sockets(policy: Policy | None = None) -> Iterator[list[str]]:
    """Refuse name lookups and connections in every thread. Yields the list of those refused.

    It sees all that goes through Python's `socket`, but not uvloop, C libraries or children.
    """
    _install()
    guard, look_up = _Guard(policy or Policy()), socket.getaddrinfo

    def getaddrinfo(host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        if not host or _text(host) in ("0.0.0.0", "::") or guard is not _active[-1]:
            return look_up(host, port, *args, **kwargs)
        guard.admit(_text(host), port)
        found = look_up(host, port, *args, **kwargs)
        guard.resolved.update(str(entry[4][0]) for entry in found)
        return found

    _active.append(guard)
    socket.getaddrinfo = getaddrinfo
    try:
        yield guard.refused
    finally:
        socket.getaddrinfo = look_up
        _active.remove(guard)
