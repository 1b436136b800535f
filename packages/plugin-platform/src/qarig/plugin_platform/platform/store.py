"""The platform's records, in SQLite. One platform at a time has a state folder."""

import sqlite3
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

import orjson
from filelock import FileLock, Timeout

from qarig.core.errors import CannotRunError
from qarig.plugin_platform.packages.manifest import Manifest

RunStatus = Literal["running", "succeeded", "failed", "skipped", "interrupted"]

KEPT_RUNS = 1000
_MIGRATIONS = (
    """
    CREATE TABLE plugins (key TEXT PRIMARY KEY, created_at TEXT NOT NULL);
    CREATE TABLE versions (
        plugin TEXT NOT NULL REFERENCES plugins, content_hash TEXT NOT NULL, version TEXT NOT NULL,
        manifest TEXT NOT NULL, created_at TEXT NOT NULL, PRIMARY KEY (plugin, content_hash));
    CREATE TABLE installations (
        plugin TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, content_hash TEXT NOT NULL,
        enabled INTEGER NOT NULL, FOREIGN KEY (plugin, content_hash) REFERENCES versions);
    CREATE TABLE task_runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, plugin TEXT NOT NULL, task TEXT NOT NULL,
        trigger TEXT NOT NULL, status TEXT NOT NULL, started_at TEXT NOT NULL,
        finished_at TEXT, error TEXT);
    CREATE INDEX runs_of_task ON task_runs (task, id);
    """,
)
"""The schema version is the number of these that have run. Only ever append."""


class Installation(NamedTuple):
    plugin: str
    id: str
    content_hash: str
    enabled: bool
    version: str


class PluginVersion(NamedTuple):
    version: str
    content_hash: str
    created_at: str


class TaskRun(NamedTuple):
    id: int
    plugin: str
    task: str
    trigger: str
    status: RunStatus
    started_at: str
    finished_at: str | None
    error: str | None


class Store:
    def __init__(self, folder: Path) -> None:
        path = folder / "plugins.sqlite3"
        try:
            with ExitStack() as stack:
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / "lock", timeout=0, thread_local=False))
                self._db = sqlite3.connect(path, check_same_thread=False)
                stack.callback(self._db.close)
                self._migrate(path)
                self.close = stack.pop_all().close
        except Timeout:
            raise CannotRunError(f"another plugin platform is using {folder}") from None
        except (OSError, sqlite3.Error) as error:
            raise CannotRunError(f"cannot open {path}: {error}") from None

    def _migrate(self, path: Path) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > len(_MIGRATIONS):
            raise CannotRunError(f"{path} has schema version {version}: upgrade qarig to open it")
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def installations(self) -> dict[str, Installation]:
        rows = self._db.execute(
            "SELECT plugin, id, content_hash, enabled, version"
            " FROM installations JOIN versions USING (plugin, content_hash) ORDER BY plugin"
        )
        return {row[0]: Installation(row[0], row[1], row[2], bool(row[3]), row[4]) for row in rows}

    def versions(self, plugin: str) -> list[PluginVersion]:
        query = "SELECT version, content_hash, created_at FROM versions WHERE plugin = ?"
        return [
            PluginVersion(*row) for row in self._db.execute(f"{query} ORDER BY rowid", [plugin])
        ]

    def manifest(self, installation: Installation) -> Manifest:
        """Also where the installed code is lost."""
        query = "SELECT manifest FROM versions WHERE plugin = ? AND content_hash = ?"
        (text,) = self._db.execute(
            query, [installation.plugin, installation.content_hash]
        ).fetchone()
        return Manifest.model_validate(orjson.loads(text))

    @staticmethod
    def new_id() -> str:
        return str(uuid.uuid4())

    def save(self, installation: Installation, manifest: Manifest, now: str) -> None:
        plugin, identity, digest, enabled, version = installation
        text = orjson.dumps(manifest.to_json()).decode()
        with self._db as db:
            db.execute("INSERT OR IGNORE INTO plugins VALUES (?, ?)", [plugin, now])
            row = [plugin, digest, version, text, now]
            db.execute("INSERT OR IGNORE INTO versions VALUES (?, ?, ?, ?, ?)", row)
            current = [plugin, identity, digest, enabled]
            db.execute("INSERT OR REPLACE INTO installations VALUES (?, ?, ?, ?)", current)

    def set_enabled(self, plugin: str, enabled: bool) -> None:
        with self._db as db:
            db.execute("UPDATE installations SET enabled = ? WHERE plugin = ?", [enabled, plugin])

    def remove(self, plugin: str) -> None:
        """Its versions stay on record, so that discovery does not install it again."""
        with self._db as db:
            db.execute("DELETE FROM installations WHERE plugin = ?", [plugin])

    def begin_run(self, plugin: str, task: str, trigger: str, now: str) -> int:
        with self._db as db:
            row = [plugin, task, trigger, now]
            new = db.execute(
                "INSERT INTO task_runs VALUES (NULL, ?, ?, ?, 'running', ?, NULL, NULL)", row
            )
            db.execute(
                "DELETE FROM task_runs WHERE task = :task AND status != 'running' AND id <="
                " (SELECT id FROM task_runs WHERE task = :task"
                " ORDER BY id DESC LIMIT 1 OFFSET :kept)",
                {"task": task, "kept": KEPT_RUNS},
            )
        assert new.lastrowid
        return new.lastrowid

    def end_run(self, run: int, status: RunStatus, now: str, error: str | None) -> None:
        with self._db as db:
            query = "UPDATE task_runs SET status = ?, finished_at = ?, error = ? WHERE id = ?"
            db.execute(query, [status, now, error, run])

    def recover_runs(self, now: str) -> None:
        """We hold the lock, so whatever is still marked as running died with an earlier host."""
        with self._db as db:
            db.execute(
                "UPDATE task_runs SET status = 'interrupted', finished_at = ?,"
                " error = 'the host ended during the run' WHERE status = 'running'",
                [now],
            )

    def runs(self, task: str, limit: int) -> list[TaskRun]:
        query = "SELECT * FROM task_runs WHERE task = ? ORDER BY id DESC LIMIT ?"
        return [TaskRun(*row) for row in self._db.execute(query, [task, limit])]
