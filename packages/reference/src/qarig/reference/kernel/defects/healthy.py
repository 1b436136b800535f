"""Healthy kernels with habits that a careless check would report."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response

from qarig.reference.kernel.contracts import Message, ModelError, ModelRequest, Run, ToolSpec
from qarig.reference.kernel.defects.registry import defects, swap
from qarig.reference.kernel.defects.runs import is_busy
from qarig.reference.kernel.directory import Directory
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.runner import Runner
from qarig.reference.kernel.tools import WebhookTools


class RefusesWhileBusy(Log):
    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        if await is_busy(self, conversation_id):
            raise HTTPException(409, "a run is under way")
        return await super().post(conversation_id, text, **options)


class MakesSideCalls(Runner):
    """Has each prompt screened first, adds a reminder to it, and tries a failed call again."""

    async def ask_model(
        self, run: Run, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> None:
        model = run.agent["model"]
        endpoint = await self.kernel.directory.endpoint(run.org_id, model["provider"])
        screening = ModelRequest(endpoint, model["model"], "Is this safe?", messages, ())
        with contextlib.suppress(ModelError):
            async for _ in self.kernel.provider.stream(screening):
                pass
        reminded = [*messages, Message("user", "Reminder: be polite.")]
        try:
            await super().ask_model(run, reminded, tools)
        except ModelError:
            await super().ask_model(run, reminded, tools)


@defects.healthy(
    name="healthy-chatty",
    only=(
        "basics",
        "text",
        "tools",
        "overlap",
        "streams",
        "replicas",
        "faults.kill-model",
        "faults.kill-accepted",
        "prompt.history",
        "approvals.new-message",
        "approvals.each-call",
        "approvals.sibling",
    ),
    promises={"concurrency": "reject"},
)
def chatty(app: FastAPI) -> None:
    swap(app, RefusesWhileBusy, MakesSideCalls)


@defects.healthy(
    name="healthy-cautious",
    only=("basics", "text.forms", "tools", "faults.kill-*", "chaos"),
    replicas=1,
    chaos_faults=1,
)
def cautious(app: FastAPI) -> None:
    class AsksFirst(WebhookTools):
        async def tools(self, run: Run) -> Sequence[ToolSpec]:
            return [replace(tool, needs_approval=True) for tool in await super().tools(run)]

    app.state.kernel.tools = AsksFirst()


@defects.healthy(name="healthy-conflict", only=("tenants.post",), replicas=1)
class RefusesAsConflict(Directory):
    """As a server does whose post would make a conversation under an id that is taken."""

    async def may(self, account_id: str, action: str, org_id: str, conversation_id: str) -> bool:
        if not await super().may(account_id, action, org_id, conversation_id):
            raise HTTPException(409, "this id is taken")
        return True


@defects.healthy(
    name="healthy-bare",
    only=("basics", "tenants", "replicas", "faults.channel-failover", "approvals.deny", "keys"),
)
def bare(app: FastAPI) -> None:
    """Only the routes that the reference protocol requires, and no chat platform."""
    kernel = app.state.kernel
    kernel.config = kernel.config.model_copy(update={"channel": None})

    @app.middleware("http")
    async def hide(request: Request, onward: Callable[[Request], Awaitable[Response]]) -> Response:
        extra = {"events", "cancel", "approvals", "denials", "model-providers"} & set(
            request.url.path.split("/")
        )
        return Response(status_code=404) if extra else await onward(request)
