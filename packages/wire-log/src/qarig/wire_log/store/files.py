"""Storage in a folder of a POSIX file system."""

import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from qarig.wire_log.errors import LogNameError
from qarig.wire_log.store.storage import CHUNK, Handle, check_names


def _sync(descriptor: int) -> None:
    # On macOS, fsync stops at the drive's cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, full_sync)
    else:
        os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def _make_folder(folder: Path) -> None:
    """Each new level is private, and its name is on disk."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        _sync_folder(folder.parent)


class _File:
    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self._file = os.fdopen(descriptor, "r+b", buffering=0)

    def lock(self, path: Path) -> bool:
        """False if a rewrite put another file under this name before we got the lock."""
        fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return path.exists() and os.path.samestat(os.fstat(self._file.fileno()), path.stat())

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def read_at(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def write(self, data: memoryview) -> int:
        return os.write(self._file.fileno(), data)

    def sync(self) -> None:
        _sync(self._file.fileno())

    def truncate(self, size: int) -> None:
        os.ftruncate(self._file.fileno(), size)

    def close(self) -> None:
        self._file.close()


class FileStorage:
    """Keeps each log at `<root>/<scope>/<key>`. New folders are 0700 and new files 0600.

    A writer holds `flock` on the file itself, so a killed one leaves no stale lock behind.
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).resolve()

    def path(self, scope: str, key: str) -> Path:
        check_names(scope, key)
        path = self.root / scope / key
        if not Path(os.path.realpath(path)).is_relative_to(self.root):
            raise LogNameError(f"{Path(scope, key)} leaves the root through a symbolic link")
        return path

    def open(self, scope: str, key: str) -> Handle:
        path = self.path(scope, key)
        _make_folder(path.parent)
        while True:
            file, held = _File(path), False
            try:
                if held := file.lock(path):
                    return file
            finally:
                if not held:
                    file.close()

    def read(self, scope: str, key: str) -> Iterator[bytes]:
        try:
            file = self.path(scope, key).open("rb", buffering=0)
        except FileNotFoundError:
            return
        with file:
            left = os.fstat(file.fileno()).st_size
            while chunk := file.read(min(CHUNK, left)):
                left -= len(chunk)
                yield chunk

    def rename(self, scope: str, key: str, to: str) -> None:
        self.path(scope, key).replace(self.path(scope, to))

    def remove(self, scope: str, key: str) -> None:
        self.path(scope, key).unlink(missing_ok=True)

    def sync_scope(self, scope: str) -> None:
        _sync_folder(self.root / scope)
