"""What arrives upstream of each feature of a request, and of each pair of features."""

import random

from qarig.core import Checks, Finding, Inconclusive, Observed
from qarig.core.reports.text import count
from qarig.model_conformance.checks.features import CHECKS, judge_of, name_of
from qarig.model_conformance.grammar import FEATURES
from qarig.model_conformance.grammar.feature import PLAIN, Feature, covering_pairs
from qarig.model_conformance.harness.findings import one_finding
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.protocol.dialects import DIALECTS

checks = Checks[GatewayHarness](timeout=None, variants=list(DIALECTS))
_MOST_CAUSES = 8


async def _arrives(harness: GatewayHarness, check: str) -> Observed:
    judge = judge_of(harness)
    return await judge.check(check, (f for f in judge.features if CHECKS[f.group][1] == check))


@checks.must("gateway.request-text")
async def text(harness: GatewayHarness) -> Observed:
    """A system prompt or a turn that is dropped, reordered or garbled changes every answer."""
    return await _arrives(harness, "gateway.request-text")


@checks.must("gateway.request-options")
async def options(harness: GatewayHarness) -> Observed:
    """A lost limit, stop sequence, cache mark or model alias changes cost and behaviour unseen."""
    if wanted := harness.settings.aliases.get(harness.model):
        response = await harness.send("alias", stream=False)
        if (model := harness.arrived(response).request.model) != wanted:
            raise response.finding(f"the model should arrive as {wanted!r}, and is {model!r}")
    return await _arrives(harness, "gateway.request-options")


@checks.must("gateway.request-tools")
async def tools(harness: GatewayHarness) -> Observed:
    """Tools, the choice among them, and calls with their results must arrive as they were sent."""
    return await _arrives(harness, "gateway.request-tools")


@checks.must("gateway.request-media")
async def media(harness: GatewayHarness) -> Observed:
    """An image or a document that is silently dropped makes the model answer about nothing."""
    return await _arrives(harness, "gateway.request-media")


@checks.must("gateway.request-pairs")
async def pairs(harness: GatewayHarness) -> Observed:
    """Real requests hold many features at once, and one may undo another that works alone."""
    judge = judge_of(harness)
    outcomes = [await judge.outcome(feature) for feature in judge.features]
    sound = [o.feature for o in outcomes if o.served and not o.losses]
    if FEATURES[PLAIN] not in sound:
        raise outcomes[0].unjudged or Inconclusive.blocked_by(*judge.reports(outcomes[0])[0])
    findings: list[Finding] = []
    culprits: list[set[Feature]] = []
    combinations = list(covering_pairs(sound, random.Random(harness.transport.run.seed)))
    for features in combinations:
        while len(culprits) < _MOST_CAUSES:
            # Without one part of each known cause, the rest is still worth sending.
            for known in (known for known in culprits if known <= set(features)):
                features.remove(max(known, key=features.index))
            if not features or not (found := await judge.combination(features)):
                break
            fewest, problem = found
            culprits.append(set(fewest))
            # Which of several alike features shows it depends on the seed, so they are no cause.
            finding = problem.finding(name_of(fewest))
            findings.append(finding.because(problem.finding("features together").cause or ""))
    if findings:
        raise one_finding(findings)
    return Observed(f"the pairs of {len(sound)} forms, in {count(len(combinations), 'request')}")
