"""Judges each feature alone and then in combinations, and gives each problem to one check."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from qarig.core import Blocked, Finding, Inconclusive, Observed, Skip
from qarig.core.reports.text import count
from qarig.model_conformance.grammar import FEATURES
from qarig.model_conformance.grammar.feature import PLAIN, Feature, Group, shrink
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.findings import one_finding
from qarig.model_conformance.harness.trials import GatewayTrials, Problem, Trials
from qarig.model_conformance.protocol.response import names_overflow

EXTENSIONS = "request.extensions"
CHECKS: dict[Group, tuple[str, str]] = {
    "system": ("text.system", "gateway.request-text"),
    "turns": ("text.turns", "gateway.request-text"),
    "image": ("media.image", "gateway.request-media"),
    "pdf": ("media.pdf", "gateway.request-media"),
    "text-document": ("media.text-document", "gateway.request-media"),
    "tools": ("tools.definitions", "gateway.request-tools"),
    "results": ("tools.results", "gateway.request-tools"),
    "options": ("request.options", "gateway.request-options"),
    "extensions": (EXTENSIONS, EXTENSIONS),
}
"""The check that reports what a client can see, and the one for what only the upstream shows."""
_MOST_NAMED = 6
_DROPPED = ("is dropped", "is lost", "is dropped or renamed")


@dataclass
class Outcome:
    feature: Feature
    problems: list[Problem] = field(default_factory=list)
    """Its own, without those of the features that it needs."""
    losses: set[str] = field(default_factory=set)
    proven: bool = True
    unjudged: Skip | Inconclusive | None = None
    because_of: "Outcome | None" = None
    """The simpler feature whose problem it shares, or that kept it from being sent."""

    @property
    def served(self) -> bool:
        lost_only = all(problem.is_loss for problem in self.problems)
        return lost_only and not self.unjudged and not (self.because_of and not self.losses)


def _explains(simpler: Problem, problem: Problem) -> bool:
    """What drops the content of a simpler form drops that of the forms that are built on it."""
    dropped = (p.kind == "content" and p.text.endswith(_DROPPED) for p in (simpler, problem))
    return simpler.text == problem.text or all(dropped)


class FeatureJudge:
    """One for each harness, so that checks share what they have learned."""

    def __init__(self, harness: EndpointHarness) -> None:
        self.dialect, self.gateway = harness.dialect.name, bool(harness.settings.start)
        self.trials = (GatewayTrials if self.gateway else Trials)(harness)
        self.features = [
            feature
            for feature in FEATURES.values()
            if self.dialect in feature.only and (self.gateway or not feature.gateway_only)
        ]
        self._outcomes: dict[str, Outcome] = {}

    async def outcome(self, feature: Feature) -> Outcome:
        if feature.name not in self._outcomes:
            self._outcomes[feature.name] = await self._alone(feature)
        return self._outcomes[feature.name]

    async def _alone(self, feature: Feature) -> Outcome:
        needed = [FEATURES[name] for name in feature.needs if self.dialect in FEATURES[name].only]
        simpler = [await self.outcome(each) for each in needed]
        for each in simpler:
            if not each.served:
                culprit = each if each.problems else each.because_of or each
                return Outcome(feature, unjudged=each.unjudged, because_of=culprit)
        try:
            if feature.name == PLAIN:
                harness = self.trials.harness
                (await harness.fetch("text", prompts.PLAIN, stream=False)).prerequisite_reply()
            trial = await self.trials.run([feature])
        except (Skip, Inconclusive) as reason:
            if isinstance(reason, Blocked) and not reason.blocker:
                raise
            return Outcome(feature, unjudged=reason)
        if feature.capability and [problem.kind for problem in trial.problems] == ["refused"]:
            said = trial.problems[0].response.error_text
            return Outcome(
                feature, unjudged=Skip(f"the target refuses {feature.capability} ({said})")
            )
        outcome = Outcome(feature, proven=trial.proven)
        for problem in {problem.text: problem for problem in trial.problems}.values():
            outcome.losses |= {problem.text} if problem.is_loss else set()
            if earlier := self._same_loss(problem, feature):
                outcome.because_of = earlier
            else:
                outcome.problems.append(problem)
        return outcome

    def _same_loss(self, problem: Problem, feature: Feature) -> Outcome | None:
        for simpler in filter(None, map(self._outcomes.get, feature.needs)):
            if earlier := self._same_loss(problem, simpler.feature):
                return earlier
            if problem.is_loss and any(_explains(each, problem) for each in simpler.problems):
                return simpler
        return None

    def reporter(self, feature: Feature, problem: Problem) -> str:
        """The id of the check that reports this problem."""
        if problem.kind == "refused" and feature.sent_by:
            return f"{self.dialect}.{EXTENSIONS}"
        group = (
            "options"
            if problem.kind == "failed" and feature.group == "extensions"
            else feature.group
        )
        return f"{self.dialect}.{CHECKS[group][self.gateway and problem.is_loss]}"

    def reports(self, outcome: Outcome) -> list[tuple[str, Finding]]:
        """Its problems, or else those of the feature that is to blame, each with its check."""
        if not outcome.problems and outcome.because_of:
            outcome = outcome.because_of
        feature = outcome.feature
        subject = feature.name + f", as {feature.sent_by} sends it" * bool(feature.sent_by)
        return [(self.reporter(feature, p), p.finding(subject)) for p in outcome.problems]

    async def check(self, check: str, features: Iterable[Feature]) -> Observed:
        """The verdict of one check on its features."""
        check_id, outcomes, stopped = f"{self.dialect}.{check}", [], None
        try:
            for feature in features:
                outcomes.append(await self.outcome(feature))
        except Blocked as reason:
            stopped = reason
        reports = [report for outcome in outcomes for report in self.reports(outcome)]
        if own := [finding for reporter, finding in reports if reporter == check_id]:
            # A check that is not selected cannot report its share.
            selected = self.trials.harness.transport.run.selected
            others = [f for to, f in reports if to not in selected and not to.endswith(EXTENSIONS)]
            raise one_finding(own + others * (check != EXTENSIONS))
        if stopped:
            raise stopped
        for reporter, finding in reports:
            if check != EXTENSIONS and not reporter.endswith(EXTENSIONS):
                raise Inconclusive.blocked_by(reporter, finding)
        reasons = [outcome.unjudged for outcome in outcomes if outcome.unjudged]
        if blocked := [reason for reason in reasons if isinstance(reason, Blocked)]:
            raise blocked[0]
        if not (served := [outcome for outcome in outcomes if outcome.served]):
            raise reasons[0] if reasons else Inconclusive.blocked_by(*reports[0])
        if not all(outcome.proven for outcome in served):
            raise Inconclusive("it was served, but no token count shows that its content arrived")
        return Observed(count(len(served), "form"), not_judged=sorted({r.summary for r in reasons}))

    async def combination(
        self, features: Sequence[Feature]
    ) -> tuple[list[Feature], Problem] | None:
        """The fewest of these features that have a problem together, and that problem."""
        if not (problems := (await self.trials.run(features)).problems):
            return None
        if problems[0].kind == "refused" and names_overflow(problems[0].response.error_text):
            return list(features), problems[0]  # their sum is too long, and none is to blame

        async def fails(fewer: list[Feature]) -> bool:
            return bool((await self.trials.run(fewer)).problems)

        fewest = await shrink(features, fails)
        return fewest, (await self.trials.run(fewest)).problems[0]


def name_of(features: Sequence[Feature]) -> str:
    if len(features) > _MOST_NAMED:
        return f"a request with {len(features)} features"
    return " with ".join(sorted(feature.name for feature in features))


def judge_of(harness: EndpointHarness) -> FeatureJudge:
    judge: FeatureJudge = harness.shared.get("features") or FeatureJudge(harness)
    harness.shared["features"] = judge
    return judge


async def require_arrived(harness: EndpointHarness, name: str) -> None:
    """Where a gateway has lost this feature, what follows from that is no second finding."""
    if harness.settings.start:
        judge = judge_of(harness)
        outcome = await judge.outcome(FEATURES[name])
        for report in judge.reports(outcome) if outcome.losses else ():
            raise Inconclusive.blocked_by(*report)
