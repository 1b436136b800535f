"""A throwaway PostgreSQL from the system's binaries, as root or not."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from qarig.core.errors import CannotRunError
from qarig.core.processes import cluster_cache
from qarig.core.processes.child import Child
from qarig.core.processes.ports import free_port
from qarig.core.processes.programs import find_program
from qarig.core.processes.watchdog import temp_folder

_MEMORY = Path("/dev/shm")
_MEMORY_NEEDED = 2 << 30
_PORT_ATTEMPTS = 3

_INITDB = (
    "--auth=md5",  # SCRAM would cost each of a suite's many connections several milliseconds
    "--username=postgres",
    "--encoding=UTF8",
    "--lc-messages=C",
    "--no-sync",
    "--wal-segsize=2",
)

# Commits stay synchronous: without fsync they still outlive a crash of the server, so a fault
# test cannot blame its target for rows that Postgres dropped.
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "full_page_writes": "off",
    "max_connections": "300",
    "shared_buffers": "64MB",
    "max_wal_size": "128MB",
    "wal_init_zero": "off",
    "jit": "off",
    "timezone": "UTC",
    # Its files then lie in the data folder, and go with it after a kill.
    "dynamic_shared_memory_type": "mmap",
}


def _locale_options(locale: str | None) -> tuple[str, ...]:
    """By default text sorts by code point, as on every machine, and letter case knows Unicode."""
    ctype = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
    usual = ("--locale=C", f"--lc-ctype={ctype}")
    if locale and locale.lower().startswith("icu:"):
        return (*usual, "--locale-provider=icu", f"--icu-locale={locale.partition(':')[2]}")
    return (f"--locale={locale}",) if locale else usual


def _open_to_all(path: Path) -> bool:
    return all(part.stat().st_mode & stat.S_IXOTH for part in (path, *path.parents))


def _parent_folder() -> Path:
    """Memory where there is room: a container's 64 MB would fill up in the middle of a run."""
    with contextlib.suppress(OSError):
        if os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > _MEMORY_NEEDED:
            return _MEMORY
    usual = Path(tempfile.gettempdir()).resolve()
    return usual if os.geteuid() or _open_to_all(usual) else Path("/tmp")


def _unprivileged(program: Path, folder: Path) -> tuple[list[str], dict[str, Any]]:
    """Postgres refuses root. Returns a prefix for its commands, and arguments for `Popen`."""
    if os.geteuid():
        return [], {}
    if not _open_to_all(program) and (unshare := shutil.which("unshare")):
        # Installed where only root may look: in a user namespace we keep our files, not our id.
        return [unshare, "--user"], {}
    try:
        user, group = pwd.getpwnam("nobody")[2:4]
    except KeyError:
        user = group = 65534
    os.chown(folder, user, group)
    return [], {"user": user, "group": group, "extra_groups": []}


class Postgres:
    """A running server on loopback. Its methods block; get one from `throwaway_postgres`."""

    def __init__(self, folder: Path, settings: Mapping[str, str], log: Path | None) -> None:
        self.port = free_port()
        self._program = find_program("postgres")
        self._folder, self._settings, self._log = folder, {**_SETTINGS, **settings}, log
        self._data = folder / "data"
        self._password = secrets.token_hex(12)
        self._server: Child | None = None
        self._prefix, self._popen = _unprivileged(self._program, folder)

    @property
    def url(self) -> str:
        """The superuser's DSN for the database `postgres`."""
        return f"postgresql://postgres:{self._password}@127.0.0.1:{self.port}/postgres"

    def start(self) -> None:
        """Start it again after `stop`, on the same port, and wait until it takes queries."""
        if self._server:
            return
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        server = self._server = self._run("postgres", f"--port={self.port}", *options)
        server.wait_ready_sync(lambda: self._is_ready(server))

    def stop(self, *, crash: bool = False) -> None:
        """Drop every connection and stop. With `crash`, the next start has to recover."""
        server, self._server = self._server, None
        if server is None:
            return
        try:
            if server.running:
                # Signalled alone, the postmaster ends its children and frees its shared memory.
                os.kill(server.pid, signal.SIGQUIT if crash else signal.SIGINT)
                with contextlib.suppress(CannotRunError):
                    server.wait(timeout=30)
        finally:
            server.kill()

    def restart(self, *, crash: bool = False) -> None:
        """Stop and start. Everything that was committed is kept."""
        self.stop(crash=crash)
        self.start()

    def _create(self, locale: str | None) -> None:
        """From the cache if that works, and else with `initdb`."""
        options = (*_INITDB, *_locale_options(locale))
        cached = cluster_cache.entry_for(self._program, options, self._prefix, self._popen)
        if cached and cluster_cache.unpack(cached, self._folder):
            try:
                self._password = (self._folder / "password").read_text()
                self._start_on_any_port()
                return
            except (CannotRunError, OSError):
                self.stop(crash=True)
        shutil.rmtree(self._data, ignore_errors=True)
        self._initdb(options)
        if cached:
            cluster_cache.store(cached, self._folder, "data", "password")
        self._start_on_any_port()

    def _initdb(self, options: tuple[str, ...]) -> None:
        password = self._folder / "password"
        password.write_text(self._password)
        if self._popen:
            os.chown(password, self._popen["user"], self._popen["group"])
        with self._run("initdb", *options, f"--pwfile={password}") as initdb:
            if initdb.wait(timeout=120):
                raise CannotRunError(f"initdb failed:\n{initdb.tail()}")

    def _start_on_any_port(self) -> None:
        for attempts_left in reversed(range(_PORT_ATTEMPTS)):
            try:
                self.start()
                return
            except CannotRunError as error:
                if not attempts_left or "could not bind" not in str(error):
                    raise
                self.stop()
                self.port = free_port()

    def _run(self, program: str, *arguments: str) -> Child:
        # The user's PGPORT, PGOPTIONS and locale belong to their own server.
        env = {key: value for key, value in os.environ.items() if not key.startswith(("PG", "LC_"))}
        return Child(
            [*self._prefix, self._program.with_name(program), "-D", self._data, *arguments],
            name="PostgreSQL" if program == "postgres" else program,
            env=env | {"LC_ALL": "C"},
            cwd=self._folder,
            log=self._log,
            **self._popen,
        )

    def _is_ready(self, server: Child) -> bool:
        try:
            lines = (self._data / "postmaster.pid").read_text().split("\n")
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[0] == str(server.pid) and lines[7].strip() == "ready"


@contextlib.contextmanager
def throwaway_postgres(
    *, settings: Mapping[str, str] | None = None, log: Path | None = None, locale: str | None = None
) -> Iterator[Postgres]:
    """Start a new server, and remove it with its data on exit, or if this process is killed.

    `settings` are those of `postgresql.conf`. `locale` is one of the system's, or ICU's, as in
    `icu:de`. Raises `CannotRunError` without the binaries.
    """
    with temp_folder("postgres", parent=_parent_folder()) as folder:
        server = Postgres(folder, settings or {}, log)
        try:
            server._create(locale)
            yield server
        finally:
            server.stop(crash=True)
