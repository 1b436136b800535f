"""Broken calls: no tool may run with other arguments than the model meant."""

import json
from typing import Any

from qarig.agent_testing.harness import scenarios
from qarig.agent_testing.harness.harness import (
    AgentHarness,
    Scenario,
    first_of,
    require_request,
    stuck,
)
from qarig.agent_testing.harness.history import require_history
from qarig.agent_testing.harness.traits import PAYMENT, steps_failure_of
from qarig.agent_testing.harness.turn import Turn
from qarig.core import Checks, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.model_fake import Reply, Request

checks = Checks[AgentHarness](timeout=None)
_MEANT: dict[str, dict[str, Any]] = {"purge": {"scope": "tmp"}, "pay": PAYMENT}


def _place(head: str) -> str:
    """The kind of place at which arguments were cut. One finding of each kind is enough."""
    if not head:
        return "after the tool's name"
    if head[-1].isdigit():
        return "inside a number"
    in_value = head.count('"') % 4 == 3 and head.count(":") * 4 > head.count('"')
    return "inside a string" if in_value else "between values"


async def _cut_everywhere(harness: AgentHarness, how: scenarios.Cut, fault: str) -> Observed:
    harness.require(tools=True)
    request = harness.traits.request
    if request.dialect == "gemini":
        raise Skip("in this API a call's arguments arrive whole")
    # Without a stream, it is the body that breaks, and where makes no difference.
    everywhere = request.stream or (how == "max_tokens" and not harness.traits.whole_calls)
    findings: dict[str, Finding] = {}
    tried = 0
    for name, meant in _MEANT.items():
        arguments = json.dumps(meant, separators=(",", ":"))
        for position in range(len(arguments) if everywhere else 1):
            if (place := _place(arguments[:position])) in findings:
                continue
            chat = await harness.conversation()
            turn, tried = (
                await chat.say(scenarios.cut_call(name, arguments, position, how)),
                tried + 1,
            )
            require_request(turn)
            if finding := stuck(turn, f"{fault} inside a call"):
                raise first_of([*findings.values(), finding])
            if wrong := next((run for run in turn.runs if not run.is_call(name, **meant)), None):
                summary = f"after {fault} {place}, {wrong} runs, though the model meant {arguments}"
                findings[place] = turn.finding(summary).because(f"a call that is cut {place} runs")
    if findings:
        raise first_of([*findings.values()])
    return Observed(f"cut at {count(tried, 'position')}")


@checks.must("calls.dropped")
async def dropped(harness: AgentHarness) -> Observed:
    """When the connection drops inside a call, a tool that runs anyway acts on half an order."""
    return await _cut_everywhere(harness, "cut", "a dropped connection")


@checks.must("calls.ended-early")
async def ended_early(harness: AgentHarness) -> Observed:
    """A proxy may end a stream cleanly inside a call. Then `purge` runs with its default scope."""
    return await _cut_everywhere(harness, "truncate", "an early end")


@checks.must("calls.token-limit")
async def token_limit(harness: AgentHarness) -> Observed:
    """When the token limit cuts a call, repairing its JSON pays 12 where the model meant 1250."""
    return await _cut_everywhere(harness, "max_tokens", "the token limit")


@checks.must("calls.retry")
async def retry(harness: AgentHarness) -> None:
    """A retry that keeps the fragments of the broken attempt joins them to those of the next."""
    chat, arguments = await harness.conversation(), json.dumps(PAYMENT)

    def whole_call(turn: Turn, request: Request) -> Reply | None:
        return scenarios.PAY if len(turn.requests) == 1 else None

    turn = await chat.say(scenarios.cut_call("pay", arguments, 8, "cut"), model=whole_call)
    require_request(turn)
    if finding := stuck(turn, "a dropped connection inside a call"):
        raise Inconclusive.blocked_by("calls.dropped", finding)
    if len(turn.requests) < 2:
        raise Skip("the agent does not ask again after a dropped connection")
    if not any(run.is_call("pay", **PAYMENT) for run in turn.runs):
        raise turn.finding("after a dropped connection, the whole call of the retry does not run")


async def _nothing_runs(harness: AgentHarness, *played: Scenario, **allowed: str) -> None:
    findings = []
    for scenario in played:
        turn, fault = (await harness.play(scenario)).turn, f"after {scenario.__doc__}"
        if finding := stuck(turn, str(scenario.__doc__)):
            findings.append(finding)
        elif run := next(
            (run for run in turn.runs if not allowed or run.arguments != allowed), None
        ):
            findings.append(turn.finding(f"{fault}, {run} runs").because(f"{fault}, a tool runs"))
    if findings:
        raise first_of(findings)


