"""The append log for asyncio: the disk is waited for in threads."""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Self

from qarig.wire_log.codec import Record, encode
from qarig.wire_log.store.append_log import MAX_PENDING, AppendLog, OnDamage
from qarig.wire_log.store.storage import Storage

_READ_AHEAD = 256


async def _outcome(work: asyncio.Future[None]) -> None:
    """Cancelling a caller must not cancel a write that others count on."""
    await asyncio.shield(work)


class AsyncAppendLog:
    """`AppendLog` with coroutines for all that waits. `sync` is the same log for blocking callers.

    `append` is a plain call. It blocks only when the disk is `max_pending` bytes behind.
    """

    def __init__(
        self, storage: Storage | str | os.PathLike[str], *, max_pending: int = MAX_PENDING
    ) -> None:
        self.sync = AppendLog(storage, max_pending=max_pending)
        self._flushing = asyncio.Lock()
        self._next_flush: asyncio.Task[None] | None = None

    def append(self, scope: str, key: str, record: Record) -> None:
        self.sync.append(scope, key, record)

    async def flush(self) -> None:
        """Return once everything appended so far is on disk. Concurrent calls share one fsync."""
        if self._next_flush is None or self._next_flush.done():
            self._next_flush = asyncio.create_task(self._flush_in_turn())
            self._next_flush.add_done_callback(lambda task: task.cancelled() or task.exception())
        await _outcome(self._next_flush)

    async def read(
        self, scope: str, key: str, *, on_damage: OnDamage | None = None
    ) -> AsyncIterator[Record]:
        records = self.sync.read(scope, key, on_damage=on_damage)
        while batch := await asyncio.to_thread(lambda: list(islice(records, _READ_AHEAD))):
            for record in batch:
                yield record

    def rewrite(self, scope: str, key: str, records: Iterable[Record]) -> Coroutine[Any, Any, None]:
        """Starts at the call, so an append made before the `await` already follows it."""
        loop, lines = asyncio.get_running_loop(), map(encode, records)
        rewrite = self.sync._journal(scope, key).reserve_rewrite()
        # A thread of its own: the shared ones may all be flushes that wait for this rewrite.
        thread = ThreadPoolExecutor(1)
        work = loop.run_in_executor(thread, rewrite, lines)
        thread.shutdown(wait=False)
        return _outcome(work)

    async def close(self) -> None:
        await asyncio.to_thread(self.sync.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _flush_in_turn(self) -> None:
        async with self._flushing:
            # Callers from here on may have appended too late for this flush.
            self._next_flush = None
            await asyncio.to_thread(self.sync.flush)
