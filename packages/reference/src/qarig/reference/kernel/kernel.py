"""One replica: its parts, and the work that it does in the background."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from qarig.reference.kernel.channel import Channel
from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.contracts import ModelProvider, ToolRunner
from qarig.reference.kernel.database import Sql
from qarig.reference.kernel.directory import Directory
from qarig.reference.kernel.extensions import offered_extensions
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.runner import Runner
from qarig.reference.kernel.signals import RedisSignals, Signals
from qarig.reference.kernel.worker import Worker

logger = logging.getLogger(__name__)

Service = Callable[["Kernel"], AbstractAsyncContextManager[object]]
"""Work for the kernel's lifespan. It starts once the database is ready, and before any run."""


class Kernel:
    """`log.post` starts a run, `log.events` reads a conversation, and `sql.pool` is asyncpg's."""

    def __init__(self, config: KernelConfig, provider: ModelProvider, tools: ToolRunner) -> None:
        self.config, self.provider, self.tools = config, provider, tools
        self.lease = config.runtime.job_lock_ms / 1000
        self.interval = config.runtime.stalled_interval_ms / 1000
        self.marketplace: list[Any] = []
        self.sql = Sql()
        self.signals = RedisSignals(self, config.redis.url) if config.redis else Signals(self)
        self.directory = Directory(self)
        self.log = Log(self)
        self.runner = Runner(self)
        self.worker = Worker(self)
        self.channel = Channel(self)

    @contextlib.asynccontextmanager
    async def running(self, services: Sequence[Service]) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self.sql.open(self.config.db))
            self.marketplace = await offered_extensions(self.config.marketplaces.official)
            await stack.enter_async_context(self._always(self.signals.listen))
            for service in services:
                await stack.enter_async_context(service(self))
            if self.config.channel:
                await stack.enter_async_context(self._always(self.channel.hold))
            stack.push_async_callback(self.worker.drain)
            await stack.enter_async_context(self._always(self.worker.claim_runs))
            yield

    @contextlib.asynccontextmanager
    async def _always(self, work: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        """Start the work again whenever it ends, as it does when a store goes away."""
        stopping = asyncio.Event()

        async def repeat() -> None:
            while not stopping.is_set():
                try:
                    await work()
                except Exception as error:
                    logger.warning("%s failed, and starts again: %r", work.__qualname__, error)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), self.interval / 4)

        task = asyncio.create_task(repeat())
        try:
            yield
        finally:
            stopping.set()
            task.cancel()
            await asyncio.wait([task], timeout=self.lease)
