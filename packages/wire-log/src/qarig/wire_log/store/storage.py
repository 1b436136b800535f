"""What the append log needs from a disk. Each step is small enough to fail on its own."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from qarig.core.sanitize import excerpt
from qarig.wire_log.errors import LogLockedError, LogNameError, StorageError

CHUNK = 1 << 16


class Handle(Protocol):
    """A file that this writer alone holds. It follows the file through a rename."""

    def size(self) -> int: ...

    def read_at(self, offset: int, size: int) -> bytes: ...

    def write(self, data: memoryview) -> int:
        """Append, and return how many bytes were taken. That may be fewer than all."""

    def sync(self) -> None:
        """Return once the file's content is on disk."""

    def truncate(self, size: int) -> None: ...

    def close(self) -> None: ...


class Storage(Protocol):
    """Named files in folders called scopes. Failures are `OSError`s."""

    def open(self, scope: str, key: str) -> Handle:
        """Create the file if need be, and hold it. Raises `BlockingIOError` if it is held."""

    def read(self, scope: str, key: str) -> Iterator[bytes]:
        """The content as it was when the first chunk was asked for. None if there is no file."""

    def rename(self, scope: str, key: str, to: str) -> None:
        """Atomically, replacing any file of that name."""

    def remove(self, scope: str, key: str) -> None: ...

    def sync_scope(self, scope: str) -> None:
        """Return once the names in this scope are on disk."""


def check_names(scope: str, key: str) -> None:
    """A scope is a relative path such as `agents/main`, or empty for the root. A key is a name."""
    for what, name in (("scope", scope), ("key", key)):
        if not isinstance(name, str):
            raise LogNameError(f"a {what} is text, not {type(name).__name__}")
    folders = scope.split("/") if scope else []
    for what, name, parts in (("scope", scope, folders), ("key", key, [key])):
        for part in parts:
            if part in ("", ".", "..") or not part.isprintable() or {"/", "\\"} & set(part):
                raise LogNameError(f"the {what} {name!r} is not a plain name below the root")
            if len(part.encode()) > 255:
                raise LogNameError(f"the {what} {excerpt(name, 40)!r} has a name of over 255 bytes")


@contextmanager
def storage_errors(verb: str, scope: str, key: str) -> Iterator[None]:
    """Turn a failure of the storage into an error that names the log."""
    try:
        yield
    except OSError as error:
        name = f"{scope}/{key}".lstrip("/")
        if isinstance(error, BlockingIOError):
            message = f"cannot {verb} {name}: another writer holds it"
            raise LogLockedError(message, errno=error.errno) from error
        message = f"cannot {verb} {name}: {error.strerror or error}"
        raise StorageError(message, errno=error.errno) from error


def write_all(handle: Handle, data: bytes | bytearray) -> None:
    rest = memoryview(data)
    while rest:
        if not (taken := handle.write(rest)):
            raise OSError("the storage accepts no more bytes")
        rest = rest[taken:]


@contextmanager
def staged(
    storage: Storage, scope: str, key: str, pieces: Iterable[bytes]
) -> Iterator[tuple[str, Handle]]:
    """A synced file beside `key`, for the caller to rename and close. On failure it is removed."""
    # The same name each time, so that crashes leave one such file and not many.
    name = f".{hashlib.sha256(key.encode()).hexdigest()[:16]}.tmp"
    handle = storage.open(scope, name)
    try:
        handle.truncate(0)
        buffer = bytearray()
        for piece in pieces:
            buffer += piece
            if len(buffer) > 16 * CHUNK:
                write_all(handle, buffer)
                buffer = bytearray()
        write_all(handle, buffer)
        handle.sync()
        yield name, handle
    except BaseException:
        try:
            with suppress(OSError):
                storage.remove(scope, name)
        finally:
            handle.close()
        raise


def write_file(storage: Storage, scope: str, key: str, pieces: Iterable[bytes]) -> None:
    """Durably put a whole file in place, or nothing."""
    with storage_errors("write", scope, key):
        with staged(storage, scope, key, pieces) as (name, handle):
            storage.rename(scope, name, key)
        handle.close()
        storage.sync_scope(scope)
