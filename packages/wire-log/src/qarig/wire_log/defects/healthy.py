"""Healthy stores that share no code with ours, so that the contract is seen to be fair."""

import fcntl
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from qarig.wire_log.codec import Record


def _exact(record: Record) -> str:
    text = json.dumps(record, allow_nan=False)
    if json.loads(text) != record:
        raise ValueError("JSON would change this record")
    return text


class WriteThroughStore:
    """Writes in `append`, with O_SYNC, escapes odd names, and takes turns with other writers."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def append(self, scope: str, key: str, record: Record) -> None:
        line = f"{_exact(record)}\n".encode()
        descriptor = os.open(self._path(scope, key), os.O_RDWR | os.O_CREAT | os.O_SYNC)
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if (size := file.seek(0, os.SEEK_END)) and os.pread(descriptor, 1, size - 1) != b"\n":
                line = b"\n" + line
            if file.write(line) != len(line):
                file.truncate(size)
                raise OSError("short write")

    def flush(self) -> None:
        """Nothing is ever pending."""

    def read(self, scope: str, key: str) -> Iterator[Record]:
        with suppress(FileNotFoundError), self._path(scope, key).open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield json.loads(line)

    def rewrite(self, scope: str, key: str, records: Iterable[Record]) -> None:
        draft = self._path(scope, f"{key}.new")
        draft.write_text("".join(f"{_exact(record)}\n" for record in records))
        draft.replace(self._path(scope, key))

    def close(self) -> None:
        """No file stays open."""

    def _path(self, scope: str, key: str) -> Path:
        folder = self._root / quote(scope, safe="").replace("..", "%2E%2E")
        folder.mkdir(exist_ok=True)
        return folder / quote(key, safe="")


class SqliteStore:
    """Keeps no file of lines at all."""

    def __init__(self, root: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(root / "logs.db", timeout=30, check_same_thread=False)
        self._database.execute("CREATE TABLE IF NOT EXISTS log (scope, key, body)")

    def append(self, scope: str, key: str, record: Record) -> None:
        with self._lock:
            self._database.execute("INSERT INTO log VALUES (?, ?, ?)", (scope, key, _exact(record)))

    def flush(self) -> None:
        with self._lock:
            self._database.commit()

    def read(self, scope: str, key: str) -> Iterator[Record]:
        query = "SELECT body FROM log WHERE scope = ? AND key = ? ORDER BY rowid"
        return (json.loads(body) for (body,) in self._database.execute(query, (scope, key)))

    def rewrite(self, scope: str, key: str, records: Iterable[Record]) -> None:
        rows = [(scope, key, _exact(record)) for record in records]
        with self._lock, self._database:
            self._database.execute("DELETE FROM log WHERE scope = ? AND key = ?", (scope, key))
            self._database.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        self.flush()
        self._database.close()
