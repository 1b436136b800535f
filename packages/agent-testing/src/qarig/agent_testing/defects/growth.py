"""Defects that show only once a history has grown."""

import httpx

from qarig.agent_testing.builtin import Agent, AgentError, Completion, Json
from qarig.agent_testing.defects import defects


@defects.caught_by("history.long")
class KeepsLastMessages(Agent):
    """only the last 15 messages are sent, wherever that cuts"""

    def request(self) -> Json:
        system, *history = (request := super().request())["messages"]
        return request | {"messages": [system, *history[-15:]]}


@defects.caught_by("history.long")
class StopsBeforeTheResult(Agent):
    """the step limit ends the turn between a call and its result"""

    async def run_calls(self, completion: Completion) -> None:
        if sum(message["role"] == "tool" for message in self.history) < 10:
            return await super().run_calls(completion)
        del self.history[-len(self.record(completion)) :]
        raise AgentError("too many steps")


@defects.caught_by("history.many-turns")
class NeverResetsTheSteps(Agent):
    """the step limit counts the steps of all turns"""

    steps = 0

    async def ask(self) -> Completion:
        self.steps += 1
        if self.steps > self.most_steps:
            raise AgentError("too many steps")
        return await super().ask()


def _last_steps(messages: list[Json], most: int) -> list[Json]:
    kept = messages[-most:]
    while kept[0]["role"] == "tool":
        del kept[0]
    return kept


@defects.caught_by("history.system-prompt")
class TrimsTheSystemPrompt(Agent):
    """the system prompt is trimmed away with the oldest messages"""

    def request(self) -> Json:
        request = super().request()
        return request | {"messages": _last_steps(request["messages"], 20)}


@defects.caught_by("history.keeps-question")
class TrimsTheQuestion(Agent):
    """a long turn pushes its own question out of the history"""

    def request(self) -> Json:
        system, *history = (request := super().request())["messages"]
        return request | {"messages": [system, *_last_steps(history, 20)]}


@defects.caught_by("history.system-prompt")
class StoresTheSystemPrompt(Agent):
    """each turn saves the messages that it sent, with their system prompt"""

    async def __call__(self, text: str) -> str:
        answer = await super().__call__(text)
        self.history = self.request()["messages"]
        return answer


@defects.caught_by("history.overflow")
class DropsTheOldest(Agent):
    """a full window drops the two oldest messages, whatever they are"""

    async def ask(self) -> Completion:
        try:
            return await super().ask()
        except httpx.HTTPStatusError:
            del self.history[:2]
            return await super().ask()
