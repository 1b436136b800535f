"""Defects in how a tool waits for a person, and in what a decision does."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import Run, ToolCall, ToolSpec
from qarig.reference.kernel.defects.registry import defects, swap
from qarig.reference.kernel.defects.runs import LeavesCallsOpen
from qarig.reference.kernel.kernel import Kernel
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.runner import Runner
from qarig.reference.kernel.transcript import calls_of

_AGENT = """select c.org_id, definition from conversations c join agents a on a.id = c.agent_id
            where c.id = $1"""


@defects.caught_by("approvals.waits", name="asks-but-does-not-wait")
class AsksWithoutWaiting(Runner):
    async def use_tool(
        self, run: Run, call: ToolCall, tools: Sequence[ToolSpec], logged: set[str]
    ) -> bool:
        await self.kernel.log.append(run, "approval_shown", call_id=call.id)
        return await super().use_tool(run, call, tools, logged | {"approval_given"})


@defects.caught_by("approvals.approve", name="approval-resumes-nothing", hangs=True)
class StoresApprovalOnly(Log):
    async def approve(self, conversation_id: str, call_id: str) -> bool:
        return await self.decide(conversation_id, call_id, "approval_stored")


@defects.caught_by("approvals.deny", name="any-answer-approves")
class TakesNoForYes(Log):
    """As when the handler tests that there is an answer, and not what it says."""

    async def deny(self, conversation_id: str, call_id: str) -> bool:
        return await self.approve(conversation_id, call_id)


@defects.caught_by("approvals.each-call", name="approval-for-all-calls")
class RemembersApproval(Runner):
    async def use_tool(
        self, run: Run, call: ToolCall, tools: Sequence[ToolSpec], logged: set[str]
    ) -> bool:
        seen = {event.type for event in await self.kernel.log.events(run.conversation_id)}
        return await super().use_tool(run, call, tools, logged | (seen & {"approval_given"}))


@defects.caught_by("approvals.sibling", name="paused-step-runs-again")
class RepeatsPausedStep(Runner):
    """As a graph does whose node pauses after it has run some of its calls."""

    async def use_tool(
        self, run: Run, call: ToolCall, tools: Sequence[ToolSpec], logged: set[str]
    ) -> bool:
        if "approval_given" in logged:
            events = await self.kernel.log.events(run.conversation_id)
            calls = calls_of([e for e in events if e.type == "assistant_message"][-1])
            for earlier in calls[: calls.index(call)]:
                await self.kernel.tools.call(run, earlier)
        return await super().use_tool(run, call, tools, logged)


class _RunsToolInHandler(Log):
    """The route itself calls the tool, unless one of the events in `closed_by` is in the log."""

    kernel: Kernel
    closed_by: tuple[str, ...]

    async def approve(self, conversation_id: str, call_id: str) -> bool:
        events = await self.events(conversation_id)
        calls: dict[str, tuple[Event, ToolCall]] = {
            call.id: (event, call)
            for event in events
            if event.type == "assistant_message"
            for call in calls_of(event)
        }
        if call_id not in calls or any(event.type in self.closed_by for event in events):
            return False
        step, call = calls[call_id]
        ((org_id, agent),) = await self.sql.rows(_AGENT, conversation_id)
        run = Run(str(step.run_id), conversation_id, org_id, 0, 0, 0, agent)
        result = {"call_id": call_id, "result": await self.kernel.tools.call(run, call)}
        await self.write(run.id, "true", "tool_finished", result)
        await super().approve(conversation_id, call_id)
        return True


@defects.caught_by("approvals.twice", name="approval-never-used-up")
class ForgetsApprovals(_RunsToolInHandler):
    closed_by = ("approval_denied", "run_aborted")


@defects.caught_by("approvals.at-once", name="approval-checked-then-run")
class ChecksThenRuns(_RunsToolInHandler):
    closed_by = ("approval_given", "approval_denied", "run_aborted")


@defects.caught_by("approvals.deny-then-approve", name="denial-not-final")
class ForgetsDenials(_RunsToolInHandler):
    closed_by = ("approval_given", "run_aborted")


@defects.caught_by("approvals.cancel", name="cancel-leaves-approval")
class ForgetsCancels(_RunsToolInHandler):
    closed_by = ("approval_given", "approval_denied")


@defects.caught_by(
    "approvals.other-replica", "approvals.kill", name="approvals-in-memory", hangs=True, replicas=2
)
class KeepsApprovalsInMemory(Log):
    asked: tuple[str, ...] = ()

    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        self.asked += (payload["call_id"],) if kind == "approval_requested" else ()
        await super().append(run, kind, **payload)

    async def decide(self, conversation_id: str, call_id: str, kind: str) -> bool:
        return call_id in self.asked and await super().decide(conversation_id, call_id, kind)


@defects.caught_by("approvals.new-message", name="message-orphans-waiting-call")
def message_orphans_waiting_call(app: FastAPI) -> None:
    swap(app, CancelsWhatWaits, LeavesCallsOpen)


@defects.healthy(name="healthy-superseding", only=("approvals.new-message",), replicas=1)
class CancelsWhatWaits(Log):
    async def post(self, conversation_id: str, text: str, **options: Any) -> int:
        await self.cancel(conversation_id, None)
        return await super().post(conversation_id, text, **options)
