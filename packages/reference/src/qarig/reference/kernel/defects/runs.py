"""Defects in how a run is made, queued, ended and cancelled."""

import asyncio
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import Message, ModelError, Run, ToolCall, ToolSpec
from qarig.reference.kernel.defects.registry import swap, variant
from qarig.reference.kernel.kernel import Kernel
from qarig.reference.kernel.log import OPEN, Log
from qarig.reference.kernel.runner import Runner
from qarig.reference.kernel.tools import WebhookTools
from qarig.reference.kernel.transcript import UNKNOWN
from qarig.reference.kernel.worker import Worker


async def is_busy(log: Log, conversation_id: str) -> bool:
    query = f"select true from runs where conversation_id = $1 and {OPEN}"
    return bool(await log.sql.value(query, conversation_id))


@variant("last-word-dropped", "basics.reply")
class DropsLastWord(Log):
    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        if kind == "assistant_message":
            payload["text"] = payload["text"].rpartition(" ")[0]
        await super().append(run, kind, **payload)


@variant("two-terminals", "basics.one-terminal")
class EndsTwice(Runner):
    async def finish(self, run: Run, text: str) -> None:
        await self.kernel.log.write(run.id, "true", "run_finished", {"text": text})
        await self.kernel.log.write(run.id, "true", "run_finished", {"text": text})

    async def execute(self, run: Run) -> None:
        await asyncio.shield(super().execute(run))


@variant("no-queue", "basics.concurrent-posts")
class RunsOutOfTurn(Log):
    claim_query = Log.claim_query.replace("message_seq < r.message_seq", "false")


@variant("dropped-while-busy", "basics.concurrent-posts", hangs=True)
class DropsWhileBusy(Log):
    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        if await is_busy(self, conversation_id):
            return 0
        return await super().post(conversation_id, text, **options)


@variant("tool-called-twice", "basics.tool-once")
def tool_called_twice(app: FastAPI) -> None:
    class Twice(WebhookTools):
        async def call(self, run: Run, call: ToolCall) -> str:
            await super().call(run, call)
            return await super().call(run, call)

    app.state.kernel.tools = Twice()


@variant("errors-swallowed", "basics.model-error", "basics.cut-stream", "basics.truncated-stream")
class SwallowsErrors(Runner):
    async def ask_model(
        self, run: Run, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> None:
        try:
            await super().ask_model(run, messages, tools)
        except ModelError:
            await self.kernel.log.append(run, "assistant_message", text="", tool_calls=[])


@variant("cancel-ignored", "basics.cancel", hangs=True)
class IgnoresCancel(Log):
    async def cancel(self, conversation_id: str, run_id: str | None) -> int:
        return 1


@variant("cancel-leaves-model", "basics.cancel-hangs-up", hangs=True)
class NeverStops(Worker):
    async def keep(self, run: Run, execution: asyncio.Task[None]) -> None:
        await super().keep(run, asyncio.create_task(asyncio.sleep(0)))


@variant("dangling-tool-call", "basics.cancel-in-tool")
class LeavesCallsOpen(Runner):
    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        return [message for message in super().messages(run, events) if message.text != UNKNOWN]


@variant("local-cancel", "replicas.cancel", hangs=True)
class CancelsOwnRunsOnly(Log):
    kernel: Kernel

    async def cancel(self, conversation_id: str, run_id: str | None) -> int:
        if any(run.conversation_id == conversation_id for run in self.kernel.worker.held.values()):
            return await super().cancel(conversation_id, run_id)
        return 0


@variant("unfenced", "replicas.terminal-final", "faults.pause")
class Unfenced(Log):
    def fence(self, run: Run) -> str:
        return "true"


@variant("claimed-twice", "replicas.one-run")
def claimed_twice(app: FastAPI) -> None:
    class IgnoresLease(Unfenced):
        claim_query = Log.claim_query.replace("lease_until < now()", "stalls = 0")

    swap(app, IgnoresLease)
