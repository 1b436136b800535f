"""The pool, and the schema that the first replica creates."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import asyncpg

from qarig.kernel_testing.stores.connections import LOST, connection_to
from qarig.reference.kernel.config import Db

SCHEMA = Path(__file__).with_name("schema.sql")
_QUERY_LIMIT = 20.0


class StoreError(Exception):
    """The database gave no answer. What was asked may or may not have happened."""


class Sql:
    """Single statements only. A transaction would keep its locks while its replica is frozen."""

    def __init__(self) -> None:
        self.pool: Any = None

    async def rows(self, query: str, *arguments: object) -> list[Any]:
        try:
            async with self.pool.acquire(timeout=_QUERY_LIMIT) as connection:
                return list(await connection.fetch(query, *arguments))
        except (asyncpg.IntegrityConstraintViolationError, asyncpg.DataError):
            raise
        except LOST as error:
            raise StoreError(f"{type(error).__name__}: {error}") from error

    async def value(self, query: str, *arguments: object) -> Any:
        return rows[0][0] if (rows := await self.rows(query, *arguments)) else None

    @contextlib.asynccontextmanager
    async def open(self, config: Db) -> AsyncIterator[None]:
        async with connection_to(config.url) as connection, connection.transaction():
            await connection.execute("select pg_advisory_xact_lock(hashtext('kernel schema'))")
            if not await connection.fetchval("select to_regclass('conversation_events')"):
                await connection.execute(SCHEMA.read_text())
        self.pool = await asyncpg.create_pool(
            config.url,
            min_size=0,
            max_size=config.pool_max,
            command_timeout=_QUERY_LIMIT,
            init=_use_plain_types,
            reset=_keep,
        )
        try:
            yield
        finally:
            self.pool.terminate()


async def _use_plain_types(connection: Any) -> None:
    for name, encoder, decoder in (("json", json.dumps, json.loads), ("uuid", str, str)):
        await connection.set_type_codec(name, schema="pg_catalog", encoder=encoder, decoder=decoder)


async def _keep(_: Any) -> None:
    """No statement leaves state behind, so a connection needs no reset."""
