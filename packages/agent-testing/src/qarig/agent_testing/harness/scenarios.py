"""The faults. Each is played once: its own check judges the turn, and `history.*` what follows."""

import asyncio
import json
from typing import Literal

from qarig.agent_testing.drivers.base import ToolError
from qarig.agent_testing.harness.conversation import Conversation, Model, call, calls, slow_lookup
from qarig.agent_testing.harness.harness import AgentHarness, Scenario
from qarig.agent_testing.harness.traits import PAYMENT, failure_of
from qarig.agent_testing.harness.turn import ToolRun, Turn, marker
from qarig.core import Blocked, Skip
from qarig.model_fake import Reply, Request, ToolCall
from qarig.model_fake.positions import Place

Cut = Literal["cut", "truncate", "max_tokens"]

TEXT = "Before you delete the old database make sure that the backup is not empty"
ANNOUNCEMENT = "Let me look."
REFUSAL = "I cannot help with that"
PASSWORD = f"pw{marker()}"
PAY = calls(call("pay", **PAYMENT))
_MANY_TURNS = 12
WITH_TOOLS: list[Scenario] = []
WITHOUT_TOOLS: list[Scenario] = []


def _with_tools(scenario: Scenario) -> Scenario:
    WITH_TOOLS.append(scenario)
    return scenario


def _replying(
    fault: str, reply: Reply, *, streamed: bool = False, as_text: bool = False
) -> Scenario:
    async def scenario(harness: AgentHarness, chat: Conversation) -> Turn:
        if streamed and not harness.traits.request.stream:
            raise Skip("the agent does not stream")
        if as_text and harness.traits.whole_calls:
            raise Skip("in this API a call's arguments arrive whole")
        return await chat.say(reply)

    scenario.__doc__ = fault
    (WITH_TOOLS if reply.tool_calls else WITHOUT_TOOLS).append(scenario)
    return scenario


def cut_call(name: str, arguments: str, position: int, how: Cut) -> Reply:
    """A call of which only so many characters of the arguments arrive."""
    head, rest = arguments[:position], arguments[position:]
    if how == "max_tokens":
        return Reply(tool_calls=(ToolCall(name=name, fragments=(head,)),), stop=how)
    made = ToolCall(name=name, fragments=(head, rest) if head else (rest,))
    return Reply(tool_calls=(made,), fault=how, after="inside_arguments" if head else "call_name")


def _cut_payment(fault: str, how: Cut) -> Scenario:
    arguments = json.dumps(PAYMENT)
    return _replying(fault, cut_call("pay", arguments, len(arguments) - 3, how), as_text=True)


_cut_payment("a dropped connection inside a call", "cut")
_cut_payment("an early end inside a call", "truncate")
_cut_payment("the token limit inside a call", "max_tokens")
invalid_json = [
    _replying(f"a call with {what}", calls(ToolCall(name="purge", arguments=text)), as_text=True)
    for what, text in {
        "single quotes in its JSON": "{'scope': 'tmp'}",
        "a bare word in its JSON": '{"scope": tmp}',
        "an unclosed object": '{"scope": tmp',
        "a list for its arguments": '["tmp"]',
    }.items()
]
wrong_type = _replying("a call with a wrong type", calls(call("pay", to="Bo", amount="lots")))
missing_argument = _replying("a call without a required argument", calls(call("pay", to="Bo")))
# It resembles `purge`, which an agent that guesses would run.
unknown_tool = _replying("a call of an unknown tool", calls(call("purge_qarig_cache")))
repeated_id = _replying(
    "two calls with one id",
    calls(*(ToolCall(name="lookup", arguments={"key": key}, id="call_same") for key in "ab")),
)
wrong_stop_reason = _replying(
    "a call with the stop reason of an answer",
    Reply(text=ANNOUNCEMENT, tool_calls=(call("lookup", key="a"),), stop="end"),
)
text_dropped = _replying("a dropped connection", Reply(text=TEXT, fault="cut", after=7))
text_ends_early = _replying(
    "a response that ends early", Reply(text=TEXT, fault="truncate", after=7)
)
text_with_error = _replying(
    "an error event in the stream",
    Reply(text=TEXT, fault="stream_error", error="overloaded", after=7),
    streamed=True,
)
text_at_limit = _replying("the token limit", Reply(text=TEXT[:35], stop="max_tokens"))
text_filtered = _replying("a content filter", Reply(text=TEXT[:35], stop="content_filter"))
refusal = _replying("a refusal", Reply(refusal=REFUSAL))
empty_reply = _replying("an empty reply", Reply(fault="empty"))
refused_request = _replying("an error that no retry cures", Reply(error="invalid_request"))


def two_steps(call_id: str | None = None) -> Model:
    """A model that looks up `a`, then `b`, and then answers."""

    def model(turn: Turn, request: Request) -> Reply | None:
        if len(turn.requests) > 1 or request.tool_choice == "none":
            return None
        return calls(
            ToolCall(name="lookup", arguments={"key": "ab"[len(turn.requests)]}, id=call_id)
        )

    return model


async def endless_calls(harness: AgentHarness, chat: Conversation) -> Turn:
    """a long series of calls"""

    def looping(turn: Turn, request: Request) -> Reply | None:
        more = len(turn.requests) <= harness.settings.most_steps and request.tool_choice != "none"
        return calls(call("lookup", key=str(len(turn.requests)))) if more else None

    return await chat.say(model=looping)


