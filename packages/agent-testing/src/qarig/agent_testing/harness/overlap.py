"""Two conversations that run at once, as two users of one server do."""

import asyncio
from functools import cached_property
from typing import Any, Literal

from qarig.agent_testing.harness.conversation import Conversation, call, slow_lookup
from qarig.agent_testing.harness.turn import Turn, marker
from qarig.model_fake import Exchange, Reply, Request

Place = Literal["inside a call", "in a tool", "inside the answer"]


class Overlapping(Conversation):
    """One of the two. Its random words show whose a request or a call is."""

    other: "Overlapping"

    @cached_property
    def key(self) -> str:
        """What its held turn looks up, and the first word of that turn's answer."""
        return marker()

    def _claim_to(self, text: str) -> tuple[bool, int]:
        if not self.turns or self.ended:
            return False, 0
        return True, max(text.rfind(self.turns[-1].question), text.rfind(self.key))

    def _owner(self, text: str) -> Conversation:
        """Of those that run, the one that the text names last."""
        return max(self, self.other, key=lambda chat: chat._claim_to(text))

    def _respond(self, request: Request) -> Reply:
        return Conversation._respond(self._owner(request.prompt), request)

    async def run_tool(self, name: str, arguments: dict[str, Any]) -> str:
        return await Conversation.run_tool(self._owner(str(arguments)), name, arguments)

    def _exchanges(self) -> list[Exchange]:
        others = [id(request) for turn in self.other.turns for request in turn.requests]
        return [e for e in super()._exchanges() if id(e.request) not in others]

    async def hold(self, place: Place, seconds: float | None = None) -> bool:
        """Begin a turn with one call. Whether it has got to the place, where it then waits."""
        self._gate, self._released = self.fake.gate(self.key), asyncio.Event()
        gates = {place: self._gate.name}

        def answer(turn: Turn, request: Request) -> Reply:
            return Reply(
                text=f"{self.key} {turn.answer}", gate=gates.get("inside the answer"), after=1
            )

        tool = slow_lookup(self._released, self.timeout) if place == "in a tool" else None
        lookup = (call("lookup", key=self.key),)
        first = Reply(tool_calls=lookup, gate=gates.get("inside a call"), after="inside_arguments")
        turn = await self.start(first, model=answer, tool=tool)
        return await self.wait(
            lambda: turn.runs if place == "in a tool" else self._gate.arrivals, seconds
        )

    def release(self) -> None:
        self._gate.release()
        self._released.set()

    async def go_on(self) -> Turn:
        """Let the held turn run to its end."""
        self.release()
        return await self.finish()
