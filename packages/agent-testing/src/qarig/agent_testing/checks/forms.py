"""The same replies, in the forms that other servers and proxies give them."""

from collections.abc import Sequence

from qarig.agent_testing.harness.conversation import LAST_WORDS, call, calls
from qarig.agent_testing.harness.harness import AgentHarness, first_of, prefixed, require_request
from qarig.agent_testing.harness.traits import failure_of
from qarig.core import Blocked, Checks, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.model_fake import ToolCall
from qarig.model_fake.variations.base import Variation
from qarig.model_fake.variations.catalog import everyday_forms, find_variations

checks = Checks[AgentHarness](timeout=None)
_KEYS = ("Zoë", "你好🙂")
_COMMON_FAULTS = ("D01", "D02", "D03", "D05", "D41")


async def _look_up(
    harness: AgentHarness, keys: Sequence[str], variations: Sequence[Variation]
) -> Finding | None:
    """What goes wrong in a turn with one call for each key."""
    chat = await harness.conversation()
    chat.fake.configure(
        forms=[v.id for v in variations if v.id.startswith("L")],
        defects=[v.id for v in variations if v.id.startswith("D")],
    )
    require_request(turn := await chat.say(calls(*(call("lookup", key=key) for key in keys))))
    failure = failure_of(turn)
    if turn.reply is None:
        return failure
    if sorted(map(str, turn.runs)) != sorted(f"lookup(key={key!r})" for key in keys):
        return turn.finding("the calls do not each run once, with exactly their arguments")
    if turn.answered and LAST_WORDS not in turn.reply and harness.traits.gives_whole_text:
        return turn.finding("the answer's text reaches the user changed")
    if failure or all(run.result in turn.requests[-1].prompt for run in turn.runs):
        return failure
    return turn.finding("a tool's result does not reach the model")


async def _try_each(
    harness: AgentHarness, keys: Sequence[str], sets: Sequence[Sequence[Variation]]
) -> list[Finding]:
    findings = []
    for variations in sets:
        if found := await _look_up(harness, keys, variations):
            what = "; ".join(f"{v.description} ({v.id})" for v in variations)
            finding = Finding(f"{what}: {found.summary}", **found.evidence)
            findings.append(finding.because("; ".join(v.description for v in variations)))
    # An agent that fails without any variation has one fault, and not one for each.
    if findings and (plain := await _look_up(harness, keys, ())):
        raise Inconclusive.blocked_by("basics.parallel" if keys[1:] else "basics.arguments", plain)
    return findings


def _keys(harness: AgentHarness) -> Sequence[str]:
    return _KEYS if harness.traits.request.parallel_calls else ["".join(_KEYS)]


@checks.must("forms.valid")
async def valid(harness: AgentHarness) -> Observed:
    """Azure, OpenRouter and proxies answer in valid forms that the vendor's own server lacks."""
    harness.require(tools=True)
    forms = everyday_forms(harness.traits.request.dialect)
    # L09 gives a lone call in one delta, and parallel calls interleaved.
    for keys in dict.fromkeys([tuple(_keys(harness)), ("".join(_KEYS),)]):
        if await _look_up(harness, keys, forms):
            alone = await _try_each(harness, keys, [[form] for form in forms])
            if findings := alone or await _try_each(harness, keys, [forms]):
                raise first_of(findings)
            raise Blocked("the agent failed on these forms once, and then no more")
    return Observed(count(len(forms), "form"))


@checks.should("forms.common-faults")
async def common_faults(harness: AgentHarness) -> Observed:
    """Many servers that imitate OpenAI number or name their calls wrongly, and users bring them."""
    harness.require(tools=True)
    request = harness.traits.request
    if request.dialect != "chat":
        raise Skip("the agent does not speak Chat Completions, in which these faults are common")
    faults = find_variations(_COMMON_FAULTS if request.stream else ["D05"])
    if findings := await _try_each(harness, _keys(harness), [[fault] for fault in faults]):
        raise first_of(findings)
    return Observed(count(len(faults), "fault"))


@checks.should("forms.empty-arguments")
async def empty_arguments(harness: AgentHarness) -> None:
    """For a tool that needs no arguments, many servers send an empty text in place of `{}`."""
    chat = await harness.conversation()
    if harness.traits.whole_calls:
        raise Skip("in this API, a call's arguments are an object")
    require_request(turn := await chat.say(calls(ToolCall(name="purge", arguments=""))))
    if [run.is_call("purge", scope="everything") for run in turn.runs] != [True]:
        raise turn.finding("a whole call with empty arguments does not run once")
    if failure := failure_of(turn) or (harness.traits.has_history and failure_of(await chat.say())):
        raise prefixed("after a call with empty arguments", failure)
