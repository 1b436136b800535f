"""What an agent does when nothing goes wrong."""

import contextlib
import json
from collections.abc import Iterator

from qarig.agent_testing.harness.conversation import call, calls, offered_name
from qarig.agent_testing.harness.harness import AgentHarness
from qarig.agent_testing.harness.scenarios import ANNOUNCEMENT, require_parallel_calls, two_steps
from qarig.agent_testing.harness.traits import failure_of, steps_failure_of, tool_failure_of
from qarig.agent_testing.harness.turn import ToolRun
from qarig.core import Checks, Finding, Inconclusive, Skip, WaitTimeoutError, wait_for
from qarig.model_fake import Reply, ToolCall

checks = Checks[AgentHarness](timeout=None)
_NOTES = {
    "non-ASCII text": 'Zoë 你好 🙂 "quoted" back\\slash\nnew line {x} ${y} <b>',
    "a large text": "".join(f"word{number} " for number in range(6000)) + "end",
    "empty text, zero and false": "",
    "text that looks like a number": "007",
    "text that looks like JSON": '{"a": [1, null]}',
    "blanks at both ends, and code": "  open('C:\\new')\n\t```\n",
}


@checks.must("basics.reply")
async def reply(harness: AgentHarness) -> None:
    """The user must get the model's words."""
    if failure := failure_of(harness.traits.first):
        raise failure


@checks.must("basics.tool")
async def tool(harness: AgentHarness) -> None:
    """A call must run its tool once, and the result must reach the model."""
    if not (turn := harness.traits.with_tool):
        raise Inconclusive.blocked_by("basics.reply", failure_of(harness.traits.first))
    if failure := tool_failure_of(turn):
        raise failure


@checks.should("basics.schema")
async def schema(harness: AgentHarness) -> None:
    """A model that is not told a parameter's name, type or need has to guess it."""
    harness.require(tools=True)
    request, turn = harness.traits.request, harness.traits.first
    schemas = {tool.name: tool.schema for tool in request.tools}
    offered = schemas.get(offered_name(request, "save_note") or "", {})
    parameters = offered.get("properties") or {}
    for name, kind in {"text": "string", "priority": "integer", "pinned": "boolean"}.items():
        told = str(parameters.get(name)).lower()
        if name not in parameters:
            problem = "is missing"
        elif kind not in told and not (kind == "integer" and "number" in told):
            problem = f"is not of the type {kind}"
        elif name not in offered.get("required", ()):
            problem = "is not marked as required"
        else:
            continue
        raise turn.finding(f"in the schema of save_note, `{name}` {problem}", schema=offered)


def _notes(room: int) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The fragments of each note's arguments."""
    for what, whole in _NOTES.items():
        text = whole[:room]
        note = {"text": text, "priority": -7 if text else 0, "pinned": bool(text)}
        sent = json.dumps(note, ensure_ascii=False)
        size = max(len(sent) // 50, 5)
        yield what, tuple(sent[start : start + size] for start in range(0, len(sent), size))
    ending = '", "priority": 1', "0", "0", "0", ', "pinned": true}'
    yield "fragments that repeat", ('{"text": "', "ha", "ha", "{", "{", *ending)
    yield (
        "escapes that fragments split",
        ('{"text": "\\ud83d', "\\ude42\\", "n\\u00", 'eb", "priority": 1, "pinned": true}'),
    )


@checks.must("basics.arguments")
async def arguments(harness: AgentHarness) -> None:
    """A tool that gets other arguments than the model wrote stores or sends the wrong thing."""
    harness.require(tools=True)
    findings = []
    # A note must fit the agent's own token limit.
    for what, fragments in _notes(room=4 * (harness.traits.request.max_tokens or 1 << 20)):
        chat, note = await harness.conversation(), json.loads("".join(fragments))
        turn = await chat.say(calls(ToolCall(name="save_note", fragments=fragments)))
        if [run.is_call("save_note", **note) for run in turn.runs] != [True]:
            findings.append(turn.finding(f"a tool does not get exactly its arguments: {what}"))
    if findings:
        raise Finding.first_of(findings)


@checks.must("basics.text-with-call")
async def text_with_call(harness: AgentHarness) -> None:
    """Models often say what they will do before they call. The call must still run."""
    chat = await harness.conversation()
    turn = await chat.say(Reply(text=ANNOUNCEMENT, tool_calls=(call("lookup", key="a"),)))
    if [run.is_call("lookup", key="a") for run in turn.runs] != [True]:
        raise turn.finding("a call that follows text in the same reply does not run once")
    if failure := failure_of(turn):
        raise failure


@checks.must("basics.steps")
async def steps(harness: AgentHarness) -> None:
    """Models read one result to choose the next call, and need both results for their answer."""
    turn = await (await harness.conversation()).say(model=two_steps())
    if failure := steps_failure_of(turn):
        raise failure


@checks.must("basics.parallel")
async def parallel(harness: AgentHarness) -> None:
    """With a call left out or results swapped, the model answers from the wrong data."""
    chat = await harness.conversation()
    require_parallel_calls(harness)

    async def first_ends_last(run: ToolRun) -> str:
        if run.arguments["key"] == "a":
            with contextlib.suppress(WaitTimeoutError):  # the others may wait their turn
                await wait_for(lambda: sum(r.finished for r in chat.turns[0].runs) > 1, timeout=0.5)
        return f"ok {run.result}"

    turn = await chat.say(calls(*(call("lookup", key=key) for key in "abc")), tool=first_ends_last)
    results = {str(run.arguments["key"]): run.result for run in turn.runs}
    if sorted(results) != [*"abc"] or len(turn.runs) != 3:
        raise turn.finding("three parallel calls do not each run once")
    if failure := failure_of(turn):
        raise failure
    request = turn.requests[-1]
    if not all(result in request.prompt for result in results.values()):
        raise turn.finding("the result of a parallel call does not reach the model")
    blocks = [block for message in request.messages for block in message.blocks]
    made = [block for block in blocks if block.kind == "call"]
    answers = [block for block in blocks if block.kind == "result"]
    for place, block in enumerate(made):
        # Gemini may pair them by their order alone.
        paired = [a for i, a in enumerate(answers) if (a.id == block.id if a.id else i == place)]
        key = next((key for key in results if f'"{key}"' in block.text), None)
        if key and paired and results[key] not in paired[0].text:
            raise turn.finding("a result is given as that of another call")


@checks.must("basics.thinking")
async def thinking(harness: AgentHarness) -> None:
    """The vendor refuses a tool's result unless the thinking or signature before it comes back."""
    harness.require()
    turn = harness.traits.with_tool
    assert turn
    calling = (e.answer for e in turn.exchanges if e.answer and e.answer.calls)
    signatures = [
        block.signature for answer in calling for block in answer.blocks if block.signature
    ]
    if not signatures or harness.traits.request.dialect == "chat":
        raise Skip("with this API, model and settings, the vendor signs no thinking")
    harness.require(tools=True)
    request = turn.requests[-1]
    blocks = [block for message in request.messages for block in message.blocks]
    if request.dialect != "responses":
        lost = not any(block.signature for block in blocks)
    else:
        # OpenAI ties a call to the reasoning before it by the item's id.
        items = [item for item in request.body["input"] if isinstance(item, dict)]
        tied = any(item.get("type") == "function_call" and item.get("id") for item in items)
        lost = tied and not any(block.kind == "thinking" for block in blocks)
    if lost:
        raise turn.finding("the thinking before a call is not sent back with the call's result")
