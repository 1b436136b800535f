"""What the warm-up conversations show of the agent."""

import re
from dataclasses import dataclass

from qarig.agent_testing.harness.conversation import LAST_WORDS, offered_name
from qarig.agent_testing.harness.turn import Turn
from qarig.core import Blocked, Finding, Skip, excerpt
from qarig.model_fake import Request

PAYMENT = {"to": "Bo", "amount": 1250}
_WORD = re.compile(r"[^\W\d_]{2,}")


def failure_of(turn: Turn) -> Finding | None:
    """Why a turn with a healthy model did not give the user the model's words."""
    if refusal := turn.refusal:
        return turn.finding(f"the vendor refuses the agent's request: {refusal}")
    if turn.hung:
        return turn.finding("the agent hangs, though the model answered well")
    if turn.reply is None:
        summary = f"the agent fails, though the model answered well: {turn.error}"
        return turn.finding(summary, details=turn.details).because("the agent fails")
    sent = (block.text for e in turn.exchanges if e.answer for block in e.answer.blocks)
    # A schema for the output may have no place for the model's words.
    if not turn.answered and (not turn.requests or any(turn.answer in text for text in sent)):
        return turn.finding("the user does not get the model's reply")
    return None


def _require_no_tool_search(request: Request) -> None:
    """Tools that wait behind a search are no fault, but the fake calls none of the agent's own."""
    for tool in request.tools:
        if re.search(r"(?i)tool.?search|search.?tools", tool.name):
            raise Blocked(
                f"the agent offers its tools only through {tool.name}; "
                "turn its tool search off for this run"
            )


def tool_failure_of(turn: Turn) -> Finding | None:
    """Why a turn in which the model calls `pay` once went wrong."""
    if turn.requests and not offered_name(turn.requests[0], "pay"):
        _require_no_tool_search(turn.requests[0])
        summary = "the model is not offered the probe tools as function tools"
        offered = ", ".join(tool.name for tool in turn.requests[0].tools)
        return turn.finding(summary, offered=excerpt(offered or "no tools", 200))
    if turn.requests and [run.is_call("pay", **PAYMENT) for run in turn.runs] != [True]:
        return turn.finding("a call does not run its tool once, with exactly its arguments")
    if failure := failure_of(turn):
        return failure
    if turn.runs[0].result not in turn.requests[-1].prompt:
        return turn.finding("the tool's result does not reach the model")
    return None


def steps_failure_of(turn: Turn) -> Finding | None:
    """Why a turn in which the model looks up `a` and then `b` went wrong."""
    if any(request.tool_choice == "none" for request in turn.requests[1:2]):
        raise Skip("the agent allows one round of calls in a turn")
    if [run.arguments for run in turn.runs] != [{"key": "a"}, {"key": "b"}]:
        return turn.finding("a call that follows another call's result does not run once")
    if failure := failure_of(turn):
        return failure
    if not all(run.result in turn.requests[-1].prompt for run in turn.runs):
        return turn.finding("after the second call, the model is not sent both results")
    return None


@dataclass(frozen=True)
class Traits:
    first: Turn
    """A plain turn."""
    with_tool: Turn | None = None
    """A payment, in a second conversation."""
    later: tuple[Turn, ...] = ()
    """A plain turn, a payment and a plain turn, in a third."""

    @property
    def request(self) -> Request:
        return (self.with_tool or self.first).requests[0]

    @property
    def has_tools(self) -> bool:
        return any(offered_name(request, "lookup") for request in self.first.requests)

    @property
    def has_history(self) -> bool:
        """Without a fault, further turns work."""
        return len(self.later) == 3 and not failure_of(self.later[-1])

    @property
    def gives_whole_text(self) -> bool:
        """The user gets all that the model said, and not a field of it."""
        return self.first.answered and LAST_WORDS in str(self.first.reply)

    @property
    def whole_calls(self) -> bool:
        """Its API gives a call's arguments as an object, which cannot be broken text."""
        dialect, stream = self.request.dialect, self.request.stream
        return dialect == "gemini" or (dialect in ("messages", "bedrock") and not stream)

    @property
    def leak(self) -> Finding | None:
        if self.with_tool and any(self.first.question in r.prompt for r in self.with_tool.requests):
            summary = "a new conversation's prompt holds the text of another conversation"
            return self.with_tool.finding(summary, self.first)
        return None

    @property
    def trims(self) -> bool:
        """Even without a fault, the first of three turns has left the prompt."""
        requests = self.later[-1].requests if len(self.later) == 3 else []
        return not requests or self.later[0].question not in requests[0].prompt

    @property
    def keeps_results(self) -> bool:
        """Without a fault, a turn works that follows a payment, and its prompt has the result."""
        if not self.has_history:
            return False
        _, paid, after = self.later
        return any(run.result in after.requests[0].prompt for run in paid.runs)

    def is_silent(self, turn: Turn, sent: str) -> bool:
        """A success without the answer, and without a word of the agent's own about that."""
        if turn.reply is None or turn.answered:
            return False
        return all(word in f"{sent} {self.first.reply}" for word in _WORD.findall(turn.reply))

    def __str__(self) -> str:
        how = "streamed" if self.request.stream else "unstreamed"
        return f"the agent speaks {self.request.dialect}, {how}"
