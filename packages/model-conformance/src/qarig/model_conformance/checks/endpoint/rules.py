"""Makes a check of each rule of a dialect. It judges the responses of all the scenarios."""

import asyncio
from functools import partial

from qarig.core import Check, Finding, Inconclusive, Observed
from qarig.model_conformance.checks.endpoint import SCENARIOS
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.protocol.rules import RULES

_NOT_EXERCISED = {
    "errors.retry-after": "no 429 came; gateway mode provokes one",
    "text.replacement": "the model wrote nothing outside ASCII",
    "usage.reasoning": "no reasoning tokens were reported",
    "thinking.signature": "the model did not think",
}


async def _judge(rule: str, harness: EndpointHarness) -> Observed:
    scenarios = [check for check in SCENARIOS if check.variant == harness.dialect.name]
    await asyncio.wait([harness.start(check.function) for check in scenarios])
    judged = [response for response in harness.responses if rule in response.parsed.exercised]
    if findings := [
        r.finding_for(v) for r in judged for v in r.parsed.violations if v.rule == rule
    ]:
        raise Finding.first_of(findings, seen_in=f"{len(findings)} of {len(judged)} responses")
    if not judged:
        raise Inconclusive(_NOT_EXERCISED.get(rule, "no response had what this rule is about"))
    return Observed(f"{len(judged)} responses")


checks = [
    Check(f"{dialect}.{name}", rule.level, partial(_judge, name), rule.doc, None, variant=dialect)
    for dialect, rules in RULES.items()
    for name, rule in sorted(rules.items())
]
