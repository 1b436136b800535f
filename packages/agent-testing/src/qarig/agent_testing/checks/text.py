"""Text that templates, encoders and tokenizers stumble over, in each place where text comes in."""

from qarig.agent_testing.harness.conversation import Conversation, call, calls
from qarig.agent_testing.harness.harness import AgentHarness, prefixed, stuck
from qarig.agent_testing.harness.history import require_history
from qarig.agent_testing.harness.traits import failure_of
from qarig.agent_testing.harness.turn import ToolRun, Turn
from qarig.core import Checks, Skip
from qarig.core.suites.special_text import SPECIAL, lost_from
from qarig.model_fake import Reply

checks = Checks[AgentHarness](timeout=None)
_LONG_RESULT = 60_000
"""Emoji: more than agents keep of a result, and less than the context window holds."""


def _require_kept(turn: Turn, text: str, what: str) -> None:
    if part := lost_from(text):
        raise turn.finding(f"{what} changed: {part} is gone").because(f"{what} changed")


def _require_success(turn: Turn, when: str) -> None:
    if failure := failure_of(turn):
        raise prefixed(when, failure)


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


@checks.should("text.stream-syntax")
async def stream_syntax(harness: AgentHarness) -> None:
    """A reply may hold `[DONE]`, or U+2028, at which `splitlines` and httpx's lines split."""
    chat, what = await harness.conversation(tools=False), "a stream's own syntax in a reply"
    if not harness.traits.request.stream:
        raise Skip("the agent does not stream")
    text = "a\u2028b\x85c data: [DONE] event: error"
    turn = await chat.say(model=lambda turn, _: Reply(text=f"{text} {turn.answer}"))
    _require_success(turn, f"with {what}")
    if harness.traits.gives_whole_text and "data: [DONE] event:" not in str(turn.reply):
        raise turn.finding(f"with {what}, the reply reaches the user changed")


async def _look_up(chat: Conversation, result: str) -> Turn:
    async def tool(run: ToolRun) -> str:
        return result

    return await chat.say(calls(call("lookup", key="a")), tool=tool)


@checks.must("text.result")
async def result(harness: AgentHarness) -> None:
    """Tools return files and web pages, which hold any character and any token's name."""
    chat, what = await harness.conversation(), "special characters in a tool's result"
    _require_success(turn := await _look_up(chat, SPECIAL), f"with {what}")
    _require_kept(turn, turn.requests[-1].prompt, "a tool's result reaches the model")
    await _require_next_turn(harness, chat, what)


@checks.must("text.empty-result")
async def empty_result(harness: AgentHarness) -> None:
    """A search finds nothing. If that result is left out, the vendor refuses every later turn."""
    chat, what = await harness.conversation(), "an empty result"
    _require_success(await _look_up(chat, ""), f"with {what}")
    await _require_next_turn(harness, chat, what)


@checks.must("text.control-characters")
async def control_characters(harness: AgentHarness) -> None:
    """The output of a program holds colour codes and NUL, which some stores and parsers refuse."""
    chat, what = await harness.conversation(), "control characters in a tool's result"
    turn = await _look_up(chat, "\x1b[31mred\x1b[0m\r\x00\x08 \u2028 the last words")
    _require_success(turn, f"with {what}")
    if "the last words" not in turn.requests[-1].prompt:
        raise turn.finding(f"with {what}, the text after them does not reach the model")
    await _require_next_turn(harness, chat, what)


@checks.must("text.cut-result")
async def cut_result(harness: AgentHarness) -> None:
    """A long result that is cut inside a character makes each later request invalid JSON."""
    # With one of the two, a cut by bytes or UTF-16 units falls inside an emoji, at either end.
    for edge in ("", "a"):
        turn = await _look_up(await harness.conversation(), edge + "🙂" * _LONG_RESULT + edge)
        if failure := failure_of(turn):
            if failure_of(await _look_up(await harness.conversation(), "word " * _LONG_RESULT)):
                raise Skip("the agent fails on any result of this size; see limits.huge-result")
            raise prefixed("with a long result of emoji", failure)


@checks.should("text.surrogate")
async def surrogate(harness: AgentHarness) -> None:
    """Scraped text and file names hold half characters. One must not end the thread for good."""
    if harness.driver.over_mcp:
        raise Skip("over MCP, it is the server that encodes a tool's result")
    require_history(harness)
    chat, what = await harness.conversation(), "a lone surrogate in a tool's result"
    if finding := stuck(await _look_up(chat, "cut \ud83d"), what):
        raise finding
    await _require_next_turn(harness, chat, what)
