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
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from qarig.wire_log.store.storage import Handle, Storage, staged, storage_errors, write_all


class Journal:
    def __init__(self, storage: Storage, scope: str, key: str, *, keep_open: bool) -> None:
        self.pending = bytearray()
        self.write_at = 0
        """The size of `pending` at which an append stops to write it out."""
        self.keep_open = keep_open
        self._storage, self._scope, self._key = storage, scope, key
        self._handle: Handle | None = None
        self._stored = self._size = 0
        self._unterminated = self._leftover = self._name_unsynced = self._busy = False
        self._rewrites: deque[object] = deque()
        self._state = threading.Condition(threading.Lock())

    def flush(self) -> None:
        with self._state:
            wanted = self._stored + len(self.pending)
            while True:
                if self._stored >= wanted and not self._name_unsynced:
                    return
                if not self._busy and not self._rewrites:
                    break
                self._state.wait()
            self._busy = True
            batch = self.pending[:]
        try:
            with storage_errors("write", self._scope, self._key):
                self._write(batch)
        finally:
            self._end_turn()

    def reserve_rewrite(self) -> Callable[[Iterable[bytes]], None]:
        """Fix a rewrite's place among the appends, without blocking. The result must be called."""
        ticket = object()
        with self._state:
            position = self._stored + len(self.pending)
            self._rewrites.append(ticket)

        def rewrite(lines: Iterable[bytes]) -> None:
            with self._state:
                try:
                    self._state.wait_for(lambda: not self._busy and self._rewrites[0] is ticket)
                finally:
                    self._rewrites.remove(ticket)
                self._busy = True
            try:
                with storage_errors("rewrite", self._scope, self._key):
                    self._replace(lines, position)
            finally:
                self._end_turn()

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
        with self._state:
            self._state.wait_for(lambda: not self._busy)
            self._busy, self.keep_open = True, held
        try:
            if held:
                with storage_errors("open", self._scope, self._key):
                    self._open()
        finally:
            self._end_turn()

    def _end_turn(self) -> None:
        with self._state:
            self._busy = False
            self._state.notify_all()
            if self._handle and not self.keep_open and not self._leftover:
                handle, self._handle = self._handle, None
                with suppress(OSError):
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

    def _write(self, batch: bytearray) -> None:
        handle = self._open()
        if self._name_unsynced:
            self._storage.sync_scope(self._scope)
            self._name_unsynced = False
        if self._leftover:
            handle.truncate(self._size)
        # A torn last line gets its own line: its bytes stay, and nothing is glued to it.
        data = b"\n" + batch if self._unterminated and batch else batch
        self._leftover = True
        try:
            write_all(handle, data)
            handle.sync()
        except BaseException:
            # After a failed fsync the kernel may drop the pages and call the next one a success,
            # so a retry writes the whole batch again.
            with suppress(OSError):
                handle.truncate(self._size)
                self._leftover = False
            raise
        with self._state:
            self._leftover = False
            self._unterminated &= not batch
            self._size += len(data)
            self._forget(len(batch))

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
