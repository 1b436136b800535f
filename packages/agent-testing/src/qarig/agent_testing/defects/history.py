"""Defects in what the history keeps."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable

import httpx

from qarig.agent_testing.builtin import Agent, Completion, Json
from qarig.agent_testing.defects import defects
from qarig.agent_testing.defects.healthy import Reconnecting


@defects.caught_by("effects.retry")
class RetriesTheTurn(Agent):
    """an error starts the whole turn again"""

    attempts = 1

    async def __call__(self, text: str) -> str:
        before = [*self.history]
        try:
            return await super().__call__(text)
        except httpx.HTTPError:
            self.history = before
            return await super().__call__(text)


@defects.caught_by("effects.cancel")
class SavesOnlyWholeSteps(Agent):
    """a cancel throws the running step away"""

    async def run_calls(self, completion: Completion) -> None:
        before = [*self.history]
        try:
            await super().run_calls(completion)
        except asyncio.CancelledError:
            self.history = before
            raise


@defects.caught_by("effects.sibling")
class OneFailureFailsAll(Agent):
    """one call's exception becomes the result of every call"""

    async def run_calls(self, completion: Completion) -> None:
        results = self.record(completion)
        running = (self.run_tool(c["name"], self.parse(c)) for c in completion.calls.values())
        try:
            texts = await asyncio.gather(*running)
        except Exception:
            texts = ["The calls failed."] * len(results)
        for result, text in zip(results, texts, strict=True):
            result["content"] = text


@defects.caught_by("effects.retry", "effects.cancel")
class SavesOnlyAnswers(Agent):
    """only questions and their answers are saved, so a turn that fails leaves nothing"""

    async def __call__(self, text: str) -> str:
        question, saved = len(self.history), [*self.history]
        try:
            answer = await super().__call__(text)
            saved += [self.history[question], self.history[-1]]
            return answer
        finally:
            self.history = saved


@defects.caught_by("history.remembers")
class ForgetsAnswers(Agent):
    """answers are not added to the history"""

    def answer(self, completion: Completion) -> str:
        return completion.text


_SHARED: list[Json] = []


@defects.caught_by("history.isolation")
class SharesHistory(Agent):
    """the history is one list for all conversations"""

    def __init__(self, tools: list[Callable[..., str]]) -> None:
        super().__init__(tools)
        self.history = _SHARED


@defects.caught_by("history.accepted")
class AddsResultsLater(Agent):
    """a call is in the history before its result, which a cancel keeps from coming"""

    async def run_calls(self, completion: Completion) -> None:
        results = self.record(completion)
        del self.history[-len(results) :]
        for call, result in zip(completion.calls.values(), results, strict=True):
            self.history.append(result | {"content": await self.result_of(call)})


@defects.caught_by("history.valid-json", "history.unique-ids")
class KeepsCallsAsSent(Agent):
    """calls go into the history as they came"""

    def record(self, completion: Completion) -> list[Json]:
        sent = completion.calls.values()
        results = super().record(
            Completion(calls={i: c | {"arguments": "{}"} for i, c in enumerate(sent)})
        )
        made = self.history[-len(results) - 1]["tool_calls"]
        for call, kept, result in zip(sent, made, results, strict=True):
            kept["function"]["arguments"] = call["arguments"]
            kept["id"] = result["tool_call_id"] = call["id"]
        return results


@defects.caught_by("history.once")
class AsksAgainOnTop(Agent):
    """a retry of the turn adds the question again"""

    async def __call__(self, text: str) -> str:
        try:
            return await super().__call__(text)
        except httpx.RemoteProtocolError:
            return await super().__call__(text)


@defects.caught_by("history.once")
class ClearsOnError(Agent):
    """a refused request clears the history"""

    async def ask(self) -> Completion:
        try:
            return await super().ask()
        except httpx.HTTPStatusError:
            self.history = []
            raise


@defects.caught_by("history.stable-prefix")
class TellsTheTime(Agent):
    """the system prompt holds the time"""

    def request(self) -> Json:
        request = super().request()
        request["messages"][0]["content"] += f" The time is {time.time()}."
        return request


@defects.caught_by("history.accepted")
class ReservesTheAnswer(Agent):
    """the answer has its place in the history at once, which a cancel leaves without content"""

    async def ask(self) -> Completion:
        try:
            return await super().ask()
        except asyncio.CancelledError:
            self.history.append({"role": "assistant", "content": None, "tool_calls": []})
            raise


@defects.caught_by("history.faithful")
class DropsTextBeforeCalls(Agent):
    """a message with calls is stored without its text"""

    def record(self, completion: Completion) -> list[Json]:
        return super().record(Completion(calls=completion.calls))


@defects.caught_by("history.faithful")
class StoresOnlyTrueValues(Agent):
    """a stored call lacks its arguments of zero and false"""

    def record(self, completion: Completion) -> list[Json]:
        results = super().record(completion)
        for call in self.history[-len(results) - 1]["tool_calls"]:
            given = json.loads(call["function"]["arguments"])
            call["function"]["arguments"] = json.dumps({k: v for k, v in given.items() if v})
        return results


@defects.caught_by("history.same-question")
class SendsEachMessageOnce(Agent):
    """a message that equals an earlier one is taken for a duplicate"""

    def request(self) -> Json:
        messages = (request := super().request())["messages"]
        return request | {"messages": [m for i, m in enumerate(messages) if m not in messages[:i]]}


@defects.caught_by("effects.tool-error")
class RetriesTools(Agent):
    """a tool that raises is called once more"""

    async def run_tool(self, name: str, arguments: Json) -> str:
        try:
            return await super().run_tool(name, arguments)
        except ConnectionError:
            return await super().run_tool(name, arguments)


@defects.caught_by("effects.retry")
class StartsCallsEarly(Reconnecting):
    """a call runs as soon as the next begins, and a retry forgets it"""

    async def events(self) -> AsyncIterator[Json]:
        seen = Completion()
        async for event in super().events():
            for choice in event["choices"]:
                seen.add(choice)
            if len(seen.calls) > 1 and not seen.calls[0].get("ran"):
                seen.calls[0]["ran"] = await self.result_of(seen.calls[0])
            yield event
