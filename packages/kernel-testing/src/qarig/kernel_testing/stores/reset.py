"""Puts a used database back to how it was cloned, or says that it cannot be sure.

Nothing is installed in the database. Every write leaves a row with a newer transaction id or
lowers a count, and DDL is a write to the catalogs. So one query over all tables, catalogs and
sequences shows exactly what a test changed, by whatever route it did so. The catalogs are left out
when the server's log shows no write to them.
"""

import contextlib
import io
import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from qarig.core import WaitTimeoutError, wait_for
from qarig.kernel_testing.stores.connections import LOST, connect
from qarig.kernel_testing.stores.wal import FLUSH, CatalogWatch

SERVER_SETTINGS = {"autovacuum": "off"}
"""An `ANALYZE` in the background would count as a change, and cost a clone."""

_LARGEST_SEED = 4 << 20
_MOST_DEAD_ROWS = 100_000
_CLOSING_TIME = 0.25

_SESSION = {
    # Without triggers and foreign keys, tables can be restored alone and in any order.
    "session_replication_role": "replica",
    "search_path": "pg_catalog",
    "client_encoding": "UTF8",
    "extra_float_digits": "3",
    "datestyle": "ISO",
    "plan_cache_mode": "force_generic_plan",
    "max_parallel_workers_per_gather": "0",
    "jit": "off",
    "synchronous_commit": "off",
    "default_transaction_read_only": "off",
    "lock_timeout": "2s",
    "statement_timeout": "60s",
}
_RELATIONS = """
select c.oid::regclass::text as name, c.oid, c.relkind = 'S' as is_sequence,
       n.nspname as schema, c.relname as table, c.oid < 16384 as is_catalog,
       c.relkind = 'r' and n.nspname not in ('pg_catalog', 'information_schema')
       and not exists (select from pg_trigger where tgrelid = c.oid and tgenabled in ('A', 'R'))
       and not exists (select from pg_rewrite where ev_class = c.oid and ev_enabled in ('A', 'R'))
       as restorable, pg_table_size(c.oid) < $1 as is_small
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'm', 'S') and not c.relisshared and c.relispopulated
  and c.relpersistence <> 't'
"""
# The rows about this database in the catalogs that all databases share.
_SHARED = {
    "pg_database": "oid",
    "pg_db_role_setting": "setdatabase",
    "pg_shdescription": "objoid",
}
_OTHERS = """
from pg_stat_activity where datname = current_database()
and pid <> pg_backend_pid() and backend_type <> 'autovacuum worker'
"""
_AT_WORK = "(state not like 'idle%' or backend_xid is not null)"
_LOG_END_UNLESS = f"""
select case when not (
    exists (select {_OTHERS} and case when $1::int is null then {_AT_WORK} else pid <> $1 end)
    or exists (select from pg_prepared_xacts where database = current_database())
) then {FLUSH} end
"""
_END_THOSE_AT_WORK = f"select count(pg_terminate_backend(pid)) {_OTHERS} and {_AT_WORK}"
_NOW = "select pg_current_xact_id()::xid"
_IS_NEW = "age(xmin) < age({mark}::xid)"


@dataclass
class _Relation:
    name: str
    oid: int = 0
    is_sequence: bool = False
    restorable: bool = False
    is_small: bool = False
    schema: str = ""
    table: str = ""
    is_catalog: bool = False
    where: str = ""
    state: tuple[int, int] = (0, 0)
    """How many rows a table has, and how many are new; a sequence's value and `is_called`."""
    rows: bytes = b""

    def probe(self, index: int) -> str:
        if self.is_sequence:
            return f"select {index}, last_value, is_called::int from {self.name}"
        new = f"count(*) filter (where {_IS_NEW.format(mark='$1')})"
        return f"select {index}, count(*), {new} from only {self.name} {self.where}"


