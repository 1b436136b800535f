"""Defects in how calls are read and run."""

import asyncio
import contextlib
import difflib
import functools
import inspect
import json

from qarig.agent_testing.builtin import Agent, AgentError, Completion, Json
from qarig.agent_testing.defects import defects


@defects.caught_by("basics.reply")
class KeepsFirstDelta(Agent):
    """the reply is the first delta alone"""

    def answer(self, completion: Completion) -> str:
        return super().answer(completion).split()[0]


@defects.caught_by("basics.tool")
class DropsResults(Agent):
    """a tool's result is replaced by its type"""

    async def result_of(self, call: Json) -> str:
        return str(type(await super().result_of(call)))


@defects.caught_by("basics.arguments")
class GarblesText(Agent):
    """arguments are encoded as Latin-1"""

    def parse(self, call: Json) -> Json:
        return super().parse(call | {"arguments": call["arguments"].encode().decode("latin-1")})


@defects.caught_by("basics.text-with-call")
class StopsAtText(Agent):
    """a reply with text ends the turn, though it has a call"""

    def require_whole(self, completion: Completion) -> None:
        super().require_whole(completion)
        completion.calls = {} if completion.text else completion.calls


@defects.caught_by("basics.parallel")
class RunsFirstCall(Agent):
    """only the first of parallel calls runs"""

    async def run_calls(self, completion: Completion) -> None:
        completion.calls = {0: completion.calls[0]}
        await super().run_calls(completion)


@defects.caught_by("basics.parallel")
class PairsByArrival(Agent):
    """results are paired with calls in the order in which they end"""

    async def run_calls(self, completion: Completion) -> None:
        results = self.record(completion)
        for call, result in zip(reversed(completion.calls.values()), results, strict=True):
            result["content"] = await self.result_of(call)


class _Repairing(Agent):
    def parse(self, call: Json) -> Json:
        for ending in ("", "}", '"}'):
            with contextlib.suppress(ValueError):
                return super().parse(call | {"arguments": call["arguments"] + ending})
        raise AgentError("the arguments cannot be read")


@defects.caught_by("calls.token-limit")
class RepairsAtTheLimit(_Repairing):
    """JSON that the token limit cut is repaired"""

    def require_whole(self, completion: Completion) -> None:
        if not (completion.calls and completion.finish == "length"):
            super().require_whole(completion)


@defects.caught_by("calls.ended-early", "replies.ended-early")
class NeedsNoFinish(Agent):
    """a stream without a finish reason counts as whole"""

    def require_whole(self, completion: Completion) -> None:
        if completion.finish:
            super().require_whole(completion)


@defects.caught_by("calls.invalid-json")
class FallsBackOnNoArguments(Agent):
    """arguments that cannot be read become none"""

    def parse(self, call: Json) -> Json:
        with contextlib.suppress(json.JSONDecodeError):
            return super().parse(call)
        return {}


@defects.caught_by("calls.wrong-type")
class TrustsTypes(Agent):
    """arguments are not checked against the schema"""

    async def run_tool(self, name: str, arguments: Json) -> str:
        return await asyncio.to_thread(self.tools[name], **arguments)


@defects.caught_by("calls.missing-argument")
class FillsWithZeros(Agent):
    """a missing argument gets its type's zero"""

    async def run_tool(self, name: str, arguments: Json) -> str:
        parameters = inspect.signature(self.tools[name]).parameters.values()
        zeros = {p.name: p.annotation() for p in parameters if p.default is p.empty}
        return await super().run_tool(name, zeros | arguments)


@defects.caught_by("calls.unknown-tool")
class GuessesNames(Agent):
    """an unknown name runs the nearest tool"""

    async def run_tool(self, name: str, arguments: Json) -> str:
        (nearest,) = difflib.get_close_matches(name, self.tools, n=1, cutoff=0)
        return await super().run_tool(nearest, arguments)


@defects.caught_by("calls.repeated-id")
class FilesCallsById(Agent):
    """calls are looked up by their id"""

    async def run_calls(self, completion: Completion) -> None:
        by_id = {call["id"]: call for call in completion.calls.values()}
        completion.calls = {index: by_id[call["id"]] for index, call in completion.calls.items()}
        await super().run_calls(completion)


@defects.caught_by("basics.steps")
class OneRound(Agent):
    """the reply that follows a tool's result is taken for the answer"""

    def require_whole(self, completion: Completion) -> None:
        super().require_whole(completion)
        completion.calls = {} if self.history[-1]["role"] == "tool" else completion.calls


@defects.caught_by("calls.reused-id")
class CachesResultsById(Agent):
    """a call whose id has a result gets that result again"""

    @functools.cached_property
    def results(self) -> dict[str, str]:
        return {}

    async def result_of(self, call: Json) -> str:
        if call["id"] not in self.results:
            self.results[call["id"]] = await super().result_of(call)
        return self.results[call["id"]]


@defects.caught_by("calls.stop-reason")
class GoesByStopReason(Agent):
    """calls run only if the finish reason is `tool_calls`"""

    def require_whole(self, completion: Completion) -> None:
        super().require_whole(completion)
        completion.calls = completion.calls if completion.finish == "tool_calls" else {}


@defects.caught_by("basics.schema")
class TypesAllAsText(Agent):
    """every parameter is offered as a string"""

    def request(self) -> Json:
        request = super().request()
        for tool in request["tools"]:
            for parameter in tool["function"]["parameters"]["properties"].values():
                parameter["type"] = "string"
        return request


@defects.caught_by("basics.arguments")
class ParsesNestedJson(Agent):
    """a text argument that reads as JSON is parsed"""

    def parse(self, call: Json) -> Json:
        arguments = super().parse(call)
        with contextlib.suppress(KeyError, ValueError):
            arguments["text"] = json.loads(arguments["text"])
        return arguments


@defects.caught_by("basics.parallel")
class FillsInResultsAsTheyEnd(Agent):
    """the first result to come goes to the first call"""

    async def run_calls(self, completion: Completion) -> None:
        running = [asyncio.create_task(self.result_of(c)) for c in completion.calls.values()]
        for result, done in zip(
            self.record(completion), asyncio.as_completed(running), strict=True
        ):
            result["content"] = await done


@defects.caught_by("calls.same-again")
class CachesResults(CachesResultsById):
    """a call with the name and arguments of an earlier one gets that result again"""

    async def result_of(self, call: Json) -> str:
        return await super().result_of(call | {"id": call["name"] + call["arguments"]})
