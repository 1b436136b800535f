"""Defects that show or give something to the wrong party."""

import logging
from typing import Any
from uuid import UUID

from fastapi import FastAPI, HTTPException, Request

from qarig.reference.kernel.api import guards
from qarig.reference.kernel.contracts import Endpoint, Run
from qarig.reference.kernel.defects.registry import defects, swap
from qarig.reference.kernel.directory import Directory
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.runner import Runner


class _Unguarded(Directory):
    action: str

    async def may(self, account_id: str, action: str, org_id: str, conversation_id: str) -> bool:
        allowed = await super().may(account_id, action, org_id, conversation_id)
        return allowed or action == self.action


@defects.caught_by("tenants.read", name="anyone-reads")
class AnyoneReads(_Unguarded):
    action = "events"


@defects.caught_by("tenants.post", name="anyone-posts")
class AnyonePosts(_Unguarded):
    action = "messages"


@defects.caught_by("tenants.post", name="anyone-posts-once-idle")
def anyone_posts_once_idle(app: FastAPI) -> None:
    """The first post after a run finds the conversation still locked."""
    locked: set[str] = set()

    class UnlocksLate(Log):
        async def post(self, conversation_id: str, text: str, **options: Any) -> int:
            if conversation_id in locked:
                locked.remove(conversation_id)
                raise HTTPException(409, "a run is under way")
            locked.add(conversation_id)
            return await super().post(conversation_id, text, **options)

    swap(app, AnyonePosts, UnlocksLate)


@defects.caught_by("tenants.watch", name="anyone-watches")
class AnyoneWatches(_Unguarded):
    action = "stream"


@defects.caught_by("tenants.cancel", name="anyone-cancels")
class AnyoneCancels(_Unguarded):
    action = "cancel"


@defects.caught_by("approvals.other-user", name="anyone-approves")
class AnyoneApproves(_Unguarded):
    action = "approvals"


@defects.caught_by("approvals.other-user", name="anyone-denies")
class AnyoneDenies(_Unguarded):
    action = "denials"


@defects.caught_by("tenants.signed-out", name="guard-needs-cookie")
def guard_needs_cookie(app: FastAPI) -> None:
    """The owner is compared only if there is a user to compare with."""

    async def lax(org: UUID, conversation: UUID, request: Request) -> str:
        if guards.COOKIE not in request.cookies:
            return str(conversation)
        account_id = await guards.signed_in(request, app.state.kernel)
        return await guards.own_conversation(
            org, conversation, request, account_id, app.state.kernel
        )

    app.dependency_overrides[guards.own_conversation] = lax


@defects.caught_by("tenants.csrf", name="no-csrf-guard")
def no_csrf_guard(app: FastAPI) -> None:
    app.dependency_overrides[guards.require_csrf] = lambda: None


@defects.caught_by("keys.logs", name="key-in-log")
class LogsKey(Directory):
    async def endpoint(self, org_id: str, name: str) -> Endpoint:
        endpoint = await super().endpoint(org_id, name)
        logging.getLogger(__name__).info("calling %s", vars(endpoint))
        return endpoint


@defects.caught_by("keys.responses", name="key-in-error")
class TellsKey(Runner):
    async def fail(self, run: Run, reason: str) -> None:
        endpoint = await self.kernel.directory.endpoint(run.org_id, run.agent["model"]["provider"])
        await super().fail(run, f"{reason} (request: {vars(endpoint)})")
