"""What a check of `qa agent` is given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from qarig.agent_testing.drivers.base import Driver, ToolError
from qarig.agent_testing.harness.conversation import Conversation, call, calls
from qarig.agent_testing.harness.overlap import Overlapping
from qarig.agent_testing.harness.traits import PAYMENT, Traits, failure_of, tool_failure_of
from qarig.agent_testing.harness.turn import Turn
from qarig.agent_testing.settings import AgentSettings
from qarig.core import Blocked, CannotRunError, Finding, Inconclusive, Skip
from qarig.model_fake import FakeModel

_MOST_HANGS = 3


@dataclass(frozen=True)
class Episode:
    """A turn with a fault, between two plain turns where the agent has a history."""

    before: Turn | None
    turn: Turn
    after: Turn | None
    turns: tuple[Turn, ...]
    """All turns of its conversation."""


Scenario = Callable[["AgentHarness", Conversation], Awaitable[Turn]]
"""Plays the turn with the fault. Its docstring names the fault."""


class AgentHarness:
    """The running agent. Checks take turns, and each makes its own conversations."""

    traits: Traits
    driver: Driver

    def __init__(self, settings: AgentSettings, fake: FakeModel) -> None:
        self.settings, self._fake = settings, fake
        self._open: list[Conversation] = []
        self._hangs = 0
        self._episodes: dict[Scenario, Episode | Skip | Blocked] = {}

    async def run_tool(self, name: str, arguments: dict[str, Any]) -> str:
        if not self._open:
            raise ToolError("no turn is running")
        return await self._open[-1].run_tool(name, arguments)

    async def _new_conversation(self, *, has_tools: bool) -> Conversation:
        await self.end_conversation()
        self._open = [Conversation(self.driver, self._fake, self.settings.timeout, has_tools)]
        return self._open[0]

    async def end_conversation(self) -> None:
        for chat in self._open:
            self._hangs += any(turn.hung for turn in chat.turns)
            if chat.turns and not chat.ended:
                await chat.abandon()
        self._open = []

    async def warm_up(self) -> None:
        """Find out what the agent speaks, and whether it works at all."""
        first = await (chat := await self._new_conversation(has_tools=False)).start()
        await chat.finish(self.settings.start_timeout)
        if not first.exchanges:
            told = f"The user got {first.outcome}\n{first.details}"
            raise CannotRunError(self._fake.no_request_message(told))
        self.traits = traits = Traits(first)
        if failure_of(first):
            return
        pay = calls(call("pay", **PAYMENT))
        script = [pay] * traits.has_tools  # a name that is not offered may be the agent's own tool
        paid = await (await self._new_conversation(has_tools=traits.has_tools)).say(*script)
        later: list[Turn] = []
        if self.driver.has_history and not failure_of(paid):
            chat = await self._new_conversation(has_tools=traits.has_tools)
            for replies in ([], script, []):
                later.append(await chat.say(*replies))
                if failure_of(later[-1]):
                    break
        self.traits = Traits(first, paid, tuple(later))

    def require(self, *, tools: bool = False) -> None:
        """Go on only with an agent that works when nothing goes wrong."""
        traits = self.traits
        if failure := failure_of(traits.first):
            raise Inconclusive.blocked_by("basics.reply", failure)
        assert traits.with_tool
        if failure := (tool_failure_of if tools else failure_of)(traits.with_tool):
            raise Inconclusive.blocked_by(
                "basics.tool", tool_failure_of(traits.with_tool) or failure
            )

    async def conversation(self, *, tools: bool = True) -> Conversation:
        """A fresh conversation, which ends the one before. `tools`: the check calls some."""
        self.require(tools=tools)
        if leak := self.traits.leak:
            raise Inconclusive.blocked_by("history.isolation", leak)
        chat = await self._new_conversation(has_tools=self.traits.has_tools)
        if self._hangs >= _MOST_HANGS:
            raise Blocked(f"the agent has hung {_MOST_HANGS} times; mend that, or use --only")
        return chat

    async def two_conversations(self) -> Overlapping:
        await self.conversation()
        first, second = (
            Overlapping(self.driver, self._fake, self.settings.timeout, has_tools=True)
            for _ in range(2)
        )
        first.other, second.other, self._open = second, first, [first, second]
        return first

    async def play(self, scenario: Scenario, *, tools: bool = True) -> Episode:
        """Play a scenario once for the whole run, since the history checks read it too."""
        self.require(tools=tools)
        if scenario not in self._episodes:
            try:
                self._episodes[scenario] = await self._play(scenario)
            except (Skip, Blocked) as verdict:
                self._episodes[scenario] = verdict
        if isinstance(episode := self._episodes[scenario], Exception):
            raise episode
        return episode

    async def _play(self, scenario: Scenario) -> Episode:
        chat, before, after = await self.conversation(tools=False), None, None
        has_history = self.traits.has_history
        if has_history and (failure := failure_of(before := await chat.say())):
            raise Inconclusive.blocked_by("basics.reply", failure)
        turn = await scenario(self, chat)
        require_request(chat.turns[1 if before else 0])
        if has_history and not (turn.hung or turn.crashed):
            after = await chat.say()
        return Episode(before, turn, after, tuple(chat.turns))


def require_request(turn: Turn) -> None:
    """An error is a fine answer to a fault, but only from an agent that met the fault."""
    if not turn.requests:
        failure = failure_of(turn) or turn.finding("the agent did not ask the model")
        raise Inconclusive.blocked_by("basics.reply", failure)


def stuck(turn: Turn, fault: str) -> Finding | None:
    """Raising is a fine answer to any fault. Hanging and crashing never are."""
    if turn.hung or turn.crashed:
        what = "hangs" if turn.hung else "crashes its process"
        return turn.finding(f"the agent {what} after {fault}", details=turn.details)
    return None


def prefixed(when: str, failure: Finding) -> Finding:
    """The failure of a turn, told with what brought it about."""
    return Finding(f"{when}, {failure.summary}", **failure.evidence).because(when)


def first_of(findings: list[Finding]) -> Finding:
    """The first finding's story, and the others in a line each."""
    others = [finding.summary for finding in findings[1:]]
    return Finding.first_of(findings, **({"also": others} if others else {}))
