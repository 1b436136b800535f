"""Defects in how calls are run, and in how they are kept for later prompts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qarig.kernel_testing import Event
from qarig.reference.kernel.contracts import Message, ModelError, Run, ToolCall, ToolSpec
from qarig.reference.kernel.defects.registry import defects
from qarig.reference.kernel.defects.runs import LeavesCallsOpen
from qarig.reference.kernel.log import Log
from qarig.reference.kernel.runner import Runner


@defects.caught_by("tools.answer", name="calls-not-kept")
class KeepsTextOnly(Runner):
    """An earlier turn's message is loaded with its text, and without its calls."""

    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        messages = super().messages(run, events)
        start = max(n for n, message in enumerate(messages) if message.role == "user")
        return [*(replace(m, tool_calls=()) for m in messages[:start]), *messages[start:]]


@defects.caught_by("tools.parallel", name="first-call-only")
class KeepsFirstCall(Log):
    async def append(self, run: Run, kind: str, **payload: Any) -> None:
        if kind == "assistant_message":
            payload["tool_calls"] = payload["tool_calls"][:1]
        await super().append(run, kind, **payload)


@defects.caught_by("tools.steps", name="one-round-of-calls")
class TakesSecondReplyForAnswer(Runner):
    async def step(self, run: Run, tools: Sequence[ToolSpec]) -> bool:
        events = await self.kernel.log.events(run.conversation_id)
        steps = [e for e in events if e.run_id == run.id and e.type == "assistant_message"]
        if len(steps) < 2:
            return await super().step(run, tools)
        await self.finish(run, steps[-1].payload["text"])
        return False


@defects.caught_by("tools.error", name="tool-error-leaves-call-open")
class FailsWithTheTool(LeavesCallsOpen):
    async def use_tool(
        self, run: Run, call: ToolCall, tools: Sequence[ToolSpec], logged: set[str]
    ) -> bool:
        result = await self.kernel.tools.call(run, call)
        await self.kernel.log.append(run, "tool_finished", call_id=call.id, result=result)
        return True


@defects.caught_by("tools.bad-call", name="unknown-tool-leaves-call-open")
class FailsOnUnknownTool(LeavesCallsOpen):
    async def use_tool(
        self, run: Run, call: ToolCall, tools: Sequence[ToolSpec], logged: set[str]
    ) -> bool:
        if call.name not in {tool.name for tool in tools}:
            raise ModelError(f"there is no tool {call.name}")
        return await super().use_tool(run, call, tools, logged)
