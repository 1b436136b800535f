"""The worker's own watch on its memory. It sees a spike that falls between the host's samples."""

import contextlib
import resource
from pathlib import Path

# Address space is reserved far beyond what is used, by threads and by orjson among others.
_RESERVED_FACTOR = 16
_RESERVED_FLOOR = 2 << 30


def _peak() -> int:
    """In bytes, or 0 without /proc. `getrusage` would give the peak of the host that forked us."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10
    return 0


class MemoryWatch:
    def __init__(self, megabytes: int) -> None:
        self._limit = _peak() + (megabytes << 20)
        # A backstop that refuses an absurd allocation outright, even if the host is not looking.
        ceiling = _RESERVED_FLOOR + _RESERVED_FACTOR * (megabytes << 20)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (ceiling, ceiling))

    def check(self) -> None:
        if _peak() > self._limit:
            raise MemoryError

    def forgive(self) -> None:
        """Forget the peak, after copies that we made ourselves to move a large message."""
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