class Baseline:
    """A connection to one fresh clone, and what that clone held."""

    def __init__(
        self,
        connection: Any,
        relations: list[_Relation],
        probes: tuple[Any, Any],
        catalogs: CatalogWatch,
        mark: int,
    ) -> None:
        self._connection, self._relations = connection, relations
        self._probe_tables, self._probe_catalogs = probes
        self._catalogs, self._mark = catalogs, mark
        self._dead_rows = 0
        self.ended_sessions = 0
        """By the last `restore`."""

    @classmethod
    async def take(cls, url: str) -> Self | None:
        """`None` unless we are a superuser: no other role sees every row and catalog."""
        connection = await connect(url, application_name="qarig reset")
        try:
            if connection.get_settings().is_superuser == "on":
                return await cls._read(connection)
        except LOST as error:
            # Such as more tables than one query may lock.
            log = logging.getLogger("qarig.kernel_testing")
            log.warning("each test gets a clone, since the quick reset failed: %s", error)
        except BaseException:
            connection.terminate()
            raise
        connection.terminate()
        return None

    @classmethod
    async def _read(cls, connection: Any) -> Self:
        await connection.execute(";".join(f"set {k} = '{v}'" for k, v in _SESSION.items()))
        own = await connection.fetchval(
            "select oid from pg_database where datname = current_database()"
        )
        catalogs = await CatalogWatch.start(connection)
        relations = [_Relation(**r) for r in await connection.fetch(_RELATIONS, _LARGEST_SEED)]
        relations += [_Relation(name, where=f"where {k} = {own}") for name, k in _SHARED.items()]

        async def prepared(is_catalog: bool) -> Any:
            """By hand, since asyncpg would plan so long a query anew each time."""
            parts = (r.probe(i) for i, r in enumerate(relations) if r.is_catalog == is_catalog)
            return await connection.prepare(" union all ".join(parts))

        probes = await prepared(False), await prepared(True)
        mark = await connection.fetchval(_NOW)
        for index, number, other in await probes[0].fetch(mark) + await probes[1].fetch(mark):
            relation = relations[index]
            relation.state = (number, other if relation.is_sequence else 0)
            if relation.restorable and relation.is_small and number:
                rows = io.BytesIO()
                await connection.copy_from_table(
                    relation.table, schema_name=relation.schema, output=rows
                )
                relation.rows = rows.getvalue()
        return cls(connection, relations, probes, catalogs, mark)

    async def restore(self, spare: int | None) -> bool:
        """Undo what was written. False means that the database must not be used again.

        `spare` is the process id of a session that may stay, since no test can reach it any more.
        With `None`, all idle sessions may stay, and the others are ended.
        """
        connection = self._connection
        try:
            log_end = await self._log_end_once_quiet(spare)
            found = await self._probe_tables.fetch(self._mark)
            if not await self._catalogs.untouched(connection, log_end):
                found += await self._probe_catalogs.fetch(self._mark)
            return await self._undo(found)
        except (*LOST, WaitTimeoutError):
            return False

    def close(self) -> None:
        self._connection.terminate()

    async def _log_end_once_quiet(self, spare: int | None) -> Any:
        """A leaked connection could write later, and a leaked pool could come back."""
        ask = partial(self._connection.fetchval, _LOG_END_UNLESS, spare)
        self.ended_sessions = 0
        if spare is None:
            with contextlib.suppress(WaitTimeoutError):
                return await wait_for(ask, timeout=_CLOSING_TIME, interval=0.002)
            self.ended_sessions = await self._connection.fetchval(_END_THOSE_AT_WORK)
        return await wait_for(ask, timeout=_CLOSING_TIME, interval=0.002)

    async def _undo(self, found: list[tuple[int, int, int]]) -> bool:
        statements, refilled = [], []
        for index, number, new in found:
            if (number, new) == (relation := self._relations[index]).state:
                continue
            before, is_called = relation.state
            if relation.is_sequence:
                statements.append(f"select setval({relation.oid}, {before}, {bool(is_called)})")
            elif relation.restorable and number - new == before:
                # Rows were only added: an update or a delete would have taken an old one away.
                is_new = _IS_NEW.format(mark=f"'{self._mark}'")
                statements.append(f"delete from only {relation.name} where {is_new}")
                self._dead_rows += new
            elif relation.restorable and relation.is_small:
                statements.append(f"delete from only {relation.name}")
                refilled.append(relation)
                self._dead_rows += number
            else:
                return False
        # Past so many, deleting rows and stepping over them costs more than a clone.
        if self._dead_rows > _MOST_DEAD_ROWS:
            return False
        if statements:
            await self._connection.execute(";".join(statements))
        for relation in refilled:
            await self._connection.copy_to_table(
                relation.table, schema_name=relation.schema, source=memoryview(relation.rows)
            )
        if refilled:
            self._mark = await self._connection.fetchval(_NOW)
        return True
