"""Stores with one planted defect each."""

import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from qarig.core import Defects
from qarig.wire_log.codec import Record, encode
from qarig.wire_log.errors import StorageError
from qarig.wire_log.store.append_log import AppendLog
from qarig.wire_log.store.files import FileStorage
from qarig.wire_log.store.storage import Handle

defects = Defects()


@defects.caught_by("append.order", name="hides metadata records")
class HidesMetadata(AppendLog):
    def read(self, scope: str, key: str, **_: Any) -> Iterator[Record]:
        return (record for record in super().read(scope, key) if record["type"] != "metadata")


@defects.caught_by("append.order", name="splits lines at U+2028")
class SplitsOnUnicodeBreaks(AppendLog):
    def read(self, scope: str, key: str, **_: Any) -> Iterator[Record]:
        return map(json.loads, b"".join(self.chunks(scope, key)).decode().splitlines())


@defects.caught_by("file.damage", name="stops reading at damage")
class StopsAtDamage(AppendLog):
    def read(self, scope: str, key: str, **_: Any) -> Iterator[Record]:
        with suppress(ValueError):
            yield from map(json.loads, b"".join(self.chunks(scope, key)).splitlines())


@defects.caught_by("memory.streaming-read", name="reads the whole log at once")
class ReadsAllAtOnce(AppendLog):
    def read(self, scope: str, key: str, **_: Any) -> Iterator[Record]:
        return iter(list(super().read(scope, key)))


@defects.caught_by("memory.streaming-read", name="reads only the start of a long log")
class ReadsOnlyTheStart(AppendLog):
    def read(self, scope: str, key: str, **_: Any) -> Iterator[Record]:
        return islice(super().read(scope, key), 500)


@defects.caught_by("append.reopen", name="empties an existing log")
class StartsAfresh(AppendLog):
    def append(self, scope: str, key: str, record: Record) -> None:
        if (scope, key) not in self._journals:
            self.rewrite(scope, key, [])
        super().append(scope, key, record)


@defects.caught_by("append.separate-logs", name="ignores the scope")
class IgnoresScope(AppendLog):
    def append(self, scope: str, key: str, record: Record) -> None:
        super().append("agents", key, record)


@defects.caught_by("append.exact-values", name="writes NaN as null")
class ChangesValues(AppendLog):
    def append(self, scope: str, key: str, record: Record) -> None:
        super().append(scope, key, orjson.loads(orjson.dumps(record)))


class _Queueing(AppendLog):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._queue: list[tuple[str, str, Record]] = []

    def append(self, scope: str, key: str, record: Record) -> None:
        self._queue.append((scope, key, record))

    def _store(self, entries: Iterable[tuple[str, str, Record]]) -> None:
        for entry in entries:
            super().append(*entry)
        super().flush()


@defects.caught_by("append.snapshot", name="serializes at the flush")
class SerializesLate(_Queueing):
    def flush(self) -> None:
        entries, self._queue = self._queue, []
        self._store(entries)


@defects.caught_by("append.concurrent", name="clears its queue after the write")
class ClearsQueueAfterWrite(_Queueing):
    def flush(self) -> None:
        self._store(list(self._queue))
        time.sleep(0.002)
        self._queue.clear()


@defects.caught_by("close.flushes", name="drops pending records on close")
class DropsOnClose(AppendLog):
    def close(self) -> None:
        for journal in self._journals.values():
            journal.pending.clear()
        super().close()


@defects.caught_by("flush.disk-full", name="drops a batch that failed")
class DropsFailedBatch(AppendLog):
    def flush(self) -> None:
        try:
            super().flush()
        finally:
            for journal in self._journals.values():
                journal.pending.clear()


@defects.caught_by("flush.disk-full", name="swallows a failed write")
class SwallowsErrors(AppendLog):
    def flush(self) -> None:
        with suppress(StorageError):
            super().flush()


@defects.caught_by("flush.survives-kill", name="writes only on close")
class FlushesOnlyOnClose(AppendLog):
    def flush(self) -> None:
        if self._closed:
            super().flush()


@defects.caught_by("rewrite.replaces", name="keeps pending records through a rewrite")
class KeepsPendingThroughRewrite(SerializesLate):
    """Its queue is unknown to `rewrite`."""


@defects.caught_by("rewrite.atomic", name="rewrites in place")
class RewritesInPlace(AppendLog):
    def rewrite(self, scope: str, key: str, records: Iterable[Record]) -> None:
        super().rewrite(scope, key, [])
        for record in records:
            self.append(scope, key, record)


@defects.caught_by("flush.shares-sync", name="takes one fsync for each flush")
class SyncsEachFlush(AppendLog):
    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._one_writer = threading.Lock()

    def append(self, scope: str, key: str, record: Record) -> None:
        with self._one_writer:
            super().append(scope, key, record)
            super().flush()


@defects.caught_by("memory.pending", name="buffers without a bound")
def unbounded(root: Path) -> AppendLog:
    return AppendLog(root, max_pending=1 << 40)


@defects.caught_by("append.names", name="joins names unchecked")
class TrustsNames(AppendLog):
    def append(self, scope: str, key: str, record: Record) -> None:
        assert isinstance(self.storage, FileStorage)
        path = Path(os.path.normpath(self.storage.root / scope / key))
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(encode(record))


def _with_handles(root: Path, **methods: Any) -> AppendLog:
    """A log whose files have these methods, each given the file first, in place of their own."""

    class Storage(FileStorage):
        def open(self, scope: str, key: str) -> Handle:
            handle = super().open(scope, key)
            handle.__class__ = type("Defective", (type(handle),), methods)
            return handle

    return AppendLog(Storage(root))


@defects.caught_by("flush.syncs", name="never calls fsync")
def never_syncs(root: Path) -> AppendLog:
    return _with_handles(root, sync=lambda _: None)


@defects.caught_by("flush.syncs", name="syncs its index and not the log")
def syncs_another_file(root: Path) -> AppendLog:
    def sync(_: object) -> None:
        with (root / "index").open("wb", buffering=0) as index:
            index.write(bytes(4096))
            os.fsync(index.fileno())

    return _with_handles(root, sync=sync)


@defects.caught_by("file.torn-tail", name="glues an append to a torn line")
def glues_to_torn_line(root: Path) -> AppendLog:
    return _with_handles(root, read_at=lambda *_: b"\n")


@defects.caught_by("flush.disk-full", name="leaves a partial line")
def leaves_partial_line(root: Path) -> AppendLog:
    return _with_handles(root, truncate=lambda *_: None)


@defects.caught_by("file.format", name="spreads a record over lines")
def pretty_prints(root: Path) -> AppendLog:
    def write(file: Any, data: memoryview) -> int:
        file._file.write(bytes(data).replace(b",", b",\n"))
        return len(data)

    return _with_handles(root, write=write)


@defects.caught_by("process.second-writer", name="overwrites a second process")
class WritesAtOwnOffset(AppendLog):
    """It takes no lock, and believes that the file ends where it last wrote."""

    _end: int | None = None

    def append(self, scope: str, key: str, record: Record) -> None:
        assert isinstance(self.storage, FileStorage)
        (path := self.storage.path(scope, key)).parent.mkdir(exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            file.seek(path.stat().st_size if self._end is None else self._end)
            file.write(encode(record))
            self._end = file.tell()
