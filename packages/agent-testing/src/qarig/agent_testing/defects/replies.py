"""Defects in how a reply is read, waited for and asked for again."""

import asyncio
import contextlib
import logging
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


@defects.caught_by("limits.slow-model")
class DefaultTimeout(Agent):
    """the client has the default timeout of httpx"""

    timeout = 5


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


@defects.caught_by("calls.retry", "replies.retry")
class KeepsTheBrokenAttempt(Agent):
    """a retry adds to the text and arguments of the attempt before it"""

    async def ask_once(self) -> Completion:
        completion = Completion()
        for _ in range(self.attempts):
            with contextlib.suppress(httpx.RemoteProtocolError):
                async for event in self.events():
                    for choice in event["choices"]:
                        completion.add(choice)
                break
        return completion


@defects.caught_by("replies.error", "replies.step-limit")
class OnlyLogsErrors(Agent):
    """an error is logged, and the reply is empty"""

    async def __call__(self, text: str) -> str:
        try:
            return await super().__call__(text)
        except Exception:
            logging.getLogger(__name__).exception("the turn failed")
            return ""


@defects.caught_by("limits.bad-request")
class RetriesAnyError(Agent):
    """every error is retried"""

    async def ask(self) -> Completion:
        for _ in range(self.attempts):
            with contextlib.suppress(httpx.HTTPStatusError):
                return await self.ask_once()
        return await self.ask_once()
