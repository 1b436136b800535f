"""Storage in memory that knows what a power cut would leave."""

import errno
import threading
from collections.abc import Iterator

from qarig.wire_log.store.storage import CHUNK, Handle, check_names


class _File:
    def __init__(self, data: bytes = b"") -> None:
        self.data = bytearray(data)
        self.synced = len(data)
        self.held = threading.Lock()

    def size(self) -> int:
        return len(self.data)

    def read_at(self, offset: int, size: int) -> bytes:
        return bytes(self.data[offset : offset + size])

    def write(self, data: memoryview) -> int:
        self.data += data
        return len(data)

    def sync(self) -> None:
        self.synced = len(self.data)

    def truncate(self, size: int) -> None:
        del self.data[size:]
        self.synced = min(self.synced, size)

    def close(self) -> None:
        self.held.release()


class MemoryStorage:
    """Holds the same bytes as `FileStorage` would. Share one between logs to reopen a file."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], _File] = {}
        self._synced_names: dict[tuple[str, str], _File] = {}

    def open(self, scope: str, key: str) -> Handle:
        check_names(scope, key)
        file = self._files.setdefault((scope, key), _File())
        if not file.held.acquire(blocking=False):
            raise BlockingIOError(errno.EAGAIN, "the file is held")
        return file

    def read(self, scope: str, key: str) -> Iterator[bytes]:
        file = self._files.get((scope, key), _File())
        size = file.size()
        for offset in range(0, size, CHUNK):
            yield file.read_at(offset, min(CHUNK, size - offset))

    def rename(self, scope: str, key: str, to: str) -> None:
        self._files[scope, to] = self._files.pop((scope, key))

    def remove(self, scope: str, key: str) -> None:
        self._files.pop((scope, key), None)

    def sync_scope(self, scope: str) -> None:
        for name in [*self._synced_names, *self._files]:
            if name[0] == scope and name in self._files:
                self._synced_names[name] = self._files[name]
            elif name[0] == scope:
                self._synced_names.pop(name, None)

    def after_crash(self, *, unsynced: float = 0.0) -> "MemoryStorage":
        """A new storage with what a power cut would leave.

        `unsynced` is the share of the bytes not yet synced that reached the disk anyway. Above 0,
        so did every creation and rename.
        """
        left = MemoryStorage()
        for name, file in (self._files if unsynced else self._synced_names).items():
            size = file.synced + int((file.size() - file.synced) * unsynced)
            left._files[name] = left._synced_names[name] = _File(file.read_at(0, size))
        return left
