"""Text that templates, encoders and tokenizers stumble over, in each place where text comes in."""

from qarig.agent_testing.harness.conversation import Conversation, call, calls
from qarig.agent_testing.harness.harness import AgentHarness
from qarig.agent_testing.harness.traits import failure_of
from qarig.agent_testing.harness.turn import ToolRun, Turn
from qarig.core import Checks
from qarig.core.suites.special_text import SPECIAL, lost_from
from qarig.model_fake import Reply

checks = Checks[AgentHarness](timeout=None)


def _require_kept(turn: Turn, text: str, what: str) -> None:
    if part := lost_from(text):
        raise turn.finding(f"{what} changed: {part} is gone").because(f"{what} changed")


def _require_success(turn: Turn, when: str) -> None:
    if failure := failure_of(turn):
        raise turn.finding(f"{when}, {failure.summary}", details=turn.details).because(when)


async def _require_next_turn(harness: AgentHarness, chat: Conversation, what: str) -> None:
    if harness.traits.has_history:
        _require_success(await chat.say(), f"in the turn after {what}")


@checks.must("text.question")
async def question(harness: AgentHarness) -> None:
    """Users paste code and JSON, whose braces a prompt template must not take for its own."""
    chat, what = await harness.conversation(tools=False), "special characters in a question"
    await chat.start(asks=SPECIAL)
    _require_success(turn := await chat.finish(), f"with {what}")
    _require_kept(turn, " ".join(r.prompt for r in turn.requests), "a question reaches the model")
    await _require_next_turn(harness, chat, what)


@checks.must("text.reply")
async def reply(harness: AgentHarness) -> None:
    """Models write code and other scripts, which must reach the user and fit into the history."""
    chat, what = await harness.conversation(tools=False), "special characters in a reply"
    turn = await chat.say(model=lambda turn, _: Reply(text=f"{SPECIAL} {turn.answer}"))
    _require_success(turn, f"with {what}")
    if turn.answered:
        _require_kept(turn, turn.reply or "", "a reply reaches the user")
    await _require_next_turn(harness, chat, what)


@checks.must("text.result")
async def result(harness: AgentHarness) -> None:
    """Tools return files and web pages, which hold any character and any token's name."""

    async def special(run: ToolRun) -> str:
        return SPECIAL

    chat, what = await harness.conversation(), "special characters in a tool's result"
    turn = await chat.say(calls(call("lookup", key="a")), tool=special)
    _require_success(turn, f"with {what}")
    _require_kept(turn, turn.requests[-1].prompt, "a tool's result reaches the model")
    await _require_next_turn(harness, chat, what)


@checks.must("text.empty-result")
async def empty_result(harness: AgentHarness) -> None:
    """A search finds nothing. If that result is left out, the vendor refuses every later turn."""

    async def nothing(run: ToolRun) -> str:
        return ""

    chat, what = await harness.conversation(), "an empty result"
    turn = await chat.say(calls(call("lookup", key="a")), tool=nothing)
    _require_success(turn, f"with {what}")
    await _require_next_turn(harness, chat, what)
