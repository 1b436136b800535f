"""One turn of a conversation: what the model sent, what ran, and what the user got."""

import json
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from qarig.core import Finding, evidence, excerpt
from qarig.model_fake import Exchange, Reply, Request, ToolCall

_FAULTS = {
    "cut": "the connection dropped",
    "truncate": "the response ended early",
    "stream_error": "an error event",
    "empty": "an empty reply",
}


def marker() -> str:
    """A word that stands nowhere else."""
    return f"x{secrets.randbelow(10**9):09}"


@dataclass
class ToolRun:
    """A probe tool really ran."""

    name: str
    arguments: dict[str, Any]
    result: str = field(default_factory=marker)
    finished: bool = False

    def is_call(self, name: str, **arguments: Any) -> bool:
        """With exactly these arguments: `1` is not `True` or `1.0`."""
        ours, theirs = (json.dumps(a, sort_keys=True) for a in (self.arguments, arguments))
        return (self.name, ours) == (name, theirs)

    def __str__(self) -> str:
        shown = ", ".join(f"{key}={excerpt(repr(v), 60)}" for key, v in self.arguments.items())
        return f"{self.name}({shown})"


def _describe_call(call: ToolCall, reply: Reply) -> str:
    given = (
        "".join(call.fragments[: 1 if reply.fault else None]) if call.fragments else call.arguments
    )
    if given == "" or reply.after == "call_name":
        return f"the name {call.name}"
    return f"{call.name} {given if isinstance(given, str) else json.dumps(given)}"


def describe(reply: Reply) -> str:
    """What the model sent, in a line."""
    if reply.error and not reply.fault:
        return f"the error {reply.error}"
    said = [_describe_call(call, reply) for call in reply.tool_calls]
    said += [f"{'the start of ' * bool(reply.fault)}{reply.text!r}"] if reply.text else []
    said += [f"the refusal {reply.refusal!r}"] if reply.refusal else []
    ending = _FAULTS.get(reply.fault or "") or (reply.stop and f"the stop reason {reply.stop}")
    return ", then ".join(filter(None, [" and ".join(said), ending]))


@dataclass
class Turn:
    """What happened between the user's text and the agent's reply.

    `requests` are those that the model answered, and `runs` the tools that ran. `reply` is `None`
    if the agent raised `error`, or `hung`.
    """

    question: str = field(default_factory=marker)
    answer: str = field(default_factory=marker)
    requests: list[Request] = field(default_factory=list)
    sent: list[Reply] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    runs: list[ToolRun] = field(default_factory=list)
    reply: str | None = None
    error: str | None = None
    details: str = ""
    hung: bool = False
    crashed: bool = False
    can_cancel: bool = False
    moments: list[tuple[float, str, str]] = field(default_factory=list)

    @property
    def answered(self) -> bool:
        """The user got the model's last words."""
        return self.answer in (self.reply or "")

    @property
    def seconds(self) -> float:
        return self.moments[-1][0] - self.moments[0][0]

    @property
    def refusal(self) -> str | None:
        """Why the vendor would have refused a request of this turn."""
        return next((exchange.error for exchange in self.exchanges if exchange.refused), None)

    @property
    def outcome(self) -> str:
        if self.reply is not None:
            return f"a success: {self.reply.strip()!r}"
        if self.hung:
            return "nothing: the agent hung"
        return "nothing yet" if self.error is None else f"an error: {self.error}"

    def note(self, lane: str, text: str) -> None:
        self.moments.append((time.monotonic(), lane, text))

    def finding(self, summary: str, *others: "Turn", **more: object) -> Finding:
        """A finding that tells this turn's story, and draws it together with the other turns."""
        moments = sorted(moment for turn in (self, *others) for moment in turn.moments)
        drawn = [
            evidence.Moment(lane=lane, at_ms=round((at - moments[0][0]) * 1000), text=text)
            for at, lane, text in moments
        ]
        story = {
            "the model sent": excerpt("; then ".join(map(describe, self.sent)) or "nothing", 200),
            "what ran": excerpt(", ".join(map(str, self.runs)) or "nothing", 200),
            "the user got": excerpt(self.outcome, 200),
        }
        return Finding(summary, **story, **more, **evidence.timeline(drawn))
