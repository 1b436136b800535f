"""The append log, for callers that may block. Any number of threads can share one."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Self

from qarig.core.errors import QarigError
from qarig.wire_log.codec import Record, encode
from qarig.wire_log.errors import LogClosedError
from qarig.wire_log.scanning import Damage, scan_records
from qarig.wire_log.store.files import FileStorage
from qarig.wire_log.store.journal import Journal
from qarig.wire_log.store.storage import Storage, check_names

OnDamage = Callable[[Damage], object]

MAX_PENDING = 8 << 20
_MOST_OPEN_FILES = 128


def log_damage(name: object) -> OnDamage:
    """What readers do about damage unless told otherwise: it is skipped, but never silently."""
    return lambda damage: logging.getLogger("qarig.wire_log").warning("%s: %s", name, damage)


class AppendLog:
    """JSON Lines logs at `<root>/<scope>/<key>`, in a folder or in any `Storage`.

    Appends wait in memory until `flush`. Once a log has a quarter of `max_pending` bytes waiting, a
    thread writes them. At `max_pending`, `append` waits for the disk, and refuses if that fails.
    """

    def __init__(
        self, storage: Storage | str | os.PathLike[str], *, max_pending: int = MAX_PENDING
    ) -> None:
        self.storage: Storage = (
            FileStorage(storage) if isinstance(storage, str | os.PathLike) else storage
        )
        self._max_pending = max_pending
        self._journals: dict[tuple[str, str], Journal] = {}
        self._kept_open: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def append(self, scope: str, key: str, record: Record) -> None:
        """Take the record as it is now. If this raises, the record was not taken."""
        line = encode(record)
        try:
            journal = self._journals[scope, key]
        except (KeyError, TypeError):
            journal = self._journal(scope, key)
        if len(journal.pending) >= journal.write_at:
            self._make_room(journal)
        journal.pending += line
        if self._closed:
            # `close` got in between, and may have missed this line.
            journal.flush()

    def flush(self) -> None:
        """Return once everything appended so far is on disk. Concurrent calls share one fsync.

        Raises `StorageError`, after trying every log. What failed is still pending.
        """
        failure: QarigError | None = None
        for journal in list(self._journals.values()):
            try:
                journal.flush()
            except QarigError as error:
                failure = failure or error
        if failure:
            raise failure

    def read(self, scope: str, key: str, *, on_damage: OnDamage | None = None) -> Iterator[Record]:
        """Stream every whole record, pending ones included. Damage is logged as a warning."""
        return scan_records(self.chunks(scope, key), on_damage or log_damage(f"{scope}/{key}"))

    def chunks(self, scope: str, key: str) -> Iterator[bytes]:
        """Stream the log's bytes, pending ones included."""
        check_names(scope, key)
        journal = self._journals.get((scope, key))
        return (journal or Journal(self.storage, scope, key, keep_open=False)).chunks()

    def rewrite(self, scope: str, key: str, records: Iterable[Record]) -> None:
        """Atomically replace the flushed and the pending records. Later appends follow these."""
        lines = map(encode, records)
        self._journal(scope, key).reserve_rewrite()(lines)

    def claim(self, scope: str, key: str) -> None:
        """Become the log's one writer now, not at the first flush. Raises `LogLockedError`."""
        self._journal(scope, key).hold(held=True)

    def release(self, scope: str, key: str) -> None:
        """Flush one log and let other writers have it."""
        if journal := self._journals.get((scope, key)):
            try:
                journal.flush()
            finally:
                journal.hold(held=False)
                self._kept_open.discard((scope, key))

    def close(self) -> None:
        """Flush, and let go of every file. If the flush fails, `close` can be called again."""
        with self._lock:
            self._closed = True
        try:
            self.flush()
        except BaseException:
            self._closed = False
            raise
        finally:
            for journal in list(self._journals.values()):
                journal.hold(held=False)
        self._journals.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _journal(self, scope: str, key: str) -> Journal:
        check_names(scope, key)
        with self._lock:
            if self._closed:
                raise LogClosedError(f"cannot write {scope}/{key}: the log is closed")
            if (scope, key) not in self._journals:
                if keep_open := len(self._kept_open) < _MOST_OPEN_FILES:
                    self._kept_open.add((scope, key))
                journal = Journal(self.storage, scope, key, keep_open=keep_open)
                journal.write_at = self._max_pending // 4
                self._journals[scope, key] = journal
            return self._journals[scope, key]

    def _make_room(self, journal: Journal) -> None:
        if len(journal.pending) >= self._max_pending:
            journal.flush()
            journal.write_at = self._max_pending // 4
        else:
            journal.write_at = self._max_pending
            threading.Thread(target=self._write_behind, args=(journal,)).start()

    def _write_behind(self, journal: Journal) -> None:
        # After a failure the records are still pending, and the next `flush` meets it itself.
        with suppress(BaseException):
            journal.flush()
            journal.write_at = self._max_pending // 4
