"""What the fake model and the tool do about each message."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from qarig.kernel_testing.harness.invariants import MARK, Message
from qarig.kernel_testing.harness.tool_counter import ToolCallCounter
from qarig.model_fake import FakeModel, Gate, Reply, Rule, ToolCall

Hold = Literal["start", "midway", "tool"]
"""Where a run is paused: before the model's first byte, in its text, or in the tool's call."""

_WORDS_BEFORE_HOLD = 3


@dataclass
class Turn(Message):
    """One message, with its post and the fake model's rules for it."""

    at: int = 0
    """The replica that it was posted on."""
    asks: str = ""
    """Text after the marker."""
    gate: Gate | None = None
    posting: asyncio.Task[None] | None = None
    rules: list[Rule] = field(default_factory=list)
    summary_rule: Rule | None = None
    model_fails: bool = False
    """The script has the model answer it with an error."""
    start: int = 0
    """How often its replica had been started again before."""
    settled: bool = False
    """The server has shown its run as ended or waiting, so its request is over."""
    cancel_hung: bool = False
    """The request to cancel it got no answer."""

    @property
    def text(self) -> str:
        return f"{super().text} {self.asks}".strip()

    @property
    def second_note(self) -> str:
        """For a further call in the same run."""
        return f"{self.note[:-1]}1"

    @property
    def when(self) -> dict[str, Any]:
        """A prompt also holds earlier messages, and the server's own: the last marker counts."""
        return {"prompt_regex": rf"{self.marker}(?![\s\S]*{MARK})"}

    @property
    def model_calls(self) -> int:
        """How often the reply was asked for, without side calls."""
        return sum(rule.used for rule in self.rules[:-1])


Calls = Callable[[Turn], Sequence[Reply]]
"""The replies with calls that the model gives, one after the other, before its answer."""


@dataclass(frozen=True)
class ModelScript:
    fake: FakeModel
    tool_counter: ToolCallCounter
    main_call: Mapping[str, Any]
    tool_name: str | None
    free_tool_name: str | None = None
    """A tool that needs no approval, beside one that does."""

    def call(self, note: str) -> ToolCall:
        assert self.tool_name
        return ToolCall(name=self.tool_name, arguments={"note": note})

    def add(
        self,
        turn: Turn,
        *,
        tool: bool = False,
        hold: Hold | None = None,
        times: int | None = None,
        summaries: bool = False,
        says: str = "",
        calls: Calls | None = None,
        **reply: Any,
    ) -> None:
        """`reply` holds further fields of the fake's `Reply`, for the first `times` calls.

        `says` is text before the answer. `calls` takes the place of the one call that `tool` makes.
        """
        fake, main = self.fake, {**turn.when, **self.main_call}
        turn.model_fails = "error" in reply
        if summaries:
            # A call that holds the answer to its last question is about the turn, and not for it.
            about = rf"{turn.marker}(?![\s\S]*{MARK})[\s\S]*{turn.words[-1]}"
            turn.summary_rule = fake.rule(turn.summary, prompt_regex=about)
        if hold == "tool":
            self.tool_counter.hold(turn.note)
        elif hold:
            turn.gate = fake.gate(turn.marker)
            after = _WORDS_BEFORE_HOLD if hold == "midway" else None
            reply |= {"gate": turn.marker, "after": after}
        first: dict[str, Any] = main | {"tool": self.tool_name, "tool_result": False}
        if calls:
            opening, *later = calls(turn)
            turn.rules.append(fake.rule(opening, times=times, **first))
            turn.rules += [fake.rule(r, times=1, **first | {"tool_result": True}) for r in later]
        elif tool and self.tool_name:
            calling = Reply(tool_calls=(self.call(turn.note),), **reply)
            turn.rules.append(fake.rule(calling, **first))
        answer = Reply(text=f"{says} {turn.answer}".lstrip(), **reply)
        turn.rules.append(fake.rule(answer, times=times, **main))
        if times:
            turn.rules.append(fake.rule(turn.answer, **main))
        turn.rules.append(fake.rule(turn.answer, **turn.when))

    def held_ports(self, turn: Turn) -> list[int]:
        """The client port of each call that has reached the turn's hold."""
        if turn.gate:
            return [exchange.peer_port for exchange in turn.gate.arrivals]
        return self.tool_counter.calls.get(turn.note, [])

    def refusal(self, turns: Sequence[Turn]) -> str:
        """Why the fake refused a request for one of these turns, as a real provider would."""
        markers = [turn.marker.encode() for turn in turns if not turn.model_fails]
        for exchange in self.fake.journal:
            if exchange.error and any(marker in exchange.body for marker in markers):
                why = f"{exchange.status}: {exchange.error}"
                return f"the fake model refused the server's request with {why}"
        return ""

    def release(self, turn: Turn) -> None:
        self.tool_counter.release(turn.note)
        if turn.gate:
            turn.gate.release()
