"""Defects that show only when a replica or a store fails."""

import asyncio
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from qarig.reference.kernel.channel import Channel
from qarig.reference.kernel.contracts import Run, ToolCall, ToolSpec
from qarig.reference.kernel.database import StoreError
from qarig.reference.kernel.defects.registry import defects
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.runner import Runner
from qarig.reference.kernel.signals import Signals
from qarig.reference.kernel.worker import Worker

_FLUSH_SECONDS = 1.5


@defects.caught_by("faults.kill-model", name="no-takeover", hangs=True)
class NeverTakesOver(Log):
    claim_query = Log.claim_query.replace("lease_until < now()", "false")


@defects.caught_by("faults.kill-accepted", "chaos.mix", name="write-behind", hangs=True)
class AcceptsBeforeWriting(Log):
    pending: tuple[asyncio.Task[None], ...] = ()

    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        async def flush() -> None:
            await asyncio.sleep(_FLUSH_SECONDS)
            await Log.post(self, conversation_id, text, **options)

        self.pending += (asyncio.create_task(flush()),)
        return 0


@defects.caught_by("faults.kill-tool", name="tool-run-again")
class RunsToolAgain(Runner):
    async def use_tool(
        self, run: Run, call: ToolCall, tools: Sequence[ToolSpec], logged: set[str]
    ) -> bool:
        return await super().use_tool(run, call, tools, logged - {"tool_started"})


@defects.caught_by("faults.stop", name="stop-drops-runs", hangs=True)
class DropsRunsOnStop(Worker):
    """As with a queue whose job is acknowledged in a `finally`."""

    async def drain(self) -> None:
        for run in list(self.held.values()):
            await self.kernel.log.sql.rows("delete from runs where id = $1", run.id)


@defects.caught_by("faults.cut", name="accepts-without-store", hangs=True)
def accepts_without_store(app: FastAPI) -> None:
    async def accepted(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({}, 202 if request.url.path.endswith("/messages") else 503)

    app.add_exception_handler(StoreError, accepted)


@defects.caught_by("faults.postgres-restart", name="never-reconnects", hangs=True)
class GivesUpOnPostgres(Signals):
    async def listen(self) -> None:
        await super().listen()
        self.kernel.sql.pool.terminate()


@defects.caught_by("replicas.channel", name="channel-on-every-replica")
class AlwaysConnects(Channel):
    async def has_lease(self) -> bool:
        return True


@defects.caught_by("faults.channel-failover", name="channel-never-moves", hangs=True)
class KeepsLeaseForEver(Channel):
    async def has_lease(self) -> bool:
        if held := await super().has_lease():
            await self.kernel.sql.rows("update channel_lease set until = 'infinity'")
        return held
