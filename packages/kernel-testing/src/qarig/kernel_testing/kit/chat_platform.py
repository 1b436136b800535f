"""A fake chat platform. A kernel holds one WebSocket to it, and sends cards over that.

    kernel:    {"type": "card", "card_id": "...", "kind": "reply", "text": "..."}
    platform:  {"type": "sent", "card_id": "...", "message_id": "..."}
    platform:  {"type": "click", "message_id": "...", "action": "approve"}

As on real platforms, a card id that comes again gives its first message id and no second message.
"""

import contextlib
import json
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from qarig.core import wait_for

# A killed replica is what these tests are about, not something to log.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


@dataclass(frozen=True)
class Card:
    """A card that the fake chat platform received."""

    card_id: str
    kind: str
    text: str
    message_id: str


class ChatPlatform:
    """Get one from `fake_chat_platform`."""

    def __init__(self) -> None:
        self.url = ""
        self.cards: list[Card] = []
        self.used = False
        """Whether anything has ever connected."""
        self._connections: list[ServerConnection] = []

    @property
    def peer_ports(self) -> list[int]:
        """The client port of each open connection, which tells the replica that holds it."""
        return [c.remote_address[1] for c in self._connections if c.remote_address]

    async def wait_for_card(
        self, *, kind: str | None = None, contains: str = "", timeout: float = 10.0
    ) -> Card:
        def sent() -> Card | None:
            found = (c for c in self.cards if kind in (None, c.kind) and contains in c.text)
            return next(found, None)

        return await wait_for(sent, label=f"a {kind or 'chat'} card", timeout=timeout)

    async def click(self, message_id: str, action: str, *, timeout: float = 10.0) -> None:
        """Press a button on a card."""
        await wait_for(lambda: bool(self._connections), label="a connection", timeout=timeout)
        click = {"type": "click", "message_id": message_id, "action": action}
        await self._connections[-1].send(json.dumps(click))

    async def _converse(self, connection: ServerConnection) -> None:
        self.used = True
        self._connections.append(connection)
        try:
            async for frame in connection:
                card = self._take(**json.loads(frame))
                answer = {"type": "sent", "card_id": card.card_id, "message_id": card.message_id}
                await connection.send(json.dumps(answer))
        except ConnectionClosed:
            pass
        except (ValueError, TypeError):
            await connection.close(1007, "expected a card with card_id, kind and text")
        finally:
            self._connections.remove(connection)

    def _take(self, *, card_id: str, kind: str, text: str, **_: object) -> Card:
        card = next((card for card in self.cards if card.card_id == card_id), None)
        if card is None:
            self.cards.append(card := Card(card_id, kind, text, f"msg-{len(self.cards) + 1}"))
        return card


@contextlib.asynccontextmanager
async def fake_chat_platform() -> AsyncIterator[ChatPlatform]:
    """Serve a fake chat platform on a WebSocket."""
    platform = ChatPlatform()
    async with serve(
        platform._converse, "127.0.0.1", 0, logger=_QUIET, ping_interval=None, close_timeout=1
    ) as server:
        platform.url = f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}"
        yield platform
