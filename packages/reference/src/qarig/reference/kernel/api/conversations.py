"""Conversations: posting, reading, watching, cancelling and deciding."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from qarig.kernel_testing.kit.rows import Event
from qarig.reference.kernel.api.guards import (
    Account,
    Body,
    CurrentConversation,
    CurrentKernel,
    MemberOrg,
)
from qarig.reference.kernel.database import StoreError

router = APIRouter(prefix="/orgs/{org}/conversations")

_LARGEST_SEQ = (1 << 63) - 1
_NEW = """
insert into conversations (org_id, agent_id, owner_id)
select org_id, id, $3 from agents where org_id = $1 and id = $2
and (visibility = 'org' or owner_id = $3) returning id
"""

After = Annotated[int, Query(ge=0, le=_LARGEST_SEQ)]


class NewConversation(Body):
    agent_id: UUID


class NewMessage(Body):
    text: Annotated[str, Field(min_length=1, max_length=1 << 20)]


class Cancel(Body):
    run_id: UUID | None = None


class Approval(Body):
    call_id: str


def _wire(event: Event) -> dict[str, Any]:
    return {"seq": event.seq, "type": event.type, "runId": event.run_id, "payload": event.payload}


@router.post("", status_code=201)
async def create(
    body: NewConversation, org_id: MemberOrg, account_id: Account, kernel: CurrentKernel
) -> Any:
    if conversation_id := await kernel.sql.value(_NEW, org_id, body.agent_id, account_id):
        return {"conversation": {"id": conversation_id}}
    raise HTTPException(404, "no such agent")


@router.post("/{conversation}/messages", status_code=202)
async def post(body: NewMessage, id: CurrentConversation, kernel: CurrentKernel) -> Any:
    return {"event": {"seq": await kernel.log.post(id, body.text)}}


@router.get("/{conversation}/events")
async def events(id: CurrentConversation, kernel: CurrentKernel, after: After = 0) -> Response:
    found = [_wire(event) for event in await kernel.log.events(id, after=after)]
    return Response(json.dumps({"events": found}), media_type="application/json")


@router.get("/{conversation}/stream")
async def stream(
    id: CurrentConversation,
    kernel: CurrentKernel,
    after: After = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=_LARGEST_SEQ)] = None,
) -> Response:
    async def frames() -> AsyncIterator[str]:
        # Without the database the stream ends, and its client resumes where it was.
        with contextlib.suppress(StoreError):
            start = after if last_event_id is None else last_event_id
            async for batch in kernel.log.follow(id, start):
                lines = (f"id: {e.seq}\ndata: {json.dumps(_wire(e))}\n\n" for e in batch)
                yield "".join(lines) or ": still here\n\n"

    headers = {"cache-control": "no-store"}
    return StreamingResponse(frames(), media_type="text/event-stream", headers=headers)


@router.post("/{conversation}/cancel")
async def cancel(body: Cancel, id: CurrentConversation, kernel: CurrentKernel) -> Any:
    return {"cancelled": await kernel.log.cancel(id, str(body.run_id) if body.run_id else None)}


@router.post("/{conversation}/approvals")
async def approve(body: Approval, id: CurrentConversation, kernel: CurrentKernel) -> Any:
    if not await kernel.log.approve(id, body.call_id):
        raise HTTPException(409, "no run waits for this approval")
    return {"approved": body.call_id}


@router.post("/{conversation}/denials")
async def deny(body: Approval, id: CurrentConversation, kernel: CurrentKernel) -> Any:
    if not await kernel.log.deny(id, body.call_id):
        raise HTTPException(409, "no run waits for this approval")
    return {"denied": body.call_id}