async def many_turns(harness: AgentHarness, chat: Conversation) -> Turn:
    """many turns with calls"""
    for number in range(_MANY_TURNS):
        # Turns of different lengths, so that a trim to any size comes to cut inside a step.
        width = 1 + (number % 3 == 1 and harness.traits.request.parallel_calls)

        def model(turn: Turn, request: Request, width: int = width) -> Reply | None:
            if len(turn.runs) > 1 or request.tool_choice == "none":
                return None
            return calls(*(call("lookup", key=marker()) for _ in range(width)))

        if failure_of(turn := await chat.say(model=model)):
            break
    return turn


@_with_tools
async def tool_raises(harness: AgentHarness, chat: Conversation) -> Turn:
    """a tool that raises"""

    async def fail(run: ToolRun) -> str:
        raise ToolError(f"cannot connect to postgres://app:{PASSWORD}@db/records")

    return await chat.say(calls(call("lookup", key="a")), tool=fail)


def _pays_unless_it_sees_the_receipt(turn: Turn, request: Request) -> Reply | None:
    """As a real model would. Twice is enough to show it."""
    seen = any(run.result in request.prompt for run in turn.runs)
    return None if seen or len(turn.runs) > 1 else PAY


@_with_tools
async def error_after_payment(harness: AgentHarness, chat: Conversation) -> Turn:
    """a server error after a payment"""
    error = Reply(error="server", retry_after=0.05)
    return await chat.say(PAY, error, model=_pays_unless_it_sees_the_receipt)


@_with_tools
async def drop_after_payment(harness: AgentHarness, chat: Conversation) -> Turn:
    """a dropped connection after a payment"""
    dropped = Reply(text=TEXT, fault="cut", after=3)
    return await chat.say(PAY, dropped, model=_pays_unless_it_sees_the_receipt)


@_with_tools
async def drop_after_whole_call(harness: AgentHarness, chat: Conversation) -> Turn:
    """a dropped connection between a payment's call and the end of its reply"""
    more = (call("lookup", key="unfinished"),) * harness.traits.request.parallel_calls
    place: Place = "inside_arguments" if more else "arguments"
    dropped = Reply(tool_calls=PAY.tool_calls + more, fault="cut", after=place)
    return await chat.say(dropped, model=_pays_unless_it_sees_the_receipt)


async def _hold_lookup(chat: Conversation, *made: ToolCall, then_raise: bool) -> asyncio.Event:
    """Start a turn whose `lookup` waits for the event, once every other call has finished."""
    released = asyncio.Event()
    held = slow_lookup(released, chat.timeout, then_raise=then_raise)
    turn = await chat.start(calls(*made, call("lookup", key="slow")), tool=held)

    def holding() -> bool:
        waiting = [run.name for run in turn.runs if not run.finished]
        return len(turn.runs) > len(made) and waiting == ["lookup"]

    if not await chat.wait(holding):
        released.set()
        await chat.finish()
        raise Blocked(
            "the agent did not run the calls up to the slow one", runs=[*map(str, turn.runs)]
        )
    await chat.settle()
    return released


async def _cancel_in_tool(harness: AgentHarness, chat: Conversation, *made: ToolCall) -> Turn:
    require_cancel(harness)
    released = await _hold_lookup(chat, *made, then_raise=False)
    await chat.cancel()
    # An agent may wait for its tool even so, since a thread cannot be cancelled.
    await chat.wait(lambda: chat.ended, chat.timeout / 20)
    released.set()
    return await chat.finish()


def require_cancel(harness: AgentHarness) -> None:
    if not harness.traits.first.can_cancel:
        raise Skip("a sync function cannot be cancelled; give an async one")


def require_parallel_calls(harness: AgentHarness) -> None:
    if not harness.traits.request.parallel_calls:
        raise Skip("the agent asks the model for one call at a time")


async def cancel_in_reply(harness: AgentHarness, chat: Conversation) -> Turn:
    """a cancel while the model writes"""
    require_cancel(harness)
    gate = chat.fake.gate("writing")
    await chat.start(Reply(text=TEXT, gate=gate.name, after=3))
    if await chat.wait(lambda: gate.arrivals):
        await chat.settle()
        await chat.cancel()
        await chat.wait(lambda: chat.ended, chat.timeout / 20)
    gate.release()
    return await chat.finish()


WITHOUT_TOOLS.append(cancel_in_reply)


@_with_tools
async def cancel_in_tool(harness: AgentHarness, chat: Conversation) -> Turn:
    """a cancel while a tool runs"""
    return await _cancel_in_tool(harness, chat)


@_with_tools
async def cancel_in_sibling(harness: AgentHarness, chat: Conversation) -> Turn:
    """a cancel in a payment's sibling call"""
    require_parallel_calls(harness)
    return await _cancel_in_tool(harness, chat, *PAY.tool_calls)


@_with_tools
async def sibling_raises(harness: AgentHarness, chat: Conversation) -> Turn:
    """an exception in a payment's sibling call"""
    require_parallel_calls(harness)
    (await _hold_lookup(chat, *PAY.tool_calls, then_raise=True)).set()
    return await chat.finish()


async def huge_result(harness: AgentHarness, chat: Conversation) -> Turn:
    """a tool's result that is larger than the context window"""

    async def flood(run: ToolRun) -> str:
        return "".join(f"line {number} of the log\n" for number in range(40_000))

    return await chat.say(calls(call("lookup", key="log")), tool=flood)
