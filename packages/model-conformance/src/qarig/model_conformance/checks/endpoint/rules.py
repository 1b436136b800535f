"""Makes a check of each rule of a dialect. It judges the responses of all the scenarios."""

import asyncio
from collections.abc import Mapping
from functools import partial

from qarig.core import Blocked, Check, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.model_conformance.checks.endpoint import SCENARIOS
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.findings import stable_finding
from qarig.model_conformance.harness.recorded import BUSY, RecordedResponse
from qarig.model_conformance.harness.transport import OUT_OF_TIME
from qarig.model_conformance.protocol.rules import RULES

_EXERCISED_BY = {
    "tools.": "tools.call",
    "finish.tool-calls": "tools.call",
    "text.replacement": "text.unicode",
    "usage.reasoning": "thinking.replay",
    "thinking.": "thinking.replay",
    "errors.": "errors.bad-request",
    "": "text.reply",
}
"""By the start of a rule's id: the scenario that should exercise it."""


def _findings(rule: str, responses: list[RecordedResponse]) -> list[Finding]:
    first, *rest = [(r, v) for r in responses for v in r.parsed.violations if v.rule == rule]
    others = dict.fromkeys(violation.message for _, violation in rest)
    return [first[0].finding_for(first[1]), *map(stable_finding, others)]


def _why_not_exercised(
    rule: str, harness: EndpointHarness, ends: Mapping[str, BaseException | None]
) -> BaseException:
    dialect = harness.dialect.name
    if rule == "errors.retry-after":
        return Skip(
            "no 429 came" + "; gateway.retry-after provokes one" * bool(harness.settings.start)
        )
    scenario = next(v for start, v in _EXERCISED_BY.items() if rule.startswith(start))
    end = ends[check_id := f"{dialect}.{scenario}"]
    if isinstance(end, Finding):
        return Inconclusive.blocked_by(check_id, end)
    return end or Skip("no response had what this rule is about")


async def _judge(rule: str, harness: EndpointHarness) -> Observed:
    dialect = harness.dialect.name
    tasks = {check.id: harness.start(check) for check in SCENARIOS if check.variant == dialect}
    await asyncio.wait(tasks.values())
    ends = {check_id: task.exception() for check_id, task in tasks.items()}
    judged = [response for response in harness.responses if rule in response.parsed.exercised]
    responses = count(len(judged), "response")
    if broken := [response for response in judged if response.parsed.broke(rule)]:
        raise Finding.first_of(_findings(rule, broken), seen_in=f"{len(broken)} of {responses}")
    # A few responses before the target stopped answering earn no pass.
    for end in (end for end in ends.values() if isinstance(end, Blocked)):
        stayed_busy = end is ends[f"{dialect}.text.reply"] and end.evidence.get("status") in BUSY
        if stayed_busy or end.summary == OUT_OF_TIME or end in harness.transport.halted.values():
            raise end
    if not judged:
        raise _why_not_exercised(rule, harness, ends)
    return Observed(responses)


checks = [
    Check(f"{dialect}.{name}", rule.level, partial(_judge, name), rule.doc, None, variant=dialect)
    for dialect, rules in RULES.items()
    for name, rule in sorted(rules.items())
]
