"""One log's pending bytes and its way to the disk.

A position counts the bytes ever appended. Invariants:

- `pending` holds exactly the bytes from position `_stored` on. It grows at its end without a lock,
  and loses its start only once those bytes are on disk or replaced.
- The file's first `_size` bytes are kept. What lies past them is in flight or left by a failure.
- One thread at a time has the turn to write. The others wait, and mostly find their work done.
"""

import errno
import threading
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

from qarig.wire_log.store.storage import Handle, Storage, staged, storage_errors, write_all
from qarig.wire_log.store.writer_queue import WriterQueue

_SLICE = 4 << 20


class Journal:
    def __init__(self, storage: Storage, scope: str, key: str, *, keep_open: bool) -> None:
        self.pending = bytearray()
        self.write_at = 0
        """The size of `pending` at which an append starts to write it out."""
        self._keep_open = keep_open
        self._storage, self._scope, self._key = storage, scope, key
        self._handle: Handle | None = None
        self._stored = self._size = 0
        self._unterminated = self._leftover = self._name_unsynced = False
        self._rewrites: list[int] = []
        """The positions of the rewrites that wait. No flush ahead of one may write past it."""
        self._state = threading.Lock()
        self._writers = WriterQueue()

    def flush(self) -> None:
        with self._state:
            wanted = self._stored + len(self.pending)
            if not self.pending and not self._name_unsynced:
                return
            place = self._writers.join(lambda: self._stored >= wanted and not self._name_unsynced)

        def write() -> None:
            with self._working("write"):
                self._write()

        self._writers.take(place, write)

    def reserve_rewrite(self) -> Callable[[Iterable[bytes]], None]:
        """Fix a rewrite's place among the appends, without blocking. The result must be called."""
        with self._state:
            self._rewrites.append(position := self._stored + len(self.pending))
            place = self._writers.join()

        def forget() -> None:
            self._rewrites.remove(position)

        def rewrite(lines: Iterable[bytes]) -> None:
            def replace() -> None:
                with self._working("rewrite"):
                    self._replace(lines, position)

            self._writers.take(place, replace, leave=forget)

        return rewrite

    def chunks(self) -> Iterator[bytes]:
        """The stored and the pending bytes of one moment."""
        with storage_errors("read", self._scope, self._key):
            with self._state:
                stored = self._storage.read(self._scope, self._key)
                last = next(stored, b"")
                left = self._size if self._handle else None
                pending = bytes(self.pending)
            for chunk in chain([last], stored):
                if left is not None:
                    chunk, left = chunk[:left], max(left - len(chunk), 0)
                last = chunk or last
                yield chunk
        if pending:
            yield pending if last[-1:] in (b"", b"\n") else b"\n" + pending

    def hold(self, *, held: bool) -> None:
        """Take the file now and keep it, or let it go."""

        def change() -> None:
            self._keep_open = held
            with self._working("open"):
                if held:
                    self._open()

        self._writers.take(self._writers.join(), change)

    @contextmanager
    def _working(self, verb: str) -> Iterator[None]:
        try:
            with storage_errors(verb, self._scope, self._key):
                yield
        finally:
            if self._handle and not self._keep_open and not self._leftover:
                with self._state, suppress(OSError):
                    handle, self._handle = self._handle, None
                    handle.close()

    def _open(self) -> Handle:
        if self._handle:
            return self._handle
        handle = self._storage.open(self._scope, self._key)
        try:
            size = handle.size()
            if handle.read_at(0, 2) in (BOM_UTF16_LE, BOM_UTF16_BE):
                raise OSError(errno.EILSEQ, "it is in UTF-16; `qa wire repair` converts it")
            self._unterminated = size > 0 and handle.read_at(size - 1, 1) != b"\n"
            # Also for an existing file: whoever made it may have died before this step.
            self._storage.sync_scope(self._scope)
        except BaseException:
            handle.close()
            raise
        with self._state:
            self._handle, self._size = handle, size
        return handle

    def _write(self) -> None:
        handle = self._open()
        if self._name_unsynced:
            self._storage.sync_scope(self._scope)
            self._name_unsynced = False
        if self._leftover:
            handle.truncate(self._size)
        with self._state:
            count = self._rewrites[0] - self._stored if self._rewrites else len(self.pending)
        # A torn last line gets its own line: its bytes stay, and nothing is glued to it.
        line_break = b"\n" if self._unterminated else b""
        self._leftover = True
        try:
            write_all(handle, line_break)
            for start in range(0, count, _SLICE):
                write_all(handle, self.pending[start : min(start + _SLICE, count)])
            handle.sync()
        except BaseException:
            # After a failed fsync the kernel may drop the pages and call the next one a success,
            # so a retry writes the whole batch again.
            with suppress(OSError):
                handle.truncate(self._size)
                self._leftover = False
            raise
        with self._state:
            self._leftover = self._unterminated = False
            self._size += len(line_break) + count
            self._forget(count)

    def _replace(self, lines: Iterable[bytes], position: int) -> None:
        old = self._open()
        with staged(self._storage, self._scope, self._key, lines) as (name, handle):
            size = handle.size()
            with self._state:
                self._storage.rename(self._scope, name, self._key)
                self._handle, self._size = handle, size
                self._unterminated = self._leftover = False
                self._name_unsynced = True
                self._forget(position - self._stored)
        old.close()
        self._storage.sync_scope(self._scope)
        self._name_unsynced = False

    def _forget(self, count: int) -> None:
        del self.pending[:count]
        self._stored += count
