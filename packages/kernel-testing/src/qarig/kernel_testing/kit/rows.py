"""The steps of the reference protocol that go straight to the database."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from qarig.core import WaitTimeoutError, wait_for
from qarig.kernel_testing.kit.passwords import TEST_PASSWORD, hash_password
from qarig.kernel_testing.stores.connections import Source, connection_to

TERMINAL_EVENTS = {"run_finished": "finished", "run_failed": "failed", "run_aborted": "aborted"}

_INSERT_ACCOUNT = (
    "insert into accounts (login, display_name, password_hash) values ($1, $2, $3) returning id"
)
_EVENTS = """
select seq, type, run_id::text, payload::text, created_at
from conversation_events where conversation_id = $1 order by seq
"""
_CARD = """
select card_id::text, card_kind, message_id from channel_card_messages
where ($1::text is null or message_id = $1) and ($2::text is null or card_kind = $2) limit 1
"""


@dataclass(frozen=True)
class Event:
    """A row of `conversation_events`."""

    seq: int
    type: str
    run_id: str | None
    payload: Any
    created_at: datetime


@dataclass(frozen=True)
class RecordedCard:
    """A card whose message id the kernel has stored."""

    card_id: str
    card_kind: str
    message_id: str


async def create_local_account(
    database: Source,
    name: str,
    *,
    password: str = TEST_PASSWORD,
    display_name: str | None = None,
    hasher: Callable[[str], str] = hash_password,
    statement: str = _INSERT_ACCOUNT,
) -> str:
    """Insert an account and return its id.

    For another schema, give your `hasher` and a `statement` of login, display name and hash.
    """
    async with connection_to(database) as connection:
        return str(
            await connection.fetchval(statement, name, display_name or name, hasher(password))
        )


async def events_of(database: Source, conversation: str) -> list[Event]:
    """The conversation's events, oldest first."""
    async with connection_to(database) as connection:
        rows = await connection.fetch(_EVENTS, conversation)
    return [
        Event(seq, kind, run, json.loads(data or "null"), at) for seq, kind, run, data, at in rows
    ]


async def _wait(
    database: Source,
    conversation: str,
    wanted: Callable[[Event], object],
    count: int,
    label: str,
    timeout: float,
) -> list[Event]:
    events: list[Event] = []

    async def enough() -> list[Event] | None:
        events[:] = await events_of(connection, conversation)
        found = list(filter(wanted, events))
        return found if len(found) >= count else None

    async with connection_to(database) as connection:
        try:
            return await wait_for(enough, timeout=timeout)
        except WaitTimeoutError:
            seen = ", ".join(f"{event.seq} {event.type}" for event in events[-20:]) or "no event"
            raise WaitTimeoutError(f"waited {timeout:g} s for {label}; saw {seen}") from None


async def wait_for_event(
    database: Source,
    conversation: str,
    wanted: str | Callable[[Event], object],
    *,
    after: int = 0,
    timeout: float = 10.0,
) -> Event:
    """The first event past the seq `after` that has this type, or that the predicate accepts."""

    def matches(event: Event) -> object:
        return event.seq > after and (wanted(event) if callable(wanted) else event.type == wanted)

    label = "a matching event" if callable(wanted) else f"the event {wanted}"
    return (await _wait(database, conversation, matches, 1, label, timeout))[0]


async def wait_for_terminal(
    database: Source, conversation: str, *, n: int = 1, timeout: float = 10.0
) -> Event:
    """Wait until `n` runs have ended, in any way, and return the n-th terminal event."""
    if n < 1:
        raise ValueError("n counts from 1")
    label = f"terminal event {n}"
    found = await _wait(
        database, conversation, lambda e: e.type in TERMINAL_EVENTS, n, label, timeout
    )
    return found[n - 1]


async def card_recorded(
    database: Source,
    *,
    message_id: str | None = None,
    kind: str | None = None,
    timeout: float = 10.0,
) -> RecordedCard:
    """Wait until a sent card's message id is stored. A click before that would find no card."""
    if message_id is None and kind is None:
        raise ValueError("card_recorded needs a message_id or a kind")
    async with connection_to(database) as connection:
        row: Any = await wait_for(
            lambda: connection.fetchrow(_CARD, message_id, kind),
            label=f"the card {message_id or kind} to be recorded",
            timeout=timeout,
        )
    return RecordedCard(*row)
