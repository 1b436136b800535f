"""One message, with what the fake model will do about it."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from qarig.kernel_testing.suite.invariants import MARK, Message
from qarig.model_fake import Gate, Reply, Rule, ToolCall

if TYPE_CHECKING:
    from qarig.kernel_testing.suite.rig import Rig

Hold = Literal["start", "midway", "tool"]
"""Where a run is kept: before the model's first byte, in its text, or in the tool's call."""

_WORDS_BEFORE_HOLD = 3


@dataclass
class Turn(Message):
    at: int = 0
    """The replica that it was posted on."""
    gate: Gate | None = None
    posting: asyncio.Task[None] | None = None
    rules: list[Rule] = field(default_factory=list)
    cancel_hung: bool = False
    """The request to cancel it got no answer."""

    @property
    def when(self) -> dict[str, Any]:
        """A prompt also holds earlier messages, and the server's own: the last marker counts."""
        return {"prompt_regex": rf"{self.marker}(?![\s\S]*{MARK})"}

    @property
    def model_calls(self) -> int:
        """How often the reply was asked for, without side calls."""
        return sum(rule.used for rule in self.rules[:-1])

    def script(
        self, rig: "Rig", *, tool: str | None, hold: Hold | None, times: int | None, **reply: Any
    ) -> None:
        """`reply` holds further fields of the fake's `Reply`, for the first `times` calls."""
        fake, main = rig.fake, self.when | rig.main_call
        if hold == "tool":
            rig.effects.hold(self.note)
        elif hold:
            self.gate = fake.gate(self.marker)
            reply |= {
                "gate": self.marker,
                "after": _WORDS_BEFORE_HOLD if hold == "midway" else None,
            }
        if tool:
            call = ToolCall(name=tool, arguments={"note": self.note})
            first: dict[str, Any] = main | {"tool": tool, "tool_result": False}
            self.rules.append(fake.rule(Reply(tool_calls=(call,), **reply), **first))
        self.rules.append(fake.rule(Reply(text=self.answer, **reply), times=times, **main))
        if times:
            self.rules.append(fake.rule(self.answer, **main))
        self.rules.append(fake.rule(self.answer, **self.when))

    def release(self, rig: "Rig") -> None:
        rig.effects.release(self.note)
        if self.gate:
            self.gate.release()