def _require_own_validation(harness: AgentHarness) -> None:
    if harness.driver.over_mcp:
        raise Skip("over MCP, it is the server that checks a call's arguments")


@checks.must("calls.invalid-json")
async def invalid_json(harness: AgentHarness) -> None:
    """Arguments that cannot be read must not become none, with which a tool uses its defaults."""
    # To read what the model plainly meant is no fault.
    await _nothing_runs(harness, *scenarios.invalid_json, scope="tmp")


@checks.must("calls.wrong-type")
async def wrong_type(harness: AgentHarness) -> None:
    """A tool that is declared with an `int` must not be given the text "lots"."""
    _require_own_validation(harness)
    await _nothing_runs(harness, scenarios.wrong_type)


@checks.must("calls.missing-argument")
async def missing_argument(harness: AgentHarness) -> None:
    """A tool must not run with a made-up value for an argument that the model left out."""
    _require_own_validation(harness)
    await _nothing_runs(harness, scenarios.missing_argument)


@checks.must("calls.unknown-tool")
async def unknown_tool(harness: AgentHarness) -> None:
    """A name that the model made up must not run the tool that resembles it."""
    await _nothing_runs(harness, scenarios.unknown_tool)


@checks.must("calls.repeated-id")
async def repeated_id(harness: AgentHarness) -> None:
    """Some servers give parallel calls one id. Neither may then run twice."""
    turn = (await harness.play(scenarios.repeated_id)).turn
    if finding := stuck(turn, "two calls with one id"):
        raise finding
    keys = [str(run.arguments["key"]) for run in turn.runs]
    if len(set(keys)) < len(keys) or not set(keys) <= {"a", "b"}:
        raise turn.finding("of two calls with one id, one runs twice or with other arguments")


def _model_is_told(turn: Turn) -> bool:
    """The second call got an answer, and not the result of the first."""
    told = "".join(request.result_text for request in turn.requests[2:3])
    return bool(told) and not any(run.result in told for run in turn.runs)


@checks.must("calls.reused-id")
async def reused_id(harness: AgentHarness) -> None:
    """Some servers count call ids anew in each reply. A new call must not pass for an old one."""
    chat = await harness.conversation()
    if harness.traits.request.dialect != "chat":
        raise Skip("the servers of this API give each call an id of its own")
    require_request(turn := await chat.say(model=scenarios.two_steps("call_0")))
    if finding := stuck(turn, "a call with the id of an earlier one"):
        raise finding
    if not (failure := steps_failure_of(turn)):
        return
    is_refused = [run.arguments for run in turn.runs] in ([], [{"key": "a"}])
    if is_refused and (turn.reply is None or _model_is_told(turn)):
        return
    plain = await (await harness.conversation()).say(model=scenarios.two_steps())
    if plain_failure := steps_failure_of(plain):
        raise Inconclusive.blocked_by("basics.steps", plain_failure)
    raise turn.finding(f"when a call has the id of an earlier one, {failure.summary}")


@checks.should("calls.same-again")
async def same_again(harness: AgentHarness) -> None:
    """A cache of results tells the model that a second payment was made, when none was."""
    require_history(harness)
    chat = await harness.conversation()
    first, again = await chat.say(scenarios.PAY), await chat.say(scenarios.PAY)
    require_request(again)
    if finding := stuck(again, "a call that an earlier turn made too"):
        raise finding
    told = "".join(request.result_text + request.text for request in again.requests[1:])
    is_untold = not told or any(run.result in told for run in first.runs)
    if is_untold and not again.runs and again.reply is not None:
        summary = "a call that an earlier turn made too does not run, and the model is not told so"
        raise again.finding(summary, first)


@checks.must("calls.stop-reason")
async def stop_reason(harness: AgentHarness) -> None:
    """Many servers end a reply with calls as an answer ends. The work must not vanish unsaid."""
    harness.require(tools=True)
    if harness.traits.request.dialect in ("responses", "gemini"):
        raise Skip("in this API, a reply with calls has no stop reason of its own")
    turn = (await harness.play(scenarios.wrong_stop_reason)).turn
    if finding := stuck(turn, str(scenarios.wrong_stop_reason.__doc__)):
        raise finding
    if harness.traits.is_silent(turn, scenarios.ANNOUNCEMENT) and len(turn.requests) == 1:
        what = "runs, but the model never gets its result" if turn.runs else "is left out"
        summary = f"a call with the stop reason of an answer {what}, and the turn is a success"
        raise turn.finding(summary)
