"""A clean database for each test."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

import asyncpg

from qarig.core import CannotRunError
from qarig.core.blocking import run_blocking
from qarig.kernel_testing.stores.connections import LOST, connection_to, plain_dsn
from qarig.kernel_testing.stores.migrations import Migrations
from qarig.kernel_testing.stores.reset import Baseline
from qarig.kernel_testing.stores.server import Server
from qarig.kernel_testing.stores.session import KeptSession


@dataclass(frozen=True)
class Database:
    """One migrated database with its seed rows."""

    name: str
    url: str = field(repr=False)
    _session: KeptSession = field(
        default_factory=KeptSession, init=False, repr=False, compare=False
    )

    def connect(self) -> AbstractAsyncContextManager["asyncpg.Connection"]:
        """An asyncpg connection, in the event loop of the caller."""
        return connection_to(self.url)

    @contextlib.asynccontextmanager
    async def pool(self, *, max_size: int = 5, **options: Any) -> AsyncIterator["asyncpg.Pool"]:
        """An asyncpg pool. A connection that is never given back cannot hold up its end."""
        pool = await asyncpg.create_pool(self.url, max_size=max_size, **{"min_size": 0, **options})
        try:
            yield pool
        finally:
            if pool.get_idle_size() == pool.get_size():
                with contextlib.suppress(*LOST):
                    await pool.close()
            pool.terminate()

    def query(self, sql: str, *arguments: object) -> list["asyncpg.Record"]:
        """Run one statement and return its rows. It blocks, so a sync test needs no driver."""

        async def fetch() -> list["asyncpg.Record"]:
            async with self.connect() as connection:
                return list(await connection.fetch(sql, *arguments))

        return run_blocking(fetch())


class Databases:
    """Lends clones of one template; get it from `open_databases`."""

    def __init__(self, server: Server, migrations: Migrations | None, template: str) -> None:
        self._server, self._migrations, self._template = server, migrations, template
        self._idle: list[tuple[Database, Baseline | None]] = []
        self._coming: set[asyncio.Task[None]] = set()
        """Each may add a database to the idle ones."""

    @contextlib.asynccontextmanager
    async def lease(self, *, fresh: bool = False) -> AsyncIterator[Database]:
        """A database for one test. With `fresh` it is a new clone, which is dropped after."""
        database, baseline = (await self._clone(), None) if fresh else await self._next()
        try:
            yield database
        finally:
            self._start(self._take_back(database, baseline))

    async def _next(self) -> tuple[Database, Baseline | None]:
        """Two databases take turns: one is reset while the next test uses the other."""
        while not self._idle:
            if len(self._coming) < 2:
                self._start(self._add_clone())
            done, _ = await asyncio.wait(self._coming, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        return self._idle.pop()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._coming.add(task := asyncio.create_task(work))
        task.add_done_callback(self._coming.discard)
        # A clone that fails with nobody waiting fails again for the next who does.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())

    async def _add_clone(self) -> None:
        database = await self._clone()
        self._idle.append((database, await Baseline.take(database.url)))

    async def _take_back(self, database: Database, baseline: Baseline | None) -> None:
        if baseline and await baseline.restore(database._session.pid):
            self._idle.append((database, baseline))
        else:
            _disconnect(database, baseline)
            # What cannot be dropped now is swept when the run ends, or by the next run.
            with contextlib.suppress(*LOST, CannotRunError):
                await self._server.drop(database.name)

    async def _close(self) -> None:
        await asyncio.gather(*self._coming, return_exceptions=True)
        while self._idle:
            _disconnect(*self._idle.pop())

    async def _clone(self) -> Database:
        try:
            name = await self._server.clone(self._template)
        except asyncpg.InvalidCatalogNameError:
            # Another run pruned the cache.
            name = await self._server.clone(await self._server.template(self._migrations))
        return Database(name, self._server.url_of(name))


def _disconnect(database: Database, baseline: Baseline | None) -> None:
    database._session.close()
    if baseline:
        baseline.close()


@contextlib.asynccontextmanager
async def open_databases(
    server_url: str,
    *,
    migrations: Migrations | None = None,
    run_id: str | None = None,
    disposable: bool = False,
) -> AsyncIterator[Databases]:
    """Migrate a template on that server, once, and lend clones of it.

    Only databases that qarig made are touched. Processes with one `run_id` share their templates.
    On a `disposable` server, which ends with the run, no time is spent on dropping them.
    """
    server = Server(plain_dsn(server_url), run_id or secrets.token_hex(8))
    await server.sweep()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(server.close, sweep=not disposable)
        databases = Databases(server, migrations, await server.template(migrations))
        stack.push_async_callback(databases._close)
        yield databases
