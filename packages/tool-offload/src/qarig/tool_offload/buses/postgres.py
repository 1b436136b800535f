"""The bus of several replicas. Each operation is one SQL statement, and so one transaction."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict
from typing import Any, Self

from qarig.core import CannotRunError
from qarig.core.registry import missing_extra
from qarig.core.waiting import cancel_all
from qarig.tool_offload.buses.bus import Channels, Json
from qarig.tool_offload.model import Conversation, Entry, TaskInfo

try:
    import asyncpg
except ImportError:
    raise missing_extra("tool-offload", "postgres") from None

_CHANNEL = "qarig_offload"
_VERSION = 1
_SCHEMA = f"""
SELECT pg_advisory_xact_lock(hashtext('{_CHANNEL}'));
CREATE TABLE IF NOT EXISTS qarig_offload_version (version integer PRIMARY KEY);
INSERT INTO qarig_offload_version VALUES ({_VERSION}) ON CONFLICT DO NOTHING;
CREATE TABLE IF NOT EXISTS qarig_offload_queue (
    seq bigint GENERATED ALWAYS AS IDENTITY, queue text, id text, payload text NOT NULL,
    PRIMARY KEY (queue, id));
CREATE TABLE IF NOT EXISTS qarig_offload_task (
    seq bigint GENERATED ALWAYS AS IDENTITY, id text PRIMARY KEY, conversation text NOT NULL,
    info text NOT NULL, expires timestamptz NOT NULL);
CREATE INDEX IF NOT EXISTS qarig_offload_task_conversation ON qarig_offload_task (conversation);
"""
# The update changes nothing, but locks the waiting wakeup until we commit. With DO NOTHING it
# could be taken meanwhile, and its run would find the inbox still empty.
_PUSH = """
INSERT INTO qarig_offload_queue (queue, id, payload)
SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) WHERE {condition}
ON CONFLICT (queue, id) DO UPDATE SET id = excluded.id
"""
_SETTLE = f"""
WITH gone AS (DELETE FROM qarig_offload_task WHERE id = $4 RETURNING id),
     pushed AS ({_PUSH.format(condition="EXISTS (SELECT FROM gone)")})
SELECT count(*) FROM gone
"""
_TAKE = """
WITH taken AS (
    DELETE FROM qarig_offload_queue WHERE queue = $1 AND ($2::text IS NULL OR id = $2) RETURNING *)
SELECT payload FROM taken ORDER BY seq
"""
_RENEW = """
UPDATE qarig_offload_task t SET info = new.info, expires = now() + make_interval(secs => $3)
FROM unnest($1::text[], $2::text[]) AS new (id, info) WHERE t.id = new.id RETURNING t.id
"""
_RECONNECT_PAUSE = 0.5


def _columns(entries: Sequence[Entry]) -> list[list[str]]:
    unique = {(e.queue, e.id): json.dumps(e.payload) for e in reversed(entries)}
    rows = [(*key, unique[key]) for key in dict.fromkeys((e.queue, e.id) for e in entries)]
    return [[row[column] for row in rows] for column in range(3)]


def _task(row: Any) -> TaskInfo:
    data = json.loads(row["info"])
    return TaskInfo(**data | {"conversation": Conversation(**data["conversation"])})


class PostgresBus(Channels):
    """Use it with `async with`. It makes three tables, whose names start with `qarig_offload_`."""

    def __init__(self, dsn: str, *, pool_size: int = 5) -> None:
        super().__init__()
        self._dsn, self._pool_size = dsn, pool_size
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._pool = await asyncpg.create_pool(
                    self._dsn, min_size=1, max_size=self._pool_size, timeout=10, command_timeout=30
                )
                stack.push_async_callback(self._pool.close)
                await self._pool.execute(_SCHEMA)
                await stack.enter_async_context(self._listening())
            except (OSError, ValueError, asyncpg.PostgresError) as error:
                raise CannotRunError(f"cannot use PostgreSQL as the bus: {error!r}") from None
            version = await self._pool.fetchval("SELECT max(version) FROM qarig_offload_version")
            if version > _VERSION:
                raise CannotRunError(
                    "the bus's tables are from a newer qarig; upgrade this replica"
                )
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @contextlib.asynccontextmanager
    async def _listening(self) -> AsyncIterator[None]:
        ready = asyncio.Event()
        task = asyncio.create_task(self._listen(ready))
        try:
            await asyncio.wait_for(ready.wait(), 15)
            yield
        finally:
            await cancel_all(task)

    async def _listen(self, ready: asyncio.Event) -> None:
        while True:
            with contextlib.suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
                connection, lost = await asyncpg.connect(self._dsn, timeout=10), asyncio.Event()
                try:
                    connection.add_termination_listener(lambda _, lost=lost: lost.set())
                    await connection.add_listener(_CHANNEL, self._notified)
                    ready.set()
                    await lost.wait()
                finally:
                    connection.terminate()
            await asyncio.sleep(_RECONNECT_PAUSE)

    def _notified(self, _connection: object, _pid: int, _channel: str, payload: str) -> None:
        self._tell(*json.loads(payload))

    async def push(self, entries: Sequence[Entry]) -> None:
        await self._pool.execute(_PUSH.format(condition="true"), *_columns(entries))

    async def peek(self, queue: str) -> list[Json]:
        sql = "SELECT payload FROM qarig_offload_queue WHERE queue = $1 ORDER BY seq"
        return [json.loads(row[0]) for row in await self._pool.fetch(sql, queue)]

    async def take(self, queue: str, entry_id: str | None = None) -> list[Json]:
        return [json.loads(row[0]) for row in await self._pool.fetch(_TAKE, queue, entry_id)]

    async def publish(self, channel: str, message: Json) -> None:
        await self._pool.execute(
            "SELECT pg_notify($1, $2)", _CHANNEL, json.dumps([channel, message])
        )

    async def register(self, task: TaskInfo, lease: float) -> None:
        sql = """INSERT INTO qarig_offload_task (id, conversation, info, expires)
                 VALUES ($1, $2, $3, now() + make_interval(secs => $4))"""
        await self._pool.execute(
            sql, task.id, task.conversation.key, json.dumps(asdict(task)), lease
        )

    async def renew(self, tasks: Sequence[TaskInfo], lease: float) -> set[str]:
        ids, infos = [task.id for task in tasks], [json.dumps(asdict(task)) for task in tasks]
        return {row[0] for row in await self._pool.fetch(_RENEW, ids, infos, lease)}

    async def tasks(self, conversation: Conversation) -> list[TaskInfo]:
        sql = "SELECT info FROM qarig_offload_task WHERE conversation = $1 ORDER BY seq"
        return [_task(row) for row in await self._pool.fetch(sql, conversation.key)]

    async def expired(self) -> list[TaskInfo]:
        sql = "SELECT info FROM qarig_offload_task WHERE expires < now() ORDER BY seq"
        return [_task(row) for row in await self._pool.fetch(sql)]

    async def settle(self, task_id: str, entries: Sequence[Entry]) -> bool:
        return bool(await self._pool.fetchval(_SETTLE, *_columns(entries), task_id))
