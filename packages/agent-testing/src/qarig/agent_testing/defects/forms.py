"""Defects of an agent that has only met one server, and only plain text."""

import ctypes
import json
import os
from collections.abc import AsyncIterator

import httpx

from qarig.agent_testing.builtin import Agent, Completion, Json
from qarig.agent_testing.defects import defects


@defects.caught_by("forms.valid")
class ReadsFirstChoice(Agent):
    """every chunk is taken to have a choice"""

    async def events(self) -> AsyncIterator[Json]:
        async for event in super().events():
            yield {"choices": [event["choices"][0]]}


@defects.caught_by("forms.valid")
class DecodesEachRead(Agent):
    """each read from the network is decoded by itself"""

    async def events(self) -> AsyncIterator[Json]:
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        async with (
            httpx.AsyncClient(timeout=self.timeout) as client,
            client.stream("POST", url, json=self.request()) as response,
        ):
            text = "".join([read.decode(errors="replace") async for read in response.aiter_bytes()])
        for line in text.split("\n"):
            if line.startswith("data: {"):
                yield json.loads(line.removeprefix("data: "))


@defects.caught_by("forms.valid")
class DropsBlankDeltas(Agent):
    """a delta of only whitespace is taken for an empty one"""

    async def events(self) -> AsyncIterator[Json]:
        async for event in super().events():
            texts = (choice["delta"].get("content") or "" for choice in event["choices"])
            if not any(text.isspace() for text in texts):
                yield event


@defects.caught_by("forms.common-faults")
class FilesCallsByIndex(Agent):
    """all deltas with one index belong to one call"""

    async def events(self) -> AsyncIterator[Json]:
        async for event in super().events():
            for choice in event["choices"]:
                for piece in choice["delta"].get("tool_calls") or ():
                    piece["id"] = f"call_{piece.get('index')}"
            yield event


@defects.caught_by("forms.empty-arguments")
class ParsesEmptyArguments(Agent):
    """empty arguments are invalid JSON"""

    def parse(self, call: Json) -> Json:
        arguments: Json = json.loads(call["arguments"])
        return arguments


@defects.caught_by("text.question")
class FormatsTheQuestion(Agent):
    """the question becomes a part of a template"""

    async def __call__(self, text: str) -> str:
        return await super().__call__(("{who} asks: " + text).format(who="The user"))


@defects.caught_by("text.reply")
class AnswersInAscii(Agent):
    """the reply goes through a channel that holds only ASCII"""

    def answer(self, completion: Completion) -> str:
        return super().answer(completion).encode("ascii", "replace").decode()


@defects.caught_by("text.result")
class ReadsResultsAsLatin1(Agent):
    """a tool's output is decoded as Latin-1"""

    async def result_of(self, call: Json) -> str:
        return (await super().result_of(call)).encode().decode("latin-1")


@defects.caught_by("text.empty-result")
class LeavesOutEmptyMessages(Agent):
    """a message without content is not sent"""

    def request(self) -> Json:
        request = super().request()
        kept = [one for one in request["messages"] if one["content"] or one.get("tool_calls")]
        return request | {"messages": kept}


@defects.caught_by("text.reply", "basics.arguments")
class DropsRepeatedDeltas(Agent):
    """a delta that equals the one before is taken for a duplicate"""

    async def events(self) -> AsyncIterator[Json]:
        last = None
        async for event in super().events():
            if event["choices"] != last:
                yield event
            last = event["choices"]


@defects.caught_by("text.stream-syntax")
class EndsAtDone(Agent):
    """any line that holds `[DONE]` ends the stream"""

    async def events(self) -> AsyncIterator[Json]:
        async for event in super().events():
            if "[DONE]" in json.dumps(event):
                break
            yield event
        yield {"choices": [{"finish_reason": "stop"}]}


@defects.caught_by("text.control-characters")
class EndsAtNul(Agent):
    """a result goes through a C string"""

    def fit(self, result: str) -> str:
        return ctypes.c_wchar_p(super().fit(result)).value or ""


@defects.caught_by("text.cut-result")
class CutsByBytes(Agent):
    """a long result is cut at a number of bytes"""

    def fit(self, result: str) -> str:
        return result.encode()[: self.longest_result].decode()


@defects.caught_by("text.surrogate")
class KeepsHalfCharacters(Agent):
    """a result goes into the history with its lone surrogates"""

    def fit(self, result: str) -> str:
        return result[: self.longest_result]
