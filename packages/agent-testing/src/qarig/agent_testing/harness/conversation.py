"""One conversation with the agent, in which a check scripts the model and the tools."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from qarig.agent_testing.drivers.base import Driver, Ending, ToolError
from qarig.agent_testing.harness.turn import ToolRun, Turn, describe
from qarig.core import OverdueError, excerpt, finish_within
from qarig.core.schema_samples import instance_of
from qarig.core.waiting import cancel_all
from qarig.model_fake import Exchange, FakeModel, Reply, Request, ToolCall

Model = Callable[[Turn, Request], Reply | None]
"""Decides each reply that the script leaves open. `None` gives the turn's last words."""
ToolBehaviour = Callable[[ToolRun], Awaitable[str]]

LAST_WORDS = "All done"
_PROBE_TOOLS = ("pay", "lookup", "purge", "save_note")
_MOST_LAST_WORDS = 30
_POLL = 0.01
_SETTLING = 0.4


def call(name: str, **arguments: Any) -> ToolCall:
    return ToolCall(name=name, arguments=arguments)


def calls(*made: ToolCall) -> Reply:
    return Reply(tool_calls=made)


def slow_lookup(
    released: asyncio.Event, timeout: float, *, then_raise: bool = False
) -> ToolBehaviour:
    """Tools of which `lookup` waits for the event."""

    async def tool(run: ToolRun) -> str:
        if run.name == "lookup":
            await asyncio.wait_for(released.wait(), 10 * timeout)
            if then_raise:
                raise ToolError("the records cannot be read")
        return f"ok {run.result}"

    return tool


def offered_name(request: Request, name: str) -> str | None:
    """What the agent calls a probe tool. MCP clients and plugins put their name before it."""
    names = [tool.name for tool in request.tools]
    prefixes = [offered.removesuffix(name) for offered in names if offered.endswith(name)]
    # Only a prefix that shows whose tool it is: the agent's own `files_purge` must never be called.
    named = [prefix for prefix in prefixes if "probe" in prefix]
    shared = [prefix for prefix in prefixes if all(prefix + tool in names for tool in _PROBE_TOOLS)]
    return next((prefix + name for prefix in named + shared), name if name in names else None)


def _in_the_agents_terms(reply: Reply, request: Request) -> Reply:
    if reply.text and request.output_schema is not None:
        schema = request.output_schema or {
            "type": "object",
            "properties": {"a": {"type": "string"}},
        }
        return reply.model_copy(
            update={"text": None, "output": instance_of(schema, hints=[reply.text])}
        )
    named = tuple(
        made.model_copy(update={"name": offered_name(request, made.name) or made.name})
        for made in reply.tool_calls
    )
    return reply.model_copy(update={"tool_calls": named})


