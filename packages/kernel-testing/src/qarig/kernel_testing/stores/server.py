"""The databases that we make on a server, and those that a crashed run left there.

A name of ours is `qarig_<owner>_<key>_<checksum>`. The checksum proves that we made it, from the
moment that it exists. A run's connections carry the owner as their `application_name`, so a
database whose owner has no connection is left over. The owner `cache` holds lasting templates.
"""

import asyncio
import contextlib
import hashlib
import re
import secrets
from collections.abc import AsyncIterator
from typing import Any

import asyncpg

from qarig.core import CannotRunError, WaitTimeoutError, wait_for
from qarig.kernel_testing.stores.connections import LOST, connect, with_database
from qarig.kernel_testing.stores.migrations import Migrations
from qarig.kernel_testing.stores.properties import copy_properties

_NAME = re.compile(r"qarig_(cache|[0-9a-f]{12})_([0-9a-f]+)_[0-9a-f]{8}")
_KEPT_TEMPLATES = 10

_ALL = """
select datname, array(select application_name from pg_stat_activity) as connected
from pg_database where pg_has_role(datdba, 'usage') order by oid desc
"""
_END_SESSIONS = """
select count(pg_terminate_backend(pid)) from pg_stat_activity
where datname = $1 and backend_type = 'client backend'
"""


def _name(owner: str, key: str) -> str:
    stem = f"qarig_{owner}_{key}"
    return f"{stem}_{hashlib.sha256(stem.encode()).hexdigest()[:8]}"


class Server:
    def __init__(self, url: str, run_id: str) -> None:
        self._url = url
        self._owner = hashlib.sha256(run_id.encode()).hexdigest()[:12]
        self._connection: Any = None
        self._turn = asyncio.Lock()

    def url_of(self, name: str) -> str:
        return with_database(self._url, name)

    async def template(self, migrations: Migrations | None, *, draft: str = "") -> str:
        """The template for these migrations. Of several processes, one builds it, as `draft`."""
        if migrations is None:
            return "template0"
        name = _name("cache" if migrations.lasting else self._owner, migrations.fingerprint)
        lock = int(migrations.fingerprint[:15], 16)
        async with self._admin() as admin:
            await admin.execute("select pg_advisory_lock($1)", lock)
            try:
                if not await admin.fetchval("select 1 from pg_database where datname = $1", name):
                    await self._build(admin, migrations, name, draft)
            finally:
                with contextlib.suppress(*LOST):
                    await admin.execute("select pg_advisory_unlock($1)", lock)
        return name

    async def make_template_of(self, database: str) -> str:
        async with self._admin() as admin:
            await _seal(admin, database, name := _name(self._owner, secrets.token_hex(6)))
            return name

    async def clone(self, template: str, name: str = "") -> str:
        async with self._admin() as admin:
            name = await self._create(admin, template, name)
            if template != "template0":
                await copy_properties(admin, template, name)
            return name

    async def drop(self, name: str) -> None:
        async with self._admin() as admin:
            await admin.execute(f"drop database if exists {name} with (force)")

    async def sweep(self) -> None:
        """Drop what dead runs left, and the oldest cached templates."""
        async with self._admin() as admin:
            await _sweep(admin)

    async def close(self, *, sweep: bool) -> None:
        """The last process of a run to leave drops all that the run still has."""
        # If the server is gone, the next run sweeps.
        with contextlib.suppress(*LOST, CannotRunError):
            async with self._admin() as admin:
                try:
                    if sweep:
                        await admin.execute("set application_name = 'qarig'")
                        await _sweep(admin)
                finally:
                    await admin.close(timeout=10)

    @contextlib.asynccontextmanager
    async def _admin(self) -> AsyncIterator[Any]:
        async with self._turn:
            if self._connection is None or self._connection.is_closed():
                # The user's limits are for their queries; ours may wait for another's migration.
                self._connection = await connect(
                    self._url,
                    application_name=f"qarig {self._owner}",
                    statement_timeout="20min",
                    lock_timeout="0",
                )
                if self._connection.get_server_version().major < 13:
                    raise CannotRunError("PostgreSQL 13 or later is needed")
            yield self._connection

    async def _create(self, admin: Any, template: str, name: str) -> str:
        name = name or _name(self._owner, secrets.token_hex(6))
        # Copying files is quicker than logging them, where its two checkpoints cost nothing.
        copy = (
            admin.get_server_version().major >= 15 and await admin.fetchval("show fsync") == "off"
        )
        strategy = "strategy file_copy" if copy else ""
        try:
            await admin.execute(f"create database {name} template {template} {strategy}")
        except asyncpg.InsufficientPrivilegeError as error:
            raise CannotRunError(f"{error}: give the role CREATEDB, or use another") from None
        return name

    async def _build(self, admin: Any, migrations: Migrations, name: str, draft: str) -> None:
        """It gets its name last, so that a half-built template is never found."""
        draft = await self._create(admin, "template0", draft)
        try:
            await migrations._apply(self.url_of(draft))
            await _seal(admin, draft, name)
        except BaseException:
            with contextlib.suppress(*LOST):
                await admin.execute(f"drop database {draft} with (force)")
            raise


async def _seal(admin: Any, draft: str, name: str) -> None:
    """A template can be copied only while nobody is connected to it."""

    async def is_empty() -> bool:
        return not await admin.fetchval(_END_SESSIONS, draft)

    await admin.execute(f"alter database {draft} allow_connections false")
    # The server would wait for them too, but a tenth of a second at a time.
    with contextlib.suppress(WaitTimeoutError):
        await wait_for(is_empty, timeout=5, interval=0.002)
    await admin.execute(f"alter database {draft} rename to {name}")


async def _sweep(admin: Any) -> None:
    cached = 0
    for name, connected in await admin.fetch(_ALL):
        match = _NAME.fullmatch(name)
        if not match or name != _name(match[1], match[2]):
            continue
        cached += match[1] == "cache"
        if (
            cached > _KEPT_TEMPLATES
            if match[1] == "cache"
            else f"qarig {match[1]}" not in connected
        ):
            # One that will not go must not stop this run.
            with contextlib.suppress(asyncpg.PostgresError):
                await admin.execute(f"drop database if exists {name} with (force)")
