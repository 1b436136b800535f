"""Whether a well-known client would work: its own requests, and the replies that it must read."""

from collections.abc import AsyncIterator
from functools import partial
from typing import cast

from qarig.core import Blocked, Check, Finding, Inconclusive, Observed, Skip
from qarig.core.sanitize import excerpt
from qarig.model_conformance.checks.endpoint.text import plain
from qarig.model_conformance.checks.endpoint.tools import one_tool
from qarig.model_conformance.checks.features import Outcome, judge_of, name_of
from qarig.model_conformance.grammar import FEATURES
from qarig.model_conformance.grammar.profiles import PROFILES, Profile
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.findings import one_finding

Break = tuple[str | None, Finding]
"""What breaks a client, after the check that reports it in a whole run."""


def _blocker(reason: Blocked) -> Break:
    if not reason.violation:
        raise reason
    return reason.blocker, reason.violation


def _breaks(harness: EndpointHarness, outcome: Outcome) -> list[Break]:
    """A lost setting, or no support for images, leaves a client usable."""
    if isinstance(outcome.unjudged, Blocked):
        return [_blocker(outcome.unjudged)]
    if isinstance(outcome.unjudged, Skip) and outcome.feature.group != "image":
        return [(None, Finding(outcome.unjudged.summary))]
    blamed = outcome if outcome.problems else outcome.because_of or outcome
    reports = zip(judge_of(harness).reports(blamed), blamed.problems, strict=True)
    return [report for report, problem in reports if problem.kind != "setting"]


async def _requests(profile: Profile, harness: EndpointHarness) -> AsyncIterator[Break]:
    judge, sound = judge_of(harness), []
    for name in profile.features:
        outcome = await judge.outcome(FEATURES[name])
        for found in _breaks(harness, outcome):
            yield found
        if outcome.served and not outcome.losses and name not in profile.alone:
            sound.append(outcome.feature)
    for features in ([f for f in sound if f.name in profile.opening], sound):
        together = await judge.combination(features) if features else None
        if together and together[1].kind != "setting":
            yield None, together[1].finding(name_of(together[0]))
            return


async def _replies(profile: Profile, harness: EndpointHarness) -> AsyncIterator[Break]:
    streams = [(await plain(harness))[1], (await one_tool(harness))[1]]
    for response in streams:
        for violation in response.parsed.violations:
            if {"text", "calls"} & set(
                violation.invalidates
            ) or violation.rule in profile.strict_on:
                yield f"{profile.dialect}.{violation.rule}", response.finding_for(violation)
    if harness.settings.start:
        from qarig.model_conformance.checks.gateway.replies import faults
        from qarig.model_conformance.grammar import replies
        from qarig.model_conformance.harness.gateway import GatewayHarness

        usual = {replies.TEXT, replies.CALL}
        found = await faults(cast(GatewayHarness, harness), usual.issuperset)
        for case, verdict in found.items():
            harmless = replies.REORDERED in verdict.summary
            if usual.issuperset(case) and isinstance(verdict, Finding) and not harmless:
                check = "reply-calls" if replies.has_call(case) else "reply-text"
                yield f"{profile.dialect}.gateway.{check}", verdict


async def _judge(profile: Profile, harness: EndpointHarness) -> Observed:
    table, row = harness.transport.run.conclusions, f"{profile.title} ({profile.dialect})"
    breaks: list[Break] = []
    try:
        for part in (_requests, _replies):
            async for found in part(profile, harness):
                breaks.append(found)
    except Blocked as reason:
        if not (breaks or reason.violation):
            table[row] = f"not judged: {reason.summary}"
            raise
        breaks = breaks or [_blocker(reason)]
    if not breaks:
        table[row] = "works"
        return Observed("works")
    summaries = list(dict.fromkeys(finding.summary for _, finding in breaks))
    more = f" (and {len(summaries) - 1} more)" * (len(summaries) > 1)
    table[row] = f"breaks: {excerpt(summaries[0], 160)}{more}"
    own = [finding for check, finding in breaks if harness.settings.client or not check]
    if own:
        raise one_finding(own)
    raise Inconclusive.blocked_by(breaks[0][0] or "", breaks[0][1])


def checks(client: str | None = None) -> list[Check[EndpointHarness]]:
    """Warnings for every client, or what decides the run for the one that is named."""
    return [
        Check(
            f"{profile.dialect}.client.{profile.client}",
            "must" if client else "should",
            partial(_judge, profile),
            f"{profile.title} fails, or its model misses a part of the prompt.",
            None,
            variant=profile.dialect,
        )
        for profile in PROFILES
        if client in (None, profile.client)
    ]
