"""The conversations' events, and the runs that write them.

Each write is one statement that changes a run, takes the conversation's next `seq` and inserts
the event. So seqs have no gap and commit in order, and a run has exactly one terminal event.
"""

from collections.abc import AsyncIterator, Mapping
from typing import Any, Protocol

from qarig.kernel_testing.kit.rows import TERMINAL_EVENTS, Event
from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.contracts import Run
from qarig.reference.kernel.database import Sql
from qarig.reference.kernel.signals import Signals

OPEN = "state in ('queued', 'running', 'waiting')"
_NEXT_STATE = {
    **TERMINAL_EVENTS,
    "approval_requested": "waiting",
    "approval_given": "queued",
    "approval_denied": "queued",
}
_CARDS = {"run_finished": "reply", "approval_requested": "approval"}

_POST = """
with next as (update conversations set last_seq = last_seq + 1 where id = $1 returning last_seq),
run as (insert into runs (conversation_id, message_seq) select $1, last_seq from next returning *)
insert into conversation_events (conversation_id, seq, type, run_id, payload)
select $1, message_seq, 'user_message', id, $2 from run returning seq
"""
_WRITE = """
with run as (update runs set state = coalesce($3, state) where id = $1 and {condition} returning *),
next as (update conversations c set last_seq = last_seq + 1 from run
         where c.id = run.conversation_id returning c.id, last_seq),
card as (insert into channel_cards (conversation_id, run_id, kind, payload)
         select conversation_id, id, $5, $4 from run where $5::text is not null)
insert into conversation_events (conversation_id, seq, type, run_id, payload)
select id, last_seq, $2, $1, $4 from next returning conversation_id
"""
_CLAIM = f"""
with next as (
    select id, state from runs r
    where (state = 'queued' or state = 'running' and lease_until < now())
      and not exists (select from runs where conversation_id = r.conversation_id
                      and message_seq < r.message_seq and {OPEN})
    order by created_at limit 1 for no key update skip locked)
update runs r set state = 'running', epoch = epoch + 1, lease_until = now() + $1 * interval '1 s',
                  stalls = stalls + (next.state = 'running')::int
from next, conversations c, agents a
where r.id = next.id and c.id = r.conversation_id and a.id = c.agent_id
returning r.id, c.id, c.org_id, message_seq, epoch, stalls, definition
"""


class LeaseLostError(Exception):
    """The run was cancelled, or is another replica's now."""


class _Kernel(Protocol):
    config: KernelConfig
    sql: Sql
    signals: Signals
    lease: float
    interval: float


class Log:
    claim_query = _CLAIM

    def __init__(self, kernel: _Kernel) -> None:
        self.kernel, self.sql = kernel, kernel.sql

    async def post(
        self, conversation_id: str, text: str, *, details: Mapping[str, Any] | None = None
    ) -> int:
        """Append a user message, queue the run that answers it, and return its seq."""
        seq: int = await self.sql.value(_POST, conversation_id, {**(details or {}), "text": text})
        await self.kernel.signals.send(conversation_id, "runs")
        return seq

    async def events(self, conversation_id: str, *, after: int = 0) -> list[Event]:
        query = """select seq, type, run_id, payload, created_at from conversation_events
                   where conversation_id = $1 and seq > $2 order by seq"""
        return [Event(*row) for row in await self.sql.rows(query, conversation_id, after)]

    async def follow(self, conversation_id: str, after: int) -> AsyncIterator[list[Event]]:
        """All events past `after`, for ever. It subscribes before it reads, so none is missed."""
        with self.kernel.signals.subscribe(conversation_id) as signal:
            while True:
                events = await self.events(conversation_id, after=after)
                after = events[-1].seq if events else after
                yield events
                await signal.next(self.kernel.interval)

    async def claim(self) -> Run | None:
        """A run whose turn it is in its conversation, or one whose lease has run out."""
        rows = await self.sql.rows(self.claim_query, self.kernel.lease)
        return Run(*rows[0]) if rows else None

    def fence(self, run: Run) -> str:
        """The condition under which this claim may still write."""
        return f"state = 'running' and epoch = {run.epoch:d}"

    async def renew(self, run: Run) -> bool:
        query = "update runs set lease_until = now() + $2 * interval '1 s' where id = $1"
        query = f"{query} and {self.fence(run)} returning true"
        return bool(await self.sql.value(query, run.id, self.kernel.lease))

    async def hand_back(self, run: Run) -> None:
        """Let another replica go on at once, without counting a stall."""
        query = f"update runs set state = 'queued' where id = $1 and {self.fence(run)}"
        await self.sql.rows(query, run.id)
        await self.kernel.signals.send("runs")

    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        """Write an event of a run that we hold, or raise `LeaseLostError`."""
        if not await self.write(run.id, self.fence(run), kind, payload):
            raise LeaseLostError(run.id)

    async def cancel(self, conversation_id: str, run_id: str | None) -> int:
        """Abort that run, or all that are open. Returns how many were."""
        query = f"""select id from runs where conversation_id = $1 and id = coalesce($2, id)
                    and {OPEN} order by message_seq desc"""
        runs = await self.sql.rows(query, conversation_id, run_id)
        return sum([await self.write(run, OPEN, "run_aborted", {}) for (run,) in runs])

    async def approve(self, conversation_id: str, call_id: str) -> bool:
        """Let the run that waits for this call's approval go on."""
        return await self.decide(conversation_id, call_id, "approval_given")

    async def deny(self, conversation_id: str, call_id: str) -> bool:
        """Let that run go on without the call."""
        return await self.decide(conversation_id, call_id, "approval_denied")

    async def decide(self, conversation_id: str, call_id: str, kind: str) -> bool:
        """Only the first decision finds the run waiting."""
        events = await self.events(conversation_id)
        asked = [event for event in events if event.type == "approval_requested"]
        if not asked or asked[-1].payload["call_id"] != call_id:
            return False
        run_id, payload = str(asked[-1].run_id), {"call_id": call_id}
        return await self.write(run_id, "state = 'waiting'", kind, payload)

    async def write(
        self, run_id: str, condition: str, kind: str, payload: Mapping[str, Any]
    ) -> bool:
        """Write an event if its run meets the SQL condition."""
        state = _NEXT_STATE.get(kind)
        card = _CARDS.get(kind) if self.kernel.config.channel else None
        query = _WRITE.format(condition=condition)
        conversation_id = await self.sql.value(query, run_id, kind, state, payload, card)
        if conversation_id:
            # A new state concerns the run's keeper, the claimers and the chat connection too.
            wake = [run_id, "runs", "cards"] if state else []
            await self.kernel.signals.send(conversation_id, *wake)
        return bool(conversation_id)
