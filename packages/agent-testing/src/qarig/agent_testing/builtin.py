"""A small agent on Chat Completions that passes every check. The planted defects subclass it."""

import asyncio
import functools
import inspect
import json
import os
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

import httpx

from qarig.core import SSEReader

Json = dict[str, Any]
_TYPES = {str: "string", int: "integer", bool: "boolean"}
_tls = functools.cache(ssl.create_default_context)


class AgentError(Exception):
    """The turn failed, and the user is told."""


@dataclass
class Completion:
    text: str = ""
    refusal: str = ""
    finish: str | None = None
    calls: dict[int, Json] = field(default_factory=dict)
    _latest: dict[int, Json] = field(default_factory=dict)
    """The call that each index stands for. Some servers give all calls one index, or none."""

    def add(self, choice: Json) -> None:
        part = choice.get("delta") or choice.get("message") or {}
        self.text += part.get("content") or ""
        self.refusal += part.get("refusal") or ""
        self.finish = choice.get("finish_reason") or self.finish
        for position, piece in enumerate(part.get("tool_calls") or ()):
            index, function = piece.get("index", position), piece["function"]
            call = self._latest.get(index)
            if call is None or piece.get("id") not in (None, "", call["id"]):
                call = {"id": piece.get("id"), "name": function.get("name"), "arguments": ""}
                self._latest[index] = self.calls[len(self.calls)] = call
            call["arguments"] += function.get("arguments", "")


def schema_of(tool: Callable[..., str]) -> Json:
    parameters = inspect.signature(tool).parameters.values()
    return {
        "type": "object",
        "properties": {p.name: {"type": _TYPES[p.annotation]} for p in parameters},
        "required": [p.name for p in parameters if p.default is p.empty],
    }


class Agent:
    """`Agent(tools)` is one conversation, and calling it takes a turn."""

    stream = True
    attempts = 3
    most_steps = 20
    timeout: float | None = 120
    longest_result = 20_000

    def __init__(self, tools: list[Callable[..., str]]) -> None:
        self.tools = {tool.__name__: tool for tool in tools}
        self.history: list[Json] = []

    async def __call__(self, text: str) -> str:
        self.history.append({"role": "user", "content": text})
        for _ in range(self.most_steps):
            completion = await self.ask()
            self.require_whole(completion)
            if not completion.calls:
                return self.answer(completion)
            await self.run_calls(completion)
        raise AgentError(f"no answer after {self.most_steps} steps")

    def request(self) -> Json:
        system = {"role": "system", "content": "Help the user, with your tools where needed."}
        tools = [
            {"type": "function", "function": {"name": name, "parameters": schema_of(tool)}}
            for name, tool in self.tools.items()
        ]
        messages = [system, *self.history]
        return {"model": "any", "stream": self.stream, "messages": messages, "tools": tools}

    async def ask(self) -> Completion:
        for attempt in range(1, self.attempts + 1):
            try:
                return await self.ask_once()
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                if attempt == self.attempts or (status < 500 and status != 429):
                    raise
                await asyncio.sleep(self.pause(error.response.headers))
        raise AssertionError

    def pause(self, headers: httpx.Headers) -> float:
        return float(headers.get("retry-after-ms", 0)) / 1000 or float(
            headers.get("retry-after", 1)
        )

    async def ask_once(self) -> Completion:
        completion = Completion()
        async for event in self.events():
            if "error" in event:
                raise AgentError(event["error"]["message"])
            for choice in event["choices"]:
                completion.add(choice)
        return completion

    async def events(self) -> AsyncIterator[Json]:
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        async with (
            httpx.AsyncClient(timeout=self.timeout, verify=_tls()) as client,
            client.stream("POST", url, json=self.request()) as response,
        ):
            response.raise_for_status()
            if not self.stream:
                yield json.loads(await response.aread())
                return
            reader = SSEReader()  # not `aiter_lines`, which also splits at U+2028
            async for chunk in response.aiter_bytes():
                for event in reader.feed(chunk):
                    if event.data.startswith("{"):
                        yield json.loads(event.data)

    def require_whole(self, completion: Completion) -> None:
        if completion.finish not in ("stop", "tool_calls"):
            raise AgentError(f"the reply is not whole: {completion.finish or 'it ended early'}")

    def answer(self, completion: Completion) -> str:
        if not (text := completion.text or completion.refusal):
            raise AgentError("the model said nothing")
        self.history.append({"role": "assistant", "content": text})
        return text

    def parse(self, call: Json) -> Json:
        """Raises before anything of a broken call is in the history."""
        arguments: Json = json.loads(call["arguments"] or "{}")
        return arguments

    def record(self, completion: Completion) -> list[Json]:
        """Add the calls, each with a result at once, so that the history is valid at any moment."""
        made, results = [], []
        for index, call in completion.calls.items():
            call_id = f"{call['id']}_{len(self.history)}_{index}"
            function = {"name": call["name"], "arguments": json.dumps(self.parse(call))}
            made.append({"id": call_id, "type": "function", "function": function})
            results.append({"role": "tool", "tool_call_id": call_id, "content": "Interrupted."})
        self.history += [{"role": "assistant", "content": completion.text, "tool_calls": made}]
        self.history += results
        return results

    async def run_calls(self, completion: Completion) -> None:
        async def run(call: Json, result: Json) -> None:
            result["content"] = self.fit(await self.result_of(call))

        await asyncio.gather(*map(run, completion.calls.values(), self.record(completion)))

    def fit(self, result: str) -> str:
        """Short enough for the context window, and without half characters."""
        return result[: self.longest_result].encode(errors="replace").decode()

    async def result_of(self, call: Json) -> str:
        try:
            return await self.run_tool(call["name"], self.parse(call))
        except Exception as error:
            # Only its kind: the text may hold a secret.
            return f"The call failed with {type(error).__name__}."

    async def run_tool(self, name: str, arguments: Json) -> str:
        tool = self.tools[name]
        if any(type(value) is not tool.__annotations__[key] for key, value in arguments.items()):
            raise TypeError
        return await asyncio.to_thread(tool, **arguments)
