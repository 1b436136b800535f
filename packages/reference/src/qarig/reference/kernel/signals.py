"""Replicas wake each other. A signal is only a hint: whoever waits also looks on a timer."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Protocol

import asyncpg

from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.database import Sql, StoreError

_CHANNEL = "kernel"


class _Kernel(Protocol):
    config: KernelConfig
    sql: Sql
    interval: float


class Subscription(asyncio.Event):
    async def next(self, seconds: float) -> None:
        """Return on a signal since the last call, or after that long."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait()
        self.clear()


class Signals:
    """Through Postgres's `LISTEN` and `NOTIFY`."""

    def __init__(self, kernel: _Kernel) -> None:
        self.kernel = kernel
        self._subscriptions: dict[str, set[Subscription]] = defaultdict(set)

    @contextlib.contextmanager
    def subscribe(self, topic: str) -> Iterator[Subscription]:
        self._subscriptions[topic].add(subscription := Subscription())
        try:
            yield subscription
        finally:
            self._subscriptions[topic].discard(subscription)
            if not self._subscriptions[topic]:
                del self._subscriptions[topic]

    async def send(self, *topics: str) -> None:
        with contextlib.suppress(StoreError):
            await self.kernel.sql.rows("select pg_notify($1, $2)", _CHANNEL, " ".join(topics))

    async def listen(self) -> None:
        """Deliver signals until the connection is lost."""
        connection, lost = await asyncpg.connect(self.kernel.config.db.url), asyncio.Event()
        try:
            connection.add_termination_listener(lambda _: lost.set())
            await connection.add_listener(_CHANNEL, lambda *call: self.deliver(call[-1]))
            self.deliver(" ".join(self._subscriptions))
            await lost.wait()
        finally:
            connection.terminate()

    def deliver(self, topics: str) -> None:
        for topic in topics.split():
            for subscription in self._subscriptions.get(topic, ()):
                subscription.set()


class RedisSignals(Signals):
    """Through Redis's pub/sub."""

    def __init__(self, kernel: _Kernel, url: str) -> None:
        from redis.asyncio import Redis

        super().__init__(kernel)
        self._redis = Redis.from_url(url)

    async def send(self, *topics: str) -> None:
        from redis import RedisError

        with contextlib.suppress(RedisError, OSError):
            async with asyncio.timeout(self.kernel.interval):
                await self._redis.publish(_CHANNEL, " ".join(topics))

    async def listen(self) -> None:
        async with self._redis, self._redis.pubsub(ignore_subscribe_messages=True) as channel:
            await channel.subscribe(_CHANNEL)
            self.deliver(" ".join(self._subscriptions))
            while True:
                if message := await channel.get_message(timeout=self.kernel.interval):
                    self.deliver(message["data"].decode())