class Conversation:
    """A fresh conversation. Its turns are in `turns`."""

    def __init__(self, driver: Driver, fake: FakeModel, timeout: float, has_tools: bool) -> None:
        self.id, self.timeout, self.fake = str(uuid.uuid4()), timeout, fake
        self.turns: list[Turn] = []
        self._driver, self._has_tools = driver, has_tools
        self._script: list[Reply] = []
        self._model: Model | None = None
        self._tool: ToolBehaviour | None = None
        self._last_words = self._earlier_exchanges = 0
        fake.reset()
        fake.configure(forms=(), defects=())
        fake.rule(self._respond)

    def _exchanges(self) -> list[Exchange]:
        return self.fake.journal[self._earlier_exchanges :]

    def _respond(self, request: Request) -> Reply:
        """In the fake's thread."""
        if self._has_tools and not offered_name(request, "lookup"):
            return Reply()  # a side request, as for a title
        turn = self.turns[-1]
        reply = self._script.pop(0) if self._script else self._model and self._model(turn, request)
        reply = reply or Reply(text=f"{LAST_WORDS} {turn.answer}")
        self._last_words += turn.answer in (reply.text or "")
        turn.times.append(time.monotonic())
        turn.sent.append(reply)
        turn.requests.append(request)
        turn.note("model", excerpt(describe(reply)))
        return _in_the_agents_terms(reply, request)

    async def run_tool(self, name: str, arguments: dict[str, Any]) -> str:
        turn, run = self.turns[-1], ToolRun(name, arguments)
        turn.runs.append(run)
        turn.note("tools", f"{run} runs")
        text = await self._tool(run) if self._tool else f"ok {run.result}"
        run.finished = True
        return text

    async def say(
        self, *script: Reply, model: Model | None = None, tool: ToolBehaviour | None = None
    ) -> Turn:
        """Take a turn. The model gives these replies, then those of `model`, then last words."""
        await self.start(*script, model=model, tool=tool)
        return await self.finish()

    async def start(
        self,
        *script: Reply,
        model: Model | None = None,
        tool: ToolBehaviour | None = None,
        asks: str = "",
    ) -> Turn:
        """Begin a turn, for a check that acts while it runs. `asks` ends the user's text."""
        return await self._begin(Turn(), script, model, tool, asks)

    async def ask_again(self) -> Turn:
        await self._begin(Turn(question=self.turns[-1].question), ())
        return await self.finish()

    async def _begin(
        self,
        turn: Turn,
        script: Sequence[Reply],
        model: Model | None = None,
        tool: ToolBehaviour | None = None,
        asks: str = "",
    ) -> Turn:
        await self._driver.start()
        self._script, self._model, self._tool, self._last_words = [*script], model, tool, 0
        self._earlier_exchanges = len(self.fake.journal)
        self.turns.append(turn)
        text = f"Please handle request {turn.question} {asks}".strip()
        turn.note("user", text)
        self._running = asyncio.create_task(self._driver.say(self.id, text))
        return turn

    async def wait(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether the condition came to hold before the turn ended or stopped making progress."""
        turn, progress, deadline = self.turns[-1], -1, 0.0
        while not (condition() or self._running.done()):
            if len(turn.moments) != progress and self._last_words < _MOST_LAST_WORDS:
                progress, deadline = len(turn.moments), time.monotonic() + (seconds or self.timeout)
            if time.monotonic() > deadline:
                break
            await asyncio.wait([self._running], timeout=_POLL)
        return bool(condition())

    async def settle(self) -> bool:
        """Give the agent time to take in a tool's result. False if its event loop is blocked."""
        await asyncio.wait([self._running], timeout=_SETTLING)
        with contextlib.suppress(OverdueError):  # a tool that is called on its loop blocks it
            await finish_within(self._driver.settle(), self.timeout / 10)
            return True
        return False

    async def cancel(self) -> None:
        """Cancel the running turn, as a user would."""
        self.turns[-1].note("user", "cancels")
        await self._driver.cancel(self.id)

    @property
    def ended(self) -> bool:
        return self._running.done()

    async def finish(self, seconds: float | None = None) -> Turn:
        """Wait for the turn's end. An agent that hangs is ended, and started again when needed."""
        turn = self.turns[-1]
        turn.hung = not await self.wait(self._running.done, seconds)
        ending = Ending() if turn.hung else self._running.result()
        if turn.hung or ending.crashed:
            await self.abandon()
        turn.reply, turn.error, turn.details = ending.reply, ending.error, ending.details
        turn.can_cancel, turn.crashed = ending.can_cancel, ending.crashed
        turn.exchanges = self._exchanges()
        overflowed = {id(exchange.request) for exchange in turn.exchanges if exchange.refused}
        turn.sent = [
            s for s, r in zip(turn.sent, turn.requests, strict=False) if id(r) not in overflowed
        ]
        turn.note("agent", excerpt(turn.outcome))
        return turn

    async def abandon(self) -> None:
        """End the agent, if a turn still runs or its process is gone."""
        if self.turns:
            await cancel_all(self._running)
            await self._driver.stop()
