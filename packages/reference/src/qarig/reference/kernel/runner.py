"""Takes one run to its end. It keeps no state: each step follows from the log.

So a run that another replica began goes on from its last logged step.
"""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Protocol

from qarig.core import Sanitizer
from qarig.kernel_testing.kit.rows import Event
from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.contracts import (
    Message,
    ModelError,
    ModelProvider,
    ModelRequest,
    Run,
    ToolCall,
    ToolRunner,
    ToolSpec,
)
from qarig.reference.kernel.database import StoreError
from qarig.reference.kernel.directory import Directory
from qarig.reference.kernel.log import LeaseLostError, Log
from qarig.reference.kernel.transcript import UNKNOWN, calls_of, transcript

logger = logging.getLogger(__name__)


class _Kernel(Protocol):
    config: KernelConfig
    log: Log
    directory: Directory
    provider: ModelProvider
    tools: ToolRunner


class Runner:
    def __init__(self, kernel: _Kernel) -> None:
        self.kernel = kernel

    async def execute(self, run: Run) -> None:
        """Raises `LeaseLostError` or `StoreError`; then the run is someone else's to end."""
        if run.stalls >= self.kernel.config.runtime.max_stalls:
            return await self.fail(run, f"the run stalled {run.stalls} times")
        await self.kernel.log.append(run, "run_started", epoch=run.epoch)
        try:
            tools = await self.kernel.tools.tools(run)
            while await self.step(run, tools):
                pass
        except (LeaseLostError, StoreError):
            raise
        except ModelError as error:
            await self.fail(run, str(error))
        except Exception as error:
            logger.exception("run %s broke", run.id)
            await self.fail(run, f"internal error: {type(error).__name__}")

    async def step(self, run: Run, tools: Sequence[ToolSpec]) -> bool:
        """Do the next thing, and say whether there is more."""
        events = await self.kernel.log.events(run.conversation_id)
        steps = [e for e in events if e.run_id == run.id and e.type == "assistant_message"]
        if steps and not calls_of(steps[-1]):
            await self.finish(run, steps[-1].payload["text"])
            return False
        for call in calls_of(steps[-1]) if steps else ():
            since = (event for event in events if event.seq > steps[-1].seq)
            logged = {event.type for event in since if event.payload.get("call_id") == call.id}
            if "tool_finished" not in logged:
                return await self.use_tool(run, call, tools, logged)
        if len(steps) >= self.kernel.config.runtime.max_steps:
            raise ModelError(f"the model gave no answer in {len(steps)} steps")
        await self.ask_model(run, self.messages(run, events), tools)
        return True

    def messages(self, run: Run, events: Sequence[Event]) -> list[Message]:
        return transcript(events, run.message_seq)

    async def ask_model(
        self, run: Run, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> None:
        model = run.agent["model"]
        endpoint = await self.kernel.directory.endpoint(run.org_id, model["provider"])
        request = ModelRequest(endpoint, model["model"], run.agent["instructions"], messages, tools)
        text, calls = "", []
        async with contextlib.aclosing(self.kernel.provider.stream(request)) as answer:
            while True:
                try:
                    part = await anext(answer, None)
                except Exception as error:
                    # A provider's error may quote the request that it sent.
                    safe = Sanitizer(secrets=[endpoint.api_key]).redact(str(error) or repr(error))
                    raise ModelError(safe) from None
                if part is None:
                    break
                if isinstance(part, ToolCall):
                    calls.append(asdict(part))
                else:
                    text += part
                    await self.kernel.log.append(run, "text_delta", text=part)
        await self.kernel.log.append(run, "assistant_message", text=text, tool_calls=calls)

    async def use_tool(
        self, run: Run, call: ToolCall, tools: Sequence[ToolSpec], logged: set[str]
    ) -> bool:
        """`logged` has the types of this call's events so far. False while it awaits approval."""
        log, about = self.kernel.log, {"call_id": call.id, "name": call.name}
        spec = next((tool for tool in tools if tool.name == call.name), None)
        if "tool_started" in logged:
            status, result = "unknown", UNKNOWN
        elif spec is None:
            status, result = "error", f"There is no tool {call.name}."
        elif "approval_denied" in logged:
            status, result = "denied", "The user did not allow this call."
        elif spec.needs_approval and "approval_given" not in logged:
            await log.append(run, "approval_requested", **about, text=f"May I use {call.name}?")
            return False
        else:
            # Logged first: better a tool that never ran than one that ran twice.
            await log.append(run, "tool_started", **about)
            try:
                status, result = "ok", await self.kernel.tools.call(run, call)
            except Exception as error:
                status, result = "error", f"The tool failed: {type(error).__name__}: {error}"
        await log.append(run, "tool_finished", **about, status=status, result=result)
        return True

    async def finish(self, run: Run, text: str) -> None:
        await self.kernel.log.append(run, "run_finished", text=text)

    async def fail(self, run: Run, reason: str) -> None:
        await self.kernel.log.append(run, "run_failed", error=reason)
