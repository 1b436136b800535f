"""What the model is sent in later turns, after each fault and without one."""

import contextlib
import json
from collections.abc import Callable
from itertools import pairwise

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.conversation import call
from qarig.agent_testing.harness.harness import AgentHarness, Episode, first_of, prefixed
from qarig.agent_testing.harness.history import (
    all_requests,
    healthy_turns,
    history_failure_of,
    miscounted,
    next_requests,
    require_history,
)
from qarig.agent_testing.harness.traits import failure_of
from qarig.agent_testing.harness.turn import Turn
from qarig.core import Blocked, Checks, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.model_fake import Block, Reply, Request

checks = Checks[AgentHarness](timeout=None)


def _blocks(request: Request, kind: str) -> list[Block]:
    return [block for m in request.messages for block in m.blocks if block.kind == kind]


@checks.must("history.remembers")
async def remembers(harness: AgentHarness) -> None:
    """The model can follow a conversation only if it gets the earlier turns, once and in order."""
    if finding := history_failure_of(healthy_turns(harness)):
        raise finding


@checks.must("history.isolation")
async def isolation(harness: AgentHarness) -> None:
    """A history that conversations share shows one user's words to another."""
    harness.require()
    if leak := harness.traits.leak:
        raise leak


async def _after_each_fault(
    harness: AgentHarness, judge: Callable[[Episode, Turn], str | None]
) -> Observed:
    require_history(harness)
    findings, blocked, judged = [], None, 0
    for scenario in (*scenarios.WITH_TOOLS, *scenarios.WITHOUT_TOOLS):
        try:
            episode = await harness.play(scenario, tools=scenario in scenarios.WITH_TOOLS)
            if not (after := episode.after):
                raise Blocked(f"the agent hung or crashed after {scenario.__doc__}")
            problem = judge(episode, after)
        except Skip:
            continue
        except Blocked as verdict:
            blocked = verdict
            continue
        if problem:
            summary = f"after {scenario.__doc__}, {problem}"
            findings.append(
                episode.turn.finding(summary, after).because(f"after {scenario.__doc__}")
            )
        judged += 1
    if findings:
        raise first_of(findings)
    if blocked:
        raise blocked
    return Observed(f"after {count(judged, 'fault')}")


def _is_json_of(text: str, value: object) -> bool:
    with contextlib.suppress(ValueError):
        return bool(json.loads(text) == value)
    return False


def _repeats_an_id(request: Request) -> bool:
    ids = [block.id for block in _blocks(request, "call") if block.id]
    return len(set(ids)) < len(ids)


@checks.must("history.accepted")
async def accepted(harness: AgentHarness) -> Observed:
    """A history that keeps a call without its result is refused for ever: the thread is dead."""

    def judge(episode: Episode, after: Turn) -> str | None:
        if refusal := after.refusal:
            return f"the vendor refuses the next turn: {refusal}"
        if failure_of(after):
            return f"the next turn fails, and the user gets {after.outcome}"
        strict = after.requests[0].dialect in ("messages", "bedrock")
        if strict and _repeats_an_id(after.requests[0]):
            return "the vendor refuses the next turn: two calls have one id"
        return None

    return await _after_each_fault(harness, judge)


@checks.must("history.valid-json")
async def valid_json(harness: AgentHarness) -> Observed:
    """Servers that parse the history, such as vLLM, refuse each request with broken arguments."""

    def judge(episode: Episode, after: Turn) -> str | None:
        requests = all_requests(episode.turn, after)
        for block in (block for request in requests for block in _blocks(request, "call")):
            try:
                json.loads(block.text or "{}")
            except ValueError:
                return f"the history has a call whose arguments are not JSON: {block.text}"
        return None

    return await _after_each_fault(harness, judge)


@checks.must("history.once")
async def once(harness: AgentHarness) -> Observed:
    """A fault must not double a turn in the history, or wipe the turns before it."""

    def judge(episode: Episode, after: Turn) -> str | None:
        assert episode.before
        request = next_requests(episode.turn, after)[0]
        problem = miscounted(request, [episode.before, episode.turn, after])
        if episode.before.question not in request.prompt and not harness.traits.trims:
            problem = "lacks the turn before the fault"
        return problem and f"the next request {problem}"

    return await _after_each_fault(harness, judge)


@checks.should("history.faithful")
async def faithful(harness: AgentHarness) -> None:
    """A model that is not shown what it said and called repeats itself, or copies wrong calls."""
    chat, note = await harness.conversation(), {"text": "Zoë", "priority": 0, "pinned": False}
    said = Reply(text=scenarios.ANNOUNCEMENT, tool_calls=(call("save_note", **note),))
    if failure := failure_of(turn := await chat.say(said)):
        raise Inconclusive.blocked_by("basics.text-with-call", failure)
    if not _blocks(turn.requests[-1], "call"):
        raise Skip("the agent keeps no calls as such in its history")
    after = [await chat.say()] if harness.traits.keeps_results else []
    for request in (turn.requests[-1], *(request for one in after for request in one.requests)):
        kept = [block.text for block in _blocks(request, "call") if "save_note" in block.name]
        if kept and not _is_json_of(kept[0], note):
            summary = "the history has a call with other arguments than the model wrote"
            raise turn.finding(summary, *after, kept=kept[0])
        if kept and scenarios.ANNOUNCEMENT not in request.prompt:
            raise turn.finding("the history lacks the text that came with a call", *after)


@checks.should("history.same-question")
async def same_question(harness: AgentHarness) -> None:
    """Users say "yes" or "go on" more than once. The second is no duplicate of the first."""
    require_history(harness)
    chat, when = await harness.conversation(tools=False), "when a question comes a second time"
    first, again = await chat.say(), await chat.ask_again()
    if failure := failure_of(again):
        raise prefixed(when, failure)
    prompt = again.requests[0].prompt
    if prompt.rfind(again.question) < prompt.rfind(first.answer):
        raise again.finding(f"{when}, the model is not sent it", first)


@checks.should("history.unique-ids")
async def unique_ids(harness: AgentHarness) -> None:
    """Anthropic refuses a history with a repeated call id, which bars a change of model."""
    episode = await harness.play(scenarios.repeated_id)
    if any(map(_repeats_an_id, all_requests(episode.turn, episode.after or episode.turn))):
        raise episode.turn.finding("the history keeps two calls with one id")


@checks.should("history.stable-prefix")
async def stable_prefix(harness: AgentHarness) -> None:
    """A prompt whose start changes with each request is never cached, and costs many times more."""
    harness.require()
    traits = harness.traits
    went_on = sum(len(turn.requests) for turn in traits.later) > 1
    turns = traits.later if went_on else (traits.with_tool or traits.first,)
    requests = [request for turn in turns for request in turn.requests]
    if len(requests) < 2:
        raise Skip("the agent has neither tools nor a second turn")

    def start(request: Request) -> dict[str, object]:
        opening = request.messages[0]
        system = [block.text for block in opening.blocks] if opening.role == "system" else []
        tools = [(tool.name, tool.description, json.dumps(tool.schema)) for tool in request.tools]
        return {"list of tools": tools, "system prompt": system}

    for earlier, later in pairwise(map(start, requests)):
        if part := next((part for part in earlier if earlier[part] != later[part]), None):
            summary = f"the {part} changes from request to request"
            raise turns[-1].finding(summary, before=earlier[part], after=later[part])
