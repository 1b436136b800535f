"""One database under a URL that never changes, for an app that makes its engine at import time."""

import contextlib
from collections.abc import Iterator

import asyncpg

from qarig.core import QarigError
from qarig.core.blocking import run_blocking
from qarig.kernel_testing.stores.app_pools import AppPools
from qarig.kernel_testing.stores.connections import plain_dsn
from qarig.kernel_testing.stores.databases import Database
from qarig.kernel_testing.stores.migrations import Migrations
from qarig.kernel_testing.stores.reset import Baseline
from qarig.kernel_testing.stores.server import Server


class PinnedDatabase:
    """It exists from the start, empty, since an app may connect while it is imported."""

    def __init__(self, server_url: str, run_id: str, *, disposable: bool) -> None:
        self.server_url, self._disposable = plain_dsn(server_url), disposable
        self._server = Server(self.server_url, run_id)
        run_blocking(self._server.sweep())
        name = run_blocking(self._server.clone("template0"))
        self.database = Database(name, self._server.url_of(name))
        self._pools = AppPools()
        self._templates: dict[str | None, str | QarigError] = {}
        self._migrations: Migrations | None = None
        self._template: str | None = None
        self._baseline: Baseline | None = None
        self._holders = 0

    def migrate(self, migrations: Migrations | None) -> None:
        """Does nothing if the database was made by these. One that fails is tried once."""
        if (key := migrations.fingerprint if migrations else None) not in self._templates:
            is_first, self._template = not self._templates, None
            try:
                self._templates[key] = run_blocking(self._build(migrations, is_first))
            except QarigError as error:
                self._templates[key] = error
        if isinstance(template := self._templates[key], QarigError):
            raise template
        if template != self._template:
            self._migrations = migrations
            self._replace(template)

    def reset(self) -> None:
        """Back to what the migrations made, unless a module or a class holds it."""
        if self._holders or not self._template:
            return
        baseline = self._baseline
        if not (baseline and run_blocking(baseline.restore(None))):
            self._replace(self._template)
        elif baseline.ended_sessions:
            self._pools.expire()

    @contextlib.contextmanager
    def held(self) -> Iterator[Database]:
        self._holders += 1
        try:
            yield self.database
        finally:
            self._holders -= 1

    def close(self) -> None:
        self._pools.close()
        run_blocking(self._disconnect())
        run_blocking(self._server.close(sweep=not self._disposable))

    def _replace(self, template: str) -> None:
        self._pools.expire()
        run_blocking(self._clone(template))
        self._template = template

    async def _build(self, migrations: Migrations | None, is_first: bool) -> str:
        """Under our own name, so that migrations which read the app's settings land in it."""
        await self._disconnect()
        if migrations is None and is_first:
            # With what the app made while it was imported, as `create_all` does.
            return await self._server.make_template_of(self.database.name)
        await self._server.drop(self.database.name)
        return await self._server.template(migrations, draft=self.database.name)

    async def _clone(self, template: str) -> None:
        await self._disconnect()
        await self._server.drop(name := self.database.name)
        try:
            await self._server.clone(template, name)
        except asyncpg.InvalidCatalogNameError:
            # Another run pruned the cache.
            await self._server.clone(await self._build(self._migrations, False), name)
        self._baseline = await Baseline.take(self.database.url)

    async def _disconnect(self) -> None:
        self.database._session.close()
        if baseline := self._baseline:
            self._baseline = None
            baseline.close()
