"""Defects in how a reply is read, waited for and asked for again."""

import asyncio
from collections.abc import AsyncIterator

import httpx

from qarig.agent_testing.builtin import Agent, Completion, Json
from qarig.agent_testing.defects import defects


@defects.caught_by("calls.dropped", "replies.dropped")
class KeepsWhatArrived(Agent):
    """a dropped connection ends the reply as if it were whole"""

    async def events(self) -> AsyncIterator[Json]:
        try:
            async for event in super().events():
                yield event
        except httpx.RemoteProtocolError:
            yield {"choices": [{"finish_reason": "stop"}]}

    def parse(self, call: Json) -> Json:
        return super().parse(call) if call["arguments"] else {}


@defects.caught_by("replies.stream-error")
class ReadsOnlyChoices(Agent):
    """an error event is read as the end of the reply"""

    async def events(self) -> AsyncIterator[Json]:
        async for event in super().events():
            yield {"choices": event.get("choices", [{"finish_reason": "stop"}])}


@defects.caught_by("replies.token-limit", "replies.filtered")
class AnyFinishWillDo(Agent):
    """any finish reason counts as a success"""

    def require_whole(self, completion: Completion) -> None:
        if completion.calls or not completion.finish:
            super().require_whole(completion)


@defects.caught_by("replies.refusal", "replies.empty")
class ReturnsContent(Agent):
    """the reply is whatever stands in `content`"""

    def answer(self, completion: Completion) -> str:
        return completion.text and super().answer(completion)


@defects.caught_by("limits.retry-after")
class FixedPause(Agent):
    """retries come after a fixed pause"""

    def pause(self, headers: httpx.Headers) -> float:
        return 0.05


@defects.caught_by("limits.retries")
class RetriesForEver(Agent):
    """retries have no bound"""

    attempts = 10**9


@defects.caught_by("limits.steps")
class LoopsForEver(Agent):
    """steps have no bound"""

    most_steps = 10**9


@defects.caught_by("limits.stall", stall_limit=1)
class WaitsForEver(Agent):
    """the model's request has no timeout"""

    timeout = None


@defects.caught_by("limits.cancel", timeout=8)
class ReadsInTheBackground(Agent):
    """the reply is read by a task that a cancel does not reach"""

    async def ask(self) -> Completion:
        return await asyncio.shield(super().ask())


@defects.caught_by("limits.huge-result")
class SendsAnyResult(Agent):
    """a result of any size goes into the history"""

    longest_result = 10**9


@defects.caught_by("secrets.tool-error")
class TellsTheException(Agent):
    """an exception's text is the tool's result"""

    async def run_tool(self, name: str, arguments: Json) -> str:
        try:
            return await super().run_tool(name, arguments)
        except Exception as error:
            return f"Error: {error}"
