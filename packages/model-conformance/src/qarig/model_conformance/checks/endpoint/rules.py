"""Makes a check of each scenario and of each rule, in each dialect."""

import asyncio
from collections.abc import Iterator, Sequence

from qarig.core import Check, Finding, Inconclusive, Observed
from qarig.model_conformance.checks.endpoint import connections, errors, pairs, text, tools
from qarig.model_conformance.checks.endpoint.scenario import Scenario
from qarig.model_conformance.harness.discovery import Endpoint
from qarig.model_conformance.protocol.rules import RULES, Rule

# In the order in which they run: when time is short, the cheap and the basic come first.
SCENARIOS = [*text.SCENARIOS, *errors.SCENARIOS, *tools.SCENARIOS, *pairs.SCENARIOS]
SCENARIOS += connections.SCENARIOS
UNLIMITED = 24 * 3600.0
"""Each request has its own limit, and the transport stops sending before the run's."""

_NOT_EXERCISED = {
    "errors.retry-after": "no 429 came; gateway mode provokes one",
    "text.replacement": "the model wrote nothing outside ASCII",
    "usage.reasoning": "no reasoning tokens were reported",
    "thinking.signature": "the model did not think",
}


def _scenarios(dialect: str) -> list[Scenario]:
    return [scenario for scenario in SCENARIOS if dialect in scenario.dialects]


def start_early(endpoint: Endpoint, selected: Sequence[str]) -> None:
    """Checks run one by one, but the dialects' requests can already go out side by side."""
    for dialect, harness in endpoint.harnesses.items():
        everything = any(f"{dialect}.{rule}" in selected for rule in RULES[dialect])
        for scenario in _scenarios(dialect) if dialect not in endpoint.absent else ():
            if everything or f"{dialect}.{scenario.id}" in selected:
                harness.start(scenario.play)


def _scenario_check(dialect: str, scenario: Scenario) -> Check[Endpoint]:
    async def check(endpoint: Endpoint) -> Observed | None:
        return await asyncio.shield(endpoint.harness(dialect).start(scenario.play))

    return Check(f"{dialect}.{scenario.id}", scenario.level, check, scenario.doc, UNLIMITED)


def _rule_check(dialect: str, name: str, rule: Rule) -> Check[Endpoint]:
    async def check(endpoint: Endpoint) -> Observed:
        harness = endpoint.harness(dialect)
        await asyncio.wait([harness.start(scenario.play) for scenario in _scenarios(dialect)])
        judged = [response for response in harness.responses if name in response.parsed.exercised]
        broken = [(p, v) for p in judged for v in p.parsed.violations if v.rule == name]
        if broken:
            response, violation = broken[0]
            seen_in = f"{len(broken)} of {len(judged)} responses"
            raise Finding(violation.message, **response.evidence(violation.event), seen_in=seen_in)
        if not judged:
            raise Inconclusive(_NOT_EXERCISED.get(name, "no response had what this rule is about"))
        return Observed(f"{len(judged)} responses")

    return Check(f"{dialect}.{name}", rule.level, check, rule.doc, UNLIMITED)


def endpoint_checks(dialect: str) -> Iterator[Check[Endpoint]]:
    yield from (_scenario_check(dialect, scenario) for scenario in _scenarios(dialect))
    yield from (_rule_check(dialect, *entry) for entry in sorted(RULES[dialect].items()))
