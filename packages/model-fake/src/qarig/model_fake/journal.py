"""What the fake was asked, bounded and without keys."""

import hashlib
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from qarig.model_fake.datamodel import Answer, Request

_MOST_BYTES = 64 << 20
_MOST_CONVERSATIONS = 10_000


def fingerprint(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:12] if key else ""


@dataclass(slots=True)
class Exchange:
    """One request for a reply, an embedding or a moderation, and what became of it."""

    method: str
    path: str
    headers: dict[str, str]
    """In lower case. Keys and cookies are replaced."""
    body: bytes
    peer_port: int
    key_fingerprint: str
    """The first 12 hex digits of the key's SHA-256, or empty without a key."""
    request: Request
    """If the body could not be understood, this has no messages."""
    answer: Answer | None = None
    status: int | None = None
    error: str | None = None
    hung_up: bool = False
    """The client left before the reply was complete."""
    finished: bool = False
    refused: bool = False
    """`error` is the fake's own objection to the request, and not one that a rule asked for."""

    def has_key(self, key: str) -> bool:
        return self.key_fingerprint == fingerprint(key)


@dataclass(slots=True)
class Conversation:
    """One that OpenAI would keep for its client."""

    created_at: int
    metadata: dict[str, Any] = field(default_factory=dict)
    items: list[dict[str, Any]] = field(default_factory=list)


class Journal:
    """The newest exchanges, up to a number and to 64 MiB of bodies."""

    def __init__(self) -> None:
        self.total = 0
        self._entries: deque[Exchange] = deque()
        self._bytes = 0
        self.conversations: dict[str, Conversation] = {}
        self.unknown_route: str | None = None
        """The method and path of the last request that no route took."""

    def add(self, exchange: Exchange, most: int) -> None:
        self.total += 1
        self._entries.append(exchange)
        self._bytes += len(exchange.body)
        while len(self._entries) > most or (self._bytes > _MOST_BYTES and len(self._entries) > 1):
            self._bytes -= len(self._entries.popleft().body)

    def entries(self) -> list[Exchange]:
        # One call into C, so the server's thread cannot change the deque meanwhile.
        return list(self._entries)

    def answered(self, *answer_ids: str) -> Exchange | None:
        newest_first = reversed(self.entries())
        return next((e for e in newest_first if e.answer and e.answer.id in answer_ids), None)

    def new_conversation(self, name: str, created_at: int) -> str:
        if len(self.conversations) >= _MOST_CONVERSATIONS:
            del self.conversations[next(iter(self.conversations))]
        self.conversations[name] = Conversation(created_at)
        return name
