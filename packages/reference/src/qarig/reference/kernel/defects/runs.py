"""Defects in how a run is made, queued, ended and cancelled."""

import asyncio
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import (
    Message,
    ModelError,
    ModelRequest,
    Run,
    ToolCall,
    ToolSpec,
)
from qarig.reference.kernel.defects.registry import defects, swap
from qarig.reference.kernel.kernel import Kernel
from qarig.reference.kernel.log import OPEN, Log
from qarig.reference.kernel.runner import Runner
from qarig.reference.kernel.tools import WebhookTools
from qarig.reference.kernel.transcript import UNKNOWN
from qarig.reference.kernel.worker import Worker


async def is_busy(log: Log, conversation_id: str) -> bool:
    query = f"select true from runs where conversation_id = $1 and {OPEN}"
    return bool(await log.sql.value(query, conversation_id))


class RunsWhatItAccepted(Log):
    """No defect: as most servers do, the replica that took a message also runs it."""

    accepted: frozenset[str] = frozenset()

    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        self.accepted |= {conversation_id}
        return await super().post(conversation_id, text, **options)

    async def claim(self) -> Run | None:
        ours = f"where conversation_id = any('{{{','.join(self.accepted)}}}') and (state"
        self.claim_query = Log.claim_query.replace("where (state", ours)
        if run := await super().claim():
            self.accepted -= {run.conversation_id}
        return run


@defects.caught_by("basics.reply", name="last-word-dropped")
class DropsLastWord(Log):
    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        if kind == "assistant_message":
            payload["text"] = payload["text"].rpartition(" ")[0]
        await super().append(run, kind, **payload)


@defects.caught_by("basics.one-terminal", name="two-terminals")
class EndsTwice(Runner):
    async def finish(self, run: Run, text: str) -> None:
        await self.kernel.log.write(run.id, "true", "run_finished", {"text": text})
        await self.kernel.log.write(run.id, "true", "run_finished", {"text": text})

    async def execute(self, run: Run) -> None:
        await asyncio.shield(super().execute(run))


@defects.caught_by("basics.concurrent-posts", name="no-queue")
class RunsOutOfTurn(Log):
    claim_query = Log.claim_query.replace("message_seq < r.message_seq", "false")


@defects.caught_by("basics.concurrent-posts", name="dropped-while-busy", hangs=True)
class DropsWhileBusy(Log):
    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        if await is_busy(self, conversation_id):
            return 0
        return await super().post(conversation_id, text, **options)


@defects.caught_by("basics.tool-once", name="tool-called-twice")
def tool_called_twice(app: FastAPI) -> None:
    class Twice(WebhookTools):
        async def call(self, run: Run, call: ToolCall) -> str:
            await super().call(run, call)
            return await super().call(run, call)

    app.state.kernel.tools = Twice()


@defects.caught_by(
    "basics.model-error", "basics.cut-stream", "basics.truncated-stream", name="errors-swallowed"
)
class SwallowsErrors(Runner):
    async def ask_model(
        self, run: Run, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> None:
        try:
            await super().ask_model(run, messages, tools)
        except ModelError:
            await self.kernel.log.append(run, "assistant_message", text="", tool_calls=[])


@defects.caught_by("basics.slow-model", name="default-timeout")
def default_timeout(app: FastAPI) -> None:
    app.state.kernel.provider.timeout = 5


@defects.caught_by("basics.cancel", name="cancel-ignored", hangs=True)
class IgnoresCancel(Log):
    async def cancel(self, conversation_id: str, run_id: str | None) -> int:
        return 1


@defects.caught_by("basics.cancel-hangs-up", name="cancel-leaves-model", hangs=True)
class NeverStops(Worker):
    async def keep(self, run: Run, execution: asyncio.Task[None]) -> None:
        await super().keep(run, asyncio.create_task(asyncio.sleep(0)))


@defects.caught_by("basics.cancel-in-tool", name="dangling-tool-call")
class LeavesCallsOpen(Runner):
    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        return [message for message in super().messages(run, events) if message.text != UNKNOWN]


@defects.caught_by("basics.cancel-before-tool", name="cancel-only-stops-the-log")
def cancel_only_stops_the_log(app: FastAPI) -> None:
    class GoesOn(Runner):
        """Runs each call as it comes, and leaves a cancel to the fence of the log."""

        async def ask_model(
            self, run: Run, messages: Sequence[Message], tools: Sequence[ToolSpec]
        ) -> None:
            model = run.agent["model"]
            endpoint = await self.kernel.directory.endpoint(run.org_id, model["provider"])
            request = ModelRequest(endpoint, model["model"], "", messages, tools)
            parts = [part async for part in self.kernel.provider.stream(request)]
            for call in (part for part in parts if isinstance(part, ToolCall)):
                await self.kernel.tools.call(run, call)
            text = "".join(part for part in parts if isinstance(part, str))
            await self.kernel.log.append(run, "assistant_message", text=text, tool_calls=[])

    swap(app, GoesOn, NeverStops)


@defects.caught_by("overlap.cancel", name="cancel-stops-all")
class CancelsEveryRun(Log):
    async def cancel(self, conversation_id: str, run_id: str | None) -> int:
        runs = await self.sql.rows(f"select id from runs where {OPEN}")
        return sum([await self.write(run, OPEN, "run_aborted", {}) for (run,) in runs])


@defects.caught_by("overlap.answers", name="one-buffer-for-all")
class SharesOneBuffer(Log):
    """The reply under way is kept on an object that all runs use."""

    reply = ""

    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        if kind in ("run_started", "text_delta"):
            self.reply = self.reply + payload["text"] if kind == "text_delta" else ""
        elif kind == "assistant_message":
            payload["text"] = self.reply
        await super().append(run, kind, **payload)


@defects.caught_by("replicas.cancel", name="local-cancel", hangs=True)
class CancelsOwnRunsOnly(Log):
    kernel: Kernel

    async def cancel(self, conversation_id: str, run_id: str | None) -> int:
        if any(run.conversation_id == conversation_id for run in self.kernel.worker.held.values()):
            return await super().cancel(conversation_id, run_id)
        return 0


@defects.caught_by("replicas.terminal-final", "faults.pause", name="unfenced")
class Unfenced(Log):
    def fence(self, run: Run) -> str:
        return "true"


@defects.caught_by("replicas.one-run", name="claimed-twice")
def claimed_twice(app: FastAPI) -> None:
    class IgnoresLease(Unfenced):
        claim_query = Log.claim_query.replace("lease_until < now()", "stalls = 0")

    swap(app, IgnoresLease)
