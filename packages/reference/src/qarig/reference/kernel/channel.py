"""The one connection to the chat platform. The replica with the lease holds it.

A card is queued with its event and marked once the platform has answered. A new holder may send
one again, and the platform knows it by its id.
"""

import asyncio
import json
import secrets
from typing import Protocol

from websockets.asyncio.client import ClientConnection, connect

from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.database import Sql
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.signals import Signals

_LEASE = """
update channel_lease set holder = $1, until = now() + $2 * interval '1 s'
where holder = $1 or until < now() returning true
"""
_RECORD = """
with card as (update channel_cards set sent = true where id = $1 and not sent returning id, kind)
insert into channel_card_messages select id, kind, $2 from card
"""
_CLICKED = """
select conversation_id, payload from channel_cards join channel_card_messages on id = card_id
where message_id = $1 and kind = 'approval'
"""


class _Kernel(Protocol):
    config: KernelConfig
    sql: Sql
    signals: Signals
    log: Log
    lease: float
    interval: float


class Channel:
    def __init__(self, kernel: _Kernel) -> None:
        self.kernel = kernel
        self._holder = secrets.token_hex(8)

    async def has_lease(self) -> bool:
        # A holder that cannot reach the database lets go before its lease ends.
        async with asyncio.timeout(self.kernel.lease / 2):
            return bool(await self.kernel.sql.value(_LEASE, self._holder, self.kernel.lease))

    async def hold(self) -> None:
        """Connect if the lease is ours, and stay until it is not."""
        assert self.kernel.config.channel
        if not await self.has_lease():
            return
        async with (
            connect(self.kernel.config.channel.url, proxy=None, close_timeout=0.5) as connection,
            asyncio.TaskGroup() as group,
        ):
            tasks = [group.create_task(work(connection)) for work in (self.send, self.receive)]
            while await self.has_lease():
                ended, _ = await asyncio.wait(tasks, timeout=self.kernel.lease / 4)
                if ended:
                    break
            for task in tasks:
                task.cancel()

    async def send(self, connection: ClientConnection) -> None:
        query = "select id, kind, payload from channel_cards where not sent order by created_at"
        with self.kernel.signals.subscribe("cards") as signal:
            while True:
                for card_id, kind, payload in await self.kernel.sql.rows(query):
                    card = {"card_id": card_id, "kind": kind, "text": payload["text"]}
                    await connection.send(json.dumps({"type": "card", **card}))
                await signal.next(self.kernel.interval)

    async def receive(self, connection: ClientConnection) -> None:
        sql = self.kernel.sql
        async for text in connection:
            frame = json.loads(text)
            if frame["type"] == "sent":
                await sql.rows(_RECORD, frame["card_id"], frame["message_id"])
            elif frame["type"] == "click" and frame["action"] in ("approve", "deny"):
                log = self.kernel.log
                decide = log.approve if frame["action"] == "approve" else log.deny
                for conversation_id, payload in await sql.rows(_CLICKED, frame["message_id"]):
                    await decide(conversation_id, payload["call_id"])
