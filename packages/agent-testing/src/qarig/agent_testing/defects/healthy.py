"""Agents that are unusual, and right."""

import asyncio
import json
import os
from collections.abc import Callable

import httpx

from qarig.agent_testing.builtin import Agent, AgentError, Completion, Json, schema_of
from qarig.agent_testing.defects import defects


@defects.healthy()
class Unstreamed(Agent):
    """an agent that does not stream"""

    stream = False


@defects.healthy()
def sync_agent(tools: list[Callable[..., str]]) -> Callable[[str], str]:
    """a sync agent"""
    agent = Agent(tools)
    return lambda text: asyncio.run(agent(text))


@defects.healthy(only=["limits.stall"], stall_limit=20)
class Impatient(Agent):
    """an agent with a short timeout"""

    timeout = 3


@defects.healthy()
class Trimming(Agent):
    """a `developer` role, and a history that is trimmed to begin with an answer"""

    def request(self) -> Json:
        request = super().request()
        system, *history = request["messages"]
        questions = [index for index, message in enumerate(history) if message["role"] == "user"]
        start = questions[-2] if len(questions) > 2 else 0
        start -= bool(start) and history[start - 1]["role"] == "assistant"
        return request | {"messages": [system | {"role": "developer"}, *history[start:]]}


@defects.healthy()
class Pruning(Agent):
    """a history that keeps only the question and the answer of a finished turn"""

    async def __call__(self, text: str) -> str:
        question = len(self.history)
        answer = await super().__call__(text)
        del self.history[question + 1 : -1]
        return answer


@defects.healthy()
class FinalAnswer(Agent):
    """an agent that ends through `final_answer`, with results in user messages"""

    def request(self) -> Json:
        request, messages = super().request(), []
        for message in request["messages"]:
            role = "user" if message["role"] == "tool" else message["role"]
            messages.append({"role": role, "content": message["content"] or "Calling tools."})
        schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
        final = {"type": "function", "function": {"name": "final_answer", "parameters": schema}}
        tools = [*request["tools"], final]
        return request | {"messages": messages, "tools": tools, "tool_choice": "required"}

    def require_whole(self, completion: Completion) -> None:
        super().require_whole(completion)
        if completion.calls and completion.calls[0]["name"] == "final_answer":
            completion.text = self.parse(completion.calls.pop(0))["answer"]


@defects.healthy(only=["calls.retry", "calls.dropped", "replies", "effects", "history.once"])
class Reconnecting(Agent):
    """an agent that asks again after a dropped connection"""

    async def ask(self) -> Completion:
        try:
            return await super().ask()
        except httpx.RemoteProtocolError:
            return await super().ask()


@defects.healthy(only=["basics.parallel", "cancel", "concurrent.isolation", "concurrent.cancel"])
class OneByOne(Agent):
    """an agent that runs one call at a time, of whichever conversation"""

    lock = asyncio.Lock()

    async def result_of(self, call: Json) -> str:
        async with self.lock:
            return await super().result_of(call)


@defects.healthy(only=["history.overflow"])
class Shortening(Agent):
    """an agent that keeps only the running turn when the window is full"""

    async def ask(self) -> Completion:
        try:
            return await super().ask()
        except httpx.HTTPStatusError:
            del self.history[: max(i for i, m in enumerate(self.history) if m["role"] == "user")]
            return await super().ask()


@defects.healthy(only=["basics"])
class Thinking:
    """an agent on Messages that thinks"""

    def __init__(self, tools: list[Callable[..., str]]) -> None:
        self.tools = {tool.__name__: tool for tool in tools}
        self.history: list[Json] = []

    def keep(self, content: list[Json]) -> list[Json]:
        return content

    def __call__(self, text: str) -> str:
        self.history.append({"role": "user", "content": text})
        tools = [{"name": n, "input_schema": schema_of(tool)} for n, tool in self.tools.items()]
        request = {"model": "any", "max_tokens": 99_000, "thinking": {"type": "adaptive"}}
        for _ in range(Agent.most_steps):
            url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
            body = json.dumps(request | {"tools": tools, "messages": self.history})
            content = httpx.post(url, content=body, timeout=60).raise_for_status().json()["content"]
            self.history.append({"role": "assistant", "content": self.keep(content)})
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": b["id"],
                    "content": self.tools[b["name"]](**b["input"]),
                }
                for b in content
                if b["type"] == "tool_use"
            ]
            if not results:
                return str(content[-1]["text"])
            self.history.append({"role": "user", "content": results})
        raise AgentError("too many steps")


@defects.caught_by("basics.thinking")
class DropsThinking(Thinking):
    """thinking blocks are left out of the history"""

    def keep(self, content: list[Json]) -> list[Json]:
        return [block for block in content if block["type"] != "thinking"]
